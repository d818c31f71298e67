"""kw2v as a library: it leaves the process unchanged, and follows Keras's and scikit-learn's conventions."""

import json

import keras
import numpy as np
import pytest
from samples import REPOSITORY_ROOT, make_prices, make_reviews, make_topic_texts, run_python
from sklearn.base import clone

import kw2v

FAST_SETTINGS = {"dim": 12, "epochs": 4, "negatives": 5, "threads": 1}

TRAIN_EACH_MODEL_SCRIPT = """
import csv, gc, json, logging, os, random, signal, sys, warnings
import keras, matplotlib.figure, numpy as np, pandas as pd, sklearn.linear_model, tensorflow as tf
from samples import make_prices, make_reviews

def get_process_state():
    return {
        "random": random.getstate(),
        "numpy_random": np.random.get_state()[1].tolist(),
        "numpy_errors": np.geterr(),
        "environment": dict(os.environ),
        "csv_limit": csv.field_size_limit(),
        "working_directory": os.getcwd(),
        "logging": (list(logging.root.handlers), logging.root.level),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "gc": gc.get_threshold(),
        "keras": (keras.config.floatx(), keras.config.dtype_policy().name),
        "switch_interval": sys.getswitchinterval(),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
    }

keras.config.set_floatx("float64")
keras.config.set_dtype_policy("mixed_float16")
texts, labels = make_reviews()
pd.DataFrame({"text": texts, "label": labels}).to_csv("texts.csv")
news = pd.DataFrame({"Date": make_prices()["Date"] + pd.Timedelta("10h"), "News": texts})
initial_state = get_process_state()
import kw2v
kw2v.Word2Vec(dim=8, epochs=1, negatives=5).fit("texts.csv").save("base")
kw2v.train(texts, "continued", continue_from="base", epochs=1, step="graph")
kw2v.export(kw2v.load("base/saved_model"), "exported")
kw2v.train_sentiment("texts.csv", "classifier", epochs=1, vectors="base")
probabilities = kw2v.SentimentClassifier.load("classifier").predict_proba(texts)
kw2v.train_forecast(make_prices(), "forecaster", news=news, epochs=1, folds=1, vectors="base", market_close="16:00 ET")
kw2v.forecast_next("forecaster", make_prices(), news=news)
assert np.allclose(probabilities.sum(axis=1), 1)
print(json.dumps([name for name, value in get_process_state().items() if value != initial_state[name]]))
"""


def test_training_neither_changes_nor_depends_on_process_settings(tmp_path):
    assert json.loads(run_python("-c", TRAIN_EACH_MODEL_SCRIPT, cwd=tmp_path)) == []


@pytest.mark.parametrize("imports", ["kw2v, keras", "keras, kw2v"])
def test_importing_kw2v_registers_its_layers_for_load_model(imports):
    path = str(REPOSITORY_ROOT / "tests/fixtures/format-1-sentiment/model.keras")
    assert run_python("-c", f"import {imports}; print(keras.models.load_model({path!r}).name)").strip() == "classifier"


def test_non_tensorflow_keras_backend_is_rejected(fitted_model, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    for action in (
        lambda: kw2v.Word2Vec().fit(["a b"]),
        lambda: kw2v.SentimentClassifier().fit(*make_reviews()),
        lambda: kw2v.DirectionForecaster.load(REPOSITORY_ROOT / "tests/fixtures/format-1-forecast"),
        lambda: kw2v.DirectionForecaster().fit(make_prices()),
        lambda: kw2v.text_encoder(fitted_model.vectors_),
    ):
        with pytest.raises(kw2v.Kw2vError, match="^kw2v .*KERAS_BACKEND"):
            action()


def test_transform_reads_path_objects_as_files_and_strings_as_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = make_topic_texts(40)
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    paths[0].write_text("\n".join(texts[:25]), "utf-8")
    paths[1].write_text("\n".join(texts[25:]), "utf-8")
    model = kw2v.Word2Vec(**FAST_SETTINGS)
    np.testing.assert_array_equal(model.fit_transform(paths), model.transform(texts))
    assert model.transform(["a.txt", "see notes.txt", "rain"]).shape == (3, 12)


def test_partial_fit_is_identical_after_loading(tmp_path):
    model = kw2v.Word2Vec(dim=8, negatives=5, threads=1).fit(make_topic_texts(2000))
    model.save(tmp_path / "model")
    loaded = kw2v.Word2Vec.load(tmp_path / "model").set_params(threads=1)
    texts = make_topic_texts(50, seed=1)
    np.testing.assert_array_equal(loaded.partial_fit(texts).vectors_.matrix, model.partial_fit(texts).vectors_.matrix)


def test_a_clone_has_its_own_nested_estimator_which_stays_fitted(fitted_model):
    for nested in (fitted_model, kw2v.Word2Vec(dim=24)):
        cloned = clone(kw2v.SentimentClassifier(vectors=nested)).set_params(vectors__dim=5)
        assert (cloned.vectors.dim, nested.dim) == (5, 24)
    assert clone(kw2v.SentimentClassifier(vectors=fitted_model)).vectors.vectors_ is fitted_model.vectors_
    assert not hasattr(clone(fitted_model), "vectors_")


def test_get_vecattr_returns_the_corpus_count(fitted_model):
    assert fitted_model.wv.get_vecattr("Rain", "count") == " ".join(make_topic_texts()).split().count("rain")
