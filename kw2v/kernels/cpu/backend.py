"""The fused train step on the CPU's threads.

Threads share the rare rows without locks. Frequent rows would cause cache contention, so each thread trains a replica
of them for one round, and then the replicas are merged. With `repeatable`, all rows are replicated.
"""

from collections.abc import Sequence

import numpy as np

from kw2v.arrays import Float32Array, FloatArray, Int32Array, IntArray, allocate_aligned, compute_offsets
from kw2v.errors import Kw2vError
from kw2v.kernels import simd
from kw2v.kernels.backend import StepTotals, validate_matrices
from kw2v.kernels.cpu import fused
from kw2v.kernels.generator.blocks import Blocks, get_group_size
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.kernels.merging import ReplicatedMatrix
from kw2v.kernels.regularization import Regularization
from kw2v.kernels.threads import ThreadTeam
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings

# Both are totals over all threads, since more threads make each replica staler. They are the largest values that cost
# no quality on 2 to 32 threads, with corpora of 1 and 17 million words.
_REPLICATED_ROWS = 32_000
_ROUND_POSITIONS = 200_000
_MAX_REPLICATED_ROWS_PER_THREAD = 4000  # Merging more costs more time than their contention does.
_MAX_ROUNDS_PER_SMALL_STEP = 3  # On a small corpus, many threads would diverge within one step.
_RELEASED_BARRIER = 2**62


def _replicate_matrix(values: FloatArray, row_ranges: Sequence[tuple[int, int]], thread_count: int) -> ReplicatedMatrix:
    row_count, dim = values.shape
    ranges = np.array(row_ranges, np.int64)
    range_offsets = compute_offsets(ranges[:, 1] - ranges[:, 0])
    replica_starts = row_count + range_offsets[-1] * np.arange(thread_count + 1)
    padded = allocate_aligned(replica_starts[-1], -(-dim // simd.LANES) * simd.LANES, np.float32)
    padded[:row_count, :dim] = values
    padded[:row_count, dim:] = 0
    replica_offsets = (range_offsets[:-1] - ranges[:, 0])[:, None] + replica_starts[:-1]
    return ReplicatedMatrix(padded, np.ones(len(padded), np.float32), ranges, replica_offsets)


def _redirect_rows(matrix: ReplicatedMatrix, row_indices: IntArray, thread_index: int) -> Int32Array:
    """Map each replicated row of `row_indices` to its row in one thread's replica."""
    redirected = row_indices.astype(np.int32)
    for (start, stop), offsets in zip(matrix.row_ranges, matrix.replica_offsets, strict=True):
        redirected[(start <= row_indices) & (row_indices < stop)] += offsets[thread_index]
    return redirected


class CpuBackend:
    """A `Backend` whose matrices are host arrays. `get_matrices` returns views of them."""

    def __init__(
        self, center: FloatArray, context: FloatArray, settings: Settings, subwords: RaggedIndices | None = None
    ) -> None:
        validate_matrices(center, context, subwords)
        thread_count = settings.threads
        vocabulary_size, dim = center.shape
        replicated_count = min(_REPLICATED_ROWS // thread_count, _MAX_REPLICATED_ROWS_PER_THREAD)
        if thread_count == 1:
            replicated_count = 0
        elif settings.repeatable:
            replicated_count = len(context)
        # Words and n-grams are each sorted by descending frequency.
        word_range = 0, min(replicated_count, vocabulary_size)
        ngram_range = vocabulary_size, min(vocabulary_size + replicated_count, len(context))
        self._center = _replicate_matrix(center, [word_range], thread_count)
        self._context = _replicate_matrix(context, [word_range, ngram_range], thread_count)
        self._padded_matrices = [self._center.values[: len(center)], self._context.values[: len(context)]]
        self._matrices = [matrix[:, :dim] for matrix in self._padded_matrices]
        self._settings = settings
        padded_dim = self._center.values.shape[1]
        self._scratches = [fused.allocate_scratch(settings, padded_dim, subwords) for _ in range(thread_count)]
        self._thread_subwords = [
            subwords
            and RaggedIndices(
                _redirect_rows(self._context, subwords.indices, index), subwords.offsets.astype(np.int64, copy=False)
            )
            for index in range(thread_count)
        ]
        self._team = ThreadTeam(thread_count)

    def generate_batch(self, generator: CoupleGenerator, step: int | None) -> Blocks:
        return generator.generate_blocks(step, self._team)

    def train_batch(self, batch: Sequence[IntArray], learning_rate: float) -> StepTotals:
        settings = self._settings
        # TensorFlow's arrays are read-only, and one compiled signature should serve them and all others.
        blocks = Blocks(
            *(np.lib.stride_tricks.as_strided(np.ascontiguousarray(ids, np.int32), writeable=False) for ids in batch)
        )
        block_count, sample_count = blocks.negative_samples.shape
        group_size = get_group_size(settings)
        sample_count = min(max(sample_count, settings.negatives), group_size * settings.negatives)
        expected_shapes = [
            (block_count, width) for width in (group_size + 2 * settings.window, group_size, group_size, sample_count)
        ]
        if (shapes := [array.shape for array in blocks]) != expected_shapes:
            raise Kw2vError(f"Expected blocks of the shapes {expected_shapes}, got {shapes}.")
        vocabulary_size = len(self._matrices[0])
        min_rounds = min(settings.threads // 2, _MAX_ROUNDS_PER_SMALL_STEP, block_count // (4 * fused.CHUNK_BLOCKS))
        round_count = max(1, min_rounds, round(block_count * group_size / _ROUND_POSITIONS))
        thread_count = self._team.count_useful_threads(block_count // round_count, fused.CHUNK_BLOCKS)
        barrier = np.zeros(1, np.int64)
        queues_per_round = thread_count if settings.repeatable else 1  # A shared queue would depend on timing.
        cursors = np.zeros(round_count * queues_per_round, np.int64)

        def train_thread(thread_index: int) -> tuple[float, int, bool]:
            return fused.train_blocks(
                self._center, self._context, vocabulary_size, blocks, settings.negatives, float(learning_rate),
                settings.cbow or None, settings.sequential or None, self._thread_subwords[thread_index],
                self._scratches[thread_index], thread_index, thread_count, queues_per_round, barrier, cursors,
            )  # fmt: skip

        try:
            losses, true_counts, valid_flags = zip(*self._team.run(train_thread, thread_count), strict=True)
        finally:
            barrier[0] = _RELEASED_BARRIER  # After a KeyboardInterrupt, no thread may wait for one that never started.
        if not all(valid_flags):
            raise Kw2vError(f"A block has an id outside the range 0 to {vocabulary_size - 1}, or exceeds `window`.")
        return StepTotals(sum(losses), sum(true_counts) * (1 + settings.negatives))

    def set_learning_rate_multipliers(self, multipliers: Sequence[FloatArray]) -> None:
        for matrix, values in zip((self._center, self._context), multipliers, strict=True):
            matrix.multipliers[: len(values)] = values
            for (start, stop), offsets in zip(matrix.row_ranges, matrix.replica_offsets, strict=True):
                for offset in offsets:
                    matrix.multipliers[start + offset : stop + offset] = matrix.multipliers[start:stop]

    def set_regularization(self, regularization: Regularization) -> None:
        self._regularization = regularization

    def apply_regularization(self, fraction: float) -> None:
        self._regularization.apply(self._padded_matrices, fraction, self._team)

    def get_matrices(self) -> list[Float32Array]:
        return list(self._matrices)

    def set_matrices(self, matrices: Sequence[FloatArray]) -> None:
        for target, source in zip(self._matrices, matrices, strict=True):
            if source is not target:
                target[:] = source
