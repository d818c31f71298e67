"""Counter-based random draws, which depend only on a key and a counter. The CUDA backend compiles them too."""

import numpy as np
from numpy.typing import NDArray

from kw2v.kernels.jit import compile_inline

MAX_THRESHOLD = 2**32 - 1  # Probability 1, as a threshold for 32 random bits.


def derive_key(*seeds: int) -> np.uint64:
    return np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0]


@compile_inline
def generate_random_bits(key: np.uint64, counter: int) -> np.uint64:
    """Return the 64-bit output of SplitMix64 at step `counter`."""
    bits = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compile_inline
def draw_is_kept(keep_thresholds: NDArray[np.uint32], token_id: int, key: np.uint64, position: int) -> int:
    """Return 1 if the token at `position` survives subsampling, and 0 otherwise. An invalid id is clamped."""
    index = min(np.uint64(token_id), np.uint64(len(keep_thresholds) - 1))
    return int(np.int64(generate_random_bits(key, position) >> np.uint64(32) <= keep_thresholds[index]))


@compile_inline
def draw_window(window: int, shrink_window: bool, bits: np.uint64) -> np.int64:
    """Return a position's window: uniform from 1 to `window` with `shrink_window`, and otherwise `window`."""
    reduction = np.int64(((bits >> np.uint64(32)) * np.uint64(window)) >> np.uint64(32))
    return window - reduction if shrink_window else np.int64(window)


@compile_inline
def draw_negative_sample(alias_table: NDArray[np.uint64], bits: np.uint64) -> np.uint64:
    """Return one id from the distribution of `alias_table`."""
    column = ((bits >> np.uint64(32)) * np.uint64(len(alias_table))) >> np.uint64(32)
    # One load gives the alias and the threshold. A second load would be behind a branch that is often mispredicted.
    entry = alias_table[column]
    mask = np.uint64(MAX_THRESHOLD)
    return column if bits & mask < entry & mask else entry >> np.uint64(32)
