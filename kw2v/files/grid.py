"""Conversion of a grid of cells, from CSV or a spreadsheet, to a table with a header and rows of equal width."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kw2v.errors import Kw2vError
from kw2v.files import header
from kw2v.files.arrow_columns import build_column
from kw2v.files.cell_types import format_cell, is_free_text, is_text_name
from kw2v.files.read_statistics import ReadStatistics, SkipReason
from kw2v.files.tables import InputTable

_HEADER_SAMPLE_SIZE = 300


class RowBlock(NamedTuple):
    line_numbers: Sequence[int]  # The line number at which each row starts.
    rows: Sequence[Sequence[object]]


def _format_row(row: Sequence[object]) -> list[str]:
    return list(map(format_cell, row))


def _read_header(table: InputTable, block: RowBlock, names: Sequence[str], statistics: ReadStatistics) -> RowBlock:
    """Set the table's column names from `block`, and return the data rows."""
    sample: dict[int, list[str]] = {}  # The non-blank rows, keyed by their index in `block`.
    for index, row in enumerate(map(_format_row, block.rows)):
        if any(map(str.strip, row)):
            sample[index] = row
        if len(sample) == _HEADER_SAMPLE_SIZE:
            break
    if not sample:
        statistics.record_skipped(len(block.rows), SkipReason.LINE_ABOVE_TABLE)
        return RowBlock([], [])
    indices = list(sample)
    rows = list(sample.values())
    start, table.has_header = header.find_header(rows, names)
    table.header_rows = rows[:start]
    if not table.has_header:
        table.column_names = [str(index + 1) for index in range(header.get_modal_width(rows[start:]))]
        # In a single-column table, a leading blank line is a data row with an empty cell.
        data_start = indices[start] if start or len(table.column_names) > 1 else 0
        statistics.record_skipped(data_start, SkipReason.LINE_ABOVE_TABLE)
        return RowBlock(block.line_numbers[data_start:], block.rows[data_start:])
    table.column_names = [cell.strip() for cell in rows[start]]
    rows_below = rows[start + 1 :]
    width = len(table.column_names)
    if rows_below and all(len(row) == width + 1 and row[0] == str(number) for number, row in enumerate(rows_below, 1)):
        table.column_names.insert(0, "")  # R writes no header cell for its row numbers.
    subheader_count = header.count_subheader_rows(rows_below)
    table.header_rows += rows_below[:subheader_count]
    data_start = indices[start + subheader_count] + 1
    statistics.record_skipped(indices[start], SkipReason.LINE_ABOVE_TABLE)
    statistics.record_skipped(data_start - indices[start] - 1, SkipReason.SUBHEADER_ROW)
    return RowBlock(block.line_numbers[data_start:], block.rows[data_start:])


def _find_sole_text_column(table: InputTable, block: RowBlock) -> int | None:
    width = len(table.column_names)
    rows = [_format_row(row) for row in block.rows[:_HEADER_SAMPLE_SIZE] if len(row) >= width]
    indices = [index for index, name in enumerate(table.column_names) if is_text_name(name)]
    indices = indices or [index for index in range(width) if is_free_text(row[index] for row in rows)]
    return indices[0] if len(indices) == 1 else None


def _normalize_widths(
    table: InputTable, block: RowBlock, text_index: int | None, separator: str, statistics: ReadStatistics
) -> RowBlock:
    """Pad or merge cells so that each row has the table's width, and drop blank lines and repeated headers."""
    width = len(table.column_names)
    rows_by_line = {}
    for line_number, cells in zip(*block, strict=True):
        row = list(cells)
        if width > 1 and len(row) < 2 and not format_cell(row).strip():
            statistics.record_skipped(1, SkipReason.BLANK_LINE)
            continue
        while len(row) > width and not format_cell(row[-1]).strip():
            row.pop()
        if len(row) > width:
            if text_index is None:
                raise Kw2vError(
                    f"{table.name}, line {line_number}: expected {width} cells, got {len(row)}. "
                    "Put quotes around cells that contain the separator."
                )
            # Assume that the extra cells come from separators in the unquoted text column, and rejoin them.
            text_slice = slice(text_index, text_index + len(row) - width + 1)
            row[text_slice] = [separator.join(_format_row(row[text_slice]))]
        elif len(row) == 1 and text_index and is_free_text(_format_row(row)):
            row = [""] * text_index + row
        if table.has_header and row == table.column_names:
            statistics.record_skipped(1, SkipReason.REPEATED_HEADER)
            continue
        rows_by_line[line_number] = row + [""] * (width - len(row))
    return RowBlock(list(rows_by_line), list(rows_by_line.values()))


def fill_from_grid(
    table: InputTable,
    blocks: Iterable[RowBlock],
    names: Sequence[str],
    statistics: ReadStatistics,
    separator: str = " ",
) -> InputTable:
    """Append the rows of `blocks` to the empty `table`. A row that contains one of `names` is the header."""
    text_index = None
    for block in blocks:
        if not table.column_names:
            block = _read_header(table, block, names, statistics)
            text_index = _find_sole_text_column(table, block)
        if set(map(len, block.rows)) != {len(table.column_names)} or table.column_names in block.rows:
            block = _normalize_widths(table, block, text_index, separator, statistics)
        table.append_batch(list(map(build_column, zip(*block.rows, strict=True))), block.line_numbers)
    return table
