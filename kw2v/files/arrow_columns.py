"""Lossless construction, conversion and concatenation of Arrow columns.

Strings, numbers and lists are converted without `pa.array` and `pa.scalar`, which import pandas and slow start-up.
"""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, Int64Array, compute_offsets, to_arrow, to_numpy, to_string_array
from kw2v.files.cell_types import format_cell, is_missing

type Column = pa.Array | pa.ChunkedArray

_STRING = pa.large_string()
_VIEW_TYPES = ((pa.string_view(), _STRING), (pa.binary_view(), pa.large_binary()))
_EMPTY_STRING, _SPACE = to_string_array(["", " "])
_ZERO = to_arrow(np.zeros(1, np.int64))[0]


def is_list_type(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(
        data_type
    )


def is_string_type(data_type: pa.DataType) -> bool:
    return data_type in (_STRING, pa.string())


def replace_view_types(data_type: pa.DataType) -> pa.DataType:
    """Return the equivalent of `data_type` without view types, which Arrow's `take` does not support."""
    if is_list_type(data_type) and (item_type := replace_view_types(data_type.value_type)) != data_type.value_type:
        return pa.large_list(item_type)
    return next((non_view_type for view_type, non_view_type in _VIEW_TYPES if view_type == data_type), data_type)


def to_array(column: Column) -> pa.Array:
    """Return `column` as one contiguous array, decoded if it is dictionary-encoded."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def get_lengths(column: pa.Array) -> Int64Array:
    """Return each string's byte count or each list's item count; for other types, 1. A null has length 0."""
    if is_list_type(column.type):
        lengths = pc.list_value_length(column)
    else:
        lengths = pc.binary_length(column.cast(_STRING)) if is_string_type(column.type) else pc.is_valid(column)
    return to_numpy(lengths.cast(pa.int64()).fill_null(_ZERO))


def _insert_nulls(values: pa.Array, is_present: BoolArray) -> pa.Array:
    """Return an array with `values` at the indices where `is_present` is True, and nulls elsewhere."""
    buffers = [np.packbits(is_present, bitorder="little"), np.cumsum(is_present, dtype=np.int64) - is_present]
    return values.take(pa.Array.from_buffers(pa.int64(), len(is_present), list(map(pa.py_buffer, buffers))))


def build_lists(lengths: Int64Array, items: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(to_arrow(compute_offsets(lengths)), items)


def build_column(values: Sequence[object]) -> pa.Array:
    """Convert `values` to an Arrow array of their common type, or to strings if no type represents all exactly."""
    value_types = set(map(type, values))
    if value_types == {str}:
        return to_string_array(cast("Sequence[str]", values))
    is_present = [value is not None and not is_missing(value) for value in values]
    if not any(is_present):
        return pa.nulls(len(values))
    if not all(is_present):
        return _insert_nulls(build_column(list(itertools.compress(values, is_present))), np.array(is_present))
    if value_types <= {list, tuple, np.ndarray}:
        lists = cast("Sequence[Sequence[object]]", values)
        return build_lists(np.fromiter(map(len, lists), np.int64), build_column(list(itertools.chain(*lists))))
    if value_types == {bool}:
        return to_arrow(np.array(values, np.uint8)).cast(pa.bool_())
    if value_types <= {int, float}:
        numbers = np.array(values)
        if numbers.dtype != object and numbers.tolist() == list(values):
            return to_arrow(numbers)
    texts = list(map(format_cell, values))
    if len(value_types) == 1 and not value_types & {int, dict}:  # Dates, decimals, bytes and NumPy scalars.
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            column = pa.array(values)
            if list(map(format_cell, column.to_pylist())) == texts:
                return column
    return to_string_array(texts)


def to_python(column: Column) -> list[object]:
    """Return the cells as Python values. A float32 becomes the float with the same decimal digits."""
    column = to_array(column)
    try:
        return (column.cast(_STRING).cast(pa.float64()) if column.type == pa.float32() else column).to_pylist()
    except OverflowError:  # Python cannot represent a date outside the years 1 to 9999.
        return column.cast(_STRING).to_pylist()


def to_token_lists(column: Column) -> pa.Array:
    """Convert a list column to lists of large strings, without nulls."""
    column = to_array(column)
    return build_lists(get_lengths(column), to_strings(column.flatten()))


def to_strings(column: Column) -> pa.Array:
    """Convert each cell to text as `format_cell` does. The result is a large-string array without nulls."""
    column = to_array(column)
    if is_list_type(column.type):
        return pc.binary_join(to_token_lists(column), _SPACE)
    if is_string_type(column.type) or pa.types.is_integer(column.type) or pa.types.is_null(column.type):
        strings = column.cast(_STRING)
        return strings.fill_null(_EMPTY_STRING) if strings.null_count else strings
    return to_string_array(list(map(format_cell, to_python(column))))


def unify_types(data_types: Iterable[pa.DataType]) -> pa.DataType:
    """Return a type to which all `data_types` can be cast without loss, or the string type if they conflict."""
    try:
        return pa.unify_schemas([pa.schema({"": data_type}) for data_type in (pa.null(), *data_types)]).types[0]
    except pa.ArrowTypeError:
        return _STRING


def cast_column(column: Column, data_type: pa.DataType) -> Column:
    """Cast `column` to `data_type`, a type that `unify_types` returned, and preserve its nulls."""
    if data_type != _STRING or column.type in (_STRING, pa.null()):
        return column.cast(data_type)
    return pc.if_else(pc.is_valid(column), to_strings(column), pa.nulls(len(column), _STRING))


def _index_columns(table: pa.Table) -> dict[tuple[str, int], Column]:
    """Key each column by its name and occurrence number, since names may repeat."""
    return {
        (name, table.schema.get_all_field_indices(name).index(index)): table.column(index)
        for index, name in enumerate(table.column_names)
    }


def concat_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate `tables`, matching columns by name. A missing column is null, and conflicting types become text."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    indexed_tables = list(map(_index_columns, tables))
    types = {
        key: unify_types(columns[key].type for columns in indexed_tables if key in columns)
        for key in dict.fromkeys(itertools.chain(*indexed_tables))
    }
    return pa.concat_tables(
        pa.Table.from_arrays(
            [cast_column(columns.get(key, pa.nulls(len(table))), data_type) for key, data_type in types.items()],
            names=[name for name, _ in types],
        )
        for table, columns in zip(tables, indexed_tables, strict=True)
    )
