"""Label encoding, splits and scores."""

import string

import numpy as np
import pandas as pd
import pytest
from samples import make_reviews
from sklearn.metrics import f1_score

import kw2v
from kw2v.analysis.intervals import compute_wilson_interval
from kw2v.files.reading.read_options import ReadOptions
from kw2v.sentiment.data.labels import Labels, decode_labels, encode_labels
from kw2v.sentiment.data.splits import assign_folds, assign_group_ids
from kw2v.sentiment.data.tables import read_labelled_table
from kw2v.sentiment.training.class_weights import fit_size_offsets
from kw2v.sentiment.training.evaluation import score_predictions, split_tables

TEXTS, LABELS = make_reviews()


def build_labelled_table(texts, labels):
    return read_labelled_table(pd.DataFrame({"text": texts, "label": labels}), ReadOptions())


@pytest.mark.parametrize(
    ("cells", "expected_cells"),
    [
        (
            ["billing", "login;billing", "Billing; login", "login"],
            ["billing", "billing;login", "billing;login", "login"],
        ),
        (["a|b", "b", "c"], ["a;b", "b", "c"]),
        (["a, b", "b", "a"], ["a;b", "b", "a"]),
        ([["a", "b"], ("c",), {"a"}], ["a;b", "c", "a"]),
        (["['b', 'a']", '["caf\\u00e9"]', "['a' 'b']", "[]"], ["a;b", "café", "a;b", ""]),
        ([[], ["a"], ["b"]], ["", "a", "b"]),
        ([[0, 1, 1], [1, 0, 0], [0, 0, 0]], ["1;2", "0", ""]),
        ([[0, 2], [1, 2]], ["0;2", "1;2"]),
    ],
)
def test_multi_label_cells_are_split(cells, expected_cells):
    labels = encode_labels(cells, len(cells))
    assert labels.is_multi_label
    assert decode_labels(labels).tolist() == expected_cells


@pytest.mark.parametrize(
    "cells",
    [
        ["Food, drink", "Toys, games"],
        ["Yes", "Yes, mostly", "No"],
        ["bank;loan", "shop;card"],
        ["1,5", "2,5"],
        ["[urgent]", "[01]"],
    ],
)
def test_separator_inside_a_class_name_is_not_split(cells):
    labels = encode_labels(cells, len(cells))
    assert not labels.is_multi_label
    assert labels.classes.tolist() == sorted(cells)


def test_label_separator_overrides_detection():
    assert len(encode_labels(["a", "b", "a;b"], 3, "none").classes) == 3
    assert encode_labels(["bank,loan", "bank,card"], 2, ",").classes.tolist() == ["bank", "card", "loan"]


def test_too_many_classes_error_names_the_limit():
    with pytest.raises(kw2v.Kw2vError, match="201 classes, and the limit is 200"):
        kw2v.SentimentClassifier().fit([f"text {index}" for index in range(1005)], list(range(201)) * 5)


def test_holdout_split_is_stratified_and_does_not_separate_duplicates():
    labels = LABELS + LABELS[:100]
    table = build_labelled_table([*TEXTS, *(text.upper() + "!" for text in TEXTS[:100])], labels)
    split = split_tables(table, None, 0.2, "auto", seed=3)
    training_tokens, test_tokens = (
        {tuple(kw2v.tokenize(table.texts[row])) for row in rows} for rows in (split.training_rows, split.test_rows)
    )
    assert not training_tokens & test_tokens
    test_labels = [labels[row] for row in split.test_rows]
    assert [test_labels.count(label) / labels.count(label) for label in set(LABELS)] == pytest.approx(
        [0.2] * 3, abs=0.04
    )


def make_random_texts(count):
    generator = np.random.default_rng(0)
    return [" ".join(map("".join, generator.choice(list(string.ascii_lowercase), (12, 6)))) for _ in range(count)]


def test_near_copies_share_a_group():
    texts = make_random_texts(30)
    edits = ["RT @a_1: {}".format, "{} https://a.example/x7Yz".format, "{} (update)".format, lambda text: text[7:]]
    group_ids = assign_group_ids([*texts, *(edit(text) for edit in edits for text in texts)])
    assert group_ids.tolist() == list(range(30)) * 5
    assert len(set(assign_group_ids(["https://a.example/1", "https://b.example/2", "?", "!"]))) == 4


def test_texts_that_share_a_long_footer_stay_distinct():
    texts = make_random_texts(60)
    assert len(set(assign_group_ids([" ".join([text, *texts[40:]]) for text in texts[:40]]))) == 40


def test_near_copies_of_test_texts_are_excluded_from_training():
    texts = make_random_texts(40)
    table = build_labelled_table([*texts, *(f"{text} via @a" for text in texts[:5])], LABELS[:40] + LABELS[:5])
    test_table = build_labelled_table(texts[:5], [label.upper() for label in LABELS[:5]])
    assert split_tables(table, test_table, 0.2, "auto", seed=3).training_rows.tolist() == list(range(5, 40))
    with pytest.raises(kw2v.Kw2vError, match="test label 'other'"):
        split_tables(table, build_labelled_table(texts[:2], ["good", "other"]), 0.2, "auto", seed=3)


def test_interval_counts_distinct_texts():
    expected = encode_labels([0, 1] * 6, 12)
    predicted = encode_labels([0, 1] * 4 + [1, 0] * 2, 12)
    rows = np.repeat(np.arange(12), 25)
    scores = score_predictions(expected.select_rows(rows), predicted.select_rows(rows), rows)
    assert scores["accuracy_interval"] == pytest.approx(compute_wilson_interval(np.arange(12) < 8))


def test_size_offsets_restore_small_classes_only_if_the_labels_are_uneven():
    generator = np.random.default_rng(0)
    class_sizes = np.array([700, 200, 100])
    class_ids = np.repeat(np.arange(3), class_sizes)
    scores = np.eye(3)[class_ids] + generator.normal(size=(1000, 3)) + np.log(class_sizes)  # The exact log posterior.
    predicted = (scores + fit_size_offsets(scores, class_sizes)).argmax(axis=1)
    adjusted_error, error = (abs(np.bincount(ids) - class_sizes).sum() for ids in (predicted, scores.argmax(axis=1)))
    assert adjusted_error < error / 2
    assert not fit_size_offsets(scores, np.array([5, 5, 5])).any()
    assert not fit_size_offsets(np.eye(3)[class_ids], class_sizes).any()


def test_every_fold_leaves_each_class_in_training():
    class_ids = np.array([0, 1, 1, 2, 2, 2, 2, 2, 2, 2])
    group_ids = np.array([0, 1, 2, 3, 3, 4, 5, 6, 7, 8])
    folds = assign_folds(group_ids, class_ids, 5, seed=0)
    assert folds[0] == -1
    assert folds[3] == folds[4]
    assert all(set(class_ids[folds != fold]) == {0, 1, 2} for fold in range(5))


def test_accuracy_interval_matches_wilsons_formula():
    z_score = 1.959964
    accuracy = 41 / 50
    half_width = z_score * np.sqrt(accuracy * (1 - accuracy) / 50 + z_score**2 / 100**2)
    expected = [(accuracy + z_score**2 / 100 + sign * half_width) / (1 + z_score**2 / 50) for sign in (-1, 1)]
    assert compute_wilson_interval(np.arange(50) < 41) == pytest.approx(expected)


def test_micro_f1_matches_scikit_learn():
    generator = np.random.default_rng(0)
    expected = generator.random((200, 4)) < 0.4
    predicted = expected ^ (generator.random((200, 4)) < 0.1)
    scores = score_predictions(
        *(Labels(np.arange(4), targets, True) for targets in (expected, predicted)), np.arange(200)
    )
    assert scores["macro_f1"] == pytest.approx(f1_score(expected, predicted, average="macro"))
    assert scores["micro_f1"] == pytest.approx(f1_score(expected, predicted, average="micro"))
    lower, upper = scores["micro_f1_interval"]
    assert scores["micro_f1"] - 0.06 < lower < scores["micro_f1"] < upper < scores["micro_f1"] + 0.06
