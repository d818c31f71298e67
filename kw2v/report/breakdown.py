"""Selects and encodes the breakdown columns: the categorical columns by which the texts page groups its counts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kw2v.arrays import IntArray
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.documents.row_filters import find_column_index, fold_cell
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import to_strings

MAX_COLUMN_COUNT = 6
MAX_VALUE_COUNT = 100
_MAX_DEFAULT_VALUE_COUNT = 12  # A column with more values may name people, so it reaches the page only through `by`.
_MAX_VALUE_LENGTH = 60
# Excludes columns of names, addresses or notes, whose values rarely repeat, even in a short table.
_MIN_ROWS_PER_VALUE = 3
# An e-mail address, or the digits of a phone number, an account or a birth date.
_PERSONAL_VALUE = re.compile(r"\S@\S|(?:\d[-/. ()]{0,2}){7}")
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")


class Breakdown(NamedTuple):
    name: str
    values: list[str]  # Ascending if most have a number, else most frequent first. The empty value is last.
    value_ids: IntArray  # Each row's index into `values`.


def _parse_rating(value: str) -> float:
    """Return the first number in a value such as "4/5" or "4 stars", or the number of its stars, or NaN."""
    return float(match[0]) if (match := _NUMBER.search(value)) else value.count("★") + value.count("⭐") or np.nan


def _encode_column(name: str, column: pa.ChunkedArray) -> Breakdown | None:
    """Dictionary-encode `column`, ignoring case and spacing. Return None if it exceeds MAX_VALUE_COUNT values."""
    cells = to_strings(column).to_pandas()
    spellings = cells.value_counts().index
    if len(spellings) > 10 * MAX_VALUE_COUNT:
        return None
    spelling_ids, _ = pd.factorize(spellings.map(fold_cell))
    values = spellings[np.unique(spelling_ids, return_index=True)[1]].str.strip()  # The most frequent spellings.
    value_ids = spelling_ids[spellings.get_indexer(cells)]
    ratings = np.array(list(map(_parse_rating, values)))
    is_scale = 2 * np.isfinite(ratings).sum() > np.sum(values != "")
    order = np.lexsort((-np.bincount(value_ids), ratings if is_scale else np.zeros(len(values)), values == ""))
    breakdown = Breakdown(name, values[order].tolist(), np.argsort(order)[value_ids])
    return breakdown if len(values) <= MAX_VALUE_COUNT else None


def _is_categorical(breakdown: Breakdown) -> bool:
    counts = np.bincount(breakdown.value_ids)[[bool(value) for value in breakdown.values]]
    return bool(
        len(counts) > 1
        and counts.sum() >= _MIN_ROWS_PER_VALUE * len(counts)
        and np.median(counts) > 1
        and max(map(len, breakdown.values)) <= _MAX_VALUE_LENGTH
    )


def detect_breakdowns(rows: CorpusRows) -> tuple[list[str], list[str]]:
    """Return the names of the categorical columns that the page gets by default, and those of the other ones."""
    candidates = [
        breakdown
        for name, column in zip(rows.table.column_names, rows.table.columns, strict=True)
        if name not in (*rows.text_columns, rows.date_column, *rows.hidden_columns)
        and rows.table.column_names.count(name) == 1
        and (breakdown := _encode_column(name, column))
        and _is_categorical(breakdown)
    ]
    names = [
        breakdown.name
        for breakdown in candidates
        if sum(map(bool, breakdown.values)) <= _MAX_DEFAULT_VALUE_COUNT
        and not any(map(_PERSONAL_VALUE.search, breakdown.values))
    ][:MAX_COLUMN_COUNT]
    return names, [breakdown.name for breakdown in candidates if breakdown.name not in names]


def encode_breakdowns(table: pa.Table, names: Sequence[str]) -> list[Breakdown]:
    """Encode the columns `names` of `table`, matched exactly or ignoring case. Raise `Kw2vError` for an invalid one."""
    if len(names) > MAX_COLUMN_COUNT:
        raise Kw2vError(f"Expected at most {MAX_COLUMN_COUNT} columns for `by`, got {len(names)}.")
    breakdowns = []
    for index in dict.fromkeys(find_column_index(table, name, "by") for name in names):
        name = table.column_names[index]
        if (breakdown := _encode_column(name, table.column(index))) is None:
            raise Kw2vError(
                f"Expected a `by` column of at most {MAX_VALUE_COUNT} values; {format_value(name)} has more."
            )
        breakdowns.append(breakdown)
    return breakdowns
