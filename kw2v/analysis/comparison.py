"""Compares two models by how much each word's similarities to its neighbours differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, FloatArray
from kw2v.errors import Kw2vError
from kw2v.settings import validate_number
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.vectors.neighbours import CosineSearch, l2_normalize
from kw2v.vectors.word_vectors import Neighbours, WordVectors

if TYPE_CHECKING:
    import pandas as pd

type MatrixPair = tuple[Float32Array, Float32Array]  # The same words' unit vectors in the first and second model.

DEFAULT_MIN_COUNT = 30  # A rarer word's vector varies too much between seeds on the same corpus.
_FREQUENT_WORD_COUNT = 10_000  # For vectors without counts, this many leading words are treated as frequent.
_MIN_SHARED_WORDS = 10
_MAX_NEIGHBOURS = 25


class NeighbourPair(NamedTuple):
    first: Neighbours
    second: Neighbours


@dataclass
class Comparison:
    """The result of `compare`.

    Attributes:
        changed: A row for each word that is frequent in both models, sorted by its `change` (0 to 2), largest first.
        only_first: The words that only the first vocabulary has, most frequent first. Such a word is absent from the
            other corpus, or below the `min_count` that the other model was trained with.
        only_second: The same for the second vocabulary.
        first: The first model's vectors.
        second: The second model's vectors.
    """

    changed: pd.DataFrame
    only_first: list[str]
    only_second: list[str]
    first: WordVectors
    second: WordVectors
    _shared_vectors: MatrixPair  # The unit vectors of the words that are frequent in both models.

    def neighbours(self, word: str, topn: int = 8) -> NeighbourPair:
        """Find a word's neighbours in each model.

        Args:
            word: A word of either model.
            topn: The number of neighbours.

        Returns:
            The `first` and `second` lists of (word, cosine) pairs. A model without `word` gives an empty list.

        Raises:
            UnknownWordError: If neither model has `word`.
        """
        if word not in self.first and word not in self.second:
            self.first.get_vector(word)  # Raises `UnknownWordError` with spelling suggestions.
        models = (self.first, self.second)
        return NeighbourPair(*(model.most_similar(word, topn=topn) if word in model else [] for model in models))

    def compute_change(self, word: str) -> float | None:
        """Measure how much a word's similarities to its neighbours differ between the models.

        Args:
            word: Any word, even one below `min_count`.

        Returns:
            The change, from 0 to 2, or None if either model lacks `word`.
        """
        if word not in self.first or word not in self.second:
            return None
        if word in self.changed.index:
            return float(self.changed["change"][word])
        query_vectors = l2_normalize(self.first[[word]]), l2_normalize(self.second[[word]])
        return float(_compute_changes(query_vectors, self._shared_vectors, [[]])[0])


def _get_frequent_mask(vectors: WordVectors, min_count: int) -> BoolArray:
    return np.arange(len(vectors)) < _FREQUENT_WORD_COUNT if vectors.counts is None else vectors.counts >= min_count


def _compute_changes(
    queries: MatrixPair, shared_vectors: MatrixPair, excluded_rows: Sequence[Sequence[int]]
) -> FloatArray:
    """Return each query's change: how much lower its cosines with one model's neighbours are in the other model.

    The result is the mean over the neighbours and over both directions. Comparing cosines avoids aligning the two
    spaces, which would rank words without close neighbours first.
    """
    neighbour_count = min(_MAX_NEIGHBOURS, len(shared_vectors[0]) // _MIN_SHARED_WORDS)
    changes = np.zeros(len(queries[0]))
    for source_model, target_model in ((0, 1), (1, 0)):
        search = CosineSearch(shared_vectors[source_model])
        matches = search.find_nearest(queries[source_model], excluded_rows, neighbour_count)
        for query_index, (rows, cosines) in enumerate(matches):
            target_cosines = shared_vectors[target_model][rows] @ queries[target_model][query_index]
            changes[query_index] += (cosines - target_cosines).mean() / 2
    return np.maximum(changes, 0)


def compare(first: VectorsLike, second: VectorsLike, min_count: int = DEFAULT_MIN_COUNT) -> Comparison:
    """Rank the words of two models by how much their neighbours differ.

    Args:
        first: `WordVectors`, or a path that `kw2v.load` opens.
        second: The other model, which may have other dimensions.
        min_count: Rank only the words with this many occurrences in each corpus.

    Returns:
        A `Comparison`, with the DataFrame `changed` and the method `neighbours`.

    Raises:
        Kw2vError: If fewer than ten words reach `min_count` in both models.

    Example:

    >>> vectors = WordVectors(list("abcdefghij"), np.eye(10))
    >>> float(compare(vectors, vectors).changed["change"].max())
    0.0
    """
    import pandas as pd

    min_count = validate_number("min_count", min_count, int, 1, 2**62)
    first = resolve_vectors(first).of_corpus()
    second = resolve_vectors(second).of_corpus()
    is_frequent_in_second = _get_frequent_mask(second, min_count)
    words = [
        word
        for word, is_frequent in zip(first.words, _get_frequent_mask(first, min_count), strict=True)
        if is_frequent and word in second.key_to_index and is_frequent_in_second[second.key_to_index[word]]
    ]
    if len(words) < _MIN_SHARED_WORDS:
        raise Kw2vError(
            f"Expected at least {_MIN_SHARED_WORDS} words that reach `min_count={min_count}` in both models, "
            f"got {len(words)}. Lower `min_count` or train on a larger corpus."
        )
    first_rows, second_rows = ([model.key_to_index[word] for word in words] for model in (first, second))
    shared_vectors = l2_normalize(first.matrix[first_rows]), l2_normalize(second.matrix[second_rows])
    changes = _compute_changes(shared_vectors, shared_vectors, [[row] for row in range(len(words))])
    changed = pd.DataFrame({"change": changes}, pd.Index(words, name="word"))
    if first.counts is not None and second.counts is not None:
        changed = changed.assign(first_count=first.counts[first_rows], second_count=second.counts[second_rows])
    return Comparison(
        changed.sort_values("change", ascending=False),
        [word for word in first.words if word not in second.key_to_index],
        [word for word in second.words if word not in first.key_to_index],
        first,
        second,
        shared_vectors,
    )
