"""Encoding and applying the row updates that the workers of a cluster exchange.

A message row is a row's update followed by its squared norm, in bfloat16: the upper 16 bits of each float32.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from kw2v.arrays import Float32Array, IntArray
from kw2v.kernels.jit import compile_inline, compile_kernel
from kw2v.kernels.merging import compute_merge_weight

type Bfloat16Array = NDArray[np.uint16]


@compile_inline
def _encode(value: np.float32) -> np.uint16:
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@compile_inline
def _decode(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)


@numba.njit(fastmath={"reassoc"})  # Reassociation lets the sum use vector instructions.
def _compute_squared_norm(values: Bfloat16Array) -> np.float32:
    total = np.float32(0)
    for index in range(len(values)):
        total += _decode(values[index]) * _decode(values[index])
    return total


@compile_kernel
def add_bfloat16(target: Bfloat16Array, addend: Bfloat16Array) -> None:
    for index in range(len(target)):
        target[index] = _encode(_decode(target[index]) + _decode(addend[index]))


@compile_kernel
def encode_updates(matrix: Float32Array, merged: Float32Array, row_ids: IntArray, message: Bfloat16Array) -> None:
    """Write `matrix - merged` for each of `row_ids` to `message`."""
    for index, row_id in enumerate(row_ids):
        row = np.ascontiguousarray(matrix[row_id])  # Makes no copy, but enables vectorization.
        for column in range(len(row)):
            message[index, column] = _encode(row[column] - merged[row_id, column])
        message[index, -1] = _encode(_compute_squared_norm(message[index, :-1]))


@compile_kernel
def apply_updates(
    matrix: Float32Array, merged: Float32Array, row_ids: IntArray, sent: Bfloat16Array, totals: Bfloat16Array
) -> None:
    """Add the weighted sum of all workers' updates, `totals`, to `merged` and `matrix`; subtract `sent` from `matrix`.

    Updates made since `encode_updates`, and its rounding errors, stay in `matrix` for the next merge.
    """
    for index, row_id in enumerate(row_ids):
        row = np.ascontiguousarray(matrix[row_id])
        weight = np.float32(compute_merge_weight(_decode(totals[index, -1]), _compute_squared_norm(totals[index, :-1])))
        for column in range(len(row)):
            update = weight * _decode(totals[index, column])
            merged[row_id, column] += update
            row[column] += update - _decode(sent[index, column])
