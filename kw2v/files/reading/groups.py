"""Conversion of a table with one item per row to a token list per group, such as a basket or a user's history."""

import contextlib
import itertools
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Array, to_arrow, to_numpy, to_string_array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import build_lists, get_lengths, to_strings
from kw2v.files.reading.dates import AmbiguousDateError, parse_timestamps
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.tables import InputTable
from kw2v.files.spool import Spool

MAX_ROWS_IN_MEMORY = 3_000_000  # A longer table is partitioned by group into files that are sorted separately.
_BATCHES_PER_WRITE = 25
_KEY_SEPARATOR = to_string_array(["\0"])[0]


def _iter_events(table: InputTable, read_options: ReadOptions, statistics: ReadStatistics) -> Iterator[list[pa.Array]]:
    """Yield batches of (group, item, order) columns, skipping the rows in which any of them is empty."""
    group_indices = list(map(table.get_column_index, read_options.group_by))
    order_indices = [table.get_column_index(read_options.order_by)] if read_options.order_by else []
    item_indices = list(map(table.get_column_index, read_options.columns)) or [
        index for index in table.visible_indices if index not in (*group_indices, *order_indices)
    ]
    if len(item_indices) != 1:
        raise Kw2vError(
            f"`group_by` requires exactly one `column` of items. Choose it in {table.name} "
            f"from {table.format_columns(item_indices)}."
        )
    table.record_usage(statistics, items=item_indices, groups=group_indices, order=order_indices)
    indices = [*item_indices, *(order_indices or item_indices), *group_indices]
    for rows in map(pa.concat_tables, itertools.batched(table.iter_batches(), _BATCHES_PER_WRITE, strict=False)):
        items, orders, *keys = columns = [pc.utf8_trim_whitespace(to_strings(rows[index])) for index in indices]
        complete_rows = np.flatnonzero(np.all(list(map(get_lengths, columns)), axis=0))
        statistics.record_skipped(len(rows) - len(complete_rows), SkipReason.INCOMPLETE_GROUP_ROW)
        groups = pc.binary_join_element_wise(*keys, _KEY_SEPARATOR)
        yield [column.take(to_arrow(complete_rows)) for column in (groups, items, orders)]


def _parse_sort_keys(orders: pa.Array, table_name: str) -> Array:
    for data_type in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            orders[:100].cast(data_type)  # Try a prefix first, because a failing cast is slow on a long array.
            values = orders.cast(data_type)
            return to_numpy(values if data_type == pa.float64() else values.view(pa.int64()))
    cells = orders.to_pylist()
    try:
        local_times, utc_offsets, *_ = parse_timestamps(cells, lambda _: table_name, allow_periods=True)
    except AmbiguousDateError:
        raise Kw2vError(
            f"The dates of `order_by` in {table_name} could have the day or the month first. Write them as 2024-01-31."
        ) from None
    if (is_invalid := np.isnat(local_times)).any():
        raise Kw2vError(
            f"{table_name}: `order_by` requires numbers or dates, got {format_value(cells[is_invalid.argmax()])}."
        )
    return np.where(np.isnat(utc_offsets), local_times, local_times - utc_offsets)


def _group_items(events: Spool, is_ordered: bool, table_name: str) -> pa.Array:
    groups, items, orders = map(pa.concat_arrays, zip(*events, strict=True))
    group_ids = to_numpy(groups.dictionary_encode().indices)
    sort_keys = (_parse_sort_keys(orders, table_name), group_ids) if is_ordered else (group_ids,)
    return build_lists(np.bincount(group_ids), items.take(to_arrow(np.lexsort(sort_keys))))


def iter_groups(
    tables: Sequence[InputTable], read_options: ReadOptions, statistics: ReadStatistics
) -> Iterator[pa.Array]:
    """Yield arrays of token lists, one list per group. Items are in row order unless `order_by` is set."""
    partitions = [Spool() for _ in range(1 + sum(table.row_count for table in tables) // MAX_ROWS_IN_MEMORY)]
    for columns in (columns for table in tables for columns in _iter_events(table, read_options, statistics)):
        groups = columns[0].dictionary_encode()
        hashes = np.fromiter(map(zlib.crc32, groups.dictionary.view(pa.large_binary()).to_pylist()), np.int64)
        partition_ids = (hashes % len(partitions))[to_numpy(groups.indices)]
        for partition_id in np.unique(hashes % len(partitions)):
            row_indices = to_arrow(np.flatnonzero(partition_ids == partition_id))
            partitions[partition_id].append([column.take(row_indices) for column in columns])
    for events in filter(len, partitions):
        yield _group_items(events, bool(read_options.order_by), tables[0].name)
