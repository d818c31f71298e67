"""The examples and notebooks."""

import json
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from samples import REPOSITORY_ROOT, make_reviews


def read_code_cells(name):
    cells = json.loads((REPOSITORY_ROOT / "examples" / name).read_text("utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def run_example(name, monkeypatch, *argv):
    monkeypatch.setattr(sys, "argv", [name, *map(str, argv)])
    return runpy.run_path(str(REPOSITORY_ROOT / "examples" / name))


@pytest.mark.parametrize("name", ["embedding_layer.py", "text_encoder.py"])
def test_a_keras_layer_example_reduces_its_loss(name, model_directory, monkeypatch):
    losses = run_example(name, monkeypatch, model_directory)["history"].history["loss"]
    assert losses[-1] < losses[0]


def test_the_method_example_counts_couples_and_reduces_the_loss(monkeypatch):
    example = run_example("method.py", monkeypatch)
    assert len(example["couples"]) == 2 * (6 * len(example["sequences"][0]) - 12)
    assert example["model"].losses_[-1] < example["model"].losses_[0]


def test_the_numpy_textbook_run_equals_the_preset(monkeypatch):
    example = run_example("textbook_by_hand.py", monkeypatch)
    assert example["losses"] == pytest.approx(example["model"].losses_, rel=1e-4)
    np.testing.assert_allclose(example["w2"], example["model"].model_.get_weights()[1], atol=1e-3)


def test_the_recommendations_are_in_the_baskets_category(monkeypatch):
    assert [item.rpartition("-")[0] for item in run_example("recommend_items.py", monkeypatch)["recommended"]] == [
        "SKU-7"
    ] * 5


def test_the_quickstart_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(dict(zip(("text", "label"), make_reviews(), strict=True))).to_csv("texts.csv", index=False)
    _, parameter_cell, *steps = read_code_cells("quickstart.ipynb")
    namespace = {}
    for source in (parameter_cell, "SOURCE, QUERY = None, 'superb'", *steps):
        exec(source, namespace)
    assert all("superb" in text for text in namespace["hits"]["text"])
    assert (namespace["predicted"]["predicted"] == namespace["predicted"]["label"]).mean() > 0.9
    assert (tmp_path / "saved_models/quickstart/report.html").is_file()


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_method_notebook_runs_on_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, parameter_cell, *steps = read_code_cells("method.ipynb")
    namespace = {}
    for source in (
        parameter_cell,
        "DOCUMENT_COUNT, DIM, BATCH_SIZE, EPOCHS, LSTM_EPOCHS = 300, 16, 2048, 2, 2",
        *steps,
    ):
        exec(source, namespace)
    namespace["plt"].close("all")
    for history in (namespace["history"], namespace["sentiment_history"]):
        assert history.history["loss"][-1] < history.history["loss"][0]
    np.testing.assert_array_equal(namespace["restored_vectors"].matrix, namespace["vectors"].matrix)


def test_the_lstm_learns_a_long_dependency_that_the_simple_rnn_does_not(monkeypatch):
    accuracies = run_example("long_dependency.py", monkeypatch)["accuracies"]
    assert accuracies["LSTM"] > 0.95
    assert accuracies["SimpleRNN"] < 0.7
