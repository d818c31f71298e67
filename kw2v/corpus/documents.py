"""Reading files, tables, strings and token lists as batches of documents."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, compute_offsets, to_arrow, to_string_array
from kw2v.corpus.tf_datasets import is_tf_dataset, iter_dataset_documents
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import build_lists, get_lengths, to_strings, to_token_lists
from kw2v.files.cell_types import format_cell, is_missing
from kw2v.files.reading.columns import is_item_column, is_token_column, select_text_columns
from kw2v.files.reading.groups import iter_groups
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import SkipReason
from kw2v.files.reading.readers import InputReader
from kw2v.files.reading.tables import InputTable
from kw2v.files.reading.text_file import PARAGRAPH_END, TextFile
from kw2v.text.batch_tokenizer import apply_stages
from kw2v.text.tokenizer_config import MARKUP_STAGES

type CorpusInput = object  # A path, a list of paths, a DataFrame, or an iterable of strings or of token lists.

BATCH_CHARACTERS = 2**23
_SIZE_PER_ITEM = 8  # Added to each document's size, so that a batch of empty documents is bounded too.
_CHARACTERS_PER_TOKEN = 6


class DocumentBatch(NamedTuple):
    documents: pa.Array  # large_string, or large_list<large_string>
    is_continuation: bool = False  # The first document continues the last document of the previous batch.
    row_start_mask: BoolArray | None = None  # False for a document from the same table row as the previous one.

    def get_row_start_mask(self) -> BoolArray:
        return np.ones(len(self.documents), bool) if self.row_start_mask is None else self.row_start_mask


def _to_token(token: object) -> str:
    if isinstance(token, bool) or not isinstance(token, str | bytes | numbers.Integral):
        raise Kw2vError(f"A token must be a string or an integer, not {format_value(token)}. Convert it with str().")
    return format_cell(token) if isinstance(token, bytes) else str(token)


def _to_list_array(token_lists: Sequence[Sequence[str]]) -> pa.Array:
    tokens = list(itertools.chain.from_iterable(token_lists))
    values = to_string_array(tokens if set(map(type, tokens)) <= {str} else list(map(_to_token, tokens)))
    return build_lists(np.fromiter(map(len, token_lists), np.int64), values)


def _to_document(value: object) -> Sequence[str]:
    if isinstance(value, str | list):
        return value
    if isinstance(value, bytes) or is_missing(value):
        return format_cell(value)
    if isinstance(value, pa.Scalar):
        return _to_document(value.as_py())
    if hasattr(value, "numpy"):  # An eager tensor.
        return _to_document(value.numpy())
    if isinstance(value, Iterable) and not isinstance(value, dict):
        return list(value)
    raise Kw2vError(
        f"A document must be a string or a list of tokens, not the {type(value).__name__} {format_value(value)}."
    )


def _group_by_size[Item](items: Iterable[Item], get_size: Callable[[Item], int], min_size: int) -> Iterator[list[Item]]:
    """Yield lists of consecutive `items`. A list ends once its total size reaches `min_size`."""
    group: list[Item] = []
    size = 0
    for item in items:
        group.append(item)
        size += get_size(item) + _SIZE_PER_ITEM
        if size >= min_size:
            yield group
            group, size = [], 0
    if group:
        yield group


def batch_documents(documents: Iterable[object]) -> Iterator[DocumentBatch]:
    """Group strings and token lists into batches of one type each. A missing value is an empty document."""
    if is_tf_dataset(documents):
        documents = iter_dataset_documents(documents)
    for is_text, run in itertools.groupby(map(_to_document, documents), lambda document: isinstance(document, str)):
        for group in _group_by_size(run, len, BATCH_CHARACTERS // (1 if is_text else _CHARACTERS_PER_TOKEN)):
            yield DocumentBatch(to_string_array(cast("list[str]", group)) if is_text else _to_list_array(group))


def coalesce_batches(batches: Iterable[DocumentBatch]) -> Iterator[DocumentBatch]:
    """Concatenate consecutive small batches, such as those of a directory of short files."""
    # A batch that is continued has about `BATCH_CHARACTERS`, so it ends its group.
    for (_, is_continuation), run in itertools.groupby(batches, attrgetter("documents.type", "is_continuation")):
        for group in _group_by_size(run, attrgetter("documents.nbytes"), BATCH_CHARACTERS // 2):
            documents = pa.concat_arrays([batch.documents for batch in group])
            yield DocumentBatch(
                documents, is_continuation, np.concatenate([batch.get_row_start_mask() for batch in group])
            )


def _slice_batch(batch: DocumentBatch) -> Iterator[DocumentBatch]:
    """Yield consecutive slices of about `BATCH_CHARACTERS`. A document or a table row is never divided."""
    documents, mask = batch.documents, batch.get_row_start_mask()
    scale = 1 if pa.types.is_large_string(documents.type) else _CHARACTERS_PER_TOKEN
    slice_ids = compute_offsets(scale * get_lengths(documents))[:-1] // BATCH_CHARACTERS
    starts = np.flatnonzero(mask)[np.diff(slice_ids[mask], prepend=-1) > 0].tolist()
    for start, stop in itertools.pairwise([*starts, len(documents)]):
        yield DocumentBatch(documents[start:stop], row_start_mask=mask[start:stop])


def slice_documents(documents: pa.Array) -> Iterator[pa.Array]:
    """Yield consecutive slices of `documents` of about `BATCH_CHARACTERS`."""
    return (batch.documents for batch in _slice_batch(DocumentBatch(documents)))


def join_text_columns(rows: pa.Table, column_indices: Sequence[int]) -> pa.Array:
    """Return one string for each of `rows`: its non-empty cells at `column_indices`, joined by spaces."""
    columns = [to_strings(rows.column(index)) for index in column_indices]
    if len(columns) == 1:
        return columns[0]
    # The byte-literal stage matches only a complete text, so it must run on each cell before the join.
    cells = [apply_stages(column, MARKUP_STAGES).to_pylist() for column in columns]
    return to_string_array([" ".join(filter(None, row_cells)) for row_cells in zip(*cells, strict=True)])


def build_row_documents(table: InputTable, rows: pa.Table, column_indices: Sequence[int]) -> pa.Array:
    """Return one document for each of `rows`: a token list if all the columns hold token lists, otherwise a text."""
    if not all(is_token_column(table, index) for index in column_indices):
        return join_text_columns(rows, column_indices)
    columns = [to_token_lists(rows.column(index)).to_pylist() for index in column_indices]
    return _to_list_array([list(itertools.chain(*row_cells)) for row_cells in zip(*columns, strict=True)])


class DocumentReader:
    """Reads the documents of any corpus input, once. `statistics` and `text_columns` are complete afterwards.

    By default, each non-empty text cell of a table is a document. With `by_row`, each row or line is exactly one
    document, even if it is empty, and a string in a list is never a path. With `allow_join=False`, several text
    columns are never selected automatically.
    """

    def __init__(
        self,
        input_data: CorpusInput,
        read_options: ReadOptions | None = None,
        *,
        by_row: bool = False,
        allow_join: bool = True,
    ) -> None:
        self._input_data = input_data
        self._read_options = read_options or ReadOptions()
        self._by_row = by_row
        self._allow_join = allow_join
        self._input_reader = InputReader(input_data, self._read_options, strings_are_texts=by_row)
        self.name = self._input_reader.name
        self.statistics = self._input_reader.statistics
        self.text_columns: list[str] = []

    def __iter__(self) -> Iterator[DocumentBatch]:
        if self._read_options.group_by and not self._by_row:
            return map(DocumentBatch, iter_groups(self._collect_tables(), self._read_options, self.statistics))
        return itertools.chain.from_iterable(
            self._read_table(part) if isinstance(part, InputTable) else part for part in self.iter_tables_and_batches()
        )

    def iter_tables_and_batches(self) -> Iterator[InputTable | Iterator[DocumentBatch]]:
        """Yield each non-empty table, and the batches of each text file or iterable."""
        if self._input_reader.is_file_or_dataframe:
            for table_or_file in self._input_reader:
                if isinstance(table_or_file, TextFile):
                    yield self._read_text_file(table_or_file)
                elif table_or_file.row_count:
                    yield table_or_file
        elif isinstance(self._input_data, Iterable):
            yield batch_documents([self._input_data] if isinstance(self._input_data, str) else self._input_data)
        else:
            raise Kw2vError(
                "Texts must be strings, token lists, a Series, a DataFrame or a path, "
                f"not {type(self._input_data).__name__}."
            )

    def select_text_columns(self, table: InputTable) -> list[int]:
        """Return the indices of the text columns of `table`, and record them in `statistics` and `text_columns`."""
        indices = select_text_columns(table, self._read_options, allow_join=self._allow_join)
        table.record_usage(self.statistics, text=indices)
        self.text_columns = list(dict.fromkeys([*self.text_columns, *(table.column_names[index] for index in indices)]))
        return indices

    def _collect_tables(self) -> list[InputTable]:
        parts = list(self.iter_tables_and_batches())
        tables = [part for part in parts if isinstance(part, InputTable)]
        if len(tables) < len(parts):
            raise Kw2vError(f"`group_by` requires a table, and {self.name} is not one.")
        return tables

    def _read_table(self, table: InputTable) -> Iterator[DocumentBatch]:
        indices = self.select_text_columns(table)
        if self._by_row:
            return (
                DocumentBatch(documents)
                for rows in table.iter_batches()
                for documents in slice_documents(build_row_documents(table, rows, indices))
            )
        if len(table.column_names) > 1 and len(indices) == 1 and is_item_column(table, indices[0]):
            raise Kw2vError(
                f"{table.name} has single items in {table.format_columns(indices)}, so its rows have no couples. "
                "Group them with `group_by`, such as by user or order, and optionally `order_by`."
            )
        return self._read_cells(table, indices)

    def _read_cells(self, table: InputTable, indices: Sequence[int]) -> Iterator[DocumentBatch]:
        """Yield the non-empty cells of the columns at `indices` in row-major order, in batches of one type each."""
        converters = {index: to_token_lists if is_token_column(table, index) else to_strings for index in indices}
        for rows in table.iter_batches():
            has_text = np.zeros(len(rows), bool)
            for convert in dict.fromkeys(converters.values()):
                columns = [convert(rows.column(index)) for index in indices if converters[index] is convert]
                cells = pa.concat_arrays(columns)
                row_ids, column_ids = np.nonzero(get_lengths(cells).reshape(-1, len(rows)).T)
                has_text[row_ids] = True
                documents = cells.take(to_arrow(column_ids * len(rows) + row_ids))
                yield from _slice_batch(DocumentBatch(documents, row_start_mask=np.diff(row_ids, prepend=-1) > 0))
            self.statistics.record_skipped(int(np.count_nonzero(~has_text)), SkipReason.ROW_WITHOUT_TEXT)

    def _read_text_file(self, file: TextFile) -> Iterator[DocumentBatch]:
        by_paragraph = not self._by_row and file.is_hard_wrapped()
        layout = "a document in each paragraph" if by_paragraph else "a document on each line"
        self.statistics.record_file(file.input_path, layout, *file.notes)
        split_function, pattern = (pc.split_pattern_regex, PARAGRAPH_END) if by_paragraph else (pc.split_pattern, "\n")
        for text, is_continuation in file.iter_blocks(
            BATCH_CHARACTERS, "\n\n" if by_paragraph else "\n", not self._by_row
        ):
            yield DocumentBatch(split_function(to_string_array([text]), pattern).flatten(), is_continuation)
