"""Counting tokens or phrase candidates in bounded memory, on one worker or across several."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from kw2v.arrays import Int64Array, IntArray, to_arrow, to_numpy

MAX_COUNTER_KEYS = 10_000_000
_MIN_PENDING_KEYS = 500_000


class WorkerGroup(Protocol):
    """The workers that each read a shard of one corpus."""

    rank: int
    size: int

    def gather(self, message: bytes) -> list[bytes]:
        """Return every worker's message, ordered by rank."""

    def require_equal(self, values: Mapping[str, object]) -> None:
        """Raise `Kw2vError` on all workers if one of `values` differs between them."""


class SingleWorker:
    rank = 0
    size = 1

    def gather(self, message: bytes) -> list[bytes]:
        return [message]

    def require_equal(self, values: Mapping[str, object]) -> None:
        """Accept any `values`."""


class TokenCounts(NamedTuple):
    tokens: pa.Array
    counts: Int64Array


class BoundedCounter:
    """Sums counts by key. Above `MAX_COUNTER_KEYS` keys it prunes the less frequent half, and may then undercount."""

    def __init__(self, key_type: pa.DataType) -> None:
        self._schema = pa.schema({"key": key_type, "count": pa.int64()})
        self._batches: list[pa.RecordBatch] = []  # The first has the result of the last merge.
        self.was_pruned = False

    def add(self, keys: pa.Array, counts: IntArray) -> None:
        self._batches.append(pa.RecordBatch.from_arrays([keys, to_arrow(counts)], schema=self._schema))
        merged_count, *pending_counts = map(len, self._batches)
        if sum(pending_counts) > min(max(merged_count, _MIN_PENDING_KEYS), MAX_COUNTER_KEYS):
            self._merge_batches()

    def _merge_batches(self) -> tuple[pa.Array, Int64Array]:
        table = pa.Table.from_batches(self._batches, self._schema)
        encoded = table["key"].combine_chunks().dictionary_encode()
        keys = encoded.dictionary
        counts = np.zeros(len(keys), np.int64)
        np.add.at(counts, to_numpy(encoded.indices), to_numpy(table["count"].combine_chunks()))
        if len(keys) > MAX_COUNTER_KEYS:
            most_frequent = np.argsort(-counts, kind="stable")[: MAX_COUNTER_KEYS // 2]
            keys, counts = keys.take(to_arrow(most_frequent)), counts[most_frequent]
            self.was_pruned = True
        self._batches = [pa.RecordBatch.from_arrays([keys, to_arrow(counts)], schema=self._schema)]
        return keys, counts

    def compute_totals(self, workers: WorkerGroup) -> tuple[pa.Array, Int64Array]:
        """Return the keys, and their counts summed over `workers`."""
        if workers.size > 1:
            self._merge_batches()
            messages = workers.gather(self._batches[0].serialize().to_pybytes())
            self._batches = [pa.ipc.read_record_batch(pa.py_buffer(message), self._schema) for message in messages]
        return self._merge_batches()
