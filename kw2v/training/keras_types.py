"""Aliases of Keras and TensorFlow types. They are evaluated lazily, so signatures can use them before the import."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

type KerasModel = keras.Model
type KerasHistory = keras.callbacks.History
type Callbacks = Sequence[keras.callbacks.Callback]
type OptimizerLike = str | keras.optimizers.Optimizer
type TensorDataset = tf.data.Dataset
