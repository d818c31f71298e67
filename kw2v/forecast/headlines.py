"""Reads a table of dated headlines."""

import itertools
from typing import NamedTuple

import numpy as np

from kw2v.errors import Kw2vError
from kw2v.files.cell_types import DATE_NAMES, MISSING_VALUES, is_mostly_numeric
from kw2v.files.paths import InputData
from kw2v.files.reading.columns import select_text_columns
from kw2v.files.reading.dates import Timestamps
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.records import read_records
from kw2v.forecast.tickers import TICKER_NAMES, filter_by_ticker
from kw2v.forecast.timestamps import make_date_error, read_timestamps, require_date_column

# Above this fraction of unparsable dates, the format is unsupported and the table is rejected.
_MAX_INVALID_DATE_FRACTION = 0.05


class Headlines(NamedTuple):
    timestamps: Timestamps
    texts: list[str]
    statistics: ReadStatistics


def read_headlines(
    input_data: InputData,
    read_options: ReadOptions | None = None,
    *,
    day_first: bool | None = None,
    ticker: str | None = None,
) -> Headlines:
    """Return each text cell of a table, with the timestamp of its row."""
    read_options = read_options or ReadOptions()
    records = read_records(input_data, read_options, "a Date column and a column of headlines")
    table = records.table
    date_index = require_date_column(table)
    ticker_index = table.find_column(TICKER_NAMES)
    excluded = [index for index in (date_index, ticker_index) if index is not None]
    text_indices = select_text_columns(table, read_options, excluded, parameter="news_column")
    if numeric_indices := [index for index in text_indices if is_mostly_numeric(table.get_sample(index))]:
        raise Kw2vError(
            f"{table.name} has numbers in {table.format_columns(numeric_indices)}, not headlines. Name the text with "
            "`news_column`. To use numbers as features, add them to the price file and name them with `column`."
        )
    records = filter_by_ticker(records, ticker_index, ticker)
    timestamps = read_timestamps(records, date_index, day_first, ["time", *DATE_NAMES])
    has_date = ~np.isnat(timestamps.local_times)
    is_invalid = ~has_date & [cell.lower() not in MISSING_VALUES for cell in records.get_strings(date_index)]
    if not has_date.any() or is_invalid.sum() > max(2, _MAX_INVALID_DATE_FRACTION * len(records)):
        raise make_date_error(records, date_index, is_invalid)
    records = records.filter_rows(has_date, SkipReason.ROW_WITHOUT_DATE)
    table.record_usage(records.statistics, headlines=text_indices)
    texts = list(itertools.chain.from_iterable(zip(*map(records.get_strings, text_indices), strict=True)))
    row_indices = np.repeat(np.flatnonzero(has_date), len(text_indices))
    return Headlines(timestamps.take(row_indices), texts, records.statistics)
