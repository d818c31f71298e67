"""Selecting rows by cell value and by date."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Array, BoolArray, to_numpy
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import to_strings
from kw2v.files.cell_types import format_cell
from kw2v.files.reading.dates import parse_timestamps

if TYPE_CHECKING:
    import pandas as pd

type RowFilter = Mapping[str, object] | Sequence[bool] | BoolArray | pd.Series

_MAX_LISTED_VALUES = 8


def _format_values(values: Sequence[str]) -> str:
    return ", ".join(map(format_value, values[:_MAX_LISTED_VALUES])) + ", …" * (len(values) > _MAX_LISTED_VALUES)


def fold_cell(value: object) -> str:
    """Return a cell as text without case and extra white space, for comparison."""
    return " ".join(format_cell(value).casefold().split())


def find_column_index(table: pa.Table, name: str, parameter: str) -> int:
    """Return the index of the column `name`, matched exactly or else by `fold_cell`. An error names `parameter`."""
    names = table.column_names
    indices = [index for index, candidate in enumerate(names) if candidate == name] or [
        index for index, candidate in enumerate(names) if fold_cell(candidate) == fold_cell(name)
    ]
    if len(indices) != 1:
        raise Kw2vError(
            f"Expected one of the columns {_format_values(names)} for `{parameter}`, got {format_value(name)}."
        )
    return indices[0]


def _match_column(table: pa.Table, name: str, values: object) -> BoolArray:
    """Return whether each cell of the column `name` equals one of `values`, as text and ignoring case."""
    values = values if isinstance(values, list | tuple | set | frozenset) else [values]
    expected = set(map(fold_cell, values))
    encoded = pc.dictionary_encode(to_strings(table.column(find_column_index(table, name, "where"))))
    cells = encoded.dictionary.to_pylist()
    is_match = np.array([fold_cell(cell) in expected for cell in cells])
    if not is_match.any():
        raise Kw2vError(
            f"Expected a value of the column {format_value(name)} for `where`, such as {_format_values(cells)}, "
            f"got {_format_values(sorted(expected))}."
        )
    return is_match[to_numpy(encoded.indices)]


def _evaluate_filter(table: pa.Table, where: RowFilter) -> BoolArray:
    if isinstance(where, Mapping):
        mask = np.ones(len(table), bool)
        for name, values in where.items():
            mask &= _match_column(table, name, values)
        return mask
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape != (len(table),):
        raise Kw2vError(
            f"Expected a mapping of columns to values, or a boolean for each of {len(table):,} rows, for `where`, "
            f"got {mask.dtype} values of shape {mask.shape}."
        )
    return mask


def _parse_interval(name: str, value: object, day_first: bool | None) -> tuple[np.datetime64, np.datetime64]:
    """Return the start and the exclusive end of the year, month, day or second that `value` names."""
    timestamps = parse_timestamps([format_cell(value)], lambda _: f"`{name}`", day_first, allow_periods=True)
    start = timestamps.local_times[0]
    if np.isnat(start):
        raise Kw2vError(f"Expected a date such as 2024, 2024-03 or 2024-03-31 for `{name}`, got {format_value(value)}.")
    return start, start + max(timestamps.durations[0], np.timedelta64(1, "s"))


class RowSelector:
    """Matches `rows` against filters. `day_first` is the order of ambiguous dates."""

    def __init__(self, rows: CorpusRows, day_first: bool | None) -> None:
        self._rows = rows
        self._day_first = day_first

    @functools.cached_property
    def dates(self) -> Array | None:
        """Each row's local time as datetime64, NaT if it has none, or None if the table has no date column."""
        if self._rows.date_column is None:
            return None
        cells = self._rows.date_cells.to_pylist()
        return parse_timestamps(cells, lambda row: f"row {row}", self._day_first, allow_periods=True).local_times

    def match_rows(self, where: RowFilter | None, since: object, until: object) -> BoolArray:
        """Return whether each row passes. `until` includes the whole day, month or year that it names."""
        mask = _evaluate_filter(self._rows.table, {} if where is None else where)
        if since is None and until is None:
            return mask
        if self.dates is None or np.isnat(self.dates).all():
            raise Kw2vError("`since` and `until` need a column of dates, and the texts have none.")
        if since is not None:
            mask = mask & (self.dates >= _parse_interval("since", since, self._day_first)[0])
        if until is not None:
            mask = mask & (self.dates < _parse_interval("until", until, self._day_first)[1])
        return mask
