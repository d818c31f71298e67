"""Arrow batches in a temporary file, so that an input is read once and memory stays bounded."""

import itertools
import tempfile
import weakref
from collections.abc import Iterator, Sequence

import pyarrow as pa


class Spool:
    """Batches of columns, which are first appended and then iterated any number of times.

    Each batch has its own column types. The batches stay in memory until they exceed `max_bytes_in_memory`.
    """

    def __init__(self, max_bytes_in_memory: int = 2**20) -> None:
        self._file = tempfile.SpooledTemporaryFile(max_bytes_in_memory)  # noqa: SIM115  Closed by the finalizer.
        weakref.finalize(self, self._file.close)
        self._offsets = [0]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def append(self, columns: Sequence[pa.Array]) -> None:
        batch = pa.RecordBatch.from_arrays(columns, names=[""] * len(columns))
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[list[pa.Array]]:
        for start, end in itertools.pairwise(self._offsets):
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(end - start)).read_next_batch().columns
