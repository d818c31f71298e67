"""Exact and near duplicates."""

import itertools
import string

import numpy as np
import pandas as pd
import pytest

import kw2v
from kw2v.arrays import to_string_array
from kw2v.documents import near_duplicates

UNRELATED_VECTORS = kw2v.WordVectors(["0", "1"], np.eye(2, dtype=np.float32))


def make_random_texts(count, word_count=14):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list(string.ascii_lowercase), 6)) for _ in range(3000)]
    return [" ".join(row) for row in rng.choice(words, (count, word_count))]


def compute_similarity(first, second):
    first, second = ({f" {word} "[i : i + 4] for word in text.split() for i in range(5)} for text in (first, second))
    return len(first & second) / (len(first) * len(second)) ** 0.5


def find_similar_groups(texts, threshold=None):
    return kw2v.DocumentIndex(UNRELATED_VECTORS, texts).find_duplicates(threshold).similar_groups


def test_near_duplicates_are_found_without_comparing_all_pairs(monkeypatch):
    texts = make_random_texts(3000)
    edits = [str.upper, lambda text: text[7:], lambda text: "x" + text[1:], lambda text: f"{text} (update)"]
    copies = [edit(text) for edit, text in zip(itertools.cycle(edits), texts[:200])]
    pair_counts = []
    assign_representatives = near_duplicates._assign_representatives

    def record_pairs(row_count, pairs, select_similar):
        pair_counts.append(len(pairs))
        return assign_representatives(row_count, pairs, select_similar)

    monkeypatch.setattr(near_duplicates, "_assign_representatives", record_pairs)
    assert find_similar_groups(texts + copies).tolist() == [*range(200), *[-1] * 2800, *range(200)]
    assert pair_counts[0] < len(texts)


def test_each_grouped_row_meets_the_threshold_with_its_representative():
    words = make_random_texts(1, 80)[0].split()
    texts = [" ".join(words[start : start + 20]) for start in range(60)]
    result = kw2v.DocumentIndex(UNRELATED_VECTORS, texts).find_duplicates(0.88)
    groups = result.similar_groups
    assert groups.max() > 10
    for row in np.flatnonzero(groups >= 0):
        expected = compute_similarity(texts[row], texts[np.argmax(groups == groups[row])])
        assert expected >= 0.88
        assert result.similarities[row] == pytest.approx(expected, abs=1e-4)


def test_a_threshold_of_one_groups_only_copies():
    texts = ["Dog bites man", "", "man bites dog", " dog  bites\nman", " ", "<b>dog</b> bites man", "!!", "!!", "??"]
    assert find_similar_groups(texts, 1).tolist() == [0, -1, -1, 0, -1, -1, 1, 1, -1]


@pytest.mark.parametrize(
    "texts",
    [
        ["Fish & chips", "fish &amp; CHIPS", " Fish\u00a0&\tchips\n", "RT @a_1: RT @b: fish & chips"],
        ["café’s\nopen", "cafe\u0301’s open", str("Café’s\nopen".encode()), "CAF&Eacute;&#8217;S OPEN"],
        ["Straße 12", "STRASSE １２"],
        ["ΟΔΟΣ", "οδος"],
    ],
)
def test_copies_are_equal_after_normalization(texts):
    result = kw2v.DocumentIndex(UNRELATED_VECTORS, texts).find_duplicates()
    assert result.groups.tolist() == result.similar_groups.tolist() == [0] * len(texts)
    assert result.similar_summary.empty


def test_texts_that_differ_in_any_other_way_are_not_copies():
    variants = ["do", "do not", "48213", "59377", "+500", "-500", "10²", "102", "C++", "C#", "👍", "👎", "si", "sí"]
    variants += ["<table>", "<div>", "<a@example.com>", "<b@example.com>", "https://a.example/1", "https://a.example/2"]
    texts = [f"{make_random_texts(1, 40)[0]} {variant}" for variant in variants]
    texts += [str(f"{texts[0]} {word}".encode()) for word in ("да", "не")]
    result = kw2v.DocumentIndex(UNRELATED_VECTORS, texts).find_duplicates()
    assert set(result.groups) == {-1}
    assert set(result.similar_groups) == {0}


def test_each_selected_column_counts():
    passage = make_random_texts(1, 80)[0]
    rows = [(passage, "who paid"), (passage, "when was it built"), (passage, "Who paid"), ("a b", "c"), ("a", "b c")]
    table = pd.DataFrame(rows, columns=["context", "question"])
    result = kw2v.DocumentIndex(UNRELATED_VECTORS, table, column=["context", "question"]).find_duplicates()
    assert result.groups.tolist() == result.similar_groups.tolist() == [0, -1, 0, -1, -1]


@pytest.mark.parametrize(("coverage", "expected_representatives"), [(1, [0, 0]), (0.6, [0, 1])])
def test_equal_embeddings_count_only_for_the_covered_fraction(coverage, expected_representatives):
    opening, *endings = make_random_texts(3, 40)
    texts = to_string_array([f"{opening} {ending[:140]}" for ending in endings])
    embeddings = near_duplicates.EmbeddingSimilarity(
        0.75, lambda rows: np.ones((len(rows), 1), np.float32), lambda rows: np.full(len(rows), coverage)
    )
    assert near_duplicates.find_near_duplicates([texts], 0.8, embeddings)[0].tolist() == expected_representatives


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
        "The storm floods the stadium",
    ]
    ids = ["007", "008", "009", "010"]
    pd.DataFrame({"id": ids, "text": texts}).to_csv("table.csv", index=False)
    result = cli("duplicates", model_directory, "table.csv", "-o", "groups.csv", "--json").parse_json()
    assert result["groups"] == [{"duplicate_group": 0, "size": 2, "text": texts[1], "row": 1}]
    assert result["similar_groups"] == [{"similar_group": 0, "size": 2, "text": texts[0], "row": 0}]
    output_rows = pd.read_csv("groups.csv", dtype=str, keep_default_na=False)
    assert output_rows.pop("similarity").astype(float).tolist() == pytest.approx([1, 1, (19 / 20) ** 0.5, 1], abs=1e-4)
    assert output_rows.to_dict("list") == {
        "id": ids,
        "text": texts,
        "duplicate_group": ["", "0", "", "0"],
        "similar_group": ["0", "1", "0", "1"],
    }
    assert cli("duplicates", model_directory, "table.csv").stdout.startswith("1 of 4 rows are copies")
    assert cli("duplicates", model_directory, "table.csv", "--column", "id").stdout.startswith("0 of 4 rows")
    cli("duplicates", model_directory, "table.csv", "-o", "table.csv", "--overwrite").assert_error("is an input")
    cli("duplicates", model_directory, "table.csv", "--threshold", 85).assert_error("--threshold")
