"""Reading an input's rows together with their documents, so that results can be appended as columns."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from kw2v.corpus.documents import CorpusInput, DocumentReader, build_row_documents, slice_documents
from kw2v.files.arrow_columns import to_strings
from kw2v.files.dates import find_date_column
from kw2v.files.read_options import ReadOptions
from kw2v.files.tables import InputTable

_TEXT_COLUMN = "text"  # The only column of the rows of a text file or an iterable.


class RowBatch(NamedTuple):
    rows: pa.Table  # The input's columns, with their types and cells unchanged.
    documents: pa.Array  # One string or token list for each row.


class RowReader:
    """Reads an input once. `statistics`, `text_columns` and `date_column` are complete afterwards."""

    def __init__(
        self, input_data: CorpusInput, read_options: ReadOptions | None = None, *, allow_join: bool = True
    ) -> None:
        self._reader = DocumentReader(input_data, read_options, by_row=True, allow_join=allow_join)
        self.statistics = self._reader.statistics
        self.date_column: str | None = None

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
            for documents, _ in table_or_batches:
                yield RowBatch(pa.Table.from_arrays([to_strings(documents)], [_TEXT_COLUMN]), documents)

    def _read_table(self, table: InputTable) -> Iterator[RowBatch]:
        column_indices = self._reader.select_text_columns(table)
        if (date_index := find_date_column(table, allow_periods=True)) is not None:
            self.date_column = table.column_names[date_index]
        for rows in table.iter_batches():
            start = 0
            for documents in slice_documents(build_row_documents(table, rows, column_indices)):
                yield RowBatch(rows.slice(start, len(documents)), documents)
                start += len(documents)
