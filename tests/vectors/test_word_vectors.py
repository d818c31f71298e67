"""Tests `WordVectors` queries against reference implementations of their definitions."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kw2v
from kw2v.text.special_tokens import SPECIAL_TOKENS

RNG = np.random.default_rng(0)
WORDS = ["France", "france", "café", "whole_milk", *(f"w{index}" for index in range(1500))]
MATRIX = (RNG.normal(size=(len(WORDS), 4)) * RNG.uniform(0.1, 9, (len(WORDS), 1))).astype(np.float32)
VECTORS = kw2v.WordVectors(WORDS, MATRIX)
ROWS = dict(zip(WORDS, MATRIX.astype(np.float64), strict=True))


def compute_cosine(first, second):
    return first @ second / math.sqrt((first @ first) * (second @ second))


def get_unit_vector(word):
    return ROWS[word] / np.linalg.norm(ROWS[word])


def rank_words(score_row, excluded_words, topn=10, word_count=None):
    scores = [(word, score_row(ROWS[word])) for word in WORDS[:word_count] if word not in excluded_words]
    return sorted(scores, key=lambda pair: -pair[1])[:topn]


def rank_by_cosine(direction, *arguments):
    return rank_words(lambda row: compute_cosine(row, direction), *arguments)


def assert_same_ranking(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    assert [score for _, score in actual] == pytest.approx([score for _, score in expected], rel=1e-3)


@pytest.mark.parametrize(
    ("query", "word_weights"),
    [
        ({"positive": "w1"}, {"w1": 1}),
        ({"positive": ["w1", "café"], "negative": ["w7"], "topn": 3}, {"w1": 1, "café": 1, "w7": -1}),
        ({"positive": "w2", "restrict_vocab": 50}, {"w2": 1}),
        ({"negative": ["w5"], "topn": 40}, {"w5": -1}),
        ({"positive": [("w1", 2.0), ("w8", -0.5)], "negative": ["w3"]}, {"w1": 2, "w8": -0.5, "w3": -1}),
        ({"positive": "Whole Milk", "topn": 1}, {"whole_milk": 1}),
    ],
    ids=range(6),
)
def test_most_similar_ranks_by_the_weighted_sum_of_unit_vectors(query, word_weights):
    direction = sum(weight * get_unit_vector(word) for word, weight in word_weights.items())
    expected = rank_by_cosine(direction, word_weights, query.get("topn", 10), query.get("restrict_vocab"))
    assert_same_ranking(VECTORS.most_similar(**query), expected)


def test_a_vector_query_is_not_normalized_or_excluded():
    expected = rank_by_cosine(ROWS["w9"] + get_unit_vector("w3"), ["w3"])
    assert_same_ranking(VECTORS.most_similar([VECTORS["w9"], "w3"]), expected)
    assert_same_ranking(VECTORS.similar_by_vector(VECTORS["w4"]), rank_by_cosine(ROWS["w4"], []))


def test_analogies_follow_3cosadd_and_3cosmul():
    def score_3cosmul(row):
        a, b, c = ((1 + compute_cosine(row, ROWS[word])) / 2 for word in words)
        return b * c / (a + 1e-6)

    words = ["w1", "w2", "w3"]
    a, b, c = map(get_unit_vector, words)
    assert_same_ranking(VECTORS.analogy(*words), rank_by_cosine(b - a + c, words))
    assert_same_ranking(VECTORS.analogy(*words, topn=4, method="3CosMul"), rank_words(score_3cosmul, words, 4))


def test_batched_queries_equal_single_ones():
    for word, neighbours in zip(WORDS[:30], VECTORS.most_similar_batch(WORDS[:30], 5), strict=True):
        assert_same_ranking(neighbours, rank_by_cosine(ROWS[word], [word], 5))


def test_similarities_follow_their_definitions():
    cosines = [compute_cosine(ROWS["w1"], row) for row in ROWS.values()]
    np.testing.assert_allclose(VECTORS.most_similar("w1", topn=None), cosines, atol=1e-6)
    assert VECTORS.similarity("w1", "France") == pytest.approx(cosines[0], abs=1e-6)
    assert VECTORS.distance("w1", "France") == pytest.approx(1 - cosines[0], abs=1e-6)
    expected = compute_cosine(ROWS["w1"] + ROWS["w2"], ROWS["w3"])
    assert VECTORS.n_similarity(["w1", "w2"], ["w3"]) == pytest.approx(expected, abs=1e-6)
    total = sum(map(get_unit_vector, WORDS[3:9]))
    assert VECTORS.doesnt_match(WORDS[3:9]) == min(WORDS[3:9], key=lambda word: compute_cosine(ROWS[word], total))


def test_a_query_is_tokenized_as_in_training(fitted_model):
    vectors = fitted_model.vectors_
    assert vectors.most_similar("CAFE\u0301!") == vectors.most_similar("café")
    assert [vectors.has_index_for(word) for word in ("Bank", "banana", "bank rates")] == [True, False, False]
    assert not set(SPECIAL_TOKENS) & {word for word, _ in vectors.most_similar("bank", topn=1000)}
    np.testing.assert_array_equal(VECTORS[["France", "FRANCE"]], MATRIX[:2])
    with pytest.raises(KeyError, match="'inflaton' is not in the vocabulary. Did you mean 'inflation'"):
        vectors.most_similar("inflaton")


def test_the_matrix_cannot_change_after_its_norms_are_cached(fitted_model):
    matrix = MATRIX.copy()
    vectors = kw2v.WordVectors(WORDS, matrix)
    expected = vectors.most_similar("w1")
    matrix[::2] *= 5
    assert vectors.most_similar("w1") == expected
    copies = [pickle.loads(pickle.dumps(vectors, 4)), copy.deepcopy(vectors), vectors.subset([3, 1])]
    for instance in (vectors, fitted_model.vectors_, *copies):
        with pytest.raises(ValueError, match="read-only"):
            instance.vectors[:] *= 2


@pytest.mark.parametrize("text_count", [1, 300])
def test_a_string_in_a_list_is_a_text_and_an_unknown_keyword_is_rejected(text_count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w1.txt").write_text("w2\nw3 w4\n")
    texts = ["w1.txt"] * text_count
    vectors = kw2v.WordVectors([*WORDS[:9], "w1.txt"], MATRIX[:10])
    np.testing.assert_allclose(vectors.text_vectors(texts), [MATRIX[9]] * text_count)
    expected = [ROWS["w2"], (ROWS["w3"] + ROWS["w4"]) / 2]
    np.testing.assert_allclose(vectors.text_vectors([Path("w1.txt")]), expected, rtol=1e-5)
    with pytest.raises(TypeError, match="weigthed"):
        vectors.text_vectors(texts, weigthed=True)


def test_a_table_is_embedded_from_the_training_columns():
    table = pd.DataFrame({"text": ["w5 w6 w7 w8 and more words"] * 2, "verdict": ["w1", "w2"]})
    vectors = kw2v.WordVectors(WORDS, MATRIX, text_columns=["verdict"]).subset(slice(20))
    np.testing.assert_array_equal(vectors.text_vectors(table), VECTORS[["w1", "w2"]])


def test_a_query_string_may_be_a_sum():
    assert dict(VECTORS.most_similar("w1 - w2 + w3")) == pytest.approx(dict(VECTORS.most_similar(["w1", "w3"], ["w2"])))
