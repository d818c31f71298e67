"""Stable training when thousands of blocks read the same weights and their updates are summed."""

from collections.abc import Sequence

import numpy as np

from kw2v.arrays import Float32Array, Float64Array, IntArray
from kw2v.kernels.generator.blocks import GROUP_SIZE
from kw2v.kernels.generator.couples import compute_keep_probabilities
from kw2v.kernels.generator.negative_sampling import compute_noise_distribution
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings

_MAX_SUMMED_UPDATES = 8  # For one row, in expectation. A more frequent row's updates are scaled down to this total.
_MAX_CAPPED_FRACTION = 0.5


def compute_expected_counts(
    counts: IntArray, total_counts: IntArray, subwords: RaggedIndices | None, settings: Settings
) -> list[Float64Array]:
    """Return each matrix row's expected occurrences in an epoch over `counts`, normalized to one for each position.

    `total_counts`, which include any previous corpora, determine the subsampling and the noise distribution.
    """
    adjacent = max(settings.adjacent, 0)
    adjacent_weight = 1 if settings.cbow else 2 / (1 + max(settings.window, 1))  # Relative to a position's couples.
    keep_probabilities = compute_keep_probabilities(total_counts, settings.sample)
    kept_counts = counts * ((1 - adjacent) * keep_probabilities + adjacent * adjacent_weight)
    negative_counts = settings.negatives * kept_counts.sum() * compute_noise_distribution(total_counts)
    center_counts = (kept_counts + negative_counts) / (1 + settings.negatives)
    if subwords is None:
        return [center_counts, kept_counts]
    return [center_counts, np.bincount(subwords.indices, np.repeat(kept_counts, np.diff(subwords.offsets)))]


def compute_step_caps(
    expected_counts: Sequence[Float64Array], negatives: int, concurrent_block_count: int
) -> list[Float32Array]:
    """Return min(1, cap / (W × f)) for each row: W is the positions of the other blocks, and f its weight in each.

    The unit of f is the weight of one position's true couples, so a shared negative sample counts by its weight.
    """
    center_counts, context_counts = expected_counts
    scale = (concurrent_block_count - 1) * GROUP_SIZE / (_MAX_SUMMED_UPDATES * center_counts.sum())
    return [
        (1 / np.maximum(scale * counts, 1)).astype(np.float32)
        for counts in (center_counts * (1 + negatives), context_counts)
    ]


def choose_concurrent_block_count(expected_counts: Sequence[Float64Array], max_count: int) -> int:
    """Return the largest count, up to `max_count`, that leaves most occurrences of words uncapped."""
    word_counts = np.sort(expected_counts[1][: len(expected_counts[0])])[::-1]
    cumulative_counts = np.cumsum(word_counts)
    quantile_count = word_counts[np.searchsorted(cumulative_counts, _MAX_CAPPED_FRACTION * cumulative_counts[-1])]
    return int(np.clip(cumulative_counts[-1] / (quantile_count * GROUP_SIZE), 1, max_count))
