"""Lists of rows by address, and the means of bags of them, which serve both CBOW and subwords.

A mean is computed in scratch memory and trained there like any row. Its update is then added, undivided, to each row
of its bag, so the mean moves as far as a single row would.
"""

from typing import NamedTuple, Self

import numpy as np

from kw2v.arrays import CACHE_LINE_BYTES, Float32Array, Int64Array, allocate_aligned
from kw2v.kernels.jit import compile_inline, get_address
from kw2v.kernels.merging import ReplicatedMatrix
from kw2v.kernels.simd import VECTOR_BYTES, load, splat, store

PADDING = 2 * CACHE_LINE_BYTES  # Extra elements, which prevent false sharing and allow whole-vector access at the end.


class Rows(NamedTuple):
    addresses: Int64Array
    multipliers: Float32Array  # Of the learning rate.

    @classmethod
    def allocate(cls, row_count: int) -> Self:
        return cls(np.zeros(row_count + PADDING, np.int64), np.ones(row_count + PADDING, np.float32))


class Bags(NamedTuple):
    members: Rows
    offsets: Int64Array  # Bag i has the members from `offsets[i]` to `offsets[i + 1]`.
    means: Rows  # The even rows of `values`.
    values: Float32Array  # Each bag's mean, followed by a copy from before its update.

    @classmethod
    def allocate(cls, bag_count: int, max_bag_size: int, padded_dim: int) -> Self:
        values = allocate_aligned(2 * bag_count, padded_dim, np.float32)
        means = Rows.allocate(bag_count)
        means.addresses[:bag_count] = values.ctypes.data + 2 * values.strides[0] * np.arange(bag_count)
        return cls(Rows.allocate(bag_count * max_bag_size), np.zeros(bag_count + PADDING, np.int64), means, values)


@compile_inline
def slice_rows(rows: Rows, start: int, stop: int) -> Rows:
    return Rows(rows.addresses[start:stop], rows.multipliers[start:stop])


@compile_inline
def set_row(rows: Rows, index: int, matrix: ReplicatedMatrix, row: int) -> None:
    rows.addresses[np.uint64(index)] = get_address(matrix.values) + row * matrix.values.strides[0]
    rows.multipliers[np.uint64(index)] = matrix.multipliers[np.uint64(row)]


@compile_inline
def compute_means(bags: Bags, bag_count: int) -> None:
    row_bytes = bags.values.strides[0]
    for bag in range(bag_count):
        addresses = bags.members.addresses[bags.offsets[bag] : bags.offsets[bag + 1]]
        mean = bags.means.addresses[bag]
        weight = splat(1.0 / max(len(addresses), 1))
        for offset in range(0, row_bytes, VECTOR_BYTES):
            total = splat(0.0)
            for address in addresses:
                total = total + load(address + offset)
            store(mean + offset, total * weight)
            store(mean + row_bytes + offset, total * weight)


@compile_inline
def scatter_updates(bags: Bags, bag_count: int) -> None:
    """Add each mean's change since `compute_means` to its members, times their multipliers."""
    row_bytes = bags.values.strides[0]
    for bag in range(bag_count):
        addresses, multipliers = slice_rows(bags.members, bags.offsets[bag], bags.offsets[bag + 1])
        mean = bags.means.addresses[bag]
        for offset in range(0, row_bytes, VECTOR_BYTES):
            update = load(mean + offset) - load(mean + row_bytes + offset)
            for index in range(np.uint64(len(addresses))):
                address = addresses[index] + offset
                store(address, load(address) + update * splat(multipliers[index]))
