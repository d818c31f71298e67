"""The noise distribution, and the alias table that samples from it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kw2v.arrays import Float64Array, Int32Array, IntArray
from kw2v.kernels.generator.rng import MAX_THRESHOLD, draw_negative_sample, generate_random_bits
from kw2v.kernels.jit import compile_kernel

NOISE_POWER = 0.75


def compute_noise_distribution(counts: ArrayLike) -> Float64Array:
    """Return P(w) = N(w)^0.75 / Σ N(w')^0.75, where `counts[w]` is N(w)."""
    weights = np.asarray(counts, np.float64) ** NOISE_POWER
    return weights / weights.sum()


@compile_kernel
def _pair_columns(
    scaled_probabilities: Float64Array, small: IntArray, large: IntArray, entries: NDArray[np.uint64]
) -> None:
    large_index = 0
    for column in small:
        # A large column that drops below 1 becomes small, and is paired with the next large one.
        while True:
            entries[column, 0] = scaled_probabilities[column] * MAX_THRESHOLD
            entries[column, 1] = large[large_index]
            scaled_probabilities[large[large_index]] -= 1 - scaled_probabilities[column]
            if scaled_probabilities[large[large_index]] >= 1 or large_index + 1 == len(large):
                break
            column = large[large_index]
            large_index += 1


def build_alias_table(probabilities: Float64Array) -> NDArray[np.uint64]:
    """Build Walker's alias table. Each entry has the alias in its high 32 bits and the threshold in its low 32."""
    scaled_probabilities = probabilities * len(probabilities)
    entries = np.empty((len(probabilities), 2), np.uint64)
    entries[:, 0] = MAX_THRESHOLD
    entries[:, 1] = np.arange(len(probabilities))
    is_large = scaled_probabilities >= min(1, scaled_probabilities.max())
    _pair_columns(scaled_probabilities, np.flatnonzero(~is_large), np.flatnonzero(is_large), entries)
    return entries[:, 1] << np.uint64(32) | entries[:, 0]


@compile_kernel
def fill_negative_samples(alias_table: NDArray[np.uint64], key: np.uint64, ids: Int32Array) -> None:
    for index in range(len(ids)):
        ids[index] = draw_negative_sample(alias_table, generate_random_bits(key, index))
