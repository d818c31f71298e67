"""Price files in the formats that vendors and spreadsheets write."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import make_prices, write_input_file

import kw2v

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PRICES = make_prices(40)
CONSTANT_VOLUME_PRICES = PRICES.assign(Volume=1_000_000)
JUMP_DAY = "2020-01-29"  # Row 20.


def format_csv(date_format="%Y-%m-%d", number_format="{}", **options):
    cells = PRICES.map(
        lambda value: value.strftime(date_format) if isinstance(value, pd.Timestamp) else number_format.format(value)
    )
    return cells.to_csv(index=False, **options)


def format_binance_csv():
    open_times = (PRICES["Date"] - pd.Timestamp("1970-01-01")) // pd.Timedelta("1ms")
    other_columns = {"close_time": open_times + 86_399_999, **dict.fromkeys("abcde", 7)}
    return PRICES.assign(Date=open_times, **other_columns).to_csv(index=False, header=False)


PRICE_FILES = {
    "newest first": PRICES[::-1].to_csv(index=False),
    "day first": format_csv("%d/%m/%Y"),
    "month first": format_csv("%m/%d/%y"),
    "year first": format_csv("%y/%m/%d"),
    "short years": format_csv("%d/%m/%y"),
    "footer": format_csv() + "Downloaded on 01-05-2024 from a vendor\n",
    "month names": format_csv("%b %d, %Y"),
    "short months": format_csv("%d-%b-%y"),
    "compact": format_csv("%Y%m%d"),
    "zones": format_csv("%Y-%m-%d 23:00:00-05:00"),
    "serial": PRICES.assign(Date=(PRICES["Date"] - pd.Timestamp("1899-12-30")).dt.days).to_csv(index=False),
    "dollars": format_csv(number_format="${:,}"),
    "german": format_csv("%d/%m/%Y", "{:,}", sep=";").translate(str.maketrans(",./", ".,.")),
    "nasdaq": format_csv().replace("Close", "Close/Last").replace(",", ", "),
    "yfinance": "Price,Open,High,Low,Close,Volume\nTicker,X,X,X,X,X\nDate,,,,,\n" + format_csv(header=False),
    "titled": "Daily prices\n\n" + format_csv().upper() + "Total,,,,,5\n",
    "holiday": format_csv() + "2020-12-25,null,null,null,null,null\n",
    "headerless": format_csv(header=False),
    "binance": format_binance_csv(),
}


def assert_equals_sample(prices):
    assert list(prices.index) == list(PRICES["Date"])
    expected = PRICES.iloc[:, 1:].astype(np.float32)
    np.testing.assert_array_equal(prices[["open", "high", "low", "close", "volume"]], expected)


@pytest.mark.parametrize("file_format", PRICE_FILES)
def test_each_file_format_gives_the_same_prices(file_format, tmp_path):
    assert_equals_sample(kw2v.read_prices(write_input_file(tmp_path, PRICE_FILES[file_format])))


def test_json_keyed_by_date_is_read(tmp_path):
    series = {
        str(date.date()): {
            f"{number}. {name.lower()}": str(value) for number, (name, value) in enumerate(row.items(), 1)
        }
        for date, row in PRICES.set_index("Date")[::-1].iterrows()
    }
    content = json.dumps({"Meta Data": {"2. Symbol": "X"}, "Time Series (Daily)": series}, indent=1)
    assert_equals_sample(kw2v.read_prices(write_input_file(tmp_path, content, "prices.json")))


def test_rounding_by_a_spreadsheet_does_not_change_the_prices(tmp_path):
    exact_file = write_input_file(tmp_path, "Date,Close\n2016-06-30,12345.679688\n2016-07-01,12400.240234\n", "a.csv")
    rounded_file = write_input_file(tmp_path, "Date,Close\n1/7/2016,12400.24023\n30/6/2016,12345.67969\n")
    pd.testing.assert_frame_equal(kw2v.read_prices(exact_file), kw2v.read_prices(rounded_file))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Date,Close\n01/02/2024,1\n01/03/2024,2\n", "line 2.*'01/02/2024'.*`day_first=True`"),
        ("Date,Close\n13/02/2024,1\n02/14/2024,2\n", "expected a date"),
        ("Date,Close\n2024-01-02,1\n2024-01-02,2\n", r"line 3 \(2024-01-02\): the date occurs twice"),
        ("Date,Close\n2024-01-02,1\n2024-01-03,1O\n", "line 3.*(number.*'1O'|'1O'.*number)"),
        ("Date,Close\n2024-01-02,1\n2024-01-03,0\n", "not above zero"),
        ("Date,Open,Close\n2024-01-02,1,1\n,2,2\n2024-01-04,3,3\n", "line 3: expected a date.*got ''"),
        ("Date,Open,Low\n2024-01-02,1,1\n", "no Close column"),
        ("Price,Close,Close\nTicker,X,Y\nDate,,\n2024-01-02,1,2\n", "several stocks: 'X', 'Y'"),
        ("Price,Close,High\nTicker,X,X\nDate,,\n", "no (prices|rows)"),
    ],
)
def test_an_invalid_file_gets_a_message_with_the_cause(content, message, tmp_path):
    with pytest.raises(kw2v.Kw2vError, match=message):
        kw2v.read_prices(write_input_file(tmp_path, content))


def test_day_first_resolves_ambiguous_dates(tmp_path):
    path = write_input_file(tmp_path, "Date,Close\n01/02/2024,1\n01/03/2024,2\n")
    assert [kw2v.read_prices(path, day_first=day_first).index[0].month for day_first in (True, False)] == [2, 1]


@pytest.mark.parametrize("separator", ".,")
def test_a_thousands_separator_is_not_read_as_a_decimal_mark(separator, tmp_path):
    path = write_input_file(tmp_path, f"Date;Close\n2024-01-02;998\n2024-01-03;1{separator}002\n")
    assert kw2v.read_prices(path)["close"].tolist() == [998, 1002]


SPRING_DAYS = pd.Series(pd.bdate_range("2022-03-07", periods=40))  # Daylight saving time starts in this period.
TIMESTAMP_COLUMNS = {
    **{
        f"midnight in {zone}, in UTC": SPRING_DAYS.dt.tz_localize(zone).dt.tz_convert("UTC")
        for zone in ("Europe/Athens", "Europe/London", "America/New_York", "Australia/Sydney")
    },
    "midnight in Tokyo, in Unix time": (SPRING_DAYS - pd.Timestamp("1970-01-01 09:00")) // pd.Timedelta("1s"),
    "microseconds": (SPRING_DAYS - pd.Timestamp("1970-01-01")) // pd.Timedelta("1us"),
    "a close in UTC": (SPRING_DAYS + pd.Timedelta("21h")).dt.tz_localize("UTC"),
    "Japanese": SPRING_DAYS.dt.strftime("%Y年%m月%d日"),
    "day and month names": SPRING_DAYS.dt.strftime("%A, %B %d, %Y"),
}


@pytest.mark.parametrize("name", TIMESTAMP_COLUMNS)
def test_each_bar_keeps_its_trading_day(name, tmp_path):
    path = write_input_file(tmp_path, PRICES.assign(Date=TIMESTAMP_COLUMNS[name]).to_csv(index=False))
    assert list(kw2v.read_prices(path).index) == list(SPRING_DAYS)


def add_jump(price_ratio, volume_ratio=1):
    """Return constant-volume prices that are divided by `price_ratio` overnight before JUMP_DAY."""
    prices = CONSTANT_VOLUME_PRICES.astype({"Volume": float})
    prices.loc[:19, ["Open", "High", "Low", "Close"]] *= price_ratio
    prices.loc[20, "Volume"] *= volume_ratio
    return prices


def copy_close_to_adjusted(prices):
    return prices.assign(**{"Adj Close": prices["Close"]})


def test_a_split_selects_the_adjusted_close():
    prices = kw2v.read_prices(add_jump(2).assign(**{"Adj Close": PRICES["Close"]}))
    np.testing.assert_allclose(prices[["open", "close"]], PRICES[["Open", "Close"]], rtol=1e-6)
    assert "split" in prices.attrs["source"]


INVALID_PRICES = {
    "2-for-1": (add_jump(2, 2), f"{JUMP_DAY}.*split"),
    "7-for-1": (add_jump(7, 7), f"{JUMP_DAY}.*split"),
    "3-for-2": (add_jump(1.5, 1.5), f"{JUMP_DAY}.*split"),
    "1-for-10 with adjusted volume": (add_jump(0.1), f"{JUMP_DAY}.*split"),
    "2-for-1 without volume": (add_jump(2)[["Date", "Close"]], f"{JUMP_DAY}.*split"),
    "2-for-1 without opens": (add_jump(2).assign(Open=np.nan), f"{JUMP_DAY}.*split"),
    "unadjusted Adj Close": (copy_close_to_adjusted(add_jump(2)), f"{JUMP_DAY}.*split"),
    "close out of range": (PRICES.assign(Close=PRICES["Close"] * 0.9), "outside the day's low and high"),
    "intraday": (PRICES.assign(Date=pd.date_range("2020-01-01", periods=40, freq="6h")), "intraday"),
    "two stocks": (pd.concat([PRICES.assign(Symbol=symbol) for symbol in "XY"]), "several stocks: 'X', 'Y'.*`ticker`"),
    "ambiguous months": (
        PRICES[:24].assign(Date=pd.date_range("2021", periods=24, freq="MS").strftime("%d/%m/%y")),
        "`day_first=True`",
    ),
}


@pytest.mark.parametrize("name", INVALID_PRICES)
def test_prices_that_would_give_wrong_targets_are_refused(name):
    prices, message = INVALID_PRICES[name]
    with pytest.raises(kw2v.Kw2vError, match=message):
        kw2v.read_prices(prices)


REAL_MOVES = {
    "crash on high volume": add_jump(2.08, 7),
    "crash in Adj Close too": copy_close_to_adjusted(add_jump(2.08, 7)),
    "crash in Adj Close, without volume": copy_close_to_adjusted(add_jump(2.08)).drop(columns="Volume"),
    "takeover on high volume": add_jump(0.5, 20),
    "gap of 20%": add_jump(1.25),
}


@pytest.mark.parametrize("name", REAL_MOVES)
def test_a_real_move_by_a_split_ratio_is_read_with_a_warning(name):
    with pytest.warns(UserWarning, match=f"% on {JUMP_DAY}"):
        prices = kw2v.read_prices(REAL_MOVES[name])
    np.testing.assert_array_equal(prices["close"], REAL_MOVES[name]["Close"].astype(np.float32))


def test_skipped_rows_are_counted_and_a_ticker_and_a_renamed_volume_are_found(tmp_path):
    two_stocks = pd.concat([PRICES.assign(Symbol="X"), make_prices(40, seed=3).assign(Symbol="Y")])
    content = two_stocks.rename(columns={"Volume": "Volume USD"}).to_csv(index=False)
    content += "2020-06-01,0.5 Dividend,,,,,X\n2020-06-02,.,.,.,.,.,X\n"
    prices = kw2v.read_prices(write_input_file(tmp_path, content), ticker="x")
    assert_equals_sample(prices)
    assert "40 rows of other stocks; 2 rows without a price" in prices.attrs["source"]


@pytest.mark.parametrize("levels", [["Ticker", "Price"], ["Price", "Ticker"]])
def test_a_ticker_is_selected_from_either_yfinance_layout(levels, tmp_path):
    stock = PRICES.set_index("Date")
    download = pd.concat({"A": stock * 2, "B": stock}, axis=1, names=["Ticker", "Price"]).reorder_levels(levels, axis=1)
    for input_data in (download, download.reset_index(), write_input_file(tmp_path, download.to_csv())):
        assert_equals_sample(kw2v.read_prices(input_data, ticker="b"))
        assert kw2v.read_prices(input_data, "Low", ticker="B")["close"].iloc[0] == np.float32(stock["Low"].iloc[0])
        with pytest.raises(kw2v.Kw2vError, match="no data for 'C'"):
            kw2v.read_prices(input_data, ticker="C")
        with pytest.raises(kw2v.Kw2vError, match="several stocks: 'A', 'B'"):
            kw2v.read_prices(input_data)


def test_a_company_name_column_is_not_a_ticker_column():
    assert_equals_sample(kw2v.read_prices(PRICES.assign(Name="B Inc"), ticker="B"))


def test_a_split_with_a_missing_adjusted_close_raises():
    prices = pd.DataFrame({"Date": PRICES["Date"][:6], "Close": [400, 401, 402, 100, 101, 102]})
    with pytest.raises(kw2v.Kw2vError, match="adjusted close is missing"):
        kw2v.read_prices(prices.assign(**{"Adj Close": [100, None, 100.5, 100, 101, 102]}))
