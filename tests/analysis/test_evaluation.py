"""Tests evaluation, projection and language detection against reference implementations, SciPy and scikit-learn."""

import numpy as np
import pytest
from samples import write_input_file
from scipy.spatial.distance import cosine
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import kw2v
from kw2v.analysis.projection import project_vectors
from kw2v.analysis.sample_queries import is_english

WORDS = ["France", "france", "café", *(f"w{index}" for index in range(200))]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 4)) * [1, 2, 3, 4]
VECTORS = kw2v.WordVectors(WORDS, MATRIX)
UNIT_VECTORS = dict(zip(WORDS, normalize(MATRIX), strict=True))


def rank_answers(question):
    """Return the lower-case answers to `question` (a, b, c), best first. "france" uses the vector of "France"."""
    a, b, c = (UNIT_VECTORS["France" if word == "france" else word] for word in question)
    ranking = sorted(WORDS, key=lambda word: -UNIT_VECTORS[word] @ (b - a + c))
    return [word.lower() for word in ranking if word.lower() not in map(str.lower, question)]


def test_analogy_accuracy_counts_top_answers_in_any_case(tmp_path):
    questions = np.random.default_rng(1).choice(WORDS[:30], (90, 3)).tolist()
    # Every third question expects the last-ranked word, so the model answers it incorrectly.
    lines = [" ".join([*words, rank_answers(words)[-(index % 3 == 0)]]) for index, words in enumerate(questions)]
    content = "\n".join([": one", *lines[:30], "w1 w2 w3 absent", ": two", *lines[30:]]).upper()
    kw2v.export(VECTORS, tmp_path / "vectors.bin")
    (score,) = kw2v.evaluate(tmp_path / "vectors.bin", write_input_file(tmp_path, content, "questions.txt"))
    assert (score["accuracy"], score["coverage"]) == (60 / 90, 90 / 91)
    assert [section["correct"] for section in score["sections"].values()] == [20, 40]
    assert kw2v.evaluate(VECTORS)[0]["accuracy"] is None


@pytest.mark.parametrize(
    ("header", "line_format"),
    [
        ("# a comment", "{1}\t{2}\t{3}"),
        ("Word 1,Word 2,Human (mean)", "{1},{2},{3}"),
        (",a,b,score", "{0},{1},{2},{3}"),
        ("id,first,second,score", "{0},{1},{2},{3}"),
    ],
)
def test_similarity_is_spearman_over_the_covered_pairs(header, line_format, tmp_path):
    pairs = [(f"w{index}", f"w{index + 9}", index % 7) for index in range(30)]
    lines = [line_format.format(index, *pair) for index, pair in enumerate([*pairs, ("w1", "absent", 3)])]
    (score,) = kw2v.evaluate(VECTORS, write_input_file(tmp_path, "\n".join([header, *lines])))
    expected = spearmanr([(-cosine(UNIT_VECTORS[a], UNIT_VECTORS[b]), rating) for a, b, rating in pairs])[0]
    assert (score["spearman"], score["coverage"]) == (pytest.approx(expected), 30 / 31)


@pytest.mark.parametrize(
    ("header", "line_format"), [(",category,word", '{0},"{1}",{2}'), ("\ufeffWord\tCategory", "{2}\t{1}")]
)
@pytest.mark.parametrize("min_count", [0, 190])
def test_precision_is_the_fraction_of_neighbours_in_a_shared_category(header, line_format, min_count, tmp_path):
    words = WORDS[2:]
    counts = dict(zip(words, range(len(words), 0, -1), strict=True))
    categories = {"first, odd": words[:60], "second": words[40:90]}
    rows = [(name, word.upper()) for name, members in categories.items() for word in [*members, "absent", ""]]
    path = write_input_file(tmp_path, "\n".join([header, *(line_format.format(0, *row) for row in rows)]))
    (score,) = kw2v.evaluate(
        kw2v.WordVectors(words, MATRIX[2:], counts=list(counts.values())), path, min_count=min_count
    )
    is_related = [
        any({word, neighbour} <= set(members) for members in categories.values())
        for word in words[:90]
        if counts[word] >= min_count
        for neighbour in sorted(words, key=lambda other: -UNIT_VECTORS[other] @ UNIT_VECTORS[word])[1:6]
    ]
    assert score["precision"] == pytest.approx(np.mean(is_related))
    assert (score["answered"], score["total"]) == (len(is_related) // 5, 91)


def test_categories_without_a_header_are_refused_and_uncovered_ones_have_no_score(cli, tmp_path):
    with pytest.raises(kw2v.Kw2vError, match="header category,word"):
        kw2v.evaluate(VECTORS, write_input_file(tmp_path, "fruit,apple\nfruit,pear"))
    kw2v.export(VECTORS, tmp_path / "vectors.bin")
    path = write_input_file(tmp_path, "category,word\nfruit,apple\nfruit,pear")
    assert "no score  covers 0 of 2" in cli("evaluate", tmp_path / "vectors.bin", path).stdout


def test_pca_equals_scikit_learn():
    pca = PCA(2)
    expected_points = pca.fit_transform(normalize(MATRIX))
    points, explained_variance = project_vectors(MATRIX)
    np.testing.assert_allclose(np.abs(points), np.abs(expected_points), atol=1e-4)
    np.testing.assert_allclose(explained_variance, pca.explained_variance_ratio_, rtol=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the kettle boils water and switches itself off after a minute", True),
        ("was kostet ein neuer wasserkocher in berlin oder hamburg und wo kann man ihn am besten kaufen", False),
        ("on a acheté une bouilloire hier", False),
    ],
)
def test_is_english_follows_the_function_words(text, expected):
    words = text.split()
    assert is_english(kw2v.WordVectors(words, MATRIX[: len(words)], counts=[1] * len(words))) == expected
