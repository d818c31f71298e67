"""Header detection: which of a table's first rows are titles, column names, further header rows and data."""

from collections import Counter
from collections.abc import Sequence

from kw2v.files.cell_types import (
    MISSING_VALUES,
    RECOGNIZED_COLUMN_NAMES,
    is_free_text,
    is_mostly_numeric,
    is_numeric,
    is_short_name,
    normalize_column_name,
)

type TextRows = Sequence[Sequence[str]]

_MAX_HEADER_INDEX = 25
_MAX_SUBHEADER_ROWS = 2
_MAX_NAME_LENGTH = 500


def _get_non_empty_cells(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def _get_column(rows: TextRows, index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]


def get_modal_width(rows: TextRows) -> int:
    """Return the most frequent row length. On a tie, prefer the later row's, since title rows precede the table."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _count_recognized_names(rows: TextRows, row_index: int, requested_names: set[str]) -> int:
    """Count the recognized or requested column names in `rows[row_index]`. Return 0 if it cannot be a header."""
    row = rows[row_index]
    if any(map(is_numeric, row)):
        return 0
    names = [
        name
        for index, cell in enumerate(row)
        if len(cell) <= _MAX_NAME_LENGTH
        and ((name := normalize_column_name(cell)) in RECOGNIZED_COLUMN_NAMES or name in requested_names)
        and cell not in _get_column([row_below for row_below in rows[row_index + 1 :] if row_below != row], index)
    ]
    # Accept long cells, such as survey questions, only if the row has two recognized names or a requested one.
    is_conclusive = len(names) > 1 or not requested_names.isdisjoint(names)
    return len(names) if is_conclusive or (names and all(map(is_short_name, row))) else 0


def _differs_in_type(row: Sequence[str], rows_below: TextRows) -> bool:
    """Return True if the cells of `row` are distinct names, and one is above a numeric or free-text column."""
    names = _get_non_empty_cells(row)
    if len(row) == 1 or not rows_below or any(map(is_numeric, names)) or len(set(names)) < len(names):
        return False
    columns = [(cell, _get_column(rows_below, index)) for index, cell in enumerate(row) if cell.strip()]
    if any(cell in column for cell, column in columns):
        return False
    if not all(map(is_short_name, names)):
        # Long cells may be survey questions. Require two header indicators, because one short name above a numeric
        # column could be a data row's missing value.
        numeric_count = sum(is_short_name(cell) and is_mostly_numeric(column) for cell, column in columns)
        return numeric_count + any(name.strip().endswith(("?", ":")) for name in names) > 1
    return any(
        is_mostly_numeric(column)
        or (is_free_text(column) and len(cell.split()) <= min(len(row), 2) and not is_free_text([cell]))
        for cell, column in columns
    )


def _count_title_rows(rows: TextRows) -> int:
    """Count the leading rows that are comments, start with `Key:`, or have at most half the modal number of cells."""
    width = get_modal_width(list(map(_get_non_empty_cells, rows)))
    for index, row in enumerate(rows[:_MAX_HEADER_INDEX]):
        cells = _get_non_empty_cells(row)
        if 2 * len(cells) > width and not cells[0].strip().endswith(":") and not cells[0].startswith("#"):
            return index
    return 0


def find_named_header(rows: TextRows, column_names: Sequence[str]) -> int | None:
    """Return the index of the row with the most recognized names or `column_names`, or None if no row has any."""
    requested_names = {normalize_column_name(name) for name in column_names if not name.isdigit()}
    counts = [
        _count_recognized_names(rows, index, requested_names) for index in range(min(len(rows), _MAX_HEADER_INDEX))
    ]
    index = counts.index(max(counts))
    # A row with one recognized name may be a short text, so it is a header only if all rows above it are titles.
    return index if counts[index] > 1 or (counts[index] and index <= _count_title_rows(rows)) else None


def find_header(rows: TextRows, column_names: Sequence[str]) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    if (index := find_named_header(rows, column_names)) is not None:
        return index, True
    index = _count_title_rows(rows)
    names = _get_non_empty_cells(rows[index])
    has_pandas_default_names = len(rows[index]) > 1 and bool(names) and names == list(map(str, range(len(names))))
    if has_pandas_default_names or _differs_in_type(rows[index], rows[index + 1 :]):
        return index, True
    # Without a header, only a row with too few cells is certain to be a title.
    width = get_modal_width(rows)
    return next((row_index for row_index, row in enumerate(rows[:index]) if len(row) >= width), index), False


def _is_subheader(row: Sequence[str], data_rows: TextRows) -> bool:
    """Return True if no cell of `row` could be data, and at least two contradict their column's type."""
    conflicting_cells = []
    for index, cell in enumerate(row):
        column = _get_column(data_rows, index)
        if is_numeric(cell) or (cell.strip() and cell in column):
            return False
        is_categorical = bool(cell.strip()) and 3 * len(set(column)) <= len(column)
        if column and all(column) and (is_categorical or all(map(is_numeric, column))):
            conflicting_cells.append(cell.strip().lower())
    has_numeric_column = any(all(map(is_numeric, column)) for column in zip(*data_rows, strict=False))
    return has_numeric_column and len(conflicting_cells) > 1 and not set(conflicting_cells) <= set(MISSING_VALUES)


def count_subheader_rows(rows: TextRows) -> int:
    """Count the leading `rows` that continue the header, as in the exports of survey tools and yfinance."""
    data_rows = rows[_MAX_SUBHEADER_ROWS:]
    is_subheader = [_is_subheader(row, data_rows) for row in rows[:_MAX_SUBHEADER_ROWS]]
    return [*is_subheader, False].index(False)
