"""Selects and encodes the breakdown columns: the categorical columns by which the texts page groups its counts."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kw2v.arrays import IntArray, to_numpy
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import to_strings
from kw2v.files.numbers import parse_decimal

MAX_COLUMN_COUNT = 6
MAX_VALUE_COUNT = 100
_MAX_VALUE_LENGTH = 60
# Excludes columns of names, addresses or notes, whose values rarely repeat, even in a short table.
_MIN_ROWS_PER_VALUE = 3


class Breakdown(NamedTuple):
    name: str
    values: list[str]  # Ascending if all are numbers, else most frequent first. The empty value is last.
    value_ids: IntArray  # Each row's index into `values`.


def _encode_column(name: str, column: pa.ChunkedArray) -> Breakdown | None:
    """Dictionary-encode `column`, or return None if it has more than MAX_VALUE_COUNT distinct values."""
    encoded_column = to_strings(column).dictionary_encode()
    if len(encoded_column.dictionary) > MAX_VALUE_COUNT:
        return None
    values = encoded_column.dictionary.to_pylist()
    value_ids = to_numpy(encoded_column.indices)
    numbers = [parse_decimal(value) if value else 0 for value in values]
    sort_keys = -np.bincount(value_ids) if None in numbers else np.array(numbers)
    order = np.lexsort((sort_keys, np.array(values) == ""))
    return Breakdown(name, [values[index] for index in order], np.argsort(order)[value_ids])


def _is_categorical(breakdown: Breakdown) -> bool:
    counts = np.bincount(breakdown.value_ids)[[bool(value) for value in breakdown.values]]
    return bool(
        len(counts) > 1
        and counts.sum() >= _MIN_ROWS_PER_VALUE * len(counts)
        and np.median(counts) > 1
        and max(map(len, breakdown.values)) <= _MAX_VALUE_LENGTH
    )


def detect_breakdowns(table: pa.Table, excluded_names: Collection[str | None]) -> list[Breakdown]:
    """Return the first MAX_COLUMN_COUNT categorical columns of `table` that are not in `excluded_names`."""
    candidates = (
        _encode_column(name, column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name not in excluded_names
    )
    return [breakdown for breakdown in candidates if breakdown and _is_categorical(breakdown)][:MAX_COLUMN_COUNT]


def encode_breakdowns(table: pa.Table, names: Sequence[str]) -> list[Breakdown]:
    """Encode the columns `names` of `table`, matched exactly or ignoring case. Raise `Kw2vError` for an invalid one."""
    if len(names) > MAX_COLUMN_COUNT:
        raise Kw2vError(f"Expected at most {MAX_COLUMN_COUNT} columns for `by`, got {len(names)}.")
    index_by_name = {name: index for index, name in enumerate(table.column_names)}
    index_by_name = {name.casefold(): index for name, index in index_by_name.items()} | index_by_name
    breakdowns = []
    for name in dict.fromkeys(names):
        if (index := index_by_name.get(name, index_by_name.get(name.casefold()))) is None:
            available_names = ", ".join(map(format_value, table.column_names[:20]))
            raise Kw2vError(f"Expected `by` to be one of the columns {available_names}, got {format_value(name)}.")
        if (breakdown := _encode_column(table.column_names[index], table.column(index))) is None:
            raise Kw2vError(
                f"Expected a `by` column of at most {MAX_VALUE_COUNT} values; {format_value(name)} has more."
            )
        breakdowns.append(breakdown)
    return breakdowns
