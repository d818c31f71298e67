"""Splitting off test texts, and scoring predictions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kw2v.analysis.intervals import compute_wilson_interval
from kw2v.arrays import FloatArray, IntArray
from kw2v.errors import Kw2vError, format_value
from kw2v.sentiment.data.labels import Labels, compute_cell_probabilities, decode_labels, encode_labels, get_label_key
from kw2v.sentiment.data.splits import assign_group_ids, select_holdout_mask
from kw2v.sentiment.data.tables import LabelledTable
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.training.class_weights import normalize_sample_weights
from kw2v.sentiment.training.fitting import Validation
from kw2v.storage.schema import JsonObject

_MAX_CONFUSED_PAIRS = 10
_MIN_VALIDATION_TEXTS = 10
_MAX_SINGLETON_FRACTION = 0.1  # Single-text classes are never held out, so many of them would inflate the score.


class Split(NamedTuple):
    data: TrainingData  # The labelled rows of the training table, followed by those of any test table.
    training_rows: IntArray
    test_rows: IntArray


def split_tables(
    table: LabelledTable, test_table: LabelledTable | None, test_share: float, label_separator: str, seed: int
) -> Split:
    """Select training and test rows that share no near-copy. Without a `test_table`, `test_share` is held out."""
    rows = [row for row, label in enumerate(table.labels) if label is not None and table.texts[row].strip()]
    if not rows:
        raise Kw2vError(f"No row of {table.records.table.name} has both a text and a label. Label some of each class.")
    texts = [table.texts[row] for row in rows]
    cells = [table.labels[row] for row in rows]
    sample_weights = normalize_sample_weights(table.sample_weights[rows], len(rows))
    if test_table:
        key_to_label = {get_label_key(label): label for label in cells}
        texts += test_table.texts
        cells += [key_to_label.get(get_label_key(label), label) for label in test_table.labels]
        sample_weights = np.append(sample_weights, test_table.sample_weights)
    labels = encode_labels(cells, len(texts), label_separator)
    group_ids = assign_group_ids(texts)
    is_test = np.arange(len(texts)) >= len(rows)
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
    unlabelled_texts = [text for text, label in zip(table.texts, table.labels, strict=True) if label is None]
    data = TrainingData(
        texts, labels, sample_weights, group_ids, unlabelled_texts, table.text_columns, table.label_column
    )
    return Split(data, np.flatnonzero(is_training), np.flatnonzero(is_test))


def get_metric_name(labels: Labels) -> str:
    return "micro_f1" if labels.is_multi_label else "accuracy"


def _compute_interval(match_counts: FloatArray, label_counts: FloatArray) -> list[float]:
    """Return Wilson's interval for the ratio of the sums of these counts, which have an entry for each group.

    Near-copies are not independent, so the sample size is the effective one that gives the groups' observed variance.
    """
    total = float(label_counts.sum()) or 1
    score = float(match_counts.sum()) / total
    variance = float(np.sum((match_counts - score * label_counts) ** 2)) / total**2
    sample_size = int(np.count_nonzero(label_counts))
    if variance > 1e-12:
        sample_size = round(min(score * (1 - score) / variance, total))
    return compute_wilson_interval(np.arange(max(sample_size, 1)) < round(score * sample_size))


def score_predictions(expected: Labels, predicted: Labels, group_ids: IntArray) -> JsonObject:
    """Return the accuracy or, for multi-label targets, the micro-F1, its 95% interval, and each class's scores."""
    is_match = expected.targets & predicted.targets
    mean_counts = (expected.targets.astype(float) + predicted.targets) / 2
    match_counts, class_sizes = is_match.sum(axis=0), mean_counts.sum(axis=0)
    text_counts = expected.targets.sum(axis=0)
    by_class = {
        "class": expected.classes,
        "precision": match_counts / np.maximum(predicted.targets.sum(axis=0), 1),
        "recall": match_counts / np.maximum(text_counts, 1),
        "texts": text_counts,
    }
    metric = get_metric_name(expected)
    return {
        metric: float(match_counts.sum() / (class_sizes.sum() or 1)),
        f"{metric}_interval": _compute_interval(
            *(np.bincount(group_ids, counts.sum(axis=1)) for counts in (is_match, mean_counts))
        ),
        "macro_f1": float(np.sum(match_counts / np.maximum(class_sizes, 0.5)) / (np.count_nonzero(class_sizes) or 1)),
        "by_class": pd.DataFrame(by_class).to_dict("records"),
    }


def summarize_fit(predictor: Predictor, data: TrainingData, validation: Validation) -> JsonObject:
    """Describe `predictor`, which was fitted on `data`. Its validation score is None if there are too few labels."""
    scored = data.select_rows(validation.rows)
    distinct_count = len(np.unique(scored.group_ids))
    class_sizes = data.labels.targets.sum(axis=0)
    scores = None
    if distinct_count >= _MIN_VALIDATION_TEXTS and np.sum(class_sizes == 1) <= _MAX_SINGLETON_FRACTION * len(
        data.texts
    ):
        scores = score_predictions(scored.labels, predictor.select_labels(validation.probabilities), scored.group_ids)
        scores |= {"texts": distinct_count, "folds": validation.fold_count}
    return {
        "training_texts": len(data.texts),
        "classes": data.labels.classes.tolist(),
        "labelled_counts": class_sizes.tolist(),
        "metric": get_metric_name(data.labels),
        "validation": scores,
        "member_weights": predictor.metadata.member_weights,
        "sentence_model": predictor.sentence_encoder and predictor.sentence_encoder.reference.name,
    }


def _count_confusions(expected: Labels, predicted: Labels) -> JsonObject:
    classes = expected.classes.tolist()
    counts = expected.targets.T.astype(int) @ predicted.targets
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


def compare_with_baselines(training: Labels, test: TrainingData, predicted: Labels, baseline: Labels) -> JsonObject:
    """Score `predicted`, `baseline` and the majority class of `training` against the labels of `test`."""
    majority = test.labels._replace(targets=np.zeros_like(test.labels.targets))
    majority.targets[:, training.targets.sum(axis=0).argmax()] = True
    scores = {
        prefix + key: value
        for prefix, labels in (("", predicted), ("baseline_", baseline), ("majority_", majority))
        for key, value in score_predictions(test.labels, labels, test.group_ids).items()
        if not (prefix and key == "by_class")
    }
    metric = get_metric_name(training)
    scores["beats_baseline"] = scores[metric] > scores[f"baseline_{metric}"]
    return scores if training.is_multi_label else scores | _count_confusions(test.labels, predicted)


def find_misclassified(predictor: Predictor, data: TrainingData, probabilities: FloatArray) -> pd.DataFrame:
    """Return the texts whose prediction differs from their label, least probable label first, indexed by row."""
    labels = data.labels
    predicted = predictor.select_labels(probabilities)
    columns = {
        "text": data.texts,
        "label": decode_labels(labels),
        "predicted": decode_labels(predicted),
        "probability": compute_cell_probabilities(probabilities, predicted.targets, labels.is_multi_label),
        "probability_of_label": compute_cell_probabilities(probabilities, labels.targets, labels.is_multi_label),
    }
    is_misclassified = (predicted.targets != labels.targets).any(axis=1)
    return pd.DataFrame(columns)[is_misclassified].sort_values("probability_of_label", kind="stable")
