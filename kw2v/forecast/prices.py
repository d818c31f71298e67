"""Reads and validates a table of price bars."""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from kw2v.arrays import BoolArray
from kw2v.errors import Kw2vError
from kw2v.files.cell_types import normalize_column_name
from kw2v.files.paths import InputData
from kw2v.files.reading.dates import Timestamps
from kw2v.files.reading.numbers import parse_numbers
from kw2v.files.reading.read_options import ReadKeywords, ReadOptions, to_column_name
from kw2v.files.reading.read_statistics import SkipReason
from kw2v.files.reading.records import Records, read_records
from kw2v.forecast.bars import restore_local_midnights
from kw2v.forecast.market import infer_market_close
from kw2v.forecast.price_columns import find_price_columns
from kw2v.forecast.splits import adjust_for_splits, find_split_like_jumps
from kw2v.forecast.tickers import TICKER_NAMES, filter_by_ticker, make_ticker_error
from kw2v.forecast.timestamps import make_date_error, read_timestamps
from kw2v.settings import validate_parameter_names

_RANGE_TOLERANCE = 0.01  # Vendors' closes lie slightly outside the day's low and high.
_MAX_LISTED_JUMPS = 3


def _select_ticker_level(input_data: InputData, ticker: str | None) -> InputData:
    """Select `ticker` from a yfinance DataFrame, whose columns have a level of tickers."""
    if not (isinstance(input_data, pd.DataFrame) and isinstance(input_data.columns, pd.MultiIndex)):
        return input_data
    # `reset_index` turns the date index into a column whose last level is empty.
    frame = input_data.set_index([names for names in input_data.columns if names[-1] == ""][:1] or input_data.index)
    levels = [list(map(str, frame.columns.unique(level))) for level in range(frame.columns.nlevels)]
    level = next((index for index, names in enumerate(levels) if "close" not in map(str.lower, names)), len(levels) - 1)
    matches = [name for name in frame.columns.unique(level) if not ticker or str(name).upper() == ticker.upper()]
    if len(matches) != 1:
        raise make_ticker_error("The DataFrame", ticker, levels[level])
    return frame.xs(matches[0], axis=1, level=level).rename_axis("Date")


def _find_ticker_column(records: Records) -> int | None:
    """Return the ticker column, or else a name or code column that has several values."""
    ticker_index = records.table.find_column(TICKER_NAMES)
    name_index = records.table.find_column(["name", "code"])
    if ticker_index is None and name_index is not None and len(set(records.get_strings(name_index))) > 1:
        return name_index
    return ticker_index


def _contains_digit(cells: Sequence[str]) -> BoolArray:
    return np.array([re.search(r"\d", cell) is not None for cell in cells], bool)


def _filter_dated_rows(records: Records, date_index: int, day_first: bool | None) -> tuple[Records, Timestamps]:
    """Keep the rows that have a date. Only totals, and rows before or after all the dates, may lack one."""
    cells = records.get_strings(date_index)
    has_digit = _contains_digit(cells)
    if not has_digit.any():
        raise Kw2vError(f"{records.table.name} has headers but no prices. Download the file again.")
    timestamps = read_timestamps(records, date_index, day_first)
    has_date = ~np.isnat(timestamps.local_times)
    is_interior = np.maximum.accumulate(has_digit) & np.maximum.accumulate(has_digit[::-1])[::-1]
    if (is_invalid := ~has_date & is_interior & ["total" not in cell.lower() for cell in cells]).any():
        raise make_date_error(records, date_index, is_invalid)
    return records.filter_rows(has_date, SkipReason.ROW_WITHOUT_DATE), timestamps.take(np.flatnonzero(has_date))


def _validate_bars(bars: pd.DataFrame, records: Records, is_invalid: BoolArray | pd.Series, message: str) -> None:
    """Raise `message` for the first bar that `is_invalid` marks, with its line and date."""
    if np.any(is_invalid):
        index = int(np.argmax(is_invalid))
        location = records.format_location(int(bars["row_index"].iloc[index]))
        raise Kw2vError(f"{location} ({bars.index[index].date()}): {message}.")


def _validate_jumps(bars: pd.DataFrame, records: Records) -> None:
    """Raise an error for a probable stock split, and warn of other price jumps that match a split ratio."""
    is_jump, is_split = find_split_like_jumps(bars)
    hint = "Use adjusted prices or, if the move is real, name the column with `price`"
    _validate_bars(bars, records, is_split, f"the price jumps as in a stock split. {hint}")
    if is_jump.any():
        changes = bars["close"].pct_change()[is_jump]
        jumps = [f"{change:+.0%} on {day.date()}" for day, change in changes.head(_MAX_LISTED_JUMPS).items()]
        warnings.warn(
            f"{records.table.name}: the price moves {', '.join(jumps)}{', …' * (len(changes) > len(jumps))}. "
            "This is read as a real move. If it is a stock split, use adjusted prices.",
            stacklevel=3,
        )


def read_prices(
    source: InputData,
    price: str | None = None,
    day_first: bool | None = None,
    ticker: str | None = None,
    **read_keywords: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """Read and validate daily prices.

    Args:
        source: A file or a DataFrame, with a column of dates and one of closing prices.
        price: The column to use as the close. It is not checked for stock splits.
        day_first: Whether 01/02/2024 is in February, if the dates do not show it.
        ticker: The stock to select, if `source` has several.
        **read_keywords: `encoding`, `separator`, `header`, and each `column` to return in place of `open`, `high`,
            `low` and `volume`.

    Returns:
        A DataFrame with `close`, `open`, `high`, `low` and `volume` for each day, oldest first. Its `attrs["source"]`
        describes what was read and skipped.

    Raises:
        Kw2vError: If a date or a price is invalid or ambiguous, a date repeats, or the prices have a stock split.
    """
    validate_parameter_names(read_keywords, ReadKeywords.__annotations__)
    price = to_column_name(price)
    ticker = to_column_name(ticker)  # Asian tickers are numbers.
    options = dataclasses.replace(ReadOptions.from_keywords(**read_keywords), other_columns=(price,) if price else ())
    records = read_records(_select_ticker_level(source, ticker), options, "a Date column and a Close column")
    table = records.table
    date_index, column_indices = find_price_columns(table, price, options.columns, ticker)
    records = filter_by_ticker(records, _find_ticker_column(records), ticker)
    has_price = _contains_digit(records.get_strings(column_indices["close"]))
    records = records.filter_rows(has_price, SkipReason.ROW_WITHOUT_PRICE)
    records, timestamps = _filter_dated_rows(records, date_index, day_first)
    timestamps = restore_local_midnights(timestamps)
    values = parse_numbers(list(map(records.get_strings, column_indices.values())), records.format_location)
    bars = pd.DataFrame(dict(zip(column_indices, values, strict=True)), pd.DatetimeIndex(timestamps.days, name="date"))
    with np.errstate(over="ignore"):  # float32 gives the same values if a spreadsheet has rounded the file.
        bars = bars.astype(np.float32).assign(row_index=range(len(bars))).sort_index(kind="stable")

    is_intraday = len(set(timestamps.local_times)) > len(set(timestamps.days))
    cause = "the day has several bars, as intraday prices do" if is_intraday else "the date occurs twice"
    _validate_bars(bars, records, bars.index.duplicated(), f"{cause}. Keep one row for each day")
    _validate_bars(bars, records, bars["close"] <= 0, "the price is not above zero. Correct or empty the cell")
    _validate_bars(bars, records, np.isinf(bars).any(axis=1), "a number is too large. Correct or empty the cell")
    if not price and {"open", "high", "low"} <= set(bars):
        is_above = bars["close"] > bars["high"] * (1 + _RANGE_TOLERANCE)
        is_below = bars["close"] < bars["low"] * (1 - _RANGE_TOLERANCE)
        message = "the close is outside the day's low and high. Correct the row, or add `price=Close` to accept it"
        _validate_bars(bars, records, (is_above | is_below) & (bars["high"] > 0), message)
    if (adjusted_bars := adjust_for_splits(bars)) is not None:
        bars = adjusted_bars
        column_indices["close"] = column_indices["adjusted"]
        message = "the adjusted close is missing, and the unadjusted close has a split. Remove the row"
        _validate_bars(bars, records, bars["close"].isna(), message)
        table.notes.append("adjusted, since the unadjusted close has a split")
    elif not price:
        _validate_jumps(bars, records)

    table.record_usage(records.statistics, price=[column_indices["close"]])
    names = options.columns or [name for name in column_indices if name != "adjusted"]
    prices = bars[list(dict.fromkeys(["close", *names]))]
    prices.attrs = {
        "source": records.statistics.format_summary(),
        "stored_source": records.statistics.format_summary(for_storage=True),
        "price": table.column_names[column_indices["close"]],
        "market_close": infer_market_close(timestamps),
    }
    return prices


def resolve_prices(
    input_data: InputData,
    price: str | None,
    read_options: ReadOptions,
    *,
    day_first: bool | None = None,
    ticker: str | None = None,
) -> pd.DataFrame:
    """Call `read_prices`, unless `input_data` is already its result, sorted and with this `price` and these columns."""
    columns = read_options.columns
    if not (isinstance(input_data, pd.DataFrame) and "stored_source" in input_data.attrs):
        read_keywords = ReadKeywords(
            column=columns, encoding=read_options.encoding, separator=read_options.separator, header=read_options.header
        )
        return read_prices(input_data, price, day_first, ticker, **read_keywords)
    close_names = ("close", normalize_column_name(input_data.attrs["price"]))
    is_same_price = price is None or normalize_column_name(str(price)) in close_names
    index = input_data.index
    is_sorted = index.dtype.kind == "M" and index.is_monotonic_increasing and index.is_unique
    if is_same_price and is_sorted and {"close", *columns} <= set(input_data):
        return input_data
    prices = read_prices(input_data, "close" if is_same_price else price, column=columns)
    prices.attrs["market_close"] = input_data.attrs["market_close"]
    return prices
