"""Array type aliases, and conversions between Python, NumPy and Arrow.

Arrow's own converters import pandas, which would double the latency of a query.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type IntArray = NDArray[np.integer]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

CACHE_LINE_BYTES = 64


def to_string_array(texts: Sequence[str]) -> pa.Array:
    joined = "".join(texts)
    encoded = texts if joined.isascii() else [text.encode("utf-8", "replace") for text in texts]
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    return pa.LargeStringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(joined.encode("utf-8", "replace"))
    )


def get_string_bytes(texts: pa.Array) -> memoryview:
    """Return the concatenated UTF-8 bytes of a large-string array, without a copy."""
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset :]
    return memoryview(data_buffer or b"")[offsets[0] : offsets[len(texts)]]


def to_numpy(values: pa.Array) -> Array:
    """Return a read-only view of a numeric array that has no nulls."""
    return np.from_dlpack(values)


def to_arrow(values: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def find_indices(values: pa.Array, value_set: pa.Array) -> Int32Array:
    """Return each value's index in `value_set`, or -1 if it is absent."""
    return to_numpy(pc.index_in(values, value_set).fill_null(to_arrow(np.array([-1], np.int32))[0]))


def compute_offsets(lengths: IntArray) -> Int64Array:
    """Return the start of each consecutive segment of `lengths`, followed by the end of the last."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> Int64Array:
    """Return the concatenation of `range(start, start + length)` for each of `starts` and `lengths`."""
    offsets = compute_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def allocate_aligned[Scalar: np.generic](row_count: int, column_count: int, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Return an uninitialized array aligned to a cache line, which TensorFlow can also wrap without a copy."""
    byte_count = row_count * column_count * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(row_count, column_count)
