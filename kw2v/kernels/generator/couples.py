"""The couple generator: from a corpus's token ids to blocks of centers and contexts.

The corpus is divided into equal spans, regardless of document boundaries. Every random draw is a function of the seed,
the epoch and the position, so any thread can generate any step, in any order.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kw2v.arrays import CACHE_LINE_BYTES, Float32Array, Float64Array, Int32Array, Int64Array, IntArray, compute_offsets
from kw2v.kernels import simd
from kw2v.kernels.generator import rng
from kw2v.kernels.generator.blocks import Blocks, allocate_blocks, get_group_size
from kw2v.kernels.generator.negative_sampling import build_alias_table, compute_noise_distribution
from kw2v.kernels.generator.spans import MAX_GROUP_REPEATS, SCRATCH_COLUMN_COUNT, fill_span
from kw2v.kernels.jit import compile_kernel, get_address
from kw2v.kernels.threads import ThreadTeam
from kw2v.settings import Settings
from kw2v.text.special_tokens import SOS_ID

# An epoch has two random streams: one for subsampling, and one for windows and negative samples.
_SUBSAMPLING_STREAM = 1
DRAW_STREAM = 2
_DEFAULT_SPAN_LENGTH = 256
_MAX_SPAN_COUNT = 2**20
_MIN_TOKENS_PER_THREAD = 8192
# The total weight of a negative sample in a block. A larger one saves time, but makes that row's step noisier.
_NEGATIVE_SAMPLE_WEIGHT = 12
# CBOW has one couple for each position, but a group's means overlap. With fewer samples than this implies, scores fall.
_MAX_CBOW_NEIGHBOURS = 4


class Spans(NamedTuple):
    """The inputs that determine one step's blocks."""

    starts: Int64Array
    keys: NDArray[np.uint64]  # Of the epoch's two random streams.


def compute_keep_probabilities(counts: IntArray, sample: float) -> Float64Array:
    """Return the probability that an occurrence of each id survives subsampling."""
    if sample == 0:
        return np.ones(len(counts))
    frequency_ratios = sample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(frequency_ratios) + frequency_ratios, 1)


def choose_negative_sample_count(settings: Settings, mean_document_length: float) -> int:
    """Return how many negative samples a block has: those of enough of its positions to bound each one's weight."""
    neighbour_count = min(settings.window + 1 if settings.shrink_window else 2 * settings.window, mean_document_length)
    couple_count = get_group_size(settings) * (
        min(neighbour_count, _MAX_CBOW_NEIGHBOURS) if settings.cbow else neighbour_count
    )
    return settings.negatives * min(max(round(couple_count / _NEGATIVE_SAMPLE_WEIGHT), 1), get_group_size(settings))


@compile_kernel
def _fill_blocks(
    token_ids: Int32Array, keep_thresholds: NDArray[np.uint32], alias_table: NDArray[np.uint64],
    keys: NDArray[np.uint64], starts: Int64Array, span_length: int, shrink_window: bool, adjacent: float,
    blocks: Blocks,
) -> int:  # fmt: skip
    """Write the blocks of the spans at `starts`, and return their count."""
    kept = np.empty((span_length + blocks.words.shape[1], SCRATCH_COLUMN_COUNT), np.int64)
    block_count = 0
    for index, start in enumerate(starts):
        next_address = get_address(token_ids) + token_ids.itemsize * starts[min(index + 1, len(starts) - 1)]
        for offset in range(0, token_ids.itemsize * min(span_length, _DEFAULT_SPAN_LENGTH), CACHE_LINE_BYTES):
            simd.prefetch(next_address + offset)
        block_count = fill_span(
            token_ids, keep_thresholds, alias_table, keys, start, span_length, shrink_window, adjacent, kept,
            blocks.words, blocks.left_counts, blocks.right_counts, blocks.negative_samples, block_count,
        )  # fmt: skip
    return block_count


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
        group_size = get_group_size(settings)
        mean_document_length = float(counts @ keep_probabilities / max(counts[SOS_ID], 1))
        sample_count = choose_negative_sample_count(settings, mean_document_length)
        self.block_widths = group_size + 2 * settings.window, group_size, group_size, sample_count
        self.max_span_count = math.ceil(len(token_ids) / (self.span_length * steps_per_epoch))  # In one step.
        self.max_blocks_per_span = math.ceil(self.span_length / min(group_size, MAX_GROUP_REPEATS))
        self._buffers: list[Blocks] = []  # One for each thread. Reusing them avoids page faults.
        self._settings = settings
        self._seeds = settings.seed, worker_rank
        self._get_epoch_spans = functools.lru_cache(maxsize=2)(self._build_epoch_spans)

    def _build_epoch_spans(self, epoch: int) -> Spans:
        starts = np.arange(0, len(self.token_ids), self.span_length, dtype=np.int64)
        if self._settings.shuffle:
            np.random.default_rng([*self._seeds, epoch]).shuffle(starts)
        keys = [rng.derive_key(*self._seeds, epoch, stream) for stream in (_SUBSAMPLING_STREAM, DRAW_STREAM)]
        return Spans(starts, np.array(keys))

    def get_spans(self, step: int | None) -> Spans:
        """Return the spans of `step`, which counts across epochs, or no spans for None."""
        if step is None:
            return Spans(np.zeros(0, np.int64), np.zeros(2, np.uint64))
        epoch, epoch_step = divmod(int(step), self.steps_per_epoch)
        spans = self._get_epoch_spans(epoch)
        start, stop = (len(spans.starts) * index // self.steps_per_epoch for index in (epoch_step, epoch_step + 1))
        return spans._replace(starts=spans.starts[start:stop])

    def _generate_partition(self, spans: Spans, blocks: Blocks) -> Blocks:
        """Fill `blocks`, which must have room for any outcome of the draws, and return the rows that were filled."""
        block_count = _fill_blocks(
            self.token_ids, self.keep_thresholds, self.alias_table, spans.keys, spans.starts, self.span_length,
            self._settings.shrink_window, float(self._settings.adjacent), blocks,
        )  # fmt: skip
        return Blocks(*(array[:block_count] for array in blocks))

    def generate_blocks(self, step: int | None, team: ThreadTeam | None = None) -> Blocks:
        """Generate the blocks of `step`, which do not depend on the size of `team`."""
        team = team or ThreadTeam()
        starts, keys = self.get_spans(step)
        thread_count = team.count_useful_threads(len(starts) * self.span_length, _MIN_TOKENS_PER_THREAD)
        spans = [Spans(partition, keys) for partition in np.array_split(starts, thread_count)]
        if len(self._buffers) != thread_count:
            capacity = math.ceil(self.max_span_count / thread_count) * self.max_blocks_per_span
            self._buffers = [allocate_blocks(capacity, self.block_widths) for _ in range(thread_count)]
        partitions = team.run(lambda index: self._generate_partition(spans[index], self._buffers[index]), thread_count)
        offsets = compute_offsets(np.array([len(partition.words) for partition in partitions]))
        blocks = allocate_blocks(offsets[-1], self.block_widths)

        def copy_partition(index: int) -> None:
            for target, source in zip(blocks, partitions[index], strict=True):
                target[offsets[index] : offsets[index + 1]] = source

        team.run(copy_partition, thread_count)
        return blocks

    def _generate_positions(self, step: int) -> Blocks:
        """Generate blocks of one position each, which share no negative samples."""
        widths = 1 + 2 * self._settings.window, 1, 1, self._settings.negatives
        return self._generate_partition(
            self.get_spans(step), allocate_blocks(self.max_span_count * self.span_length, widths)
        )

    def count_true_couples(self, step: int) -> int:
        blocks = self._generate_positions(step)
        return int(blocks.left_counts.sum() + blocks.right_counts.sum())

    def generate_couples(
        self, step: int, rng: np.random.Generator | None
    ) -> tuple[Int32Array, Int32Array, Float32Array]:
        """Return the centers, contexts and labels of the couples of `step`, shuffled if there is an `rng`.

        Unshuffled, each position gives its positive batch and then each of its negative batches.
        """
        words, left_counts, right_counts, negative_samples = self._generate_positions(step)
        window = self._settings.window
        distances = np.arange(-window, window + 1, dtype=np.int32)
        is_context = (-left_counts <= distances) & (distances <= right_counts) & (distances != 0)
        # Pack each couple as `center << 32 | label << 31 | context`, so that only one array needs shuffling.
        centers = np.column_stack([words[:, window], negative_samples]).astype(np.int64) << 32
        centers[:, 0] |= 1 << 31
        packed = centers[:, :, None] | words[:, None, :]
        couples = packed[np.broadcast_to(is_context[:, None, :], packed.shape)]
        if rng:
            rng.shuffle(couples)
        low_bits = couples.astype(np.int32)
        return (couples >> 32).astype(np.int32), low_bits & (2**31 - 1), (low_bits < 0).astype(np.float32)
