"""Finds the date, close, open, high, low and volume columns of a price table."""

import re
from collections.abc import Sequence

from kw2v.errors import Kw2vError
from kw2v.files.cell_types import CLOSE_NAMES, normalize_column_name
from kw2v.files.reading.tables import InputTable
from kw2v.forecast.tickers import make_ticker_error
from kw2v.forecast.timestamps import require_date_column

_NAMES_BY_ROLE = {"open": ["open", "openprice", "opening"], "high": ["high", "highprice"], "low": ["low", "lowprice"]}
_ADJUSTED_CLOSE_NAMES = ["adjclose", "adjustedclose"]
_HEADERLESS_NAMES = ["date", "open", "high", "low", "close", "volume"]
_HEADERLESS_COLUMN_COUNTS = (5, 6, 12)  # OHLC, OHLCV, and Binance's klines.


def _get_column_names(table: InputTable, ticker: str | None) -> list[str]:
    """Return the normalized column names. The columns of stocks other than `ticker` get an empty name."""
    if not table.has_header and len(table.column_names) in _HEADERLESS_COLUMN_COUNTS:
        table.notes.append("no header, so the columns are taken as date, open, high, low, close, volume")
        return _HEADERLESS_NAMES[: len(table.column_names)]
    # Drops units, as in "Close (USD)", and Alpha Vantage's numbers, as in "4. close".
    names = [normalize_column_name(re.sub(r"\(.*\)|\[.*\]|^\d\. ", "", name)) for name in table.column_names]
    for label, *tickers in filter(None, table.adjacent_rows):  # yfinance writes a header row of tickers.
        if normalize_column_name(label) == "ticker" and (ticker or len(set(filter(None, tickers))) > 1):
            is_selected = [ticker is not None and cell.upper() == ticker.upper() for cell in tickers]
            if not any(is_selected):
                raise make_ticker_error(table.name, ticker, tickers)
            return [name * is_kept for name, is_kept in zip(names, [True, *is_selected], strict=False)]
    return names


def find_price_columns(
    table: InputTable, price: str | None, feature_names: Sequence[str], ticker: str | None
) -> tuple[int, dict[str, int]]:
    """Return the index of the date column, and that of each numeric column by its name in the result."""
    names = _get_column_names(table, ticker)
    # yfinance writes "Date" two rows below the header, and nothing else if a download fails.
    is_date_first = names[0] == "date" or "Date" in table.get_sample(0)[:2]
    date_index = 0 if is_date_first else require_date_column(table)
    names[date_index] = ""

    def find_column(candidates: Sequence[str]) -> int | None:
        name = next((name for name in candidates if name in names), None)
        if name and names.count(name) > 1:
            raise Kw2vError(f"{table.name} has {names.count(name)} {name} columns. Keep one stock's columns.")
        return names.index(name) if name else None

    def get_named_column(name: str) -> int:
        """Return the index of the column `name`, among the columns of `ticker` if the name is repeated."""
        normalized_name = normalize_column_name(name)
        return names.index(normalized_name) if names.count(normalized_name) == 1 else table.get_column_index(name)

    close_index = get_named_column(price) if price else 1 - date_index if len(names) == 2 else find_column(CLOSE_NAMES)
    if close_index is None:
        raise Kw2vError(f"{table.name} has no Close column among {table.format_columns()}. Name one with `price`.")
    names_by_role = {**_NAMES_BY_ROLE, "volume": ["volume", "vol", *(name for name in names if "volume" in name)]}
    if close_index != find_column([name for name in CLOSE_NAMES if name not in _ADJUSTED_CLOSE_NAMES]):
        del names_by_role["open"]  # The ratio of a raw open to an adjusted close would reveal future dividends.
    if not price:
        names_by_role["adjusted"] = _ADJUSTED_CLOSE_NAMES
    indices = {
        role: index
        for role, candidates in names_by_role.items()
        if (index := find_column(candidates)) is not None and (role, index) != ("adjusted", close_index)
    }
    return date_index, {"close": close_index, **indices, **{name: get_named_column(name) for name in feature_names}}
