"""Merging the workers' matrix updates, with the same weighting as the updates of one worker's threads."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from kw2v.arrays import Float32Array, Float64Array, IntArray
from kw2v.kernels.backend import Backend
from kw2v.kernels.worker_updates import Bfloat16Array, add_bfloat16, apply_updates, encode_updates
from kw2v.training.distributed.cluster import Cluster
from kw2v.training.state import TrainingState

_MIN_MERGES_PER_RUN = 5  # The minimum for the rarest rows, which also merge at least once per epoch.
_CLUSTER_STEPS_PER_MERGE = 8  # Divided by the number of workers, it gives the steps between merges.
_MAX_STEPS_PER_MERGE = 128
_BFLOAT16_ONE = 0x3F80
_MAX_MESSAGE_VALUES = 2**21  # Bounds the temporary arrays of a full merge.


class _PendingMerge(NamedTuple):
    row_ids: Sequence[IntArray]  # Per matrix.
    message: Bfloat16Array
    totals: Future[Bfloat16Array]


def _split_message(message: Bfloat16Array, row_ids: Sequence[IntArray]) -> list[Bfloat16Array]:
    """Split `message` into its center rows and context rows. Row 0, the flag for a full merge, is skipped."""
    return np.split(message[1:], [len(row_ids[0])])


class Merger:
    """Merges each row at an interval that depends on its frequency. The all-reduce runs during the next step."""

    def __init__(
        self, cluster: Cluster, backend: Backend, expected_counts: Sequence[Float64Array], state: TrainingState
    ) -> None:
        self._cluster = cluster
        self._backend = backend
        self._state = state
        self._interval = interval = max(1, _CLUSTER_STEPS_PER_MERGE // cluster.size)
        max_steps = np.clip(state.step_count // max(_MIN_MERGES_PER_RUN, state.epochs), interval, _MAX_STEPS_PER_MERGE)
        # The maximum number of updates to a row between its merges. Tuned for quality on 2 to 8 workers.
        max_update_count = max(1, 200 / (cluster.size - 1) ** 3)
        self._periods = []  # Per matrix, each row's merge period: 1 means every merge, 2 every second one.
        for counts in expected_counts:
            updates_per_step = np.maximum(counts / cluster.size / state.steps_per_epoch, 1e-9)
            step_counts = np.clip(max_update_count / updates_per_step, interval, max_steps)
            self._periods.append(step_counts.astype(np.int32) // interval)
        self._merged_matrices = [matrix.copy() for matrix in backend.get_matrices()]
        self._merged_totals = np.array(state.epoch_totals, np.float64).reshape(-1, 2)
        self._executor = ThreadPoolExecutor(1)
        self._pending: _PendingMerge | None = None
        self._is_full_merge_requested = False

    def _start_merge(self, row_ids: Sequence[IntArray], request_full_merge: bool) -> None:
        """Start the all-reduce of the changes to `row_ids` since their last merge."""
        message = np.empty((1 + sum(map(len, row_ids)), self._merged_matrices[0].shape[1] + 1), np.uint16)
        message[0] = _BFLOAT16_ONE * request_full_merge
        sections = _split_message(message, row_ids)
        for arguments in zip(self._backend.get_matrices(), self._merged_matrices, row_ids, sections, strict=True):
            encode_updates(*arguments)
        totals = self._executor.submit(self._cluster.all_reduce, message, add_bfloat16)
        self._pending = _PendingMerge(row_ids, message, totals)

    def _finish_merge(self) -> None:
        if self._pending is None:
            return
        row_ids, message, totals_future = self._pending
        self._pending = None
        totals = totals_future.result()
        matrices = self._backend.get_matrices()
        sections = _split_message(message, row_ids), _split_message(totals, row_ids)
        for arguments in zip(matrices, self._merged_matrices, row_ids, *sections, strict=True):
            apply_updates(*arguments)
        self._backend.set_matrices(matrices)
        self._is_full_merge_requested |= bool(totals[0, 0])

    def get_merged_matrices(self) -> list[Float32Array]:
        """Return the matrices as last merged. Apply to them any update that is identical on all workers."""
        self._finish_merge()
        return self._merged_matrices

    def _synchronize_all(self, flags: list[bool]) -> list[bool]:
        """Make the matrices and the loss totals equal on all workers. Returns the logical OR of their `flags`."""
        chunk_count = 1 + sum(matrix.size for matrix in self._merged_matrices) // _MAX_MESSAGE_VALUES
        chunks = (np.array_split(np.arange(len(matrix)), chunk_count) for matrix in self._merged_matrices)
        for row_ids in zip(*chunks, strict=True):
            self._start_merge(row_ids, request_full_merge=False)
            self._finish_merge()
        self._backend.set_matrices(self._merged_matrices)  # Drops each worker's own rounding errors.
        epoch_totals = np.array(self._state.epoch_totals, np.float64)
        previous_totals = np.pad(self._merged_totals, [(0, len(epoch_totals) - len(self._merged_totals)), (0, 0)])
        reduced_totals = self._cluster.all_reduce(np.append(flags, epoch_totals - previous_totals))
        self._merged_totals = previous_totals + reduced_totals[len(flags) :].reshape(-1, 2)
        self._state.epoch_totals = self._merged_totals.tolist()
        return [total > 0 for total in reduced_totals[: len(flags)].tolist()]

    def merge_after_step(self, flags: list[bool]) -> list[bool]:
        """Merge the rows that are due. Return the OR of all workers' `flags`. A set flag triggers a full merge.

        The result lags by at least a step, so the caller must keep a flag set until it is returned.
        """
        self._finish_merge()
        if self._is_full_merge_requested or self._state.step == self._state.step_count:
            self._is_full_merge_requested = False
            return self._synchronize_all(flags)
        merge_index, remainder = divmod(self._state.step, self._interval)
        if remainder == 0:
            # Offsetting by the row id spreads the rows of one period evenly over the merges.
            row_ids = [
                np.flatnonzero(np.arange(merge_index, merge_index + len(periods)) % periods == 0)
                for periods in self._periods
            ]
            self._start_merge(row_ids, any(flags))
        return [False] * len(flags)
