import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from page_samples import make_review_table, make_topic_vectors
from samples import INJECTION_STRINGS
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import kw2v
from kw2v.report.colours import COLOURS
from kw2v.report.forecast_plot import plot_forecast
from kw2v.report.plots import plot_losses
from kw2v.report.sentiment_plot import plot_sentiment

VECTORS = make_topic_vectors()
LOSSES = {"training": [0.9, 0.5, 0.3], "validation": [0.8, 0.6, 0.7]}


def get_loss_curves(figure):
    (axes,) = (axes for axes in figure.axes if axes.get_title("left") == "Loss by epoch")
    return {line.get_label(): list(line.get_ydata()) for line in axes.lines}


def test_pca_axes_state_their_explained_variance():
    axes = kw2v.plot_words(VECTORS, VECTORS.words).axes[0]
    percentages = [float(re.search(r"([\d.]+)%", label)[1]) for label in (axes.get_xlabel(), axes.get_ylabel())]
    expected = 100 * PCA(2).fit(normalize(VECTORS.matrix)).explained_variance_ratio_
    np.testing.assert_allclose(percentages, expected, atol=0.06)


def test_labels_do_not_overlap_and_each_pair_has_an_arrow():
    figure = kw2v.plot_words(VECTORS, ["rain", "goal"], neighbours=7, pairs=[("bank", "bread")])
    renderer = FigureCanvasAgg(figure).get_renderer()
    labels = [text for text in figure.axes[0].texts if text.get_text()]
    boxes = [label.get_window_extent(renderer).padded(-1) for label in labels]
    expected_words = {"rain", "goal", "bank", "bread", VECTORS.most_similar("rain")[0][0]}
    assert expected_words < {label.get_text() for label in labels}
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert len(figure.axes[0].texts) - len(labels) == 1


def test_plot_labels_are_escaped_and_not_parsed_as_tex(cli, tmp_path):
    words = [*INJECTION_STRINGS, "plain", "other"]
    path = tmp_path / "words.txt"
    kw2v.export(kw2v.WordVectors(words, np.random.default_rng(0).normal(size=(len(words), 5))), path)
    assert cli("plot", path, *INJECTION_STRINGS[1:5], "plain", "--method", "tsne", "-o", "p.svg").exit_status == 0
    assert "<b>" not in (tmp_path / "p.svg").read_text("utf-8")
    labels = kw2v.plot_words(path, words[2:5]).axes[0].texts
    assert {(label.get_text(), label.get_parse_math()) for label in labels} == {(word, False) for word in words[2:5]}
    cli("plot", path, "-o", "p.svg").assert_error("--overwrite")
    cli("plot", path, "-o", "p.gif").assert_error(".png", "p.gif")
    cli("plot", path, "--pairs", "plain").assert_error("paris:france", "plain")


def test_threads_render_equal_images_and_leave_rcparams_unchanged():
    original_params = dict(matplotlib.rcParams.copy())
    with ThreadPoolExecutor(3) as executor:
        (image,) = set(executor.map(lambda _: kw2v.plot_words(VECTORS)._repr_png_(), range(3)))
    assert image.startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams.copy()) == original_params


@pytest.mark.parametrize("losses", [[0.69314718, 0.69314712], [5.7e7, 4.8e7], [0.4]])
def test_loss_plot_has_no_clipped_text(losses):
    figure = plot_losses(losses)
    FigureCanvasAgg(figure).draw()
    box = figure.axes[0].get_tightbbox()
    assert figure.bbox.contains(*box.p0)
    assert figure.bbox.contains(*box.p1)
    assert figure.axes[0].yaxis.get_offset_text().get_text() == ""


@pytest.mark.parametrize("metric", ["accuracy", "micro_f1"])
def test_sentiment_plot_has_the_losses_and_literal_class_names(metric):
    classes = ["$\\broken{$", "good"]
    scores = {"metric": metric, "classes": classes}
    scores["by_class"] = [{"class": name, "precision": 0.5, "recall": 0.6} for name in classes]
    for prefix in ("", "baseline_", "majority_"):
        scores |= {f"{prefix}{metric}": 0.7, f"{prefix}{metric}_interval": [0.6, 0.8]}
    if metric == "accuracy":
        scores["confusion_matrix"] = [[5, 1], [2, 7]]
    figure = plot_sentiment(scores, {"loss": LOSSES["training"], "val_loss": LOSSES["validation"]})
    assert get_loss_curves(figure) == LOSSES
    assert figure._repr_png_().startswith(b"\x89PNG")  # Parsing the first class as TeX would raise.


def test_forecast_plot_has_the_losses_and_the_cumulative_score():
    dates = pd.date_range("2024-01-01", periods=4)
    targets = pd.Series([True, False, True, True], dates)
    history = {"loss": LOSSES["training"], "val_loss": LOSSES["validation"]}
    figure = plot_forecast(pd.Series([1, 2, 3, 4], dates), targets, {"model": targets | True}, "day", history)
    assert get_loss_curves(figure) == LOSSES
    assert list(figure.axes[1].lines[0].get_ydata()) == [1, 0, 1, 2]


def test_topic_plot_has_names_and_counts():
    topics = kw2v.DocumentIndex(VECTORS, make_review_table(), column="review").topics(4)
    *topic_axes, total_axes = kw2v.plot_topics(topics).axes
    for topic, axes in enumerate(topic_axes):
        assert axes.get_title("left").startswith(f"{topic}: {topics.names[topic][:20]}")
        assert axes.get_title("left").endswith(f"({np.sum(topics.labels == topic)})")
    assert sum(total_axes.lines[0].get_ydata()) == np.sum(topics.labels >= 0)


def test_every_colour_has_the_wcag_contrast_for_text_on_white():
    channels = np.array(list(map(to_rgb, COLOURS)))
    linear_channels = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    assert (1.05 / (linear_channels @ [0.2126, 0.7152, 0.0722] + 0.05)).min() >= 4.5
