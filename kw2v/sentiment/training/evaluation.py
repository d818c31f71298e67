"""Splitting off test texts, and scoring predictions of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, f1_score

from kw2v.analysis.intervals import compute_wilson_interval
from kw2v.arrays import FloatArray, IntArray
from kw2v.errors import Kw2vError, format_value
from kw2v.sentiment.data.labels import (
    Labels,
    compute_cell_probabilities,
    decode_labels,
    encode_labels,
    get_label_key,
    select_classes,
)
from kw2v.sentiment.data.splits import assign_group_ids, select_holdout_mask
from kw2v.sentiment.data.tables import LabelledTable
from kw2v.sentiment.data.training_data import TrainingData, Validation
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.storage.schema import JsonObject

_MAX_CONFUSED_PAIRS = 10
_BOOTSTRAP_SAMPLE_COUNT = 1000
_MIN_VALIDATION_TEXTS = 20
_MAX_SINGLETON_FRACTION = 0.1  # Single-text classes are never held out, so many of them would inflate the score.


class Split(NamedTuple):
    data: TrainingData  # The rows of the training table, followed by those of any test table.
    training_rows: IntArray
    test_rows: IntArray


def split_tables(
    table: LabelledTable, test_table: LabelledTable | None, test_share: float, label_separator: str, seed: int
) -> Split:
    """Select training and test rows that share no text. Without a `test_table`, `test_share` of `table` is held out."""
    texts = table.texts
    cells: list[object] = [*table.labels]
    sample_weights = table.sample_weights
    if test_table:
        key_to_label = {get_label_key(label): label for label in set(cells)}
        texts = texts + test_table.texts
        cells += [key_to_label.get(get_label_key(label), str(label)) for label in test_table.labels]
        sample_weights = np.append(sample_weights, test_table.sample_weights)
    labels = encode_labels(cells, len(texts), label_separator)
    group_ids = assign_group_ids(texts)
    is_test = np.arange(len(texts)) >= len(table.texts)
    if len(unknown_classes := labels.classes[~labels.targets[~is_test].any(axis=0)]):
        raise Kw2vError(
            f"The test label {format_value(unknown_classes[0])} is not among the training labels. "
            "Use the same labels in both files."
        )
    if test_share and not test_table:
        is_test = select_holdout_mask(group_ids, labels.class_ids, test_share, seed)
        if not is_test.any():
            raise Kw2vError("Each class has only one distinct text, so none is left to test on. Add more texts.")
    is_training = ~np.isin(group_ids, group_ids[is_test])
    if not is_training.any():
        raise Kw2vError("Every training text is also in the test file. Pass a `test` file of other texts.")
    return Split(TrainingData(texts, labels, sample_weights), np.flatnonzero(is_training), np.flatnonzero(is_test))


def get_metric_name(labels: Labels) -> str:
    return "micro_f1" if labels.is_multi_label else "accuracy"


def score_predictions(expected: Labels, predicted: Labels, prefix: str = "") -> JsonObject:
    """Return the accuracy or, for multi-label targets, the micro-F1, and its 95% interval. Keys start with `prefix`."""
    match_counts = (expected.targets & predicted.targets).sum(axis=1)
    mean_counts = (expected.targets.sum(axis=1) + predicted.targets.sum(axis=1)) / 2
    if expected.is_multi_label:
        generator = np.random.default_rng(0)
        samples = (
            generator.integers(len(match_counts), size=len(match_counts)) for _ in range(_BOOTSTRAP_SAMPLE_COUNT)
        )
        sample_scores = [match_counts[rows].sum() / mean_counts[rows].sum() for rows in samples]
        interval = np.quantile(sample_scores, [0.025, 0.975]).tolist()
    else:
        interval = compute_wilson_interval(match_counts > 0)
    key = prefix + get_metric_name(expected)
    return {key: float(match_counts.sum() / mean_counts.sum()), f"{key}_interval": interval}


def summarize_fit(predictor: Predictor, labels: Labels, validation: Validation) -> JsonObject:
    """Describe `predictor`, which was fitted on `labels`. Its validation score is None if there are too few labels."""
    singleton_count = np.sum(labels.targets.sum(axis=0) == 1)
    scores = None
    if len(validation.rows) >= _MIN_VALIDATION_TEXTS and singleton_count <= _MAX_SINGLETON_FRACTION * len(
        labels.targets
    ):
        predicted = predictor.select_labels(validation.probabilities)
        scores = score_predictions(labels.select_rows(validation.rows), predicted)
        scores |= {"texts": len(validation.rows), "folds": validation.fold_count}
    return {
        "classes": labels.classes.tolist(),
        "metric": get_metric_name(labels),
        "validation": scores,
        "member_weights": predictor.metadata.member_weights,
        "sentence_model": predictor.sentence_encoder and predictor.sentence_encoder.reference.name,
    }


def _score_classes(expected: Labels, predicted: Labels) -> list[JsonObject]:
    match_counts = (expected.targets & predicted.targets).sum(axis=0)
    text_counts = expected.targets.sum(axis=0)
    precisions = match_counts / np.maximum(predicted.targets.sum(axis=0), 1)
    recalls = match_counts / np.maximum(text_counts, 1)
    columns = (column.tolist() for column in (expected.classes, precisions, recalls, text_counts))
    return [
        dict(zip(("class", "precision", "recall", "texts"), row, strict=True)) for row in zip(*columns, strict=True)
    ]


def _count_confusions(expected: Labels, predicted: Labels) -> JsonObject:
    classes = expected.classes.tolist()
    counts = confusion_matrix(expected.class_ids, predicted.class_ids, labels=range(len(classes)))
    errors = counts - np.diag(counts.diagonal())
    top_pairs = np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:_MAX_CONFUSED_PAIRS], errors.shape)
    return {
        "confusion_matrix": counts.tolist(),
        "most_confused": [
            {"true": classes[row], "predicted": classes[column], "texts": int(errors[row, column])}
            for row, column in zip(*top_pairs, strict=True)
            if errors[row, column]
        ],
    }


def compare_with_baselines(training: Labels, expected: Labels, predicted: Labels, baseline: Labels) -> JsonObject:
    """Score `predicted`, `baseline` and the majority class of `training` against `expected`."""
    majority = expected._replace(targets=np.zeros_like(expected.targets))
    majority.targets[:, training.targets.sum(axis=0).argmax()] = True
    scores: JsonObject = {}
    for prefix, labels in (("", predicted), ("baseline_", baseline), ("majority_", majority)):
        scores |= score_predictions(expected, labels, prefix)
        used_classes = np.flatnonzero((expected.targets | labels.targets).any(axis=0))
        macro_f1 = f1_score(expected.targets, labels.targets, labels=used_classes, average="macro", zero_division=0)
        scores[f"{prefix}macro_f1"] = float(macro_f1)
    metric = get_metric_name(expected)
    scores["beats_baseline"] = scores[metric] > scores[f"baseline_{metric}"]
    scores["by_class"] = _score_classes(expected, predicted)
    return scores if expected.is_multi_label else scores | _count_confusions(expected, predicted)


def find_misclassified(texts: Sequence[str], labels: Labels, probabilities: FloatArray) -> pd.DataFrame:
    """Return the texts whose prediction differs from their label, least probable label first, indexed by row."""
    predicted = labels._replace(targets=select_classes(probabilities, labels.is_multi_label))
    columns = {
        "text": texts,
        "label": decode_labels(labels),
        "predicted": decode_labels(predicted),
        "probability": compute_cell_probabilities(probabilities, predicted.targets, labels.is_multi_label),
        "probability_of_label": compute_cell_probabilities(probabilities, labels.targets, labels.is_multi_label),
    }
    is_misclassified = (predicted.targets != labels.targets).any(axis=1)
    return pd.DataFrame(columns)[is_misclassified].sort_values("probability_of_label", kind="stable")
