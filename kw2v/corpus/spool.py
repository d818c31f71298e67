"""Token batches in a temporary file, so that an input is read once and memory stays bounded."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kw2v.arrays import BoolArray
from kw2v.text.token_batch import TokenBatch

_SCHEMA = pa.schema({"token": pa.large_string()})


class SpooledBatch(NamedTuple):
    tokens: TokenBatch
    is_continuation: bool  # The first document continues the last document of the previous batch.
    row_start_mask: BoolArray  # False for a document from the same table row as the previous one.


class Spool:
    """An append-only sequence of batches that can be iterated repeatedly."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  Closed by `close`.
        self._entries: list[tuple[list[int], bool]] = []

    def append(self, batch: SpooledBatch) -> None:
        unique_tokens, indices, offsets = batch.tokens
        buffers = (
            pa.RecordBatch.from_arrays([unique_tokens], schema=_SCHEMA).serialize(),
            indices.astype(np.int32, copy=False).data,
            offsets.astype(np.int64, copy=False).data,
            batch.row_start_mask.data,
        )
        self._entries.append((list(map(self._file.write, buffers)), batch.is_continuation))

    def __iter__(self) -> Iterator[SpooledBatch]:
        self._file.seek(0)
        for byte_counts, is_continuation in self._entries:
            serialized_tokens, indices, offsets, row_start_mask = map(self._file.read, byte_counts)
            unique_tokens = pa.ipc.read_record_batch(pa.py_buffer(serialized_tokens), _SCHEMA).column(0)
            tokens = TokenBatch(unique_tokens, np.frombuffer(indices, np.int32), np.frombuffer(offsets, np.int64))
            yield SpooledBatch(tokens, is_continuation, np.frombuffer(row_start_mask, bool))

    def close(self) -> None:
        self._file.close()
