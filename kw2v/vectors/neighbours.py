"""Exact nearest-neighbour search by cosine similarity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, FloatArray, IntArray

_COLUMN_GROUP_SIZE = 64
_SCORE_BATCH_SIZE = 2**22  # 16 MB of float32, which fits the CPU cache.


class Matches(NamedTuple):
    """Matrix rows and their scores, in descending order of score."""

    rows: IntArray
    scores: FloatArray


def l2_normalize(vectors: FloatArray) -> Float32Array:
    """Scale vectors to unit norm along the last axis. A zero vector stays zero."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.asarray(vectors / np.where(norms > 0, norms, 1), np.float32)


def find_top_columns(scores: FloatArray, count: int) -> list[IntArray]:
    """Return each row's `count` highest-scoring columns in descending order, excluding scores of -inf."""
    row_count, column_count = scores.shape
    if count == 1 and column_count:
        top_columns = zip(scores, scores.argmax(axis=1), strict=True)
        return [np.array([column] * bool(row[column] > -np.inf), int) for row, column in top_columns]
    group_count = column_count // _COLUMN_GROUP_SIZE
    thresholds = np.full((row_count, 1), np.finfo(scores.dtype).min)
    if group_count >= count > 0:
        # The `count`-th highest group maximum is a lower bound on the `count`-th highest score.
        groups = scores[:, : group_count * _COLUMN_GROUP_SIZE].reshape(row_count, _COLUMN_GROUP_SIZE, group_count)
        thresholds = np.maximum(thresholds, np.partition(groups.max(axis=1), -count, axis=1)[:, [-count]])
    flat_indices = np.flatnonzero(scores >= thresholds)
    rows, columns = np.divmod(flat_indices, max(column_count, 1))
    sorted_columns = columns[np.lexsort((-scores.ravel()[flat_indices], rows))]
    return [ranking[:count] for ranking in np.split(sorted_columns, np.searchsorted(rows, np.arange(1, row_count)))]


class CosineSearch:
    """Cosine search over the rows of `matrix`, which is not copied. Rows where `excluded_mask` is True never match."""

    def __init__(self, matrix: FloatArray, excluded_mask: BoolArray | None = None) -> None:
        row_count = len(matrix) if excluded_mask is None else int(np.flatnonzero(~excluded_mask).max(initial=-1)) + 1
        self._matrix = matrix[:row_count]
        self._excluded_rows = np.zeros(0, int) if excluded_mask is None else np.flatnonzero(excluded_mask[:row_count])
        self.norms = np.sqrt(np.einsum("ij,ij->i", self._matrix, self._matrix))
        self._inverse_norms = np.divide(1, self.norms, out=np.zeros_like(self.norms), where=self.norms > 0)

    def compute_cosines(self, directions: FloatArray, row_limit: int | None = None) -> FloatArray:
        """Return the cosine of each direction with each of the first `row_limit` rows."""
        scores = l2_normalize(directions) @ self._matrix[:row_limit].T
        scores *= self._inverse_norms[:row_limit]
        return scores

    def select_top_rows(self, scores: FloatArray, excluded_rows: Sequence[Sequence[int]], count: int) -> list[Matches]:
        """Return each query's `count` top-scoring rows that are not in its `excluded_rows`. Modifies `scores`."""
        row_limit = scores.shape[1]
        scores[:, self._excluded_rows[self._excluded_rows < row_limit]] = -np.inf
        for query_scores, query_rows in zip(scores, excluded_rows, strict=True):
            query_scores[[row for row in query_rows if row < row_limit]] = -np.inf
        top_rows = zip(find_top_columns(scores, count), scores, strict=True)
        return [Matches(rows, query_scores[rows]) for rows, query_scores in top_rows]

    def find_nearest(
        self, directions: FloatArray, excluded_rows: Sequence[Sequence[int]], count: int, row_limit: int | None = None
    ) -> list[Matches]:
        """Return the `count` nearest rows to each direction, among the first `row_limit` and not in `excluded_rows`."""
        batch_size = max(1, _SCORE_BATCH_SIZE // max(len(self._matrix[:row_limit]), 1))
        batches = (slice(start, start + batch_size) for start in range(0, len(directions), batch_size))
        return [
            matches
            for batch in batches
            for matches in self.select_top_rows(
                self.compute_cosines(directions[batch], row_limit), excluded_rows[batch], count
            )
        ]
