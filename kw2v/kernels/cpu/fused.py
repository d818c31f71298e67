"""One thread's part of the fused CPU step: it claims chunks of blocks, trains on them, and merges its replica.

`cbow`, `sequential` and `subwords` are None when disabled, so that Numba removes their branches.
"""

from typing import NamedTuple

import numpy as np

from kw2v.arrays import CACHE_LINE_BYTES, BoolArray, Float32Array, Int32Array, Int64Array, allocate_aligned
from kw2v.kernels import simd
from kw2v.kernels.cpu.gradient import FILTER_SIZE, train_block
from kw2v.kernels.cpu.rows import PADDING, Bags, Rows, compute_means, scatter_updates, set_row, slice_rows
from kw2v.kernels.generator.blocks import GROUP_SIZE, Blocks
from kw2v.kernels.jit import compile_inline, compile_kernel, get_address
from kw2v.kernels.merging import ReplicatedMatrix, merge_replicas, refresh_replica
from kw2v.kernels.simd import FLOAT_BYTES, LANES, VECTOR_BYTES, Vector, load, select_positive, splat, store
from kw2v.kernels.threads import get_partition_bounds, wait_at_barrier
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings

CHUNK_BLOCKS = 64
_GROUP_TEMPLATE = (0,) * GROUP_SIZE
# For each lane of a group's first vector of weights, its row minus its position.
_LANE_DISTANCES = np.subtract(*np.divmod(np.arange(LANES), GROUP_SIZE), dtype=np.float32)


class Scratch(NamedTuple):
    """One thread's working memory."""

    centers: Rows  # The negative samples, and then the words.
    contexts: Rows
    upcoming: Rows  # The rows of the next block, to prefetch.
    subword_bags: Bags  # One for each context word.
    neighbour_bags: Bags  # With CBOW, one for each position.
    weights: Float32Array
    errors: Float32Array
    is_seen: BoolArray
    merge_rows: Float32Array


def allocate_scratch(settings: Settings, padded_dim: int, subwords: RaggedIndices | None) -> Scratch:
    word_count = GROUP_SIZE + 2 * settings.window
    row_count = word_count + GROUP_SIZE * (1 + settings.negatives)
    pair_values = allocate_aligned(2, row_count * 2 * GROUP_SIZE + PADDING, np.float32)
    pair_values[:] = 0
    upcoming = Rows.allocate(2 * row_count)
    upcoming.addresses[:] = pair_values.ctypes.data  # Prefetching an unmapped address is slow.
    return Scratch(
        Rows.allocate(row_count),
        Rows.allocate(word_count),
        upcoming,
        Bags.allocate(word_count, np.diff(subwords.offsets).max() if subwords else 0, padded_dim),
        Bags.allocate(GROUP_SIZE, 2 * settings.window, padded_dim),
        pair_values[0],
        pair_values[1],
        np.zeros(FILTER_SIZE, np.bool_),
        allocate_aligned(2, padded_dim, np.float32),
    )


@compile_inline
def _are_below(values: Int32Array, limit: int) -> bool:
    max_value = np.uint32(0)
    for value in values.flat:
        max_value = max(max_value, np.uint32(value))  # A negative value becomes a large one.
    return bool(max_value < limit)


@compile_inline
def _find_rows(rows: Rows, start: int, matrix: ReplicatedMatrix, ids: Int32Array, thread_index: int) -> int:
    """Write the rows of `ids`, in the thread's replica where it has them, from `start` on. Return the next index."""
    replicated_count = matrix.row_ranges[0, 1]
    replica_offset = matrix.replica_offsets[0, thread_index]
    for index, word_id in enumerate(ids):
        set_row(rows, start + index, matrix, word_id + replica_offset * (word_id < replicated_count))
    return start + len(ids)


@compile_inline
def _compose_words(bags: Bags, matrix: ReplicatedMatrix, subwords: RaggedIndices, ids: Int32Array) -> None:
    member_count = 0
    for index, word_id in enumerate(ids):
        for row in subwords.indices[subwords.offsets[word_id] : subwords.offsets[word_id + 1]]:
            set_row(bags.members, member_count, matrix, row)
            for offset in range(0, matrix.values.strides[0], CACHE_LINE_BYTES):
                simd.prefetch(bags.members.addresses[np.uint64(member_count)] + offset)
            member_count += 1
        bags.offsets[index + 1] = member_count
    compute_means(bags, len(ids))


@compile_inline
def _pool_neighbours(bags: Bags, words: Rows, first: int, left_counts: Int32Array, right_counts: Int32Array) -> None:
    """Compute the mean neighbour of each position. `first` is the first position's index in `words`."""
    member_count = 0
    for member in range(len(left_counts)):
        for index in range(first + member - left_counts[member], first + member + right_counts[member] + 1):
            bags.members.addresses[np.uint64(member_count)] = words.addresses[np.uint64(index)]
            bags.members.multipliers[np.uint64(member_count)] = words.multipliers[np.uint64(index)]
            member_count += index != first + member
        bags.offsets[member + 1] = member_count
    compute_means(bags, len(left_counts))


@compile_inline
def _fill_group_weights(
    weights: int, sample_count: int, word_count: int, first: int, left_counts: Int32Array, right_counts: Int32Array,
    negatives: int, cbow: bool | None,
) -> None:  # fmt: skip
    """Write a group's weights to the address `weights`.

    The first `sample_count` rows are negative samples. In the `word_count` that follow, the group starts at `first`.
    """
    zero = splat(0.0)
    one = splat(1.0)
    left = simd.load_repeated(_GROUP_TEMPLATE, get_address(left_counts))
    right = simd.load_repeated(_GROUP_TEMPLATE, get_address(right_counts))
    couple_counts = left + right if cbow is None else select_positive(left + right, one, zero)
    sample_bytes = sample_count * GROUP_SIZE * FLOAT_BYTES
    for offset in range(0, sample_bytes, VECTOR_BYTES):
        store(weights + offset, couple_counts * splat(-negatives / sample_count))
    distances = load(get_address(_LANE_DISTANCES)) - splat(np.float32(first))
    for offset in range(0, word_count * GROUP_SIZE * FLOAT_BYTES + VECTOR_BYTES, VECTOR_BYTES):
        if cbow is None:
            is_in_window = select_positive((left + distances + one) * (right - distances + one), one, zero)
            store(weights + sample_bytes + offset, select_positive(distances * distances, is_in_window, zero))
        else:
            store(weights + sample_bytes + offset, select_positive(distances * distances, zero, couple_counts))
        distances = distances + splat(LANES / GROUP_SIZE)


@compile_inline
def _train_position(
    scratch: Scratch, contexts: Rows, own_index: int, negatives: int, row_bytes: int, learning_rate: float
) -> Vector:
    """Make one update for each center of a position, the true one first, on the mean loss of its couples.

    `own_index` is the position's own word among `contexts`, or -1. Return the parts of the loss.
    """
    context_count = len(contexts.addresses)
    true_count = context_count - (own_index >= 0)
    loss = splat(0.0)
    for update in range(1 + negatives):
        for index in range(context_count + LANES):
            is_couple = index < context_count and index != own_index
            scratch.weights[index] = is_couple * (-1 if update else 1) / max(true_count, 1)
        center = update - 1 if update else negatives
        loss = loss + train_block(
            (0,), slice_rows(scratch.centers, center, center + 1), contexts, row_bytes, scratch.weights, learning_rate,
            scratch.errors, scratch.is_seen, scratch.upcoming.addresses,
        )  # fmt: skip
    return loss


@compile_inline
def _train_chunk(
    center: ReplicatedMatrix, context: ReplicatedMatrix, blocks: Blocks, start: int, stop: int, negatives: int,
    learning_rate: float, cbow: bool | None, sequential: bool | None, subwords: RaggedIndices | None, scratch: Scratch,
    thread_index: int,
) -> tuple[float, int]:  # fmt: skip
    """Train on the blocks from `start` to `stop`. Return their loss and their true couple count."""
    group_size = blocks.left_counts.shape[1]
    window = (blocks.words.shape[1] - group_size) // 2
    row_bytes = center.values.strides[0]
    total_loss = splat(0.0)
    true_count = 0
    for block in range(start, stop):
        left_counts = blocks.left_counts[block]
        right_counts = blocks.right_counts[block]
        first = last = 0  # The reach of the group, relative to its first position.
        for member in range(group_size):
            first = min(first, member - left_counts[member])
            last = max(last, member + right_counts[member])
            neighbour_count = left_counts[member] + right_counts[member]
            true_count += neighbour_count if cbow is None else min(neighbour_count, 1)
        group = blocks.words[block, window : window + group_size]
        reach = blocks.words[block, window + first : window + last + 1]
        center_words, context_words = (reach, group) if cbow is None and sequential is None else (group, reach)

        sample_count = _find_rows(scratch.centers, 0, center, blocks.negative_samples[block], thread_index)
        center_count = _find_rows(scratch.centers, sample_count, center, center_words, thread_index)
        if subwords is None:
            _find_rows(scratch.contexts, 0, context, context_words, thread_index)
            contexts = slice_rows(scratch.contexts, 0, len(context_words))
        else:
            _compose_words(scratch.subword_bags, context, subwords, context_words)
            contexts = slice_rows(scratch.subword_bags.means, 0, len(context_words))
        if cbow is not None:
            _pool_neighbours(scratch.neighbour_bags, contexts, -first, left_counts, right_counts)
            contexts = slice_rows(scratch.neighbour_bags.means, 0, group_size)

        # The words at the right end of the next block are those that this one lacks.
        upcoming = min(block + 1, stop - 1)
        new_words = blocks.words[upcoming, 2 * window :]
        upcoming_count = _find_rows(scratch.upcoming, 0, center, blocks.negative_samples[upcoming], thread_index)
        upcoming_count = _find_rows(scratch.upcoming, upcoming_count, center, new_words, thread_index)
        _find_rows(scratch.upcoming, upcoming_count, context, new_words, thread_index)

        if sequential is None:
            _fill_group_weights(
                get_address(scratch.weights), sample_count, len(center_words), -first if cbow is None else 0,
                left_counts, right_counts, negatives, cbow,
            )  # fmt: skip
            total_loss = total_loss + train_block(
                _GROUP_TEMPLATE, contexts, slice_rows(scratch.centers, 0, center_count), row_bytes, scratch.weights,
                learning_rate, scratch.errors, scratch.is_seen, scratch.upcoming.addresses,
            )  # fmt: skip
        else:
            own_index = -first if cbow is None else -1
            loss = _train_position(scratch, contexts, own_index, negatives, row_bytes, learning_rate)
            total_loss = total_loss + loss

        if cbow is not None:
            scatter_updates(scratch.neighbour_bags, group_size)
        if subwords is not None:
            scatter_updates(scratch.subword_bags, len(context_words))
    simd.store_sums((total_loss,), get_address(scratch.errors))
    return scratch.errors[0], true_count


@compile_kernel
def train_blocks(
    center: ReplicatedMatrix, context: ReplicatedMatrix, vocabulary_size: int, blocks: Blocks, negatives: int,
    learning_rate: float, cbow: bool | None, sequential: bool | None, subwords: RaggedIndices | None, scratch: Scratch,
    thread_index: int, thread_count: int, queues_per_round: int, barrier: Int64Array, cursors: Int64Array,
) -> tuple[float, int, bool]:  # fmt: skip
    """Return this thread's loss, its true couple count, and whether all ids and counts were in range.

    The blocks are divided into one queue for each of `cursors`, and the replicas are merged after each round of
    `queues_per_round` queues. All `thread_count` threads must call this with the same zeroed `barrier` and `cursors`.
    """
    window = (blocks.words.shape[1] - blocks.left_counts.shape[1]) // 2
    loss = 0.0
    true_count = 0
    is_valid = True
    for round_index in range(len(cursors) // queues_per_round):
        refresh_replica(center, thread_index)
        refresh_replica(context, thread_index)
        queue_index = round_index * queues_per_round + thread_index % queues_per_round
        queue_start, queue_stop = get_partition_bounds(len(blocks.words), queue_index, len(cursors))
        cursor = get_address(cursors) + queue_index * cursors.itemsize
        while True:
            start = queue_start + simd.atomic_fetch_add(cursor, CHUNK_BLOCKS)
            stop = min(start + CHUNK_BLOCKS, queue_stop)
            for index, values in enumerate(blocks):
                is_valid &= _are_below(values[start:stop], window + 1 if index in (1, 2) else vocabulary_size)
            if start >= queue_stop or not is_valid:
                break
            chunk_loss, chunk_true_count = _train_chunk(
                center, context, blocks, start, stop, negatives, learning_rate, cbow, sequential, subwords, scratch,
                thread_index,
            )  # fmt: skip
            loss += chunk_loss
            true_count += chunk_true_count
        wait_at_barrier(get_address(barrier), (2 * round_index + 1) * thread_count)
        for matrix in (center, context):
            merge_replicas(matrix, thread_index, thread_count, scratch.merge_rows)
        wait_at_barrier(get_address(barrier), (2 * round_index + 2) * thread_count)
    return loss, true_count, is_valid
