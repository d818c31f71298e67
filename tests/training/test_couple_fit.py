"""`fit_couple_model`, and that `kw2v.train`, `Word2Vec` and `train.py` run every step through it."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from samples import REPOSITORY_ROOT, compute_topic_purity, make_topic_texts, run_python

import kw2v

FAST_SETTINGS = {"dim": 12, "epochs": 3, "negatives": 5, "threads": 1}
TEXTS = [*make_topic_texts(200), *["banks banker banked"] * 5]

# Runs in a new process, since only there does TensorFlow's import overlap the start of the run.
RECORD_STEPS_SCRIPT = """
import json, runpy, sys, traceback
from kw2v.kernels.cpu.backend import CpuBackend

steps = []
train_batch = CpuBackend.train_batch

def record_step(backend, batch, learning_rate):
    totals = train_batch(backend, batch, learning_rate)
    if totals.couple_count:
        callers = [(frame.f_globals["__name__"], frame.f_code.co_name) for frame, _ in traceback.walk_stack(None)]
        steps.append(any(module.startswith("keras.") and name == "fit" for module, name in callers))
    return totals

CpuBackend.train_batch = record_step
sys.argv = sys.argv[1:]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    print(json.dumps(steps))
"""


def test_train_py_runs_every_default_step_inside_fit(corpus_file, tmp_path):
    output = run_python("-c", RECORD_STEPS_SCRIPT, REPOSITORY_ROOT / "train.py", corpus_file, cwd=tmp_path)
    is_inside_fit = json.loads(output.splitlines()[-1])
    assert len(is_inside_fit) >= 64
    assert all(is_inside_fit)


@pytest.mark.parametrize("entry_point", ["train", "Word2Vec"])
def test_fit_receives_a_dataset_and_trains_the_model_that_is_saved(entry_point, tmp_path, monkeypatch):
    calls = []
    stock_fit = keras.Model.fit

    def record_fit(model, dataset, **keywords):
        initial_weights = model.get_weights()
        history = stock_fit(model, dataset, **keywords)
        calls.append((model, dataset, initial_weights, model.get_weights()))
        return history

    monkeypatch.setattr(keras.Model, "fit", record_fit)
    if entry_point == "train":
        result_model = kw2v.train(TEXTS, tmp_path / "model", **FAST_SETTINGS).model
    else:
        result_model = (estimator := kw2v.Word2Vec(**FAST_SETTINGS).fit(TEXTS)).model_
        estimator.save(tmp_path / "model")
    ((model, dataset, initial_weights, final_weights),) = calls
    assert model is result_model
    assert isinstance(dataset, tf.data.Dataset)
    np.testing.assert_equal(initial_weights, kw2v.build_couple_model(len(final_weights[0]), 12, seed=1).get_weights())
    assert not np.allclose(initial_weights, final_weights)
    np.testing.assert_equal(keras.models.load_model(tmp_path / "model/model.keras").get_weights(), final_weights)


def test_the_public_calls_give_the_vectors_of_train():
    couples = kw2v.make_couple_dataset(TEXTS, negatives=5, threads=1)
    model = kw2v.build_couple_model(len(couples.vocabulary), dim=12, seed=1)
    history = kw2v.fit_couple_model(model, couples, epochs=3)
    expected = kw2v.train(TEXTS, **FAST_SETTINGS)
    assert type(history) is keras.callbacks.History
    assert history.history["loss"] == expected.summary["losses"]
    vectors = kw2v.WordVectors.from_keras(model, couples.vocabulary)
    np.testing.assert_array_equal(vectors.matrix, expected.vectors.matrix)


@pytest.mark.parametrize("variant", ["subwords", "cbow", "pretrained", "continue_from"])
def test_the_public_calls_train_each_variant(variant, model_directory):
    keywords = {"negatives": 5, "threads": 1, variant: True if variant in ("subwords", "cbow") else model_directory}
    couples = kw2v.make_couple_dataset(TEXTS, **keywords)
    model = kw2v.build_couple_model(couples=couples)
    kw2v.fit_couple_model(model, couples, epochs=2)
    expected = kw2v.train(TEXTS, epochs=2, **keywords).vectors
    vectors = kw2v.WordVectors.from_keras(model, couples.vocabulary)
    np.testing.assert_allclose(vectors.matrix, expected.matrix, atol=1e-6)


def test_a_saved_model_trains_further_with_either_fit(model_directory):
    model = keras.models.load_model(model_directory / "model.keras")
    couples = kw2v.make_couple_dataset(TEXTS, vocabulary=model_directory, negatives=5)
    history = kw2v.fit_couple_model(model, couples, epochs=1, learning_rate=1e-9)
    assert history.params["settings"].step == "fused"
    assert compute_topic_purity(kw2v.WordVectors.from_keras(model, couples.vocabulary)) > 0.9
    model.fit(couples.dataset.take(3), verbose=0)
    assert int(model.optimizer.iterations) == 3


def test_a_compiled_optimizer_is_kept_and_selects_the_graph_step():
    couples = kw2v.make_couple_dataset(TEXTS, negatives=5)
    model = kw2v.build_couple_model(len(couples.vocabulary), dim=8)
    model.compile(optimizer := keras.optimizers.SGD(0.01, momentum=0.5), keras.losses.BinaryCrossentropy())
    with pytest.raises(kw2v.Kw2vError, match="only plain SGD"):
        kw2v.fit_couple_model(model, couples, step="fused")
    assert kw2v.fit_couple_model(model, couples, epochs=1, learning_rate=2**-7).params["settings"].step == "graph"
    assert float(optimizer.learning_rate) == 2**-7
    assert int(optimizer.iterations) > 0


@pytest.mark.parametrize(
    "change_model",
    [
        lambda model: keras.Model(model.inputs, keras.layers.Dense(1)(keras.layers.Reshape((1,))(model.output))),
        lambda model: setattr(model.get_layer("center_table"), "trainable", False),
        lambda model: setattr(model.get_layer("dot"), "normalize", True),
        lambda model: model.compile("sgd", "mse"),
        lambda model: model.compile("sgd", keras.losses.BinaryCrossentropy(label_smoothing=0.1)),
        lambda model: model.compile("sgd", "binary_crossentropy", metrics=["accuracy"]),
    ],
    ids=["layer", "frozen", "cosine", "loss", "label smoothing", "metric"],
)
def test_an_unsupported_model_is_referred_to_stock_fit(change_model):
    couples = kw2v.make_couple_dataset(["rain and wind"])
    model = kw2v.build_couple_model(len(couples.vocabulary), dim=4)
    with pytest.raises(kw2v.Kw2vError, match=r"stock model\.fit"):
        kw2v.fit_couple_model(change_model(model) or model, couples)


@pytest.mark.parametrize(
    ("keywords", "extra_id_count"), [({}, 1), ({"dim": 8}, 0), ({"cbow": True}, 0), ({"subwords": True}, 0)], ids=str
)
def test_a_model_that_does_not_match_the_couples_is_refused(keywords, extra_id_count):
    couples = kw2v.make_couple_dataset(["banks banker banked"], **keywords)
    model = kw2v.build_couple_model(len(couples.vocabulary) + extra_id_count, dim=4)
    with pytest.raises(kw2v.Kw2vError, match=r"build_couple_model\(couples=couples\)"):
        kw2v.fit_couple_model(model, couples)


def test_a_random_model_is_refused_for_couples_that_continue_another(model_directory):
    couples = kw2v.make_couple_dataset(make_topic_texts(20), continue_from=model_directory)
    model = kw2v.build_couple_model(len(couples.vocabulary), couples.settings.dim)
    with pytest.raises(kw2v.Kw2vError, match="only its random initial weights"):
        kw2v.fit_couple_model(model, couples)


def test_a_keras_checkpoint_of_a_subword_model_loads(tmp_path):
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "model.keras")
    estimator = kw2v.Word2Vec(**FAST_SETTINGS, subwords=True).fit(TEXTS, callbacks=[checkpoint])
    ids = estimator.vectors_.ids(["banks rain", "banker goal"])
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded([ids, ids]), estimator.model_([ids, ids]), atol=1e-6)


@pytest.mark.parametrize(
    ("variant", "save_freq", "crash_steps"),
    [({}, "epoch", [50]), ({"subwords": True}, "epoch", [30]), ({}, 5, [28, 18])],
    ids=str,
)
def test_backup_and_restore_resumes_bit_identically(variant, save_freq, crash_steps, tmp_path):
    def fit(*callbacks):
        return kw2v.Word2Vec(**FAST_SETTINGS, **variant).fit(TEXTS, callbacks=callbacks)

    for crash_step in crash_steps:
        remaining_steps = list(range(crash_step))
        crash = keras.callbacks.LambdaCallback(
            on_train_batch_begin=lambda batch, logs, steps=remaining_steps: steps.pop()
        )
        with pytest.raises(IndexError):
            fit(keras.callbacks.BackupAndRestore(tmp_path, save_freq), crash)
    epochs = []
    record_epoch = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: epochs.append(epoch))
    resumed = fit(keras.callbacks.BackupAndRestore(tmp_path, save_freq), record_epoch)
    expected = fit()
    assert len(epochs) < 3 or len(crash_steps) > 1  # Keras stores epoch 0 until a resumed run completes an epoch.
    assert resumed.losses_ == expected.losses_
    np.testing.assert_array_equal(resumed.vectors_.matrix, expected.vectors_.matrix)
