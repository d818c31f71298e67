"""Excel and OpenDocument workbooks as tables."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence

import python_calamine

from kw2v.errors import Kw2vError, format_value
from kw2v.files.grid import RowBlock, fill_from_grid
from kw2v.files.input_files import InputFile
from kw2v.files.read_statistics import ReadStatistics, SkipReason
from kw2v.files.tables import InputTable

MAX_SPARSE_CELLS = 1_000_000
_CELL_REFERENCE = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"')


def _validate_sheet_sizes(name: str, content: io.BytesIO) -> None:
    """Raise `Kw2vError` if an .xlsx sheet is large and mostly empty: calamine allocates every cell up to the last."""
    if not zipfile.is_zipfile(content):
        return
    with zipfile.ZipFile(content) as archive:
        for xml in (archive.read(member) for member in archive.namelist() if member.startswith("xl/worksheets/sheet")):
            if not (match := _CELL_REFERENCE.match(xml, max(0, xml.rfind(b"<c ", 0, max(0, xml.rfind(b"</c>")))))):
                continue
            column_number = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(match[1][::-1]))
            # A stored cell takes about 20 bytes of XML, so a range with more cells than bytes is at least 95% empty.
            if column_number * int(match[2]) > max(MAX_SPARSE_CELLS, len(xml)):
                raise Kw2vError(
                    f"{name} has a value in cell {(match[1] + match[2]).decode()}, which extends a mostly empty sheet "
                    f"past the limit of {MAX_SPARSE_CELLS:,} cells. Delete that cell."
                )


def _restore_integer(value: object) -> object:
    """Return `value` as an int if it is an integral float below 2**53. Spreadsheets store all numbers as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _iter_visible_sheets(file: InputFile, statistics: ReadStatistics) -> Iterator[tuple[str, list[list[object]]]]:
    with file.open_binary() as stream:
        content = io.BytesIO(stream.read())
        _validate_sheet_sizes(file.name, content)
    content.seek(0)
    try:
        workbook = python_calamine.load_workbook(content)
        for metadata in workbook.sheets_metadata:
            if metadata.visible != python_calamine.SheetVisibleEnum.Visible:
                statistics.record_skipped(1, SkipReason.HIDDEN_SHEET)
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
            yield metadata.name, [list(map(_restore_integer, row)) for row in rows]
    except python_calamine.CalamineError as error:
        raise Kw2vError(f"{file.name} is not a valid spreadsheet ({format_value(error, 80)}). Save it again.") from None


def read_spreadsheet(file: InputFile, names: Sequence[str], statistics: ReadStatistics) -> list[InputTable]:
    """Read the largest visible sheet, and the other visible sheets that have the same columns."""
    tables = [
        fill_from_grid(
            InputTable(f"{file.name}, sheet {sheet_name}", file.input_path, [f"sheet {format_value(sheet_name)}"]),
            [RowBlock(range(1, len(rows) + 1), rows)],
            names,
            statistics,
        )
        for sheet_name, rows in _iter_visible_sheets(file, statistics)
        if rows
    ]
    largest_table = max(tables, key=lambda table: table.row_count, default=None)
    matching_tables = [table for table in tables if largest_table and table.column_names == largest_table.column_names]
    statistics.record_skipped(len(tables) - len(matching_tables), SkipReason.OTHER_SHEET)
    return matching_tables
