"""Exact and near duplicates."""

import itertools
import string

import numpy as np
import pandas as pd
import pytest

import kw2v
from kw2v.documents import duplicates

UNRELATED_VECTORS = kw2v.WordVectors(["0", "1"], np.eye(2, dtype=np.float32))


def make_random_texts(count, word_count=14):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list(string.ascii_lowercase), 6)) for _ in range(3000)]
    return [" ".join(row) for row in rng.choice(words, (count, word_count))]


def compute_similarity(first, second):
    first, second = ({f" {word} "[i : i + 4] for word in text.split() for i in range(5)} for text in (first, second))
    return len(first & second) / (len(first) * len(second)) ** 0.5


def find_groups(texts, threshold=None):
    return kw2v.DocumentIndex(UNRELATED_VECTORS, texts).find_duplicates(threshold).groups


def test_near_duplicates_are_found_without_comparing_all_pairs(monkeypatch):
    texts = make_random_texts(3000)
    edits = [str.upper, lambda text: text[7:], lambda text: "x" + text[1:], lambda text: f"{text} (update)"]
    copies = [edit(text) for edit, text in zip(itertools.cycle(edits), texts[:200])]
    pair_counts = []
    assign_representatives = duplicates._assign_representatives

    def record_pairs(row_count, pairs, select_similar):
        pair_counts.append(len(pairs))
        return assign_representatives(row_count, pairs, select_similar)

    monkeypatch.setattr(duplicates, "_assign_representatives", record_pairs)
    assert find_groups(texts + copies).tolist() == [*range(200), *[-1] * 2800, *range(200)]
    assert pair_counts[0] < len(texts)


def test_each_grouped_row_meets_the_threshold_with_its_representative():
    words = make_random_texts(1, 80)[0].split()
    texts = [" ".join(words[start : start + 20]) for start in range(60)]
    groups = find_groups(texts, 0.88)
    assert groups.max() > 10
    for row in np.flatnonzero(groups >= 0):
        assert compute_similarity(texts[row], texts[np.argmax(groups == groups[row])]) >= 0.88


def test_a_threshold_of_one_groups_only_equal_texts():
    texts = ["Dog bites man", "", "man bites dog", " dog  bites\nman", " ", "<b>dog</b> bites man", "!!", "!!", "??"]
    assert find_groups(texts, 1).tolist() == [0, -1, -1, 0, -1, 0, 1, 1, -1]


@pytest.mark.parametrize("texts", [["one text"], ["", ""], ["!", "?"], ["送餐太慢了", "味道非常好"]])
def test_a_corpus_without_duplicates_has_no_groups(texts):
    result = kw2v.DocumentIndex(UNRELATED_VECTORS, texts).find_duplicates()
    assert result.summary.empty
    assert result.rows["duplicate_group"].isna().all()


def test_command_writes_each_row_with_its_group(cli, model_directory):
    texts = [
        "今天的外卖送得非常慢而且饭菜都已经凉透了",
        "the storm floods the stadium",
        "今天的外卖送得非常慢而且饭菜都已经凉透了啊",
    ]
    pd.DataFrame({"id": ["007", "008", "009"], "text": texts}).to_csv("table.csv", index=False)
    result = cli("duplicates", model_directory, "table.csv", "-o", "groups.csv", "--json").parse_json()
    assert result["groups"] == [{"duplicate_group": 0, "size": 2, "text": texts[0], "row": 0}]
    output_rows = pd.read_csv("groups.csv", dtype=str, keep_default_na=False)
    assert output_rows.to_dict("list") == {
        "id": ["007", "008", "009"],
        "text": texts,
        "duplicate_group": ["0", "", "0"],
    }
    assert cli("duplicates", model_directory, "table.csv").stdout.startswith("1 of 3 rows")
    cli("duplicates", model_directory, "table.csv", "--threshold", 85).assert_error("--threshold")
