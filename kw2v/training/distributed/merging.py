"""Merging the workers' matrix updates, with the same weighting as the updates of one worker's threads."""

from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from kw2v.arrays import Float32Array, Float64Array, IntArray
from kw2v.kernels.backend import Backend
from kw2v.kernels.worker_updates import Bfloat16Array, apply_updates, encode_updates
from kw2v.training.distributed.cluster import Cluster
from kw2v.training.state import TrainingState

_MIN_MERGES_PER_RUN = 5  # The minimum for the rarest rows, which also merge at least once per epoch.
_CLUSTER_STEPS_PER_MERGE = 8  # Divided by the number of workers, it gives the steps between merges.
_MAX_STEPS_PER_MERGE = 128
_MAX_MESSAGE_ROWS = 10_000  # Per matrix. Bounds the temporary arrays of a full merge.


class Merger:
    """Merges each row at an interval that depends on its frequency. The reduction runs during the next step."""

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
            self._periods.append(
                np.clip(max_update_count / updates_per_step, interval, max_steps).astype(np.int32) // interval
            )
        self._merged_matrices = [matrix.copy() for matrix in backend.get_matrices()]
        # At most one merge in progress: each matrix's row ids, the message that was sent, and its reduction.
        self._pending: list[tuple[Sequence[IntArray], Bfloat16Array, Future[tuple[Bfloat16Array, list[bool]]]]] = []
        self._merged_flags: list[bool] = []

    def _start_merge(self, row_ids: Sequence[IntArray], flags: list[bool]) -> None:
        """Start the reduction of the changes to `row_ids` since their last merge."""
        message = encode_updates(self._backend.get_matrices(), self._merged_matrices, row_ids, self._cluster.size)
        self._pending.append((row_ids, message, self._cluster.start_reduction(message, flags)))

    def _finish_merge(self) -> None:
        if self._pending:
            row_ids, message, reduction = self._pending.pop()
            totals, self._merged_flags = reduction.result()
            matrices = self._backend.get_matrices()
            apply_updates(matrices, self._merged_matrices, row_ids, message, totals)
            self._backend.set_matrices(matrices)

    def get_merged_matrices(self) -> list[Float32Array]:
        """Return the matrices as last merged. Apply to them any update that is identical on all workers."""
        self._finish_merge()
        return self._merged_matrices

    def _merge_all(self, flags: list[bool]) -> list[bool]:
        """Make the matrices and the loss totals equal on all workers. Returns the logical OR of their `flags`."""
        for start in range(0, max(map(len, self._merged_matrices)), _MAX_MESSAGE_ROWS):
            self._start_merge(
                [np.arange(start, min(start + _MAX_MESSAGE_ROWS, len(matrix))) for matrix in self._merged_matrices],
                flags,
            )
            self._finish_merge()
        self._backend.set_matrices(self._merged_matrices)  # Drops each worker's own rounding errors.
        # Averaging keeps the loss per couple exact, and counts once what the workers share from earlier merges.
        messages = self._cluster.gather(np.array(self._state.epoch_totals, np.float64).tobytes())
        self._state.epoch_totals = np.mean([np.frombuffer(part) for part in messages], axis=0).reshape(-1, 2).tolist()
        flags, self._merged_flags = self._merged_flags, []
        return flags

    def merge_after_step(self, flags: list[bool]) -> list[bool]:
        """Merge the rows that are due. Return the OR of all workers' `flags`. A set flag triggers a full merge.

        The result lags by at least a step, so the caller must keep a flag set until it is returned.
        """
        self._finish_merge()
        if any(self._merged_flags) or self._state.step == self._state.step_count:
            return self._merge_all(flags)
        merge_index, remainder = divmod(self._state.step, self._interval)
        if remainder == 0:
            # Offsetting by the row id spreads the rows of one period evenly over the merges.
            row_ids = [
                np.flatnonzero(np.arange(merge_index, merge_index + len(periods)) % periods == 0)
                for periods in self._periods
            ]
            self._start_merge(row_ids, flags)
        return [False] * len(flags)
