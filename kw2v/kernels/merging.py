"""Merging the updates that threads or workers made to separate copies of the same rows."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kw2v.arrays import Float32Array, FloatArray, Int64Array
from kw2v.kernels import simd
from kw2v.kernels.jit import compile_inline, get_address
from kw2v.kernels.simd import VECTOR_BYTES, load, splat, store
from kw2v.kernels.threads import get_partition_bounds


class ReplicatedMatrix(NamedTuple):
    """An embedding matrix, followed by each thread's replica of its most frequent rows."""

    values: Float32Array  # Rows are zero-padded to whole vectors.
    multipliers: Float32Array  # Each row's learning rate multiplier.
    row_ranges: Int64Array  # (range_count, 2): the start and stop of each replicated range. The first starts at 0.
    replica_offsets: Int64Array  # (range_count, thread_count): the replica of row r is row r + offset.


@register_jitable
def compute_merge_weight(sum_of_squared_norms: FloatArray, squared_norm_of_sum: FloatArray) -> FloatArray:
    """Return the factor for a row's summed update: min(1, Σ‖dₖ‖² / ‖Σ dₖ‖²), where dₖ is the k-th replica's update.

    Orthogonal updates are thus summed, and identical ones are averaged.
    """
    return np.minimum(sum_of_squared_norms / np.maximum(squared_norm_of_sum, 1e-30), 1.0)


@compile_inline
def refresh_replica(matrix: ReplicatedMatrix, thread_index: int) -> None:
    """Copy the replicated rows to one thread's replica."""
    base = get_address(matrix.values)
    row_bytes = matrix.values.strides[0]
    for range_index in range(len(matrix.row_ranges)):
        start, stop = matrix.row_ranges[range_index]
        replica_base = base + matrix.replica_offsets[range_index, thread_index] * row_bytes
        for offset in range(start * row_bytes, stop * row_bytes, VECTOR_BYTES):
            store(replica_base + offset, load(base + offset))


@compile_inline
def merge_replicas(matrix: ReplicatedMatrix, thread_index: int, thread_count: int, scratch: Float32Array) -> None:
    """Merge the updates of `thread_count` replicas into one thread's partition of the rows. `scratch` has two rows."""
    row_bytes = matrix.values.strides[0]
    summed_update = get_address(scratch)
    for range_index in range(len(matrix.row_ranges)):
        range_start, range_stop = matrix.row_ranges[range_index]
        start, stop = get_partition_bounds(range_stop - range_start, thread_index, thread_count)
        for row in range(range_start + start, range_start + stop):
            address = get_address(matrix.values) + row * row_bytes
            squares = splat(0.0)
            squares_of_sum = splat(0.0)
            for offset in range(0, row_bytes, VECTOR_BYTES):
                initial = load(address + offset)
                total = splat(0.0)
                for replica in range(thread_count):
                    update = load(address + matrix.replica_offsets[range_index, replica] * row_bytes + offset) - initial
                    total = total + update
                    squares = squares + update * update
                store(summed_update + offset, total)
                squares_of_sum = squares_of_sum + total * total
            simd.store_sums((squares, squares_of_sum), summed_update + row_bytes)
            if scratch[1, 0] != 0:
                weight = splat(compute_merge_weight(scratch[1, 0], scratch[1, 1]))
                for offset in range(0, row_bytes, VECTOR_BYTES):
                    store(address + offset, load(address + offset) + weight * load(summed_update + offset))
