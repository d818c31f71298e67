"""Selects one stock from a table that has several."""

import re
from collections.abc import Iterable

from kw2v.errors import Kw2vError, format_value
from kw2v.files.reading.read_statistics import SkipReason
from kw2v.files.reading.records import Records

TICKER_NAMES = "ticker tickers symbol symbols stock stocks stocksymbol".split()
_MAX_LISTED_TICKERS = 5


def make_ticker_error(table_name: str, ticker: str | None, cells: Iterable[str]) -> Kw2vError:
    """Return the error for a `ticker` that is missing, or is not among `cells`."""
    tickers = sorted(set(filter(None, cells)))
    choices = ", ".join(map(format_value, tickers[:_MAX_LISTED_TICKERS])) + ", …" * (len(tickers) > _MAX_LISTED_TICKERS)
    if ticker is None:
        return Kw2vError(f"{table_name} has several stocks: {choices}. Choose one with `ticker`.")
    return Kw2vError(f"{table_name} has no data for {format_value(ticker)}. Choose `ticker` from {choices}.")


def filter_by_ticker(records: Records, column_index: int | None, ticker: str | None) -> Records:
    """Keep the rows whose cell in `column_index` lists `ticker`, which is required if the column has several values."""
    if column_index is None:
        return records
    cells = records.get_strings(column_index)
    if ticker is None and len(set(filter(None, cells))) <= 1:
        return records
    is_match = [
        ticker is not None and ticker.upper() in (cell, *re.findall(r"[^\s,;|$'\"\[\]]+", cell))
        for cell in map(str.upper, cells)
    ]
    if not any(is_match):
        raise make_ticker_error(records.table.name, ticker, cells)
    return records.filter_rows(is_match, SkipReason.OTHER_TICKER_ROW)
