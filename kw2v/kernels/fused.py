"""One thread's part of the fused CPU step: it claims chunks of blocks, trains on them, and merges its replica."""

from typing import NamedTuple

import numpy as np

from kw2v.arrays import CACHE_LINE_BYTES, Float32Array, Int32Array, Int64Array, allocate_aligned
from kw2v.kernels import embedding_bag, simd
from kw2v.kernels.gradient import train_block
from kw2v.kernels.jit import compile_inline, compile_kernel, get_address
from kw2v.kernels.merging import ReplicatedMatrix, merge_replicas, refresh_replica
from kw2v.kernels.threads import get_partition_bounds, wait_at_barrier
from kw2v.ragged import RaggedIndices
from kw2v.text.special_tokens import PAD_ID

CHUNK_BLOCKS = 512
_SUBWORD_CHUNK_BLOCKS = 32  # A word's mean is composed once before such a chunk, and scattered once after it.
_PREFETCH_DISTANCE = 3  # In blocks.
_PADDING = 2 * CACHE_LINE_BYTES  # Extra elements, which prevent false sharing and allow whole-vector access at the end.


class Scratch(NamedTuple):
    """One thread's working memory."""

    signs: Float32Array  # [tile lacks the true center, context count]: 1 or -1 for each couple, then zeros
    scores: Float32Array
    couple_rates: Float32Array
    context_copies: Float32Array  # A block's context rows, then CBOW's mean and initial mean.
    context_addresses: Int64Array
    center_multipliers: Float32Array
    context_multipliers: Float32Array
    centers: Int32Array  # A chunk's center rows, redirected to the thread's replica.
    contexts: Int32Array  # Its context rows likewise or, with subwords, slots in `word_ids`.
    slots: Int32Array  # For each id, its index in `word_ids` during a chunk, or 0.
    word_ids: Int32Array  # The distinct contexts of a chunk. Slot 0 is the padding.
    word_means: Float32Array  # Their subword means, then the initial means.
    unit_multipliers: Float32Array  # The learning rate multipliers of `word_means`.


def allocate_scratch(
    centers_per_block: int, contexts_per_block: int, tile_size: int, padded_dim: int, subword_id_count: int
) -> Scratch:
    couple_indices = np.arange(contexts_per_block * tile_size + _PADDING)
    is_present = couple_indices < tile_size * np.arange(contexts_per_block + 1)[:, None]
    signs = np.stack([np.where(couple_indices % tile_size == 0, 1, -1) * is_present, -1 * is_present])
    slot_count = 2 + _SUBWORD_CHUNK_BLOCKS * contexts_per_block if subword_id_count else 0
    return Scratch(
        signs=signs.astype(np.float32),
        scores=np.zeros(len(couple_indices), np.float32),
        couple_rates=np.zeros(len(couple_indices), np.float32),
        context_copies=allocate_aligned(contexts_per_block + 2, padded_dim, np.float32),
        context_addresses=np.zeros(contexts_per_block + _PADDING, np.int64),
        center_multipliers=np.zeros(tile_size + _PADDING, np.float32),
        context_multipliers=np.zeros(contexts_per_block + _PADDING, np.float32),
        centers=np.zeros((CHUNK_BLOCKS, centers_per_block), np.int32),
        contexts=np.zeros((CHUNK_BLOCKS, contexts_per_block), np.int32),
        slots=np.zeros(subword_id_count, np.int32),
        word_ids=np.zeros(slot_count, np.int32),
        word_means=allocate_aligned(2 * slot_count, padded_dim, np.float32),
        unit_multipliers=np.ones(slot_count, np.float32),
    )


@compile_inline
def _are_in_range(ids: Int32Array, vocabulary_size: int) -> bool:
    max_id = np.uint32(0)
    for token_id in ids.reshape(-1):
        max_id = max(max_id, np.uint32(token_id))  # A negative id becomes a large one.
    return bool(max_id < vocabulary_size)


@compile_inline
def _redirect_to_replica(ids: Int32Array, matrix: ReplicatedMatrix, thread_index: int, row_indices: Int32Array) -> None:
    source = ids.reshape(-1)
    target = row_indices.reshape(-1)
    replicated_count = np.int32(matrix.row_ranges[0, 1])
    offset = np.int32(matrix.replica_offsets[0, thread_index])
    for index in range(len(source)):
        token_id = source[np.uint64(index)]
        is_replicated = (token_id < replicated_count) & (token_id != PAD_ID)
        target[np.uint64(index)] = token_id + offset if is_replicated else token_id


@compile_inline
def _train_chunk(
    center: ReplicatedMatrix, context_base: int, context_multipliers: Float32Array, block_count: int,
    tile: tuple[int, ...], learning_rate: float, cbow: bool | None, scratch: Scratch,
) -> tuple[float, int]:  # fmt: skip
    """Train on the first `block_count` blocks in `scratch`. Return their loss and couple count."""
    center_base = get_address(center.values)
    center_multipliers = center.multipliers
    row_bytes = center.values.strides[0]
    # Arrays are bound outside the loop, where Numba would otherwise update their reference counts.
    centers = scratch.centers
    contexts = scratch.contexts
    signs = scratch.signs
    context_addresses = scratch.context_addresses
    tile_multipliers = scratch.center_multipliers
    block_multipliers = scratch.context_multipliers
    flat_contexts = contexts.reshape(-1)
    scores = get_address(scratch.scores)
    couple_rates = get_address(scratch.couple_rates)
    context_copies = get_address(scratch.context_copies)
    centers_per_block = centers.shape[1]
    contexts_per_block = contexts.shape[1]
    mean_address = context_copies + contexts_per_block * row_bytes
    initial_mean_address = mean_address + row_bytes
    total_loss = simd.splat(0.0)
    couple_count = 0
    for block in range(block_count):
        prefetch_offset = min(_PREFETCH_DISTANCE, block_count - 1 - block) * centers.strides[0]
        # Each word is the first context of some block, so prefetching first contexts covers all context rows.
        prefetch_block = np.uint64(min(block + contexts_per_block, block_count - 1))
        prefetch_context = context_base + contexts[prefetch_block, 0] * row_bytes

        context_count = 0
        for k in range(contexts_per_block):
            context = contexts[block, k]
            context_addresses[k] = context_base + context * row_bytes
            block_multipliers[k] = context_multipliers[np.uint64(context)]
            context_count += context != PAD_ID  # Padding follows all contexts.
        if context_count == 0:
            continue
        bag_start = block * contexts_per_block
        bag_stop = bag_start + context_count
        if cbow is not None:
            embedding_bag.compose_mean(
                context_base, flat_contexts, bag_start, bag_stop, row_bytes, mean_address, initial_mean_address
            )
            context_addresses[0] = mean_address
            block_multipliers[0] = 1
            context_count = 1

        weight = 1.0 if len(tile) == centers_per_block else 1.0 / context_count  # `sequential` uses the mean loss.
        for column in range(0, centers_per_block, len(tile)):
            ids_address = get_address(centers) + centers.itemsize * (block * centers_per_block + column)
            center_addresses = simd.get_row_addresses(tile, ids_address, center_base, row_bytes)
            prefetch_centers = simd.get_row_addresses(tile, ids_address + prefetch_offset, center_base, row_bytes)
            prefetch_addresses = prefetch_centers + (prefetch_context,)  # noqa: RUF005
            sign_row = min(column, 1) * (contexts_per_block + 1) + context_count
            for index in range(len(tile)):
                tile_multipliers[index] = center_multipliers[np.uint64(centers[block, np.uint64(column + index)])]
            loss = train_block(
                center_addresses, get_address(tile_multipliers), prefetch_addresses,
                context_addresses, block_multipliers, context_count, row_bytes,
                get_address(signs) + sign_row * signs.strides[1], learning_rate * weight,
                scores, couple_rates, context_copies,
            )  # fmt: skip
            total_loss = total_loss + loss * simd.splat(weight)
        couple_count += context_count * centers_per_block
        if cbow is not None:
            embedding_bag.scatter_update(
                context_base, context_multipliers, flat_contexts, bag_start, bag_stop,
                row_bytes, mean_address, initial_mean_address,
            )  # fmt: skip
    simd.store_sums((total_loss,), scores)
    return scratch.scores[0], couple_count


@compile_inline
def _assign_word_slots(contexts: Int32Array, scratch: Scratch) -> int:
    """Fill `scratch.word_ids` and `scratch.contexts` for a chunk. Return the number of slots in use."""
    slots = scratch.slots
    word_ids = scratch.word_ids
    slot_count = 1
    for block in range(len(contexts)):
        for k in range(contexts.shape[1]):
            word_id = np.uint64(contexts[block, k])
            is_new = (slots[word_id] == 0) & (word_id != PAD_ID)
            word_ids[np.uint64(slot_count)] = word_id
            slots[word_id] += slot_count * is_new
            scratch.contexts[block, k] = slots[word_id]
            slot_count += is_new
    for slot in range(slot_count):
        slots[word_ids[slot]] = 0
    return slot_count


@compile_kernel
def train_blocks(
    center: ReplicatedMatrix, context: ReplicatedMatrix, vocabulary_size: int, centers: Int32Array,
    contexts: Int32Array, tile: tuple[int, ...], learning_rate: float, cbow: bool | None,
    subwords: RaggedIndices | None, scratch: Scratch, thread_index: int, thread_count: int, queues_per_round: int,
    barrier: Int64Array, cursors: Int64Array,
) -> tuple[float, int, bool]:  # fmt: skip
    """Return this thread's loss, its couple count, and whether all ids were in range.

    The blocks are divided into one queue for each of `cursors`, and the replicas are merged after each round of
    `queues_per_round` queues. All `thread_count` threads must call this with the same zeroed `barrier` and `cursors`.
    `cbow` and `subwords` are None when disabled, so that Numba removes their branches.
    """
    context_base = get_address(context.values)
    chunk_size = CHUNK_BLOCKS if subwords is None else _SUBWORD_CHUNK_BLOCKS
    loss = 0.0
    couple_count = 0
    is_valid = True
    for round_index in range(len(cursors) // queues_per_round):
        refresh_replica(center, thread_index)
        refresh_replica(context, thread_index)
        queue_index = round_index * queues_per_round + thread_index % queues_per_round
        queue_start, queue_stop = get_partition_bounds(len(centers), queue_index, len(cursors))
        cursor = get_address(cursors) + queue_index * cursors.itemsize
        while True:
            claimed_start = queue_start + simd.atomic_fetch_add(cursor, CHUNK_BLOCKS)
            if claimed_start >= queue_stop:
                break
            for start in range(claimed_start, min(claimed_start + CHUNK_BLOCKS, queue_stop), chunk_size):
                stop = min(start + chunk_size, queue_stop)
                chunk_centers = centers[start:stop]
                chunk_contexts = contexts[start:stop]
                is_valid &= _are_in_range(chunk_centers, vocabulary_size)
                is_valid &= _are_in_range(chunk_contexts, vocabulary_size)
                if not is_valid:
                    break
                _redirect_to_replica(chunk_centers, center, thread_index, scratch.centers)
                if subwords is None:
                    _redirect_to_replica(chunk_contexts, context, thread_index, scratch.contexts)
                    rows_base = context_base
                    multipliers = context.multipliers
                else:
                    word_ids = scratch.word_ids[: _assign_word_slots(chunk_contexts, scratch)]
                    embedding_bag.compose_words(context_base, subwords, word_ids, scratch.word_means)
                    rows_base = get_address(scratch.word_means)
                    multipliers = scratch.unit_multipliers
                chunk_loss, chunk_couple_count = _train_chunk(
                    center, rows_base, multipliers, stop - start, tile, learning_rate, cbow, scratch
                )
                loss += chunk_loss
                couple_count += chunk_couple_count
                if subwords is not None:
                    embedding_bag.scatter_word_updates(
                        context_base, context.multipliers, subwords, word_ids, scratch.word_means
                    )
        wait_at_barrier(get_address(barrier), (2 * round_index + 1) * thread_count)
        for matrix in (center, context):
            merge_replicas(matrix, thread_index, thread_count, scratch.context_copies)
        wait_at_barrier(get_address(barrier), (2 * round_index + 2) * thread_count)
    return loss, couple_count, is_valid
