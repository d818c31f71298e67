import numpy as np
import pytest

import kw2v
from kw2v.settings import Settings
from kw2v.training.auto_settings import resolve_auto_settings

CATEGORY_COUNT = 10
CATEGORY_SIZE = 100


def make_sparse_texts(count):
    """Return texts of random words of all categories. A marker of its category precedes half of the words."""
    rng = np.random.default_rng(0)
    probabilities = 1 / np.arange(3, 3 + CATEGORY_SIZE)
    categories = rng.integers(CATEGORY_COUNT, size=(count, 10))
    members = rng.choice(CATEGORY_SIZE, categories.shape, p=probabilities / probabilities.sum())
    markers = np.where(rng.random(categories.shape) < 0.5, categories, rng.integers(CATEGORY_COUNT, size=(count, 10)))
    return [
        " ".join(f"marker{marker} c{category}w{member}" for marker, category, member in zip(*row, strict=True))
        for row in zip(markers, categories, members, strict=True)
    ]


def test_default_neighbours_of_a_small_corpus_share_a_category(tmp_path):
    rows = [f"{category},c{category}w{member}" for category, member in np.ndindex(CATEGORY_COUNT, CATEGORY_SIZE)]
    path = tmp_path / "categories.csv"
    path.write_text("\n".join(["category,word", *rows]))
    texts = make_sparse_texts(1000)
    precision, wide_precision = (
        kw2v.evaluate(kw2v.train(texts, adjacent=adjacent, threads=1).vectors, path, min_count=10)[0]["precision"]
        for adjacent in (None, 0)
    )
    assert precision > max(0.6, 2 * wide_precision)


@pytest.mark.parametrize(
    ("overrides", "token_count", "word_count", "has_adjacent"),
    [
        ({}, 200_000, 6000, True),
        ({"cbow": True}, 200_000, 6000, True),
        ({"window": 8, "adjacent": 0.1}, 200_000, 6000, True),
        ({"window": 8}, 200_000, 6000, False),
        ({"sample": 1e-3}, 200_000, 6000, False),
        ({}, 2400, 100, False),
        ({}, 500_000, 2000, False),
        ({}, 17_000_000, 250_000, False),
    ],
)
def test_adjacent_is_automatic_only_for_a_small_sparse_corpus(overrides, token_count, word_count, has_adjacent):
    settings = resolve_auto_settings(Settings.from_overrides(**overrides), token_count, word_count, 0.05)
    assert settings.adjacent > 0 if has_adjacent else settings.adjacent == 0
