"""Reading an input's rows together with their documents, so that results can be appended as columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import to_string_array
from kw2v.corpus.documents import CorpusInput, DocumentReader, build_row_documents, slice_documents
from kw2v.files.arrow_columns import to_strings
from kw2v.files.reading.dates import find_date_column
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.tables import InputTable

_TEXT_COLUMN = "text"  # The only column of the rows of a text file or an iterable.


class RowBatch(NamedTuple):
    rows: pa.Table  # The input's columns, with their types and cells unchanged.
    documents: pa.Array  # One string or token list for each row.
    dates: pa.Array  # Each row's date as it is written, or an empty string.


def _find_date_columns(table: InputTable) -> list[int]:
    """Return the index of the date column. If it has only years, add those of the numeric columns `month` and `day`."""
    if (date_index := find_date_column(table, allow_periods=True)) is None:
        return []
    indices = [date_index]
    if all(len(cell) == len("2024") for cell in table.get_sample(date_index)):
        for index in (table.find_column(["month"]), table.find_column(["day"])):
            if index is None or not all(cell.isdigit() for cell in table.get_sample(index)):
                break
            indices.append(index)
    return indices


def _join_date_cells(rows: pa.Table, indices: Sequence[int]) -> pa.Array:
    columns = [to_strings(rows.column(index)) for index in indices] or [to_strings(pa.nulls(len(rows)))]
    return pc.binary_join_element_wise(*columns, to_string_array(["-"])[0])


class RowReader:
    """Reads an input once. `statistics` and the names of the text, date and hidden columns are complete afterwards."""

    def __init__(
        self, input_data: CorpusInput, read_options: ReadOptions | None = None, *, allow_join: bool = True
    ) -> None:
        self._reader = DocumentReader(input_data, read_options, by_row=True, allow_join=allow_join)
        self.statistics = self._reader.statistics
        self.date_column: str | None = None  # The name in the last table that has dates.
        self.hidden_columns: list[str] = []

    @property
    def text_columns(self) -> list[str]:
        return self._reader.text_columns

    def __iter__(self) -> Iterator[RowBatch]:
        for table_or_batches in self._reader.iter_tables_and_batches():
            if isinstance(table_or_batches, InputTable):
                yield from self._read_table(table_or_batches)
                continue
            if _TEXT_COLUMN not in self.text_columns:
                self.text_columns.append(_TEXT_COLUMN)
            for documents, *_ in table_or_batches:
                rows = pa.Table.from_arrays([to_strings(documents)], [_TEXT_COLUMN])
                yield RowBatch(rows, documents, _join_date_cells(rows, []))

    def _read_table(self, table: InputTable) -> Iterator[RowBatch]:
        column_indices = self._reader.select_text_columns(table)
        self.hidden_columns += [name for index, name in enumerate(table.column_names) if index in table.hidden_indices]
        if date_indices := _find_date_columns(table):
            self.date_column = table.column_names[date_indices[0]]
        for table_rows in table.iter_batches():
            start = 0
            for documents in slice_documents(build_row_documents(table, table_rows, column_indices)):
                rows = table_rows.slice(start, len(documents))
                yield RowBatch(rows, documents, _join_date_cells(rows, date_indices))
                start += len(documents)
