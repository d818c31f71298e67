"""The interface of a train step's implementation."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from kw2v.arrays import Float32Array, FloatArray, IntArray
from kw2v.errors import Kw2vError
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.kernels.regularization import Regularization
from kw2v.ragged import RaggedIndices


class StepTotals(NamedTuple):
    loss: float
    couple_count: int


class Backend(Protocol):
    """Owns and trains the two embedding matrices. Each sequence has the center matrix's part, then the context's."""

    def generate_batch(self, generator: CoupleGenerator, step: int | None) -> tuple[IntArray, ...]:
        """Return the `tf.data` element of `step`, or an empty one for None: 2-D arrays of variable length."""

    def train_batch(self, batch: Sequence[IntArray], learning_rate: float) -> StepTotals:
        """Train on an element from `generate_batch`. An empty one only compiles the step."""

    def set_learning_rate_multipliers(self, multipliers: Sequence[FloatArray]) -> None:
        """Set the factor by which each row's updates are multiplied."""

    def set_regularization(self, regularization: Regularization) -> None: ...

    def apply_regularization(self, fraction: float) -> None:
        """Apply `fraction` of a whole run's regularization."""

    def get_matrices(self) -> list[Float32Array]:
        """Return views or copies of the matrices. Call `set_matrices` after modifying them."""

    def set_matrices(self, matrices: Sequence[FloatArray]) -> None: ...


def validate_matrices(center: FloatArray, context: FloatArray, subwords: RaggedIndices | None) -> None:
    """Check every index that `subwords` can produce, since the fused kernels have no bounds checks."""
    indices, offsets = subwords or (np.arange(len(center)), np.arange(len(center) + 1))
    is_valid = (
        center.shape[1] == context.shape[1]
        and len(offsets) == len(center) + 1
        and offsets[0] == 0
        and offsets[-1] == len(indices)
        and (np.diff(offsets) > 0).all()
        and 0 <= indices.min() <= indices.max() < len(context)
    )
    if not is_valid:
        raise Kw2vError(
            f"Matrices of shapes {center.shape} and {context.shape} do not match each other or the subwords."
        )
