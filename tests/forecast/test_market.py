"""The assignment of headlines to closes. Each leak test has a positive control: a headline that must be used."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import make_prices, write_input_file

import kw2v
from kw2v.forecast import market
from kw2v.forecast.bars import get_bar_days
from kw2v.forecast.features import find_bar_indices
from kw2v.forecast.headlines import read_headlines

CLOSE_TIMES = {
    "America/New_York": "16:00",
    "America/Sao_Paulo": "17:00",
    "Europe/London": "16:30",
    "Asia/Taipei": "13:30",
    "Asia/Tokyo": "15:00",
    "Asia/Kolkata": "15:30",
    "Australia/Sydney": "16:00",
    "Pacific/Auckland": "16:45",
}
NEW_YORK = "16:00 America/New_York"
TOKYO = "15:00 Asia/Tokyo"
PRICES = make_prices(130)  # From 2020-01-01 to 2020-06-30, across the start of daylight saving time.
YEAR_PRICES = make_prices(260)


def assign_headlines(prices, columns, market_close=None):
    """Return the index of the bar to which each headline is assigned. `columns` has the headlines' timestamps."""
    bars = kw2v.read_prices(prices)
    timestamps = read_headlines(pd.DataFrame({**columns, "title": "the stock soars"})).timestamps
    close = market.resolve_market_close(market_close, bars.attrs["market_close"], timestamps)
    effective_days = market.compute_effective_days(timestamps, market.MarketClose.parse(close), get_bar_days(bars))
    return find_bar_indices(bars, effective_days)


def assign_to_dates(cells, market_close=None, header="date", prices=YEAR_PRICES, **other_columns):
    bar_indices = assign_headlines(prices, {header: cells, **other_columns}, market_close)
    return [f"{prices['Date'][index]:%m-%d}" if index >= 0 else None for index in bar_indices]


@settings(max_examples=30)
@given(
    st.sampled_from(list(CLOSE_TIMES)),
    st.sampled_from([*CLOSE_TIMES, "UTC", "America/Los_Angeles"]),
    st.integers(0, 23 * 60),
    st.sampled_from(["local midnight", "midnight in UTC", "no zone"]),
)
def test_no_headline_is_assigned_to_an_earlier_close(market_zone, news_zone, delay_minutes, price_format):
    closes = (PRICES["Date"] + pd.Timedelta(CLOSE_TIMES[market_zone] + ":00")).dt.tz_localize(market_zone)
    published = (closes + pd.Timedelta(minutes=delay_minutes)).dt.tz_convert(news_zone)[:-4]
    midnights = PRICES["Date"].dt.tz_localize(market_zone)
    dates = {"local midnight": midnights, "midnight in UTC": midnights.dt.tz_convert("UTC"), "no zone": PRICES["Date"]}
    bar_indices = assign_headlines(PRICES.assign(Date=dates[price_format]), {"date": published})
    assert (bar_indices > np.arange(len(published))).all()
    assert (bar_indices <= np.arange(len(published)) + 3).all()


@pytest.mark.parametrize("market_zone", ["America/Sao_Paulo", "Asia/Kolkata", "Asia/Tokyo"])
def test_an_explicit_close_separates_the_minutes_before_and_after_it(market_zone):
    closes = (PRICES["Date"] + pd.Timedelta(CLOSE_TIMES[market_zone] + ":00")).dt.tz_localize(market_zone)[:-1]
    published = pd.concat([closes - pd.Timedelta("1min"), closes]).dt.tz_convert("America/Los_Angeles")
    bar_indices = assign_headlines(PRICES, {"date": published}, f"{CLOSE_TIMES[market_zone]} {market_zone}")
    assert bar_indices.tolist() == [*range(len(closes)), *range(1, len(closes) + 1)]


@pytest.mark.parametrize(
    ("header", "pre_close_cell", "post_close_cell", "market_close"),
    [
        ("date", "2020-06-09T17:10:00-05:00", "2020-06-10T10:10:00-05:00", None),
        ("date", "2020-06-10 11:10", "2020-06-10 12:10", None),
        ("date", "2020-06-09", "2020-06-10", None),
        ("date", "2020-06-09", "2020-06-10", "24:00 UTC"),
        ("date", "2020-06-09T00:00:00Z", "2020-06-10T00:00:00Z", None),
        ("date", "2020-06-09T04:00:00Z", "2020-06-10T04:00:00Z", NEW_YORK),
        ("date", "2020-06-10 14:30 EST", "2020-06-10 15:30 EST", NEW_YORK),
        ("date", "2020-06-10 15:10 IST", "2020-06-10 19:10 IST", "17:25 Asia/Jerusalem"),
        ("date", "2020-06-10 14:00", "2020-06-10 15:00", "15:30"),
        ("date", "2020-06-10 05:10", "2020-06-10 10:10", TOKYO),
        ("date (JST)", "2020-06-10 14:50", "2020-06-10 15:10", TOKYO),
        ("Date (Asia/Tokyo)", "2020-06-10 14:50", "2020-06-10 15:10", TOKYO),
        ("created_utc", "2020-06-10 19:50", "2020-06-10 20:10", NEW_YORK),
        ("createdUtc", "2020-06-10 05:50", "2020-06-10 06:10", TOKYO),
        ("date_pt", "2020-06-10 12:50", "2020-06-10 13:10", NEW_YORK),
        ("Date (UTC-7)", "2020-06-10 12:50", "2020-06-10 13:10", NEW_YORK),
    ],
)
def test_an_ambiguous_timestamp_resolves_to_its_latest_possible_time(
    header, pre_close_cell, post_close_cell, market_close
):
    assert assign_to_dates([pre_close_cell, post_close_cell], market_close, header) == ["06-10", "06-11"]


@pytest.mark.parametrize("zone", ["PDT", "-07:00", "America/Los_Angeles"])
def test_a_time_zone_column_is_applied(zone):
    assert assign_to_dates(["2020-06-10 12:50", "2020-06-10 13:10"], NEW_YORK, timezone=zone) == ["06-10", "06-11"]


def test_an_unknown_time_zone_is_refused():
    with pytest.raises(kw2v.Kw2vError, match="expected a time zone.*'Mars/Olympus'"):
        assign_to_dates(["2020-06-10 12:50"], timezone="Mars/Olympus")


@pytest.mark.parametrize(
    ("cells", "market_close", "expected_dates"),
    [
        (["2020-11-27T12:50-05:00", "2020-11-27T13:10-05:00", "2020-11-30T13:10-05:00"], NEW_YORK, "11-27 11-30 11-30"),
        (["2020-12-24T12:20Z", "2020-12-24T12:40Z", "2020-12-23T12:40Z"], "16:30 Europe/London", "12-24 12-25 12-23"),
        (["2020-06-10T14:50+09:00", "2020-06-10T15:10+09:00"], "15:30 Asia/Tokyo", "06-10 06-11"),
    ],
    ids=["New York's half day", "London's half day", "Tokyo's hours before 2024"],
)
def test_an_early_close_is_taken_from_the_exchange_calendar(cells, market_close, expected_dates):
    assert assign_to_dates(cells, market_close) == expected_dates.split()


def test_dates_count_toward_the_next_trading_day():
    cells = ["2019-12-30", "2020-01-02", "2020-01-03", "2020-01-04", "2020-01-05", "2021-01-01"]
    assert assign_to_dates(cells) == [None, "01-03", "01-06", "01-06", "01-06", None]


def test_a_bar_dated_after_its_close_gets_no_later_headlines():
    cells = ["2020-01-10 09:10", "2020-01-11 09:10"]  # A Friday and a Saturday.
    weekly_prices = PRICES.assign(Date=pd.date_range("2020-01-05", periods=len(PRICES), freq="W-SUN"))
    assert assign_to_dates(cells, prices=weekly_prices) == ["01-12", "01-19"]
    filled_prices = PRICES.set_index("Date").asfreq("D", method="ffill").reset_index()
    assert assign_to_dates(cells, prices=filled_prices) == ["01-10", "01-13"]


@pytest.mark.parametrize(
    ("cell", "expected_time"),
    [
        ("9:40 AM ET Thu, 2 Jan 2020", "09:40"),
        (" 7:05  PM ET Thu, 02 January 2020", "19:05"),
        ("20200102T093000", "09:30"),
        ("20200102203000", "20:30"),
        ("Thu Jan 02 23:10:00 +0000 2020", "23:10"),
        ("January 2, 2020", "00:00"),
    ],
)
def test_news_timestamp_formats_are_parsed(cell, expected_time):
    timestamps = read_headlines(pd.DataFrame({"date": [cell], "title": "the stock soars"})).timestamps
    assert str(timestamps.local_times[0]) == f"2020-01-02T{expected_time}:00"


def test_a_row_without_a_date_is_counted(tmp_path):
    content = "headline,date\n" + '"prices went up again","December 2, 2022"\n' * 60 + "prices stood still then,\n"
    _, texts, statistics = read_headlines(write_input_file(tmp_path, content))
    assert len(texts) == 60
    assert statistics.get_skipped_counts() == {"rows without a date": 1}


def test_news_of_several_stocks_requires_a_ticker():
    news = pd.DataFrame({"date": "2020-01-02", "title": ["one goes up", "two goes down"], "symbol": ["ONE", "TWO"]})
    with pytest.raises(kw2v.Kw2vError, match="`ticker`"):
        read_headlines(news)
    assert read_headlines(news, ticker="TWO").texts == ["two goes down"]


def test_a_numeric_column_is_refused_as_headlines():
    with pytest.raises(kw2v.Kw2vError, match="`news_column`"):
        read_headlines(pd.DataFrame({"date": PRICES["Date"], "score": 0.25}))


@pytest.mark.parametrize(
    ("columns", "expected_offset"),
    [
        ({"Date": pd.to_datetime(["2024-01-10"]), "Time": "18:30"}, "NaT"),
        ({"Date": ["2024-01-10"], "Time": "6:30 PM"}, "NaT"),
        ({"date": ["2024-01-10"], "published_at": "2024-01-10 18:30:00"}, "NaT"),
        ({"date": ["2024-01-10"], "time": "2024-01-10T18:30"}, "NaT"),
        ({"Date": ["2024-01-10"], "Time (ET)": "18:30"}, "-18000 seconds"),
        ({"Date (ET)": ["2024-01-10"], "Time": "18:30"}, "-18000 seconds"),
        ({"date": ["2024-01-10"], "created_utc": "2024-01-10 18:30:00"}, "0 seconds"),
    ],
)
def test_a_time_in_another_column_is_used(columns, expected_offset):
    timestamps = read_headlines(pd.DataFrame({**columns, "title": "the stock soars"})).timestamps
    assert str(timestamps.local_times[0]) == "2024-01-10T18:30:00"
    assert str(timestamps.utc_offsets[0]) == expected_offset


def test_a_close_without_a_zone_uses_the_price_zone_and_never_the_headline_zone():
    columns = {"date": ["2020-01-08T00:50:00-05:00", "2020-01-08T10:10:00-05:00"]}
    tokyo_prices = PRICES.assign(Date=PRICES["Date"].dt.tz_localize("Asia/Tokyo"))
    assert assign_headlines(tokyo_prices, columns, "15:00").tolist() == [5, 6]
    for prices in (PRICES, PRICES.assign(Date=PRICES["Date"].dt.tz_localize("UTC"))):
        with pytest.raises(kw2v.Kw2vError, match="needs one too"):
            assign_headlines(prices, columns, "15:00")
