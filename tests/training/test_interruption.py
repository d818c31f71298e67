"""Checkpoints, signals and resuming."""

import os
import signal
import time

import keras
import numpy as np
import pytest
from samples import make_topic_texts, start_python

import kw2v
from kw2v.errors import Kw2vError

SETTINGS = {"dim": 8, "epochs": 3, "negatives": 5, "threads": 1}
STEP_COUNT = 66  # The minimum of 64, rounded up to whole epochs.
TEXTS = [*make_topic_texts(300), *["banks banker banked"] * 5]


@pytest.fixture
def skip_saving(monkeypatch):
    """Skip the exports and plots, which take most of a small run's time."""
    monkeypatch.setattr("kw2v.api.save.write_model_directory", lambda *_: None)


class SendSignal(keras.callbacks.Callback):
    def __init__(self, step):
        super().__init__()
        self.remaining_step_count = step

    def on_train_batch_begin(self, batch, logs=None):
        self.remaining_step_count -= 1
        if self.remaining_step_count == 0:
            signal.raise_signal(signal.SIGINT)


def interrupt_training(texts, output_directory, step_number, **keywords):
    with pytest.raises(KeyboardInterrupt, match="resume=True"):
        kw2v.train(texts, output_directory, callbacks=[SendSignal(step_number)], **SETTINGS | keywords)


def resume_training(texts, output_directory, **keywords):
    return kw2v.train(texts, output_directory, resume=True, **SETTINGS | keywords).state


def assert_models_equal(actual, expected):
    assert actual.losses == expected.losses
    np.testing.assert_array_equal(actual.center, expected.center)
    np.testing.assert_array_equal(actual.context, expected.context)


@pytest.mark.parametrize(
    ("variant", "step"),
    [
        ({}, 34),
        ({}, 22),
        ({"cbow": True}, 7),
        ({"subwords": True}, 53),
        ({"phrases": True}, 34),
        ({"step": "graph"}, 34),
        ({"optimizer": "adam"}, 34),
    ],
    ids=str,
)
def test_a_resumed_run_is_bit_identical_to_an_uninterrupted_one(variant, step, tmp_path, skip_saving):
    interrupt_training(TEXTS, tmp_path / "run", step, **variant)
    resumed = resume_training(TEXTS, tmp_path / "run", **variant)
    assert resumed.statistics["resumed_at"] == step / STEP_COUNT
    assert_models_equal(resumed, kw2v.train(TEXTS, **SETTINGS, **variant).state)


def test_resume_rejects_mismatched_corpus_settings_or_optimizer(tmp_path):
    graph_settings = {"decay": False, "balance": False, "step": "graph"}
    interrupt_training(TEXTS, tmp_path / "graph", 1, **graph_settings)
    with pytest.raises(Kw2vError, match="`optimizer=None`, not Adam"):
        resume_training(TEXTS, tmp_path / "graph", optimizer="adam", **graph_settings)

    interrupt_training(TEXTS, tmp_path / "run", 34, window=4)
    for texts, window, message in (
        (TEXTS[::-1], 4, "corpus has changed"),
        (TEXTS[1:], 4, "corpus has changed"),
        (TEXTS, 2, "`window=4`, not 2"),
    ):
        with pytest.raises(Kw2vError, match=message):
            resume_training(texts, tmp_path / "run", window=window)


def test_a_corrupt_checkpoint_is_reported(tmp_path):
    interrupt_training(TEXTS, tmp_path / "run", 34)
    path = tmp_path / "run.checkpoint.npz"
    content = path.read_bytes()
    path.write_bytes(content[:400] + bytes(64) + content[464:])
    with pytest.raises(Kw2vError, match=r"run\.checkpoint\.npz"):
        resume_training(TEXTS, tmp_path / "run")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL] if os.name == "posix" else [])
def test_an_interrupted_command_resumes_and_keeps_the_existing_model(
    signal_number, cli, corpus_file, model_directory, tmp_path
):
    model_directory.copy(tmp_path / "model")
    command = ["train", corpus_file, "-o", "model", "--dim", 8, "--epochs", 400, "--negatives", 5]
    process = start_python("-m", "kw2v", *command, "--overwrite", "--checkpoint-seconds", 0)
    while not (tmp_path / "model.checkpoint.npz").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal_number)
    stderr = process.communicate()[1]
    if signal_number == signal.SIGINT:
        assert (process.returncode, "--resume" in stderr, "Traceback" in stderr) == (130, True, False)
    np.testing.assert_array_equal(kw2v.load("model").matrix, kw2v.load(model_directory).matrix)
    cli(*command).assert_error("--resume")
    summary = cli(*command, "--resume", "--json").parse_json()
    assert (summary["resumed_at"] > 0, len(summary["losses"]), kw2v.load("model").dim) == (True, 400, 8)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_the_temporary_and_lock_files_of_a_killed_checkpoint_are_removed(cli, corpus_file, tmp_path):
    (tmp_path / ".model.checkpoint.npz.partial").mkdir()
    (tmp_path / ".model.checkpoint.npz.partial/model.checkpoint.npz").write_bytes(b"PK")
    (tmp_path / ".model.checkpoint.npz.lock").touch()
    cli("train", corpus_file, "-o", "model", "--dim", 8, "--epochs", 1, "--negatives", 5, "--json").parse_json()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_failed_save_keeps_a_checkpoint_that_resumes_without_training(tmp_path, monkeypatch):
    def raise_error(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("kw2v.api.save.write_word2vec", raise_error)
        with pytest.raises(Kw2vError, match="kept in .*model.checkpoint.npz"):
            kw2v.train(TEXTS, tmp_path / "model", **SETTINGS)
    assert kw2v.train(TEXTS, tmp_path / "model", resume=True, **SETTINGS).summary["resumed_at"] == 1
    np.testing.assert_array_equal(kw2v.load(tmp_path / "model").matrix, kw2v.train(TEXTS, **SETTINGS).vectors.matrix)


def test_a_repeatable_multithreaded_run_resumes_bit_identically(tmp_path, skip_saving):
    texts = make_topic_texts(8000)
    settings = {"repeatable": True, "sample": 0, "threads": 3}
    interrupt_training(texts, tmp_path / "run", 27, **settings)
    with pytest.raises(Kw2vError, match="`threads=3`, not 2"):
        resume_training(texts, tmp_path / "run", **settings | {"threads": 2})
    resumed = resume_training(texts, tmp_path / "run", **settings)
    assert_models_equal(resumed, kw2v.train(texts, **SETTINGS | settings).state)
