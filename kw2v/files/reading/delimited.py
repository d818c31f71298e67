"""CSV and other delimited text, parsed strictly by the csv module."""

import csv
import io
import itertools
from _csv import Reader
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import MAX_CELL_LENGTH, RECOGNIZED_COLUMN_NAMES, is_free_text, normalize_column_name
from kw2v.files.paths import TABLE_SUFFIXES
from kw2v.files.reading.grid import RowBlock
from kw2v.files.reading.header import TextRows, get_modal_width
from kw2v.files.reading.tables import ROW_BATCH_SIZE
from kw2v.files.reading.text_file import HEAD_LENGTH, TextFile

_SAMPLE_ROWS = 200
_MIN_REGULARITY = 0.8  # The fraction of rows that must have the same width, for a separator that no suffix implies.
_MIN_TEXT_TABLE_ROWS = 5  # A file without a table's suffix or a known column name needs this many rows.
_MAX_UNAMBIGUOUS_CELL_LINES = 10


@dataclass(frozen=True)
class Dialect:
    separator: str = "\x1f"  # By default a control character, so that each line is one cell.
    quote: str | None = '"'
    has_space_after_separator: bool = False

    def parse_lines(self, lines: Iterable[str], strict: bool) -> Reader:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.has_space_after_separator and self.separator != " ",
            strict=strict,
        )


def _parse_sample(head: str, dialect: Dialect) -> list[list[str]]:
    """Return the first non-blank rows of `head`. The last row is omitted if `head` may end inside it."""
    rows = list(itertools.islice(dialect.parse_lines(io.StringIO(head, newline=""), strict=False), _SAMPLE_ROWS))
    return [row for row in (rows[: -1 if len(head) >= HEAD_LENGTH else None] or rows) if "".join(row).strip()]


def _measure_regularity(head: str, dialect: Dialect, default_separator: str | None) -> float:
    """Return the fraction of the sample's rows that have its most frequent width, if that is several cells."""
    rows = _parse_sample(head, replace(dialect, has_space_after_separator=True))
    width = get_modal_width(rows)
    fraction = sum(len(row) == width for row in rows) / max(1, len(rows))
    # A valid single column loses only to a separator that is regular throughout.
    return fraction if width > 1 else _MIN_REGULARITY * (fraction == 1 and dialect.separator == default_separator)


def _get_free_text_flags(rows: TextRows) -> set[bool]:
    """Return `is_free_text` for each non-empty column of the last `rows`, which are below any titles."""
    columns = zip(*rows[-_MIN_TEXT_TABLE_ROWS:], strict=False)
    return {is_free_text(column) for column in columns if any(column)}


def _has_fields(rows: TextRows) -> bool:
    """Return True if `rows` start with a known column name, or have both free-text and other columns."""
    has_known_name = not RECOGNIZED_COLUMN_NAMES.isdisjoint(map(normalize_column_name, rows[0]))
    return has_known_name or (len(rows) >= _MIN_TEXT_TABLE_ROWS and _get_free_text_flags(rows) == {True, False})


def detect_dialect(file: TextFile, suffix: str, separator: str | None, requires_table: bool) -> Dialect | None:
    """Return the dialect that gives most rows the same width, or None if `file` is plain text."""
    default_separator = TABLE_SUFFIXES.get(suffix)
    separators = separator or (f"{default_separator},;\t|" if default_separator else ",;\t|@")
    quotes = "\"'" if file.head.startswith("'") else '"'
    dialects = [Dialect(character, quote) for character in separators for quote in quotes if character != quote]
    regularities = {dialect: _measure_regularity(file.head, dialect, default_separator) for dialect in dialects}
    dialect, regularity = max(regularities.items(), key=lambda item: item[1])
    rows = _parse_sample(file.head, dialect)
    is_spaced = [row[1].startswith(" ") for row in rows if len(row) > 1]
    spaced_fraction = sum(is_spaced) / len(is_spaced) if any(is_spaced[:1]) else 0
    dialect = replace(dialect, has_space_after_separator=spaced_fraction > 0.9 and len(rows) > 2)
    if separator:
        return dialect
    is_table = regularity >= _MIN_REGULARITY and (requires_table or (spaced_fraction < 0.5 and _has_fields(rows)))
    if not default_separator and not is_table:
        return None
    if spaced_fraction > 0.5 and (regularity < 0.9 or _get_free_text_flags(rows) == {True}):
        return Dialect()  # The lines are sentences with unquoted commas.
    # Unless a blank line follows, one cell may be a title above several columns, or a single column's header.
    may_be_single_column = list(map(len, rows[:1])) == [1] and all(file.head.splitlines()[:2])
    for other_dialect, other_regularity in regularities.items():
        is_tie = other_regularity == regularity == 1 and suffix != ".tsv"
        is_plausible = is_tie or (other_regularity == _MIN_REGULARITY and may_be_single_column)
        if is_plausible and other_dialect.separator != dialect.separator:
            raise Kw2vError(
                f"{file.name} is a valid table with either {format_value(dialect.separator)} or "
                f"{format_value(other_dialect.separator)} between its cells. Choose with `separator`."
            )
    return dialect


def detect_basket_dialect(head: str) -> Dialect | None:
    """Return the dialect of a file with a variable number of items on each line, or None for any other file.

    In such a file, unlike in a table, most cells of the first column also occur in other columns.
    """
    dialect = Dialect(max(",;\t", key=head.count), has_space_after_separator=True)
    rows = _parse_sample(head, dialect)
    baskets = [list(itertools.takewhile(bool, row)) for row in rows]
    later_items = {item for basket in baskets for item in basket[1:]}
    has_gaps = any(any(row[len(basket) :]) for row, basket in zip(rows, baskets, strict=True))
    is_variable = len(set(map(len, baskets))) > 2 and not has_gaps and not is_free_text(later_items)
    return dialect if is_variable and 2 * sum(row[0] in later_items for row in rows) > max(len(rows), 10) else None


class QuoteError(Kw2vError):
    """A quoted cell is not closed, or text follows its closing quote."""


def is_valid_without_quoting(file: TextFile, separator: str) -> bool:
    """Return True if quotes may be literal text: `separator` is not one of CSV's, and all lines have equally many."""
    return separator not in ",;" and len({line.count(separator) for line in file.iter_lines() if line.strip()}) == 1


def iter_row_blocks(file: TextFile, dialect: Dialect, is_stated: bool) -> Iterator[RowBlock]:
    """Yield the rows of `file`. Unless the separator `is_stated`, refuse quotes that could as well be literal."""
    reader = dialect.parse_lines(file.iter_lines(), strict=True)
    ambiguous_line_number = None
    while True:
        line_numbers, rows = [reader.line_num + 1], []
        previous_limit = csv.field_size_limit(MAX_CELL_LENGTH)  # The limit is process-wide, so it is restored below.
        try:
            for row in itertools.islice(reader, ROW_BATCH_SIZE):
                rows.append(row)
                line_numbers.append(reader.line_num + 1)
        except csv.Error:
            raise QuoteError(
                f"{file.name}, line {line_numbers[-1]}: a quote opens a cell, but does not close it before a separator "
                f"or within {MAX_CELL_LENGTH:,} characters. Close it or remove it."
            ) from None
        finally:
            csv.field_size_limit(previous_limit)
        if not rows:
            break
        if (line_counts := np.diff(line_numbers)).max() > _MAX_UNAMBIGUOUS_CELL_LINES and max(map(len, rows)) > 1:
            ambiguous_line_number = line_numbers[line_counts.argmax()]
        yield RowBlock(line_numbers[:-1], rows)
    if ambiguous_line_number and not is_stated and is_valid_without_quoting(file, dialect.separator):
        raise Kw2vError(
            f"{file.name}, line {ambiguous_line_number}: a quote starts either one cell of many lines, or a text "
            "followed by more rows. Specify `separator` to read one cell, or remove the quote."
        )
