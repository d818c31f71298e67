"""Conversion of a grid of cells, from CSV, JSON or a spreadsheet, to a table with rows of equal width."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kw2v.errors import Kw2vError
from kw2v.files.arrow_columns import build_column
from kw2v.files.cell_types import format_cell
from kw2v.files.reading.header import find_header, get_modal_width
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.tables import InputTable

_HEADER_SAMPLE_SIZE = 200
# A cell in the last header row of an export from Qualtrics, which has three, or from SurveyMonkey, which has two.
_SURVEY_MARKER = re.compile(r'\{"ImportId"|Open-Ended Response$')


class RowBlock(NamedTuple):
    line_numbers: Sequence[int]  # The line on which each row starts.
    rows: Sequence[Sequence[object]]


def _read_header(
    table: InputTable, first_rows: Sequence[Sequence[object]], read_options: ReadOptions, statistics: ReadStatistics
) -> int:
    """Set the column names of `table` from its `first_rows`, and return the index of the first data row."""
    text_rows = enumerate(list(map(format_cell, row)) for row in first_rows)
    sample = dict(itertools.islice((item for item in text_rows if "".join(item[1]).strip()), _HEADER_SAMPLE_SIZE))
    if not sample:
        return len(first_rows)
    indices, rows = list(sample), list(sample.values())
    start, table.has_header = find_header(rows, read_options, table.name)
    if not table.has_header:
        table.column_names = [str(index + 1) for index in range(get_modal_width(rows[start:]))]
        statistics.record_skipped(indices[start] if start else 0, SkipReason.LINE_ABOVE_TABLE)
        return indices[start] if start else 0
    names, *rows_below = rows[start:]
    # R writes no header cell for its row numbers.
    has_row_numbers = {(len(row) - len(names), row[0] == str(n)) for n, row in enumerate(rows_below, 1)} == {(1, True)}
    table.column_names = [""] * has_row_numbers + names
    table.adjacent_rows = rows[:start] + rows_below[:2]
    last_header_row = start + max(
        (number for number, row in enumerate(rows_below[:2], 1) if any(map(_SURVEY_MARKER.match, row))), default=0
    )
    statistics.record_skipped(indices[start], SkipReason.LINE_ABOVE_TABLE)
    statistics.record_skipped(indices[last_header_row] - indices[start], SkipReason.SUBHEADER_ROW)
    return indices[last_header_row] + 1


def _pad_rows(table: InputTable, block: RowBlock, statistics: ReadStatistics) -> RowBlock:
    """Give each row of `block` the width of `table`. Unless that is one cell, drop blank lines."""
    width = len(table.column_names)
    rows_by_line = {}
    for line_number, row in zip(*block, strict=True):
        if len(row) > width and format_cell(row[width:]).strip():
            raise Kw2vError(
                f"{table.name}, line {line_number}: expected {width} cells, got {len(row)}. "
                "Put quotes around cells that contain the separator, or specify `separator`."
            )
        if len(row) < 2 <= width and not format_cell(row).strip():
            statistics.record_skipped(1, SkipReason.BLANK_LINE)
        else:
            rows_by_line[line_number] = [*row, *[""] * width][:width]
    return RowBlock(list(rows_by_line), list(rows_by_line.values()))


def fill_from_grid(
    table: InputTable, blocks: Iterable[RowBlock], read_options: ReadOptions, statistics: ReadStatistics
) -> InputTable:
    """Read the header and the data of `blocks` into the empty `table`, and return it."""
    for line_numbers, rows in blocks:
        start = 0 if table.column_names else _read_header(table, rows, read_options, statistics)
        block = RowBlock(line_numbers[start:], rows[start:])
        if set(map(len, block.rows)) != {len(table.column_names)}:
            block = _pad_rows(table, block, statistics)
        columns = ([row[index] for row in block.rows] for index in range(len(table.column_names)))
        table.append_batch(list(map(build_column, columns)), block.line_numbers)
    return table
