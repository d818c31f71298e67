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

    `changed` has a row for each word that is frequent in both models, sorted by its `change` (0 to 2), largest first.
    `only_first` and `only_second` list the words that are in only one vocabulary, most frequent first. Such a word is
    absent from the other corpus, or below the `min_count` that the other model was trained with.
    """

    changed: pd.DataFrame
    only_first: list[str]
    only_second: list[str]
    first: WordVectors
    second: WordVectors
    _shared_vectors: MatrixPair  # The unit vectors of the words that are frequent in both models.

    def neighbours(self, word: str, topn: int = 8) -> NeighbourPair:
        """Return the `topn` neighbours of `word` in each model, or an empty list where it is out of vocabulary."""
        if word not in self.first and word not in self.second:
            self.first.get_vector(word)  # Raises `UnknownWordError` with spelling suggestions.
        models = (self.first, self.second)
        return NeighbourPair(*(model.most_similar(word, topn=topn) if word in model else [] for model in models))

    def compute_change(self, word: str) -> float | None:
        """Return the change of `word`, ignoring `min_count`, or None if it is out of vocabulary in either model."""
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
    """Compare the `first` model with the `second`. Each is `WordVectors` or a path that `kw2v.load` opens.

    Only words that occur `min_count` times in each are ranked. See the result's `changed` and `neighbours(word)`.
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
