"""Converting large matrices to tensors."""

import numpy as np
import tensorflow as tf

from kw2v.arrays import CACHE_LINE_BYTES, FloatArray, allocate_aligned


def matrix_to_tensor(matrix: FloatArray, zero_row_count: int = 0) -> tf.Tensor:
    """Return `zero_row_count` rows of zeros followed by `matrix`, copied once to memory that TensorFlow can wrap."""
    aligned = allocate_aligned(zero_row_count + len(matrix), matrix.shape[1], np.float32)
    aligned[:zero_row_count] = 0
    aligned[zero_row_count:] = matrix
    return tf.experimental.dlpack.from_dlpack(aligned.__dlpack__())


def wrap_matrix(matrix: FloatArray) -> tf.Tensor:
    """Return a tensor that shares the memory of `matrix` if its layout allows that, and otherwise a copy."""
    is_shareable = matrix.dtype == np.float32 and matrix.flags.carray and matrix.ctypes.data % CACHE_LINE_BYTES == 0
    return tf.experimental.dlpack.from_dlpack(matrix.__dlpack__()) if is_shareable else matrix_to_tensor(matrix)
