"""Which of a table's first rows are titles, and whether the next one is a header."""

import re
from collections import Counter
from collections.abc import Sequence

from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import (
    MISSING_VALUES,
    RECOGNIZED_COLUMN_NAMES,
    count_words,
    is_free_text,
    is_mostly_numeric,
    is_numeric,
    is_text_name,
    normalize_column_name,
)
from kw2v.files.reading.read_options import ReadOptions

type TextRows = Sequence[Sequence[str]]

_MAX_TITLE_ROWS = 25
_MAX_NAME_WORDS = 3
_RECOGNIZED_NAME_SCORE = 3
_MAX_RARE_FRACTION = 0.05  # A cell is unlike its column if at most this fraction of the column resembles it.
_YEAR = re.compile(r"(?:19|20)\d\d")


def get_modal_width(rows: TextRows) -> int:
    """Return the most frequent row length. On a tie, prefer the later row's, since title rows precede the table."""
    return max(Counter(map(len, reversed(rows))).items(), key=lambda item: item[1], default=(0, 0))[0]


def _score_cell(cell: str, column: Sequence[str]) -> int:
    """Return a positive score if `cell` is unlike the `column` below it, a negative one if it is alike, else 0."""
    if normalize_column_name(cell) in RECOGNIZED_COLUMN_NAMES or (cell.isidentifier() and is_text_name(cell)):
        return 1 if cell in column else _RECOGNIZED_NAME_SCORE
    if cell in column or cell.lower() in MISSING_VALUES:
        is_category = column.count(cell) > max(2, _MAX_RARE_FRACTION * len(column))
        return -bool(cell) - is_category
    if is_mostly_numeric(column):
        is_year_name = _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, column))
        return 0 if is_year_name else -1 if is_numeric(cell) else 1
    word_count = count_words(cell)
    if word_count > _MAX_NAME_WORDS and (is_free_text(column) or not column):
        return 0 if cell.endswith(("?", ":")) else -1  # A survey's header has its questions.
    # In free text, short cells resemble a name. In other columns, values that occur once do.
    similar_count = (
        sum(count_words(value) <= word_count for value in column)
        if is_free_text(column)
        else list(Counter(column).values()).count(1)
    )
    return int(similar_count < _MAX_RARE_FRACTION * len(column))


def _score_row(rows: TextRows) -> list[int]:
    """Return `_score_cell` for each cell of the first of `rows`."""
    first_row, *rows_below = ([cell.strip()[:200] for cell in row] for row in rows)
    rows_below = [row for row in rows_below if row != first_row]
    return [
        _score_cell(cell, [row[index] for row in rows_below if any(row[index : index + 1])])
        for index, cell in enumerate(first_row)
    ]


def _is_header(rows: TextRows, requested_names: Sequence[str]) -> bool | None:
    """Return True if the first of `rows` is a header, False if it is data, and None if both are plausible."""
    cells = [cell for cell in rows[0] if cell.strip()]
    requested = {normalize_column_name(name) for name in requested_names if not name.isdigit()} - {""}
    has_pandas_default_names = len(rows[0]) > 1 and cells == list(map(str, range(len(cells))))
    if has_pandas_default_names or not requested.isdisjoint(map(normalize_column_name, cells)):
        return True
    scores = _score_row(rows)
    # One short cell may be a short text, so a single column needs a recognized name.
    if sum(scores) >= (1 if len(scores) > 1 else _RECOGNIZED_NAME_SCORE):
        has_second_header = len(rows) > 1 and sum(_score_row(rows[1:])) > max(sum(scores), _RECOGNIZED_NAME_SCORE + 1)
        return None if has_second_header else True
    # Data has a sentence, or a few words beside a frequent category, or only cells that are like their columns.
    has_text = max(map(count_words, cells)) > (1 if min(scores) < -1 else _MAX_NAME_WORDS)
    is_data = sum(scores) < 0 and max(scores) < _RECOGNIZED_NAME_SCORE
    return False if is_data and (has_text or sum(score < 0 for score in scores) == len(cells)) else None


def _count_title_rows(rows: TextRows) -> int:
    """Count the leading rows that fill at most half of the table's width, or are a comment or a `Key:` and a value."""
    width = min(get_modal_width(rows), max(1 + sum(map(bool, row[1:])) for row in rows))
    for index, (first_cell, *cells) in enumerate(rows[:_MAX_TITLE_ROWS]):
        # The first cell always counts, because pandas leaves it empty above its index.
        cell_count = 1 + len(set(filter(None, cells)))
        is_metadata = (cell_count < width and first_cell.endswith(":")) or (not cells and first_cell.startswith("# "))
        if 2 * cell_count > width and not is_metadata:
            return index
    return 0


def find_header(rows: TextRows, read_options: ReadOptions, table_name: str) -> tuple[int, bool]:
    """Return the index of the table's first row in the non-blank `rows`, and whether that row is a header."""
    start = _count_title_rows(rows)
    has_header = read_options.header is not False and _is_header(rows[start:], read_options.column_names)
    if start and has_header is False:
        # A sparse row above data is data or a header itself, unless it has too few separators to be a row.
        start = next((index for index in range(start) if len(rows[index]) >= get_modal_width(rows)), start)
        has_header = read_options.header is not False and _is_header(rows[start:], read_options.column_names)
    if has_header is None and read_options.header is None:
        raise Kw2vError(
            f"{table_name}: the first row, {format_value(', '.join(rows[start]), 60)}, could be column names or data. "
            "Add `header=True` or `header=False`, or delete it if it is a title."
        )
    return start, bool(has_header or read_options.header)
