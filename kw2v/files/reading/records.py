"""A complete table in memory, with each row's file and line number for error messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Array, BoolArray, Int64Array, to_arrow
from kw2v.errors import Kw2vError
from kw2v.files.arrow_columns import concat_tables, get_lengths, to_strings
from kw2v.files.paths import InputData
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.readers import InputReader
from kw2v.files.reading.tables import InputTable
from kw2v.files.reading.text_file import TextFile

_FILLER_CHARACTERS = " \t\r\n-=_`*+|:"  # White space, horizontal rules and Markdown fences.


@dataclass
class Records:
    table: InputTable  # The first input table, which provides the column names and samples.
    statistics: ReadStatistics
    rows: pa.Table
    line_numbers: Int64Array
    file_names: Array  # One string for each row.

    def __len__(self) -> int:
        return len(self.line_numbers)

    def get_strings(self, index: int) -> list[str]:
        """Return a column's cells as stripped text."""
        return list(map(str.strip, to_strings(self.rows.column(index)).to_pylist()))

    def format_location(self, row_index: int) -> str:
        return f"{self.file_names[row_index]}, line {self.line_numbers[row_index]}"

    def filter_rows(self, keep_mask: Sequence[bool] | BoolArray, reason: SkipReason) -> Records:
        """Return the rows where `keep_mask` is True, and count the others as skipped for `reason`."""
        indices = np.flatnonzero(np.asarray(keep_mask, bool))
        if len(indices) == len(self):
            return self
        self.statistics.record_skipped(len(self) - len(indices), reason)
        return replace(
            self,
            rows=self.rows.take(to_arrow(indices)),
            line_numbers=self.line_numbers[indices],
            file_names=self.file_names[indices],
        )

    def drop_empty_rows(self) -> Records:
        has_content = np.zeros(len(self), bool)
        for column in self.rows.columns:
            if not has_content.all():
                has_content |= get_lengths(pc.utf8_trim(to_strings(column), _FILLER_CHARACTERS)) > 0
        return self.filter_rows(has_content, SkipReason.EMPTY_ROW)


def collect_records(tables: Sequence[InputTable], statistics: ReadStatistics) -> Records:
    """Concatenate `tables`, which must have the same columns in any order, and at least one row in total."""
    for table in tables:
        if sorted(table.column_names) != sorted(tables[0].column_names):
            raise Kw2vError(
                f"{table.name} has other columns than {tables[0].name}: expected {tables[0].format_columns()}, "
                f"got {table.format_columns()}. Pass files with the same columns."
            )
    line_numbers, batches = zip(*(batch for table in tables for batch in table.iter_numbered_batches()), strict=True)
    file_names = np.array([table.name for table in tables], object).repeat([table.row_count for table in tables])
    return Records(tables[0], statistics, concat_tables(batches), np.concatenate(line_numbers), file_names)


def read_records(
    input_data: InputData, read_options: ReadOptions, expected: str, *, keep_empty_rows: bool = False
) -> Records:
    """Read a DataFrame, or files with the same columns. `expected` describes those columns, for error messages."""
    if getattr(input_data, "ndim", None) == 1 and hasattr(input_data, "to_frame"):  # A pandas Series of prices.
        input_data = input_data.to_frame(getattr(input_data, "name", None) or "Close")
    reader = InputReader(input_data, read_options, requires_table=True)
    if not reader.is_file_or_dataframe:
        raise Kw2vError(f"Expected a file or a DataFrame with {expected}, got {type(input_data).__name__}.")
    tables = []
    for table_or_text_file in reader:
        if isinstance(table_or_text_file, TextFile):
            problem = "is not a table" if table_or_text_file.head.strip() else "is empty"
            raise Kw2vError(
                f"{table_or_text_file.name} {problem}. Pass a file with {expected}, or specify its `separator`."
            )
        if table_or_text_file.row_count:
            tables.append(table_or_text_file)
    if tables:
        records = collect_records(tables, reader.statistics)
        if not keep_empty_rows:
            records = records.drop_empty_rows()
        if records:
            return records
    raise Kw2vError(f"{reader.name} has no rows of data. Expected {expected}.")
