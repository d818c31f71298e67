"""Collective operations on an MPI communicator, through which one worker's error also reaches the others."""

import enum
import itertools
import json
import os
import platform
import sys
import time
import traceback
import zlib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np

from kw2v.errors import Kw2vError
from kw2v.progress import log_progress
from kw2v.settings import count_usable_cores

if TYPE_CHECKING:
    from mpi4py import MPI

    from kw2v.kernels.worker_updates import Bfloat16Array

_MAX_POLL_INTERVAL_SECONDS = 0.002
_ABORT_TIMEOUT_SECONDS = 10  # How long a failed worker waits for the others to reach their next operation.

_Status = enum.IntEnum("_Status", ["RUNNING", "FINISHED", "FAILED"])


def _wait_for_request(request: MPI.Request) -> None:
    """Poll with exponential backoff. `request.Wait` would spin, and take a core from training."""
    start_time = time.monotonic()
    while not request.Test():
        time.sleep(min((time.monotonic() - start_time) / 4, _MAX_POLL_INTERVAL_SECONDS))


class Cluster(AbstractContextManager["Cluster", None]):
    """Worker `rank` of `size`. All workers must call the same methods in the same order, inside a `with` block.

    Every operation starts by gathering each worker's status. A worker that stops takes part in one more such exchange,
    so the others raise its error in their next operation, and no MPI request stays pending.
    """

    def __init__(self, communicator: MPI.Intracomm) -> None:
        self._communicator = communicator
        self.rank, self.size = communicator.rank, communicator.size
        self.summed_byte_count = 0
        self.is_open = True
        # One thread makes all MPI calls, in order. So they overlap training, and no signal interrupts one.
        self._executor = ThreadPoolExecutor(1)
        # The workers that may run on the same cores divide them.
        core_set = f"{platform.node()} {os.sched_getaffinity(0) if sys.platform == 'linux' else ''}".encode()
        self.core_count = max(1, count_usable_cores() // self.gather(core_set).count(core_set))

    def _gather(self, message: bytes, status: _Status = _Status.RUNNING) -> list[bytes]:
        if not self.is_open:  # A worker has stopped, and all have received its message.
            return []
        headers = np.empty((self.size, 2), np.int64)
        _wait_for_request(self._communicator.Iallgather(np.array([status, len(message)], np.int64), headers))
        statuses, lengths = headers.T.tolist()
        content = np.empty(sum(lengths), np.uint8)
        _wait_for_request(self._communicator.Iallgatherv(np.frombuffer(message, np.uint8), (content, lengths)))
        messages = [part.tobytes() for part in np.split(content, np.cumsum(lengths)[:-1])]
        self.is_open = max(statuses) == _Status.RUNNING
        if min(statuses) < max(statuses):
            raise Kw2vError(f"Worker {np.argmax(statuses)} stopped: {messages[np.argmax(statuses)].decode()}")
        return messages

    def gather(self, message: bytes) -> list[bytes]:
        """Return every worker's `message`, in order of rank."""
        return self._executor.submit(self._gather, message).result()

    def _reduce(self, values: Bfloat16Array, flags: list[bool]) -> tuple[Bfloat16Array, list[bool]]:
        """Worker n sums segment n, and all gather the sums. MPI has no portable bfloat16 type for `Allreduce`."""
        from kw2v.kernels.worker_updates import sum_bfloat16

        worker_flags = self._gather(bytes(flags))
        totals = np.empty_like(values)
        _wait_for_request(self._communicator.Ialltoall(values, totals))
        _wait_for_request(self._communicator.Iallgather(sum_bfloat16(totals.reshape(self.size, -1)), totals))
        return totals, [any(column) for column in zip(*worker_flags, strict=True)]

    def start_reduction(self, values: Bfloat16Array, flags: list[bool]) -> Future[tuple[Bfloat16Array, list[bool]]]:
        """Start computing the workers' sum of `values`, which is bit-identical on each, and their OR of `flags`.

        The length of `values` must be a multiple of `size`.
        """
        self.summed_byte_count += values.nbytes
        return self._executor.submit(self._reduce, values, flags)

    def require_equal(self, values: Mapping[str, object]) -> None:
        """Raise `Kw2vError` on all workers if one of `values` differs between them. Arrays are compared by CRC-32."""
        message = json.dumps(values, default=lambda array: f"checksum {zlib.crc32(np.ravel(array).view('u1')):08x}")
        worker_values = [json.loads(received) for received in self.gather(message.encode())]
        for name, rank in itertools.product(values, range(1, self.size)):
            if (value := worker_values[rank].get(name)) != worker_values[0].get(name):
                raise Kw2vError(
                    f"Workers 0 and {rank} differ in {f'`{name}`' if name.isidentifier() else name}: "
                    f"{worker_values[0].get(name)} and {value}. Give every worker the same settings and files."
                )

    def __exit__(self, error_type: object, error: BaseException | None, error_traceback: object) -> None:
        """Wait for all workers to exit. Pass `error` to the others or, without one, raise one of theirs."""
        if error is None:
            self._executor.submit(self._gather, b"It ended training before the others.", _Status.FINISHED).result()
        else:
            message = str(error) if isinstance(error, Kw2vError) else traceback.format_exception_only(error)[0].strip()
            future = self._executor.submit(self._gather, message.encode(errors="replace"), _Status.FAILED)
            # After an interrupt, the chief may need longer to write its checkpoint.
            if wait([future], _ABORT_TIMEOUT_SECONDS if isinstance(error, Exception) else None).not_done:
                log_progress(f"kw2v: error: Worker {self.rank} stopped: {message}")
                self._communicator.Abort(1)
