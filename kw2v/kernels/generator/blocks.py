"""The block: the one format in which the generator gives couples to every backend.

A block is a *group* of consecutive positions, the words within reach of them, and the negative samples that they share.
It stands for two lists of rows, with a weight and a label for each pair:

    variant     context rows                    center rows
    skip-gram   the group's words               the words within reach, and the negative samples
    CBOW        each position's mean neighbour  the group's words, and the negative samples
    sequential  the one position's neighbours   its word, and the negative samples

A true couple has weight 1. A negative couple has the weight (its context's true couples) × `negatives` / (the block's
negative samples), so the expected gradient is that of `negatives` separate samples for each true couple.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kw2v.arrays import CACHE_LINE_BYTES, Int32Array, allocate_aligned
from kw2v.settings import Settings

GROUP_SIZE = 8  # The same on every CPU, since seeded results depend on it.


class Blocks(NamedTuple):
    words: Int32Array  # (block_count, window + group_size + window): consecutive ids, with the group in the middle
    left_counts: Int32Array  # (block_count, group_size): each position's number of neighbours on its left
    right_counts: Int32Array  # The same on its right. A position that pads the group has none on either side.
    negative_samples: Int32Array  # (block_count, a multiple of `negatives`)


def get_group_size(settings: Settings) -> int:
    return 1 if settings.sequential else GROUP_SIZE


def allocate_blocks(block_count: int, widths: Sequence[int]) -> Blocks:
    """Return uninitialized, aligned blocks. They share one buffer, which the allocator reuses without page faults."""
    capacity = block_count + -block_count % CACHE_LINE_BYTES
    parts = np.split(allocate_aligned(sum(widths), capacity, np.int32), np.cumsum(widths)[:-1])
    return Blocks(*(part.reshape(capacity, len(part))[:block_count] for part in parts))
