"""Encoding and applying the row updates that the workers of a cluster exchange.

A message row is a row's update followed by its squared norm, in bfloat16: the upper 16 bits of each float32.
A message holds the center matrix's rows, the context matrix's rows, and padding.
"""

from collections.abc import Sequence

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
def sum_bfloat16(rows: Bfloat16Array) -> Bfloat16Array:
    """Return the sum of `rows`, accumulated in float32 and so rounded only once."""
    totals = np.zeros(rows.shape[1], np.float32)
    for row in rows:
        for index in range(len(row)):
            totals[index] += _decode(row[index])
    result = np.empty(len(totals), np.uint16)
    for index in range(len(totals)):
        result[index] = _encode(totals[index])
    return result


@compile_kernel
def _encode_rows(matrix: Float32Array, merged: Float32Array, row_ids: IntArray, message: Bfloat16Array) -> None:
    """Write `matrix - merged` for each of `row_ids` to `message`."""
    for index, row_id in enumerate(row_ids):
        row = np.ascontiguousarray(matrix[row_id])  # Makes no copy, but enables vectorization.
        for column in range(len(row)):
            message[index, column] = _encode(row[column] - merged[row_id, column])
        message[index, -1] = _encode(_compute_squared_norm(message[index, :-1]))


@compile_kernel
def _apply_rows(
    matrix: Float32Array, merged: Float32Array, row_ids: IntArray, sent: Bfloat16Array, totals: Bfloat16Array
) -> None:
    """Add the weighted sum of all workers' updates, `totals`, to `merged` and `matrix`; subtract `sent` from `matrix`.

    Updates made since `_encode_rows`, and its rounding errors, stay in `matrix` for the next merge.
    """
    for index, row_id in enumerate(row_ids):
        row = np.ascontiguousarray(matrix[row_id])
        weight = np.float32(compute_merge_weight(_decode(totals[index, -1]), _compute_squared_norm(totals[index, :-1])))
        for column in range(len(row)):
            update = weight * _decode(totals[index, column])
            merged[row_id, column] += update
            row[column] += update - _decode(sent[index, column])


def _split_message(message: Bfloat16Array, row_ids: Sequence[IntArray]) -> list[Bfloat16Array]:
    return np.split(message, np.cumsum([len(ids) for ids in row_ids]))[:-1]


def encode_updates(
    matrices: Sequence[Float32Array], merged: Sequence[Float32Array], row_ids: Sequence[IntArray], worker_count: int
) -> Bfloat16Array:
    """Return the message of each matrix's `row_ids`, zero-padded to a multiple of `worker_count` rows."""
    row_count = (1 + sum(map(len, row_ids)) // worker_count) * worker_count
    message = np.zeros((row_count, merged[0].shape[1] + 1), np.uint16)
    for arguments in zip(matrices, merged, row_ids, _split_message(message, row_ids), strict=True):
        _encode_rows(*arguments)
    return message


def apply_updates(
    matrices: Sequence[Float32Array],
    merged: Sequence[Float32Array],
    row_ids: Sequence[IntArray],
    sent: Bfloat16Array,
    totals: Bfloat16Array,
) -> None:
    """Update `matrices` and `merged` in place with `totals`, the sum of all workers' `sent` messages."""
    sections = _split_message(sent, row_ids), _split_message(totals, row_ids)
    for arguments in zip(matrices, merged, row_ids, *sections, strict=True):
        _apply_rows(*arguments)
