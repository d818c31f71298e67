"""Aliases of Keras types. They are evaluated lazily, so `inspect.signature` works before Keras is imported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import keras

type KerasModel = keras.Model
type Callbacks = Sequence[keras.callbacks.Callback]
type OptimizerLike = str | keras.optimizers.Optimizer
