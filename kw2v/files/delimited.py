"""Dialect detection and parsing of CSV and other delimited text."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kw2v.errors import Kw2vError
from kw2v.files.cell_types import MAX_CELL_LENGTH, is_free_text, is_mostly_numeric, is_numeric, is_short_name
from kw2v.files.grid import RowBlock
from kw2v.files.header import find_named_header, get_modal_width
from kw2v.files.paths import TABLE_SUFFIXES
from kw2v.files.read_options import ReadOptions
from kw2v.files.tables import ROW_BATCH_SIZE

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|@"
_SAMPLE_LENGTH = 30_000
_MIN_HEADERLESS_ROWS = 5  # A file with no header and no table suffix needs this many rows to be detected as a table.


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    has_space_after_separator: bool = False
    is_single_column: bool = False  # If True, separators are literal text, but a quoted cell may still span lines.

    def parse_lines(self, lines: Iterable[str], strict: bool = False) -> Reader:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.has_space_after_separator,
            strict=strict,
        )


@contextlib.contextmanager
def _allow_long_cells() -> Iterator[None]:
    """Raise the csv module's process-wide field size limit, and restore it on exit."""
    previous_limit = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _get_sample(head: str) -> str:
    """Return the first complete lines of `head`, with newlines normalized."""
    sample = io.StringIO(head[:_SAMPLE_LENGTH], newline=None).read()
    return sample[: sample.rfind("\n") + 1] if len(head) > _SAMPLE_LENGTH and "\n" in sample else sample


def _parse_sample(sample: str, dialect: Dialect) -> list[list[str]]:
    """Parse `sample` with `dialect`, and return the non-blank rows."""
    with _allow_long_cells():
        return [row for row in dialect.parse_lines(sample.split("\n")) if "".join(row).strip()]


def _is_table(sample: str, dialect: Dialect, suffix: str, names: Sequence[str], requires_table: bool) -> bool:
    """Return True if the dialect's separator delimits columns, and False if it is punctuation in free text."""
    if not (rows := _parse_sample(sample, dialect)):
        return False
    separator = dialect.separator
    has_table_suffix = suffix in TABLE_SUFFIXES
    width = get_modal_width(rows)
    regular_rows = [row for row in rows if len(row) == width]
    is_regular = width > 1 and len(regular_rows) >= 0.8 * len(rows) - 3 * has_table_suffix
    header_index = find_named_header(rows, names)
    if header_index is not None and (header_width := len(rows[header_index])) > 1:
        return width >= header_width - 1 if has_table_suffix else is_regular and width >= header_width
    if separator == "@":  # Accept "sentence@label" lines, but not an @mention within a sentence.
        is_regular &= all(" " not in row[-1].strip() for row in regular_rows)
    if requires_table or not is_regular:
        return is_regular or (width > 1 and requires_table and separator != "@")
    columns = list(zip(*regular_rows, strict=True))
    digit_group_count = len(re.findall(r" \d{1,3},\d{3}\b", sample)) if separator == "," else 0
    punctuation_count = sample.count(separator + " ") + digit_group_count
    is_mostly_unspaced = separator == "@" or 2 * punctuation_count < sample.count(separator)
    if has_table_suffix:
        return is_mostly_unspaced or any(map(is_mostly_numeric, columns))
    is_complete = len(regular_rows) == len(rows) >= _MIN_HEADERLESS_ROWS and all(map(all, columns))
    return is_mostly_unspaced and is_complete and sum(map(is_free_text, columns)) == 1


def _detect_quote(sample: str, separator: str) -> str | None:
    """Return the quote character, or None if quotes are literal text, as they often are in tab-separated files."""
    boundary = re.escape(separator) + "\n"
    double_quoted_cells = re.findall(rf'(?<![^{boundary}]) ?"(?:[^"]|"")*+"(?![^{boundary}])', sample)
    single_quoted_lines = re.findall(rf"(?m)^(?>.*?(?<![^{boundary}]) ?').*'(?![^{boundary}])", sample)
    if not double_quoted_cells and len(single_quoted_lines) >= max(2, 0.9 * sample.count("\n") - 1):
        return "'"
    is_mostly_escaped = 2 * "".join(double_quoted_cells).count('"') >= sample.count('"')
    return '"' if separator in ",;" or is_mostly_escaped else None


def detect_dialect(head: str, suffix: str, read_options: ReadOptions, requires_table: bool) -> Dialect | None:
    """Return the dialect of a file that starts with `head`, or None if the file is plain text."""
    sample = _get_sample(head)
    separators = read_options.separator or [separator for separator in _SEPARATORS if separator in sample]
    dialects = {separator: Dialect(separator, _detect_quote(sample, separator), True) for separator in separators}
    candidates = [
        separator
        for separator, dialect in dialects.items()
        if read_options.separator or _is_table(sample, dialect, suffix, read_options.column_names, requires_table)
    ]
    default_separator = TABLE_SUFFIXES.get(suffix)
    if not candidates:
        return Dialect(default_separator, is_single_column=True) if default_separator else None
    separator = default_separator if default_separator in candidates else candidates[0]
    if len(candidates) > 1:
        import clevercsv  # Imported lazily, because the import takes 0.25 s.

        # Remove backslashes, so that CleverCSV does not detect an escape character. The tokenizer handles escapes.
        detected = clevercsv.Detector().detect(re.sub(r"[\\\0]", "", sample), delimiters=candidates)
        separator = (detected and detected.delimiter) or separator
    dialect = Dialect(separator, dialects[separator].quote)
    is_spaced = [row[-1].startswith(" ") for row in _parse_sample(sample, dialect) if len(row) > 1]
    return replace(dialect, has_space_after_separator=sum(is_spaced) > 0.9 * len(is_spaced))


def detect_basket_dialect(head: str) -> Dialect | None:
    """Return the dialect of a file with a variable number of items on each line, or None for any other file.

    In such a file, unlike in a table, most cells of the first column also occur in other columns.
    """
    sample = _get_sample(head)
    dialect = Dialect(max(",;\t", key=sample.count), has_space_after_separator=True)
    baskets = [list(filter(None, row)) for row in _parse_sample(sample, dialect)]
    if len(set(map(len, baskets))) < 3 or not all(len(item.split()) <= 6 for basket in baskets for item in basket):
        return None
    later_items = {item for basket in baskets for item in basket[1:]}
    is_first_item_reused = [basket[0] in later_items for basket in baskets]
    return dialect if sum(is_first_item_reused) > len(baskets) / 2 and find_named_header(baskets, ()) is None else None


def _split_joined_rows(lines: list[str], row: list[str], separator: str) -> list[list[str]] | None:
    """If two unmatched quotes merged `lines` into one `row`, return a row per line. Otherwise return None."""
    candidate_rows = [line.rstrip("\r\n").split(separator) for line in lines]
    single_line_indices = [index for index, cell in enumerate(row) if "\n" not in cell and "\r" not in cell]

    def has_same_type(cell: str, reference: str) -> bool:
        if is_numeric(reference):
            return is_numeric(cell)
        return is_short_name(cell) and cell == cell.strip() and '"' not in cell and bool(cell) == bool(reference)

    matching_count = sum(
        len(candidate) == len(row) and all(has_same_type(candidate[index], row[index]) for index in single_line_indices)
        for candidate in candidate_rows
    )
    return candidate_rows if single_line_indices and matching_count > 0.8 * len(candidate_rows) else None


def _parse_block(
    block: list[str], next_lines: Iterator[str], first_line_number: int, name: str, dialect: Dialect
) -> tuple[list[int], list[list[str]]]:
    """Return the line numbers and rows that start in `block`.

    If the last row continues past `block`, its remaining lines are read from `next_lines` and appended to `block`.
    """

    def iter_next_lines() -> Iterator[str]:
        for line in next_lines:
            block.append(line)
            yield line

    reader = dialect.parse_lines(itertools.chain(block, iter_next_lines()), strict=True)
    line_numbers: list[int] = []
    rows: list[list[str]] = []
    while (start := reader.line_num) < len(block):
        try:
            row = next(reader)
        except csv.Error:
            if reader.line_num > start + 1:
                raise Kw2vError(
                    f"{name}, line {first_line_number + start}: a quote opens a cell and is not closed within "
                    f"{MAX_CELL_LENGTH:,} characters. Close it or remove it."
                ) from None
            # The error is within one line, such as text after a closing quote, so parse that line non-strictly.
            row = next(dialect.parse_lines([block[start]]))
        end = reader.line_num
        if end > start + 1 and (split_rows := _split_joined_rows(block[start:end], row, dialect.separator)):
            line_numbers += range(first_line_number + start, first_line_number + end)
            rows += split_rows
        else:
            line_numbers.append(first_line_number + start)
            rows.append(row)
    return line_numbers, rows


def iter_row_blocks(lines: Iterator[str], name: str, dialect: Dialect) -> Iterator[RowBlock]:
    first_line_number = 1
    has_multiline_rows = False
    while block := list(itertools.islice(lines, ROW_BATCH_SIZE)):
        line_numbers: Sequence[int] = range(first_line_number, first_line_number + len(block))
        rows: list[list[str]] = []
        with _allow_long_cells():
            # Fast path: parse the block in one call. The result is used only if each row is exactly one line.
            with contextlib.suppress(csv.Error):
                rows = [] if has_multiline_rows else list(dialect.parse_lines(block, strict=True))
            if len(rows) != len(block):
                line_numbers, rows = _parse_block(block, lines, first_line_number, name, dialect)
        has_multiline_rows = len(rows) != len(block)
        first_line_number += len(block)
        yield RowBlock(
            line_numbers, [[dialect.separator.join(row)] for row in rows] if dialect.is_single_column else rows
        )
