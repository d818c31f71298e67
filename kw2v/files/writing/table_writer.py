"""Output of input rows and their results as CSV, TSV, Parquet or Excel, with the input's cells unchanged."""

import csv
import datetime
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from kw2v.arrays import Array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import concat_tables, to_python
from kw2v.files.cell_types import format_cell
from kw2v.files.paths import TABLE_SUFFIXES, PathLike
from kw2v.files.reading.dataframes import from_pandas
from kw2v.files.reading.tables import ROW_BATCH_SIZE
from kw2v.files.writing.atomic_write import validate_overwrite, write_atomically

if TYPE_CHECKING:
    import pandas as pd
    from xlsxwriter.worksheet import Worksheet

type Rows = pa.Table | pd.DataFrame
type ResultValues = pa.Array | Array | Sequence[object]

OUTPUT_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
MAX_EXCEL_ROWS = 2**20 - 1
MAX_EXCEL_COLUMNS = 2**14
MAX_EXCEL_CELL_LENGTH = 32_767
_MAX_EXCEL_DIGITS = 15
# Matches the syntax that makes a cell starting with +, - or @ an executable formula. A spreadsheet treats any other
# such cell as a number or a syntax error.
_FORMULA_SYNTAX = re.compile(
    r"""[^\W\d]\d{0,3}\(                                 # A function call: SUM( or LOG10(
    | [-+@=*/^&(]\s*+[^\W\d][\w.]*+\s++\(                # The same, with a space before the parenthesis.
    | ![\w$'] | ^[^|]*+\|[^!]*+!                         # A reference to another file, or a DDE command.
    | ^[-+]+\$?[A-Za-z]{1,3}\$?\d+(?:$|[-+*/^&:])        # A cell reference.
    | ^[-+][-+(\s]*+[\d."][^\s+*/^&]*+(?<![eE])\s*+[+*/^&]\s*[-+(\d."]  # Arithmetic, but not a phone number.
    """,
    re.VERBOSE,
)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet could run it as a formula."""
    content = text.strip()
    if len(content) > 1 and content[0] in "=+-@" and (content[0] == "=" or _FORMULA_SYNTAX.search(content)):
        return f"'{text}"
    return text


def _make_names_unique(names: Sequence[str], reserved_names: Collection[str] = ()) -> list[str]:
    """Rename each reserved name to NAME_input and each duplicate to NAME_2, incrementing until the name is unused."""
    used_names = {*names, *reserved_names}
    unique_names: dict[str, None] = {}
    for name in names:
        if name in reserved_names or name in unique_names:
            stem = f"{name}_input" if name in reserved_names else name
            candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
            name = next(candidate for candidate in candidates if candidate not in used_names)
            used_names.add(name)
        unique_names[name] = None
    return list(unique_names)


def append_results(
    rows: pa.Table, results: Mapping[str, ResultValues], reserved_names: Collection[str] = ()
) -> pa.Table:
    """Append each of `results` as a column. An input column with such a name or a reserved one becomes NAME_input."""
    names = _make_names_unique(rows.column_names, {*results, *reserved_names})
    columns = (pa.array(values, from_pandas=True) for values in results.values())  # NaN and masked entries are null.
    return pa.Table.from_arrays([*rows.columns, *columns], names=[*names, *results])


def to_json_records(rows: pa.Table) -> list[dict[str, object]]:
    """Convert `rows` to dictionaries of values that JSON can represent. NaN and infinity become None."""
    names = _make_names_unique(rows.column_names)
    records = [dict(zip(names, row, strict=True)) for row in zip(*map(to_python, rows.columns), strict=True)]
    return json.loads(json.dumps(records, default=format_cell), parse_constant=lambda _: None)


def _format_output_cell(value: object) -> str:
    """Convert a cell to text without loss: a float keeps its decimal point, and a nested value is JSON."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=format_cell)
    return "" if value is None else str(value)


def _to_delimited_cells(column: pa.Array) -> Iterable[object]:
    """Return the cells of `column` for `csv.writer`. Numbers need no escaping, and the writer formats them faster."""
    values = to_python(column)
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return values if is_numeric else map(escape_formula, map(_format_output_cell, values))


def _write_delimited(tables: Iterable[pa.Table], path: Path, separator: str) -> int:
    row_count = 0
    header = None
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        for table in tables:
            # The first table determines the column order; `header` is a zero-row table with those columns.
            if header is None:
                header = pa.Table.from_arrays([pa.nulls(0)] * table.num_columns, names=table.column_names)
                writer.writerow(map(escape_formula, header.column_names))
            if sorted(table.column_names) != sorted(header.column_names):
                raise Kw2vError("The input files have different columns. Pass them one at a time, or write .parquet.")
            for batch in concat_tables([header, table]).to_batches(ROW_BATCH_SIZE):
                writer.writerows(zip(*map(_to_delimited_cells, batch.columns), strict=True))
            row_count += len(table)
    return row_count


def _is_exact_in_excel(value: object) -> bool:
    """Return True if Excel has a type that represents `value` exactly, or a fraction to 15 significant digits."""
    if isinstance(value, datetime.date):
        has_fine_precision = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
        return value.year > 1900 and not getattr(value, "tzinfo", None) and not has_fine_precision
    return value is None or (isinstance(value, int | float) and abs(value) < 10**_MAX_EXCEL_DIGITS)


def _write_excel_text(sheet: Worksheet, row_index: int, column_index: int, text: str, *_: object) -> int:
    """Write `text` literally. By default, xlsxwriter interprets formulas, URLs and <r> markup."""
    if (length := len(text.encode("utf-16-le", "replace")) // 2) > MAX_EXCEL_CELL_LENGTH:  # An emoji counts as two.
        raise Kw2vError(
            f"Excel is limited to {MAX_EXCEL_CELL_LENGTH:,} characters per cell, got {length:,} in row "
            f"{row_index}, column {column_index + 1}. Write a .csv or .parquet file."
        )
    if text.startswith("<r>"):
        return sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    return sheet.write_string(row_index, column_index, text) if text else 0


def _write_excel(table: pa.Table, path: Path) -> None:
    import xlsxwriter

    if len(table) > MAX_EXCEL_ROWS or table.num_columns > MAX_EXCEL_COLUMNS:
        raise Kw2vError(
            f"Excel is limited to {MAX_EXCEL_ROWS:,} rows and {MAX_EXCEL_COLUMNS:,} columns, got {len(table):,} and "
            f"{table.num_columns:,}. Write a .csv or .parquet file."
        )
    content = io.BytesIO()
    # Without `in_memory`, a failed write leaves the rows in temporary files.
    workbook = xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"})
    sheet = workbook.add_worksheet()
    sheet.add_write_handler(str, _write_excel_text)
    for index, values in enumerate(map(to_python, table.columns)):
        cells = values if all(map(_is_exact_in_excel, values)) else map(_format_output_cell, values)
        sheet.write_column(0, index, [table.column_names[index], *cells])
    workbook.close()
    path.write_bytes(content.getbuffer())


def _write_parquet(table: pa.Table, path: Path) -> None:
    import pyarrow.parquet

    with path.open("wb") as file:
        pyarrow.parquet.write_table(table.rename_columns(_make_names_unique(table.column_names)), file)


def _to_table(rows: Rows) -> pa.Table:
    """Convert a DataFrame to Arrow, with a named index as the first columns."""
    if isinstance(rows, pa.Table):
        return rows
    table = from_pandas(rows)
    index = from_pandas(rows.index.to_frame(index=False).loc[:, list(map(bool, rows.index.names))])
    names = [*index.column_names, *_make_names_unique(table.column_names, index.column_names)]
    return pa.Table.from_arrays([*index.columns, *table.columns], names=names)


def validate_table_path(output: PathLike, overwrite: bool = True) -> Path:
    """Return `output` as a path if it has a supported suffix and may be written."""
    path = Path(output).expanduser()
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise Kw2vError(
            f"A table's name must end in one of {', '.join(OUTPUT_SUFFIXES)}, got {format_value(path.name)}."
        )
    validate_overwrite(path, overwrite)
    return path


def write_table(rows: Rows | Iterable[Rows], output: PathLike, overwrite: bool = False) -> int:
    """Write a table as CSV, TSV, Parquet or Excel.

    Cells keep their types and values, within the limits of the format. In CSV and TSV, text that a spreadsheet could
    run as a formula gets a leading `'`. Excel keeps 15 significant digits of a fraction, and a column with any other
    value that it would alter is written as text.

    Args:
        rows: A pandas DataFrame, an Arrow table, or an iterable of them. A named index becomes the first column.
        output: A path that ends in .csv, .tsv, .parquet or .xlsx.
        overwrite: Whether to replace an existing `output`.

    Returns:
        The number of rows.

    Raises:
        Kw2vError: If `output` has another suffix, exists without `overwrite` or cannot be written, or if `rows`
            exceeds a limit of Excel.
    """
    path = validate_table_path(output, overwrite)
    suffix = path.suffix.lower()
    tables = map(_to_table, [rows] if hasattr(rows, "columns") else rows)
    with write_atomically(path, overwrite) as partial_path:
        if suffix in TABLE_SUFFIXES:
            return _write_delimited(tables, partial_path, TABLE_SUFFIXES[suffix])
        table = concat_tables(list(tables) or [pa.table({})])
        (_write_parquet if suffix == ".parquet" else _write_excel)(table, partial_path)
        return len(table)
