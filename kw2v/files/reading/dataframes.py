"""Conversion between DataFrames and Arrow tables."""

import contextlib
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from kw2v.files.arrow_columns import build_column
from kw2v.files.cell_types import is_free_text
from kw2v.files.reading.tables import ROW_BATCH_SIZE, InputTable

if TYPE_CHECKING:
    import pandas as pd

type AnyDataFrame = Any  # A pandas, Arrow or narwhals-supported DataFrame, or a 2-D array.


def is_dataframe(value: AnyDataFrame) -> bool:
    """Return True for a DataFrame of any library, or a 2-D array that has one column or a free-text column."""
    if len(getattr(value, "shape", ())) == 2 and not hasattr(value, "columns"):
        columns = zip(*value[:ROW_BATCH_SIZE].tolist(), strict=True)
        return value.shape[1] == 1 or any(is_free_text(map(str, column)) for column in columns)
    return hasattr(type(value), "columns") or hasattr(value, "itertuples")


def _convert_series(series: pd.Series) -> pa.Array:
    if str(series.dtype) == "category" and series.cat.categories.dtype.name.startswith(("interval", "period")):
        series = series.cat.rename_categories(str)  # Arrow has only extension types for these, without kernels.
    if series.dtype.kind != "O" or str(series.dtype) in ("str", "string", "category"):
        # Arrow rejects complex and sparse dtypes, and categories of mixed types.
        with contextlib.suppress(pa.ArrowException, TypeError, UnicodeError):
            return pa.array(series)
    return build_column(series.tolist())


def from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Convert the columns of `frame`, without its index. Names may repeat, and an object column may mix types."""
    columns = [_convert_series(series) for _, series in frame.items()]
    return pa.Table.from_arrays(columns, names=list(map(str, frame.columns.get_level_values(0))))


def read_dataframe(frame: AnyDataFrame) -> InputTable:
    """Convert `frame` to a table. A pandas index becomes a column if it has a name or contains dates."""
    table = InputTable("the DataFrame", "the DataFrame")
    if hasattr(frame, "itertuples"):
        has_data_index = any(frame.index.names) or frame.index.dtype.kind == "M"
        is_index_a_column = any(name in frame.columns for name in frame.index.names)
        rows = from_pandas(frame.reset_index() if has_data_index and not is_index_a_column else frame)
    elif isinstance(frame, pa.Table | pa.RecordBatch):
        rows = pa.table(frame)
    elif hasattr(type(frame), "columns"):
        import narwhals

        rows = narwhals.from_native(frame).lazy().collect().to_arrow()
    else:
        table.has_header = False
        names = [str(index + 1) for index in range(frame.shape[1])]
        rows = pa.Table.from_arrays(list(map(build_column, frame.T.tolist())), names=names)
    table.column_names = rows.column_names
    for batch in rows.to_batches(ROW_BATCH_SIZE):
        table.append_batch(batch.columns)
    return table


def to_dataframe(rows: pa.Table) -> pd.DataFrame:
    """Convert `rows` to pandas. An integer column with nulls gets a nullable dtype, since floats would round it."""
    import pandas as pd

    def get_nullable_dtype(data_type: pa.DataType) -> object:
        name = str(data_type).replace("uint", "UInt").replace("int", "Int")
        return pd.api.types.pandas_dtype(name) if pa.types.is_integer(data_type) else None

    columns = (
        column.to_pandas(types_mapper=get_nullable_dtype if column.null_count else None) for column in rows.columns
    )
    return pd.DataFrame(dict(enumerate(columns))).set_axis(rows.column_names, axis=1)
