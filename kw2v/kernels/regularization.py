"""L2 regularization of each row toward a prior, applied between steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kw2v.arrays import Float32Array, FloatArray
from kw2v.kernels.jit import compile_kernel
from kw2v.kernels.threads import ThreadTeam, get_partition_bounds

_MIN_VALUES_PER_THREAD = 2**17


@compile_kernel
def _regularize_partition(
    matrix: Float32Array, priors: Float32Array, strengths: FloatArray, fraction: float, index: int, count: int
) -> None:
    start, stop = get_partition_bounds(len(matrix), index, count)
    for row in range(start, stop):
        retention = np.float32(math.exp(-fraction * strengths[row]))
        for column in range(matrix.shape[1]):
            matrix[row, column] *= retention
        if row < len(priors):
            for column in range(priors.shape[1]):
                matrix[row, column] += (np.float32(1) - retention) * priors[row, column]


class Regularization(NamedTuple):
    """Each field has the center matrix's part, and then the context matrix's."""

    priors: Sequence[Float32Array]  # Rows past the end of a prior have a prior of zero.
    strengths: Sequence[FloatArray]  # A whole run multiplies a row's distance from its prior by exp(-strength).

    def apply(self, matrices: Sequence[Float32Array], fraction: float, team: ThreadTeam | None = None) -> None:
        """Apply `fraction` of a whole run's regularization to host arrays, in place."""
        team = team or ThreadTeam()
        thread_count = team.count_useful_threads(sum(matrix.size for matrix in matrices), _MIN_VALUES_PER_THREAD)

        def regularize_partition(thread_index: int) -> None:
            for matrix, priors, strengths in zip(matrices, self.priors, self.strengths, strict=True):
                _regularize_partition(matrix, priors, strengths, float(fraction), thread_index, thread_count)

        team.run(regularize_partition, thread_count)
