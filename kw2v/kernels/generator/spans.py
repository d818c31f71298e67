"""From one span of a corpus's token ids to its blocks. The CPU and the CUDA backend both compile this source.

Unsigned indices skip Numba's check for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from kw2v.arrays import Int32Array, Int64Array
from kw2v.kernels.generator.rng import draw_is_kept, draw_negative_sample, draw_window, generate_random_bits
from kw2v.kernels.jit import compile_inline
from kw2v.text.special_tokens import EOS_ID, SOS_ID

# The steps of a word's occurrences in one group are summed. More of them diverge on lists and on tiny vocabularies.
MAX_GROUP_REPEATS = 2
# The columns of the scratch array, which has a row for each kept token of a span and its margins.
_POSITION, _ID, _DOCUMENT_FIRST, _DOCUMENT_LAST = range(SCRATCH_COLUMN_COUNT := 4)


@compile_inline
def _subsample_span(
    token_ids: Int32Array, keep_thresholds: NDArray[np.uint32], key: np.uint64, start: int, stop: int, window: int,
    keep_all: int, kept: Int64Array,
) -> int:  # fmt: skip
    """Write the kept tokens from `start` to `stop`, and `window` more on each side, to `kept`. Return their count."""
    margin = 0
    while margin < window and start > 0 and token_ids[start] != SOS_ID:
        start -= 1
        margin += keep_all | draw_is_kept(keep_thresholds, token_ids[start], key, start)
    margin = 0
    while margin < window and stop < len(token_ids) and token_ids[stop - 1] != EOS_ID:
        margin += keep_all | draw_is_kept(keep_thresholds, token_ids[stop], key, stop)
        stop += 1

    kept_count = 0
    first = 0
    for position in range(start, stop):
        token_id = token_ids[np.uint64(position)]
        if token_id == SOS_ID:
            kept_count -= 1 if kept_count == first + 1 else 0  # A document's only kept token is in no couple.
            first = kept_count
        kept[np.uint64(kept_count), _POSITION] = position
        kept[np.uint64(kept_count), _ID] = token_id
        kept[np.uint64(kept_count), _DOCUMENT_FIRST] = first
        kept_count += keep_all | draw_is_kept(keep_thresholds, token_id, key, position)
    kept_count -= 1 if kept_count == first + 1 else 0

    last = kept_count - 1
    for index in range(kept_count - 1, -1, -1):
        kept[np.uint64(index), _DOCUMENT_LAST] = last
        last = index - 1 if kept[np.uint64(index), _DOCUMENT_FIRST] == index else last
    return kept_count


@compile_inline
def _find_group_stop(kept: Int64Array, start: int, stop: int) -> int:
    """Return the end of the group at `start`: `stop`, or the first token whose word it already has too often."""
    for index in range(start + MAX_GROUP_REPEATS, stop):
        repeat_count = 0
        for previous in range(start, index):
            repeat_count += 1 if kept[np.uint64(previous), _ID] == kept[np.uint64(index), _ID] else 0
        if repeat_count == MAX_GROUP_REPEATS:
            return index
    return stop


@compile_inline
def fill_span(
    token_ids: Int32Array, keep_thresholds: NDArray[np.uint32], alias_table: NDArray[np.uint64],
    keys: NDArray[np.uint64], start: int, span_length: int, shrink_window: bool, adjacent: float, kept: Int64Array,
    words: Int32Array, left_counts: Int32Array, right_counts: Int32Array, negative_samples: Int32Array, block: int,
) -> int:  # fmt: skip
    """Write the blocks of the span at `start`, from row `block` on, and return the row after the last.

    `keys` are those of subsampling and of the other draws. `kept` has `span_length` + 2 × window + 1 rows.
    With probability `adjacent`, the span has a window of 1 and is not subsampled.
    """
    group_size = left_counts.shape[1]
    window = (words.shape[1] - group_size) // 2
    # A position's draws are its window, and the negative samples of a group that it starts.
    draws_per_position = 1 + negative_samples.shape[1]
    draw_key = keys[1]
    stop = min(start + span_length, len(token_ids))
    # The counters below `len(token_ids)` are those of the tokens' own draws.
    span_bits = generate_random_bits(keys[0], len(token_ids) + start)
    is_adjacent = 1 if span_bits >> np.uint64(32) < adjacent * 2**32 else 0
    max_radius = 1 if is_adjacent else window
    kept_count = _subsample_span(token_ids, keep_thresholds, keys[0], start, stop, max_radius, is_adjacent, kept)
    first = 0
    while first < kept_count and kept[first, _POSITION] < start:
        first += 1
    end = kept_count
    while end > first and kept[end - 1, _POSITION] >= stop:
        end -= 1

    group_stop = first
    while group_stop < end:
        group_start = group_stop
        group_stop = _find_group_stop(kept, group_start, min(group_start + group_size, end))
        row = np.uint64(block)
        for column in range(words.shape[1]):
            index = min(max(group_start - window + column, 0), kept_count - 1)
            words[row, np.uint64(column)] = kept[np.uint64(index), _ID]
        for member in range(group_size):
            index = min(group_start + member, group_stop - 1)
            bits = generate_random_bits(draw_key, kept[np.uint64(index), _POSITION] * draws_per_position)
            radius = draw_window(max_radius, shrink_window, bits) if group_start + member < group_stop else 0
            left_counts[row, np.uint64(member)] = min(radius, index - kept[np.uint64(index), _DOCUMENT_FIRST])
            right_counts[row, np.uint64(member)] = min(radius, kept[np.uint64(index), _DOCUMENT_LAST] - index)
        counter = kept[np.uint64(group_start), _POSITION] * draws_per_position + 1
        for column in range(negative_samples.shape[1]):
            bits = generate_random_bits(draw_key, counter + column)
            negative_samples[row, np.uint64(column)] = draw_negative_sample(alias_table, bits)
        block += 1
    return block
