"""Variable-length lists of row indices, in compressed sparse row form."""

from typing import NamedTuple, Self

import numpy as np

from kw2v.arrays import Float32Array, FloatArray, IntArray, compute_offsets


class RaggedIndices(NamedTuple):
    """Segment `i` is `indices[offsets[i] : offsets[i + 1]]`."""

    indices: IntArray
    offsets: IntArray

    @classmethod
    def from_pairs(cls, segment_ids: IntArray, indices: IntArray, segment_count: int) -> Self:
        order = np.argsort(segment_ids, kind="stable")
        return cls(indices[order].astype(np.int32), compute_offsets(np.bincount(segment_ids, minlength=segment_count)))

    def compute_means(self, matrix: FloatArray) -> Float32Array:
        """Return the mean of each segment's rows of `matrix`, or zeros for an empty segment."""
        lengths = np.maximum(np.diff(self.offsets), 1).astype(np.float32)[:, None]
        return self.compute_sums(matrix, np.ones(len(self.indices), np.float32)) / lengths

    def compute_sums(self, matrix: FloatArray, weights: FloatArray) -> Float32Array:
        """Return the weighted sum of each segment's rows of `matrix`. `weights` is parallel to `indices`."""
        if len(self.offsets) == 2:  # Avoids importing SciPy for a single query.
            return np.asarray(weights @ matrix[self.indices], np.float32)[None]
        import scipy.sparse

        shape = len(self.offsets) - 1, len(matrix)
        selector = scipy.sparse.csr_array((weights.astype(np.float32), self.indices, self.offsets), shape)
        return np.asarray(selector @ matrix)
