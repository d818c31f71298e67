"""The plot of a classifier's test scores and training losses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kw2v.report.colours import COLOURS
from kw2v.report.figures import apply_style, create_figure, draw_losses, format_label

type ClassifierScores = Mapping[str, Any]  # The JSON object that `kw2v sentiment train --json` prints.

_MAX_CLASS_COUNT = 12
_MAX_LABEL_LENGTH = 28
_BASELINE_COLOUR = "#8793a1"
_KEY_PREFIXES = {"kw2v": "", "TF-IDF + SVM": "baseline_", "majority class": "majority_"}
_LOSS_KEYS = {"training": "loss", "validation": "val_loss"}
_METRIC_NAMES = {"accuracy": "Accuracy", "micro_f1": "Micro F1"}


def _format_class(label: object) -> str:
    return format_label(label, _MAX_LABEL_LENGTH)


def _draw_baselines(axes: Axes, scores: ClassifierScores) -> None:
    metric = scores.get("metric", "accuracy")
    for index, prefix in enumerate(_KEY_PREFIXES.values()):
        score = scores[f"{prefix}{metric}"]
        lower, upper = scores[f"{prefix}{metric}_interval"]
        errors = [[max(score - lower, 0)], [max(upper - score, 0)]]
        axes.barh(index, score, xerr=errors, color=_BASELINE_COLOUR if prefix else COLOURS[0])
        axes.text(upper + 0.02, index, f"{score:.3f}", va="center")
    axes.set_yticks(range(len(_KEY_PREFIXES)), _KEY_PREFIXES)
    axes.set_title(f"{_METRIC_NAMES[metric]}, with its 95% interval", loc="left")
    axes.set(xlim=(0, 1.15), ylim=(2.6, -0.6), xticks=np.linspace(0, 1, 6))


def _draw_class_scores(axes: Axes, scores: ClassifierScores) -> None:
    class_scores = scores["by_class"]
    is_truncated = len(class_scores) > _MAX_CLASS_COUNT
    if is_truncated:
        class_scores = sorted(class_scores, key=lambda score: score["recall"])[:_MAX_CLASS_COUNT]
    positions = np.arange(len(class_scores))
    for offset, metric, colour in zip((-0.2, 0.2), ("precision", "recall"), COLOURS, strict=False):
        axes.barh(positions + offset, [score[metric] for score in class_scores], 0.4, color=colour, label=metric)
    axes.set_yticks(positions, [_format_class(score["class"]) for score in class_scores])
    axes.set_title("The classes with the lowest recall" if is_truncated else "Each class", loc="left")
    axes.set(xlim=(0, 1), ylim=(len(class_scores) - 0.4, -0.6))
    axes.legend(ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.07), frameon=False)


def _draw_confused_pairs(axes: Axes, scores: ClassifierScores) -> None:
    pairs = scores["most_confused"]
    labels = [f"{_format_class(pair['true'])}\n→ {_format_class(pair['predicted'])}" for pair in pairs]
    axes.barh(range(len(pairs)), [pair["texts"] for pair in pairs], color=COLOURS[1])
    axes.set_yticks(range(len(pairs)), labels, size=8)
    axes.set_title("Most confused", loc="left")
    axes.set(xlabel="texts", ylim=(len(pairs) - 0.4, -0.6))


def _draw_confusion_matrix(axes: Axes, scores: ClassifierScores) -> None:
    counts = np.array(scores["confusion_matrix"])
    labels = list(map(_format_class, scores["classes"]))
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set_title("Test texts", loc="left")
    axes.set(xlabel="predicted", ylabel="true")
    axes.set_xticks(range(len(labels)), labels, rotation=0 if len(labels) < 5 else 90)
    axes.set_yticks(range(len(labels)), labels)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, count, ha="center", va="center", color=colour)


def plot_sentiment(scores: ClassifierScores, history: Mapping[str, Sequence[float]] = {}) -> Figure:
    """Plot `scores` against the baselines and per class, the confusion matrix if single-label, and any losses."""
    panels = [_draw_baselines, _draw_class_scores]
    if "confusion_matrix" in scores:
        panels.append(_draw_confused_pairs if len(scores["classes"]) > _MAX_CLASS_COUNT else _draw_confusion_matrix)
    if losses := {name: history[key] for name, key in _LOSS_KEYS.items() if key in history}:
        panels.append(lambda axes, scores: draw_losses(axes, losses))
    row_count, column_count = (2, 2) if len(panels) == 4 else (1, len(panels))
    figure = create_figure(5.2 * column_count, 4.4 * row_count)
    for draw_panel, axes in zip(panels, figure.subplots(row_count, column_count).flat, strict=True):
        draw_panel(axes, scores)
    return apply_style(figure)
