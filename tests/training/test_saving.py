"""Writing a model directory: the low-memory path, and a failed plot."""

import keras
import numpy as np
import pytest
from samples import make_topic_texts

import kw2v
from kw2v.api import save

SETTINGS = {"dim": 8, "epochs": 2, "negatives": 5, "threads": 1}
TEXTS = make_topic_texts(100)


@pytest.fixture(scope="module")
def expected_directory(tmp_path_factory):
    return kw2v.train(TEXTS, tmp_path_factory.mktemp("expected") / "model", **SETTINGS).output


def test_a_large_model_is_saved_like_a_small_one(expected_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(save, "_LARGE_MATRIX_BYTES", 0)
    result = kw2v.train(TEXTS, tmp_path / "model", **SETTINGS)
    assert {path.name for path in result.output.iterdir()} == {path.name for path in expected_directory.iterdir()}
    expected_weights = keras.models.load_model(expected_directory / "model.keras").get_weights()
    np.testing.assert_equal(keras.models.load_model(result.output / "model.keras").get_weights(), expected_weights)
    np.testing.assert_equal(result.model.get_weights(), expected_weights)
    np.testing.assert_array_equal(kw2v.load(result.output).matrix, kw2v.load(expected_directory).matrix)


def test_a_failed_plot_is_reported_and_the_model_is_kept(expected_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("kw2v.report.plots.plot_losses", lambda *_: 1 / 0)
    with pytest.raises(kw2v.Kw2vError, match=r"loss\.png.*division by zero"):
        kw2v.train(TEXTS, tmp_path / "model", **SETTINGS)
    np.testing.assert_array_equal(kw2v.load(tmp_path / "model").matrix, kw2v.load(expected_directory).matrix)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
