"""Behaviour on other platforms, each simulated by a mock."""

import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn
from samples import REPOSITORY_ROOT, make_reviews, make_topic_texts
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

import kw2v
from kw2v.kernels import devices
from kw2v.kernels.cpu.backend import CpuBackend
from kw2v.storage import checksums

FAST_SETTINGS = {"dim": 4, "epochs": 1, "negatives": 5}


def test_the_fused_step_stays_the_default_when_tensorflow_has_gpus(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda *_: ["GPU:0", "GPU:1"])
    settings = kw2v.train(make_topic_texts(20), **FAST_SETTINGS).summary["settings"]
    assert (settings["step"], settings["device"]) == ("fused", "cpu")


def test_a_cuda_run_names_its_device_and_limits_tensorflows_gpu_memory(cli, corpus_file, monkeypatch):
    memory_growth = {}
    monkeypatch.setattr(devices, "select_device", lambda *_: "cuda")
    monkeypatch.setattr(devices, "get_device_name", lambda _: "Mock GPU")
    monkeypatch.setattr(devices, "create_fused_backend", lambda *arguments: CpuBackend(*arguments[:4]))
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *types: ["GPU:0"] if types == ("GPU",) else [])
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", memory_growth.__setitem__)
    assert (
        "on Mock GPU" in cli("train", corpus_file, "-o", "model", "--dim", 4, "--epochs", 1, "--device", "cuda").stdout
    )
    assert memory_growth == {"GPU:0": True}
    assert kw2v.Word2Vec.load("model").device is None


def test_the_graph_step_refuses_cuda_without_a_gpu(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda *_: [])
    with pytest.raises(kw2v.Kw2vError, match="`device=cuda` needs a GPU"):
        kw2v.train(make_topic_texts(20), step="graph", device="cuda")


def list_operations(directory):
    graph = SavedModel.FromString((directory / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    node_lists = graph.node, *(function.node_def for function in graph.library.function)
    return {node.op for nodes in node_lists for node in nodes}


def test_no_exported_graph_needs_a_gpu(model_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    texts, labels = make_reviews(60)
    for architecture in ("lstm", "combined"):
        classifier = kw2v.SentimentClassifier(architecture=architecture, vectors="random", epochs=1)
        classifier.fit(["", *texts[1:]], labels).save(tmp_path / architecture)
    for directory in (model_directory, tmp_path / "lstm", tmp_path / "combined"):
        for operation in list_operations(directory / "saved_model"):
            assert "Cudnn" not in operation
            assert {kernel.device_type for kernel in get_registered_kernels_for_op(operation).kernel} != {"GPU"}


def test_every_documented_masked_lstm_disables_cudnn():
    paths = [
        REPOSITORY_ROOT / name for name in ("docs/keras.md", "examples/text_encoder.py", "examples/saved_model_lstm.py")
    ]
    lines = [line for path in paths for line in path.read_text("utf-8").splitlines() if "layers.LSTM(" in line]
    assert len(lines) >= 3
    assert all("use_cudnn=False" in line for line in lines)


@pytest.mark.parametrize("name", ["José", "a[1]"])
def test_tensorflow_receives_no_non_ascii_or_glob_path(name, fitted_model, tmp_path, monkeypatch):
    def require_ascii_path(module, function_name, path_index):
        function = getattr(module, function_name)

        def call_as_on_windows(*arguments):
            assert arguments[path_index].isascii()
            return function(*arguments)

        monkeypatch.setattr(module, function_name, call_as_on_windows)

    require_ascii_path(tf.saved_model, "save", 1)
    require_ascii_path(tf.compat.v1.train, "NewCheckpointReader", 0)
    fitted_model.save(tmp_path / name)
    np.testing.assert_array_equal(kw2v.load(tmp_path / name / "saved_model").matrix, fitted_model.vectors_.matrix)
    renamed = (tmp_path / name).rename(tmp_path / "ascii")
    served = tf.saved_model.load(str(renamed / "saved_model")).serve(["rain"])
    np.testing.assert_array_equal(served["sentence"][0], fitted_model.vectors_["rain"])


def test_on_windows_a_loaded_model_maps_no_file(model_directory, monkeypatch):
    def is_mapped(array):
        return array is not None and (isinstance(array, np.memmap) or is_mapped(getattr(array, "base", None)))

    for is_windows in (False, True):
        monkeypatch.setattr(checksums, "IS_WINDOWS", is_windows)
        vectors = kw2v.load(model_directory)
        assert is_mapped(vectors.matrix) == is_mapped(vectors.counts) != is_windows
