"""An input table, stored as Arrow batches with the input's column types and cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Int64Array, to_arrow, to_numpy
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import cast_column, get_lengths, replace_view_types, to_array, to_strings, unify_types
from kw2v.files.cell_types import MAX_CELL_LENGTH, is_free_text, normalize_column_name
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.spool import Spool

ROW_BATCH_SIZE = 4096
# The number of cells sampled per column from the first batch. Batch number n contributes 1/n as many.
_SAMPLE_SIZE = 300
_SAMPLE_CELL_LENGTH = 200
_MAX_BYTES_IN_MEMORY = 2**25


class InputTable:
    """A table that is read completely before its columns are selected.

    Batches are spooled to a temporary file, so the table may be larger than memory.
    """

    def __init__(self, name: str, input_path: str, notes: Sequence[str] = ()) -> None:
        self.name = name
        self.input_path = input_path
        self.notes = list(notes)  # Details for the summary, such as the encoding.
        self.column_names: list[str] = []  # "1", "2" and so on if there is no header.
        self.has_header = True
        self.adjacent_rows: list[list[str]] = []  # The title rows, and the first two rows below the header.
        self.hidden_indices: set[int] = set()  # The columns that a spreadsheet hides.
        self.row_count = 0
        self._types: defaultdict[int, set[pa.DataType]] = defaultdict(set)
        self._non_empty_counts: Counter[int] = Counter()
        self._samples: defaultdict[int, list[str]] = defaultdict(list)
        self._spool = Spool(_MAX_BYTES_IN_MEMORY)

    @property
    def visible_indices(self) -> list[int]:
        return [index for index in range(len(self.column_names)) if index not in self.hidden_indices]

    def append_batch(self, columns: Sequence[pa.Array], line_numbers: Sequence[int] | None = None) -> None:
        """Append a batch of rows. Its `columns` may have other types than earlier batches, or omit trailing columns."""
        if not columns or not (row_count := len(columns[0])):
            return
        line_numbers = line_numbers or range(self.row_count + 1, self.row_count + 1 + row_count)
        columns = [column.cast(replace_view_types(column.type)) for column in columns]
        sample_size = max(1, _SAMPLE_SIZE // (1 + len(self._spool)))
        for index, column in enumerate(columns):
            lengths = get_lengths(to_array(column))
            if lengths.max() > MAX_CELL_LENGTH:
                raise Kw2vError(
                    f"{self.name}, line {line_numbers[int(lengths.argmax())]}: a cell of {lengths.max():,} bytes "
                    f"exceeds the limit of {MAX_CELL_LENGTH:,}. Split it into several rows."
                )
            non_empty_rows = np.flatnonzero(lengths)
            sample = to_strings(column.take(to_arrow(non_empty_rows[:: 1 + len(non_empty_rows) // sample_size])))
            self._samples[index] += filter(
                str.strip, pc.utf8_slice_codeunits(sample, 0, _SAMPLE_CELL_LENGTH).to_pylist()
            )
            self._non_empty_counts[index] += len(non_empty_rows)
            self._types[index].add(column.type)
        self._spool.append([to_arrow(np.array(line_numbers, np.int64)), *columns])
        self.row_count += row_count

    def get_column_type(self, index: int) -> pa.DataType:
        return unify_types(self._types[index])

    def iter_numbered_batches(self) -> Iterator[tuple[Int64Array, pa.Table]]:
        """Yield (line numbers, rows) for each batch, with all batches cast to the same schema."""
        types = list(map(self.get_column_type, range(len(self.column_names))))
        for line_numbers, *columns in self._spool:
            columns += [pa.nulls(len(line_numbers))] * (len(types) - len(columns))
            rows = pa.Table.from_arrays(list(map(cast_column, columns, types, strict=True)), names=self.column_names)
            yield to_numpy(line_numbers), rows

    def iter_batches(self) -> Iterator[pa.Table]:
        return (rows for _, rows in self.iter_numbered_batches())

    def get_non_empty_count(self, index: int) -> int:
        """Return the number of non-empty cells in a column."""
        return self._non_empty_counts[index]

    def get_sample(self, index: int) -> list[str]:
        """Return a sample of the non-blank cells of a column, as truncated text."""
        return self._samples[index]

    def format_columns(self, indices: Iterable[int] | None = None) -> str:
        """List the names of the columns at `indices`, by default all, for a message."""
        names = self.column_names if indices is None else [self.column_names[index] for index in indices]
        labels = [format_value(name, 30) if self.has_header else name for name in names]
        return ", ".join(labels if len(labels) <= 12 else [*labels[:3], "…", labels[-1]])

    def get_column_index(self, name: str) -> int:
        """Return the index of the column that `name` matches exactly, after normalization, or as a one-based number."""
        for normalize in (str, str.strip, normalize_column_name):
            names = list(map(normalize, self.column_names))
            if normalize(name) and normalize(name) in names:
                return names.index(normalize(name))
        if name.isascii() and name.isdigit() and 1 <= int(name) <= len(self.column_names):
            return int(name) - 1
        raise Kw2vError(f"{self.name} has no column {format_value(name)}. Choose from {self.format_columns()}.")

    def find_column(self, names: Iterable[str]) -> int | None:
        """Try the normalized `names` in order, and return the index of the first matching column, or None.

        A column name's dotted prefix is ignored, so "text" matches `data.text`.
        """
        column_names = [normalize_column_name(name.rpartition(".")[2] or name) for name in self.column_names]
        return next((column_names.index(name) for name in names if name in column_names), None)

    def record_usage(self, statistics: ReadStatistics, **roles: Sequence[int]) -> None:
        """Record the column indices used for each role, and count the unused free-text columns as skipped."""
        details = [
            f"{role} from column{'s' * (len(indices) > 1)} {self.format_columns(indices)}"
            for role, indices in roles.items()
            if indices
        ]
        statistics.record_file(self.input_path, *details, *self.notes)
        unused_indices = sorted(set(range(len(self.column_names))).difference(*roles.values()))
        text_indices = [index for index in unused_indices if is_free_text(self.get_sample(index))]
        statistics.record_skipped(len(text_indices), SkipReason.UNUSED_TEXT_COLUMN, self.format_columns(text_indices))
