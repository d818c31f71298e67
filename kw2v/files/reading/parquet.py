"""Parquet files as tables."""

import os
import urllib.parse
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from kw2v.arrays import to_arrow
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import build_column, build_lists, get_lengths, is_list_type
from kw2v.files.reading.input_files import InputFile
from kw2v.files.reading.tables import ROW_BATCH_SIZE, InputTable

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _flatten_column(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yield a column for each field of a struct, and a list column for each field of a list of structs."""
    if pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _flatten_column(f"{name}.{field.name}", child)
    elif is_list_type(column.type) and pa.types.is_struct(column.type.value_type):
        for child_name, items in _flatten_column(name, column.flatten()):
            yield child_name, build_lists(get_lengths(column), items)
    else:
        yield name, column


def _get_partition_values(file: InputFile) -> dict[str, str | None]:
    """Return the keys and values of the `key=value` directories between the input path and `file`."""
    directories = PurePath(os.path.relpath(file.name, file.input_path)).parts[:-1]
    pairs = (map(urllib.parse.unquote, directory.split("=", 1)) for directory in directories if "=" in directory)
    return {key: None if value == _NULL_PARTITION else value for key, value in pairs}


def _iter_columns(file: InputFile, batch: pa.RecordBatch, first_row: int) -> Iterator[tuple[str, pa.Array]]:
    """Yield (name, column) for `batch`, including a pandas index in its metadata and partition keys in the path."""
    for index in (batch.schema.pandas_metadata or {}).get("index_columns", ()):
        # pandas stores a named RangeIndex only in the metadata.
        if isinstance(index, dict) and index["name"] and index["name"] not in batch.schema.names:
            yield str(index["name"]), to_arrow(index["start"] + index["step"] * (first_row + np.arange(len(batch))))
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from _flatten_column(name, column)
    for name, value in _get_partition_values(file).items():
        if name not in batch.schema.names:
            yield name, build_column([value] * len(batch))


def read_parquet(file: InputFile) -> InputTable:
    table = InputTable(file.name, file.input_path)
    with file.open_binary() as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(ROW_BATCH_SIZE):
                batch.validate(full=True)  # Checks that strings are UTF-8.
                columns = list(_iter_columns(file, batch, table.row_count))
                table.column_names = [name for name, _ in columns]
                table.append_batch([column for _, column in columns])
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise Kw2vError(
                f"{file.name} is not a valid Parquet file ({format_value(error, 80)}). Save it again."
            ) from None
    return table
