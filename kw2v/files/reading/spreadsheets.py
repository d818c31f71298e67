"""Excel and OpenDocument workbooks as tables."""

import dataclasses
import io
import re
import zipfile

import python_calamine

from kw2v.errors import Kw2vError, format_value
from kw2v.files.reading.grid import RowBlock, fill_from_grid
from kw2v.files.reading.input_files import InputFile
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.tables import InputTable

MAX_SPARSE_CELLS = 1_000_000
_CELL_REFERENCE = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"')
_HIDDEN_COLUMNS = re.compile(rb'<col(?=[^>]* hidden="(?:1|true)")(?=[^>]* min="(\d+)")(?=[^>]* max="(\d+)")')


def _inspect_sheets(name: str, content: io.BytesIO) -> dict[int, list[range]]:
    """Return the ranges of hidden column indices for each sheet index of an .xlsx file, which calamine omits.

    Raise `Kw2vError` if a sheet is large and mostly empty, since calamine allocates every cell up to the last.
    """
    hidden_ranges = {}
    members = zipfile.ZipFile(content).namelist() if zipfile.is_zipfile(content) else ()
    for member in filter(None, map(re.compile(r"xl/worksheets/sheet(\d+)\.xml").fullmatch, members)):
        xml = zipfile.ZipFile(content).read(member[0])
        bounds = _HIDDEN_COLUMNS.findall(xml, 0, xml.find(b"<sheetData"))
        hidden_ranges[int(member[1]) - 1] = [range(int(first) - 1, int(last)) for first, last in bounds]
        if match := _CELL_REFERENCE.match(xml, max(0, xml.rfind(b"<c ", 0, max(0, xml.rfind(b"</c>"))))):
            column_number = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(match[1][::-1]))
            # A stored cell takes about 20 bytes of XML, so a range with more cells than bytes is at least 95% empty.
            if column_number * int(match[2]) > max(MAX_SPARSE_CELLS, len(xml)):
                raise Kw2vError(
                    f"{name} has a value in cell {(match[1] + match[2]).decode()}, which extends a mostly empty sheet "
                    f"past the limit of {MAX_SPARSE_CELLS:,} cells. Delete that cell."
                )
    return hidden_ranges


def _restore_integer(value: object) -> object:
    """Return `value` as an int if it is an integral float below 2**53. Spreadsheets store all numbers as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def read_spreadsheet(file: InputFile, read_options: ReadOptions, statistics: ReadStatistics) -> list[InputTable]:
    """Read the largest visible sheet, and the other visible sheets that have the same columns."""
    with file.open_binary() as stream:
        content = stream.read()
        hidden_ranges = _inspect_sheets(file.name, io.BytesIO(content))
    try:
        workbook = python_calamine.load_workbook(io.BytesIO(content))
        sheets = {
            index: workbook.get_sheet_by_index(index, load_merged_cells=False)
            for index, metadata in enumerate(workbook.sheets_metadata)
            if metadata.visible == python_calamine.SheetVisibleEnum.Visible
        }
    except python_calamine.CalamineError as error:
        raise Kw2vError(f"{file.name} is not a valid spreadsheet ({format_value(error, 80)}). Save it again.") from None
    statistics.record_skipped(len(workbook.sheets_metadata) - len(sheets), SkipReason.HIDDEN_SHEET)
    tables = {}
    for index, sheet in sorted(sheets.items(), key=lambda item: -item[1].height):
        if sheet.start:
            table = InputTable(
                f"{file.name}, sheet {sheet.name}", file.input_path, [f"sheet {format_value(sheet.name)}"]
            )
            rows = [list(map(_restore_integer, row)) for row in sheet.to_python(empty_as_none=True)]
            line_numbers = range(sheet.start[0] + 1, sheet.start[0] + 1 + len(rows))
            tables[index] = fill_from_grid(table, [RowBlock(line_numbers, rows)], read_options, statistics)
            table.hidden_indices = {
                column - sheet.start[1] for bounds in hidden_ranges.get(index, ()) for column in bounds
            }
            read_options = dataclasses.replace(read_options, header=table.has_header)  # The largest sheet decides.
    largest_names = [table.column_names for table in tables.values()][:1]
    matching_tables = [table for _, table in sorted(tables.items()) if table.column_names in largest_names]
    statistics.record_skipped(len(tables) - len(matching_tables), SkipReason.OTHER_SHEET)
    return matching_tables
