"""The couple generator: from a corpus's token ids to blocks of centers and contexts.

A block is one position: its true center, its negative samples (fake centers), and the contexts that they share.
The corpus is divided into equal spans, regardless of document boundaries. Every random draw is a function of the seed,
the epoch and the position, so any thread can generate any step, in any order.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from kw2v.arrays import Float32Array, Float64Array, Int32Array, Int64Array, IntArray, allocate_aligned, compute_offsets
from kw2v.kernels import rng, simd
from kw2v.kernels.jit import compile_inline, compile_kernel, get_address
from kw2v.kernels.negative_sampling import build_alias_table, compute_noise_distribution
from kw2v.kernels.threads import ThreadTeam
from kw2v.settings import Settings
from kw2v.text.special_tokens import EOS_ID, PAD_ID, SOS_ID

# An epoch has two random streams: one for subsampling, and one for windows and negative samples.
_SUBSAMPLING_STREAM = 1
DRAW_STREAM = 2
_DEFAULT_SPAN_LENGTH = 256
_MAX_SPAN_COUNT = 2**20
_MIN_TOKENS_PER_THREAD = 8192


class Blocks(NamedTuple):
    centers: Int32Array  # (block_count, 1 + negatives): the true center, then the negative samples
    contexts: Int32Array  # (block_count, 2 × window), padded on the right


class Spans(NamedTuple):
    """The inputs that determine one step's blocks."""

    starts: Int64Array
    subsampling_key: np.uint64
    draw_key: np.uint64


@register_jitable
def get_window_bounds(position: int, first: int, last: int, window: int) -> tuple[int, int]:
    """Return the outermost context positions of `position`, in a document that spans `first` to `last` inclusive."""
    return max(position - window, first), min(position + window, last)


def compute_keep_probabilities(counts: IntArray, sample: float) -> Float64Array:
    """Return the probability that an occurrence of each id survives subsampling."""
    if sample == 0:
        return np.ones(len(counts))
    frequency_ratios = sample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(frequency_ratios) + frequency_ratios, 1)


@compile_inline
def _is_kept(token_ids: Int32Array, keep_thresholds: NDArray[np.uint32], key: np.uint64, position: int) -> int:
    bits = rng.generate_random_bits(key, position)
    return int(rng.draw_is_kept(keep_thresholds, token_ids[np.uint64(position)], bits))


@compile_kernel
def _count_kept_tokens(
    token_ids: Int32Array, starts: Int64Array, span_length: int, keep_thresholds: NDArray[np.uint32], key: np.uint64
) -> int:
    kept_count = 0
    for start in starts:
        for position in range(start, min(start + span_length, len(token_ids))):
            kept_count += _is_kept(token_ids, keep_thresholds, key, position)
    return kept_count


@compile_kernel
def _fill_blocks(
    token_ids: Int32Array, starts: Int64Array, span_length: int, keep_thresholds: NDArray[np.uint32],
    alias_table: NDArray[np.uint64], shrink_window: bool, subsampling_key: np.uint64, draw_key: np.uint64,
    centers: Int32Array, contexts: Int32Array,
) -> int:  # fmt: skip
    """Write a block for each kept position that has a context, pad the remaining rows, and return the block count."""
    centers_per_block = centers.shape[1]
    contexts_per_block = contexts.shape[1]
    window = contexts_per_block // 2
    # These arrays describe the kept tokens of one span and its margins.
    capacity = span_length + 2 * contexts_per_block + 2
    kept_ids = np.zeros(capacity + contexts_per_block + 2 * simd.LANES, np.int32)  # Padded for whole-vector reads.
    positions = np.empty(capacity, np.int64)
    document_firsts = np.empty(capacity, np.int64)
    document_lasts = np.empty(capacity, np.int64)
    draw_bits = np.empty((centers_per_block, capacity), np.uint64)
    subsampling_bits = np.empty(capacity, np.uint64)
    block_count = np.uint64(0)
    for start in starts:
        # Extend the span by margins of up to `window` kept tokens, which serve only as contexts.
        scan_start = start
        left_margin = 0
        while left_margin < window and scan_start > 0 and token_ids[scan_start] != SOS_ID:
            scan_start -= 1
            left_margin += _is_kept(token_ids, keep_thresholds, subsampling_key, scan_start)
        scan_stop = min(start + span_length, len(token_ids))
        right_margin = 0
        while right_margin < window and scan_stop < len(token_ids) and token_ids[scan_stop - 1] != EOS_ID:
            right_margin += _is_kept(token_ids, keep_thresholds, subsampling_key, scan_stop)
            scan_stop += 1

        # Random bits are generated in separate loops, which LLVM vectorizes. Unsigned indices skip Numba's wraparound.
        if scan_stop - scan_start > len(subsampling_bits):
            subsampling_bits = np.empty(2 * (scan_stop - scan_start), np.uint64)
        for offset in range(scan_stop - scan_start):
            subsampling_bits[np.uint64(offset)] = rng.generate_random_bits(subsampling_key, scan_start + offset)
        kept_count = 0
        first = 0
        for position in range(scan_start, scan_stop):
            token_id = token_ids[np.uint64(position)]
            first = kept_count if token_id == SOS_ID else first
            slot = np.uint64(kept_count)
            kept_ids[slot] = token_id
            positions[slot] = position
            document_firsts[slot] = first
            bits = subsampling_bits[np.uint64(position - scan_start)]
            kept_count += int(rng.draw_is_kept(keep_thresholds, token_id, bits))
        last = kept_count - 1
        for index in range(kept_count - 1, -1, -1):
            document_lasts[np.uint64(index)] = last
            last = index - 1 if document_firsts[np.uint64(index)] == index else last
        for column in range(centers_per_block):
            for index in range(kept_count):
                counter = positions[np.uint64(index)] * centers_per_block + column
                draw_bits[column, np.uint64(index)] = rng.generate_random_bits(draw_key, counter)

        for index in range(left_margin, kept_count - right_margin):
            slot = np.uint64(index)
            position_window = rng.draw_window(window, shrink_window, draw_bits[0, slot])
            left, right = get_window_bounds(index, document_firsts[slot], document_lasts[slot], position_window)
            target = get_address(contexts) + np.int64(block_count) * contexts.strides[0]
            source = get_address(kept_ids) + 4 * left
            for k in range(0, contexts_per_block, simd.LANES):
                simd.copy_except_index(
                    target + 4 * k, source + 4 * k, index - left - k, right - left - k, contexts_per_block - k
                )
            centers[block_count, 0] = kept_ids[slot]
            for column in range(1, centers_per_block):
                centers[block_count, column] = rng.draw_negative_sample(alias_table, draw_bits[column, slot])
            block_count += np.uint64(left < right)
    centers[block_count:] = PAD_ID
    contexts[block_count:] = PAD_ID
    return int(block_count)


class CoupleGenerator:
    """Generates the blocks of any step of any epoch. `counts[id]` is the number of occurrences of an id."""

    def __init__(
        self, token_ids: IntArray, counts: IntArray, settings: Settings, steps_per_epoch: int, worker_rank: int = 0
    ) -> None:
        self.token_ids = np.asarray(token_ids, np.int32).view()
        self.token_ids.flags.writeable = False  # One compiled signature then serves memory maps and arrays.
        self.counts = counts
        self.steps_per_epoch = steps_per_epoch
        self.span_length = max(
            min(_DEFAULT_SPAN_LENGTH, len(token_ids) // (4 * steps_per_epoch)), len(token_ids) // _MAX_SPAN_COUNT, 1
        )
        keep_probabilities = compute_keep_probabilities(counts, settings.sample)
        self.keep_thresholds = (keep_probabilities * rng.MAX_THRESHOLD).astype(np.uint32)
        self.alias_table = build_alias_table(compute_noise_distribution(counts))
        self._settings = settings
        self._seeds = settings.seed, worker_rank
        self._get_epoch_spans = functools.lru_cache(maxsize=2)(self._build_epoch_spans)

    def _build_epoch_spans(self, epoch: int) -> Spans:
        starts = np.arange(0, len(self.token_ids), self.span_length, dtype=np.int64)
        if self._settings.shuffle:
            np.random.default_rng([*self._seeds, epoch]).shuffle(starts)
        keys = (rng.derive_key(*self._seeds, epoch, stream) for stream in (_SUBSAMPLING_STREAM, DRAW_STREAM))
        return Spans(starts, *keys)

    def get_spans(self, step: int | None) -> Spans:
        """Return the spans of `step`, which counts across epochs, or no spans for None."""
        if step is None:
            return Spans(np.zeros(0, np.int64), np.uint64(0), np.uint64(0))
        epoch, epoch_step = divmod(int(step), self.steps_per_epoch)
        spans = self._get_epoch_spans(epoch)
        start, stop = (len(spans.starts) * index // self.steps_per_epoch for index in (epoch_step, epoch_step + 1))
        return spans._replace(starts=spans.starts[start:stop])

    def generate_blocks(self, step: int | None, team: ThreadTeam | None = None) -> Blocks:
        """Generate the blocks of `step`. With a `team`, a few blocks of padding may follow each thread's partition."""
        team = team or ThreadTeam()
        settings = self._settings
        spans = self.get_spans(step)
        thread_count = team.count_useful_threads(len(spans.starts) * self.span_length, _MIN_TOKENS_PER_THREAD)
        partitions = np.array_split(spans.starts, thread_count)

        def count_partition(index: int) -> int:
            return _count_kept_tokens(
                self.token_ids, partitions[index], self.span_length, self.keep_thresholds, spans.subsampling_key
            )

        offsets = compute_offsets(np.array(team.run(count_partition, thread_count)))
        centers = allocate_aligned(offsets[-1], 1 + settings.negatives, np.int32)
        contexts = allocate_aligned(offsets[-1], 2 * settings.window, np.int32)

        def fill_partition(index: int) -> int:
            rows = slice(offsets[index], offsets[index + 1])
            return _fill_blocks(
                self.token_ids, partitions[index], self.span_length, self.keep_thresholds, self.alias_table,
                settings.shrink_window, spans.subsampling_key, spans.draw_key, centers[rows], contexts[rows],
            )  # fmt: skip

        block_count = offsets[-2] + team.run(fill_partition, thread_count)[-1]
        return Blocks(centers[:block_count], contexts[:block_count])

    def count_true_couples(self, step: int) -> int:
        return int(np.count_nonzero(self.generate_blocks(step).contexts))

    def generate_couples(
        self, step: int, rng: np.random.Generator | None
    ) -> tuple[Int32Array, Int32Array, Float32Array]:
        """Return the centers, contexts and labels of the couples of `step`, shuffled if there is an `rng`.

        Unshuffled, each position gives its positive batch and then each of its negative batches.
        """
        blocks = self.generate_blocks(step)
        # Pack each couple as `center << 32 | label << 31 | context`, so that only one array needs shuffling.
        centers = blocks.centers.astype(np.int64) << 32
        centers[:, 0] |= 1 << 31
        contexts = blocks.contexts[:, None, :]
        packed = centers[:, :, None] | contexts  # (block_count, 1 + negatives, 2 × window)
        couples = packed[np.broadcast_to(contexts != PAD_ID, packed.shape)]
        if rng:
            rng.shuffle(couples)
        low_bits = couples.astype(np.int32)
        return (couples >> 32).astype(np.int32), low_bits & (2**31 - 1), (low_bits < 0).astype(np.float32)
