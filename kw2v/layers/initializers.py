"""Initializers that keep pretrained vectors in a layer's config, from which Keras clones layers."""

import base64
from collections.abc import Sequence
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array
from kw2v.layers.tensors import matrix_to_tensor


@keras.saving.register_keras_serializable("kw2v")
class MatrixInitializer(keras.initializers.Initializer):
    """Initializes to `zero_row_count` rows of zeros followed by `matrix`. Unlike `Constant`, serializes as base64."""

    def __init__(self, matrix: Float32Array, zero_row_count: int = 0) -> None:
        self._matrix = matrix
        self._zero_row_count = zero_row_count

    def __call__(self, shape: Sequence[int], dtype: str | None = None) -> tf.Tensor:
        tensor = tf.ensure_shape(matrix_to_tensor(self._matrix, self._zero_row_count), shape)
        return keras.ops.cast(tensor, dtype or "float32")

    def get_config(self) -> dict[str, str | int]:
        content = base64.b64encode(np.ascontiguousarray(self._matrix, "<f4").data).decode()
        return {"content": content, "dim": self._matrix.shape[1], "zero_row_count": self._zero_row_count}

    @classmethod
    def from_config(cls, config: dict[str, str | int]) -> Self:
        values = np.frombuffer(base64.b64decode(str(config["content"])), "<f4")
        return cls(values.reshape(-1, int(config["dim"])), int(config["zero_row_count"]))
