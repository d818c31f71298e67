"""Assigns each headline to the first close that certainly follows it.

To prevent look-ahead bias, an ambiguous headline time resolves to its latest value, and a close to its earliest.
"""

import contextlib
import datetime
import re
import zoneinfo
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from kw2v.errors import Kw2vError, format_count, format_value
from kw2v.files.reading.dates import TIME_ZONES, Timestamps
from kw2v.forecast.bars import DAY, HOUR, DateArray, Period

if TYPE_CHECKING:
    from exchange_calendars import ExchangeCalendar

_NEW_YORK_CLOSE = "16:00 America/New_York"
_EARLIEST_CLOSE_HOUR = 12  # In local time, including half days such as Hong Kong's.
_EARLIEST_ZONE = "+13:00"  # New Zealand's daylight saving time.
_SECOND = np.timedelta64(1, "s")


class MarketClose(NamedTuple):
    time: np.timedelta64  # Since local midnight.
    zone: datetime.tzinfo | None

    @classmethod
    def parse(cls, text: str) -> Self:
        with contextlib.suppress(ValueError, KeyError, OSError):
            if match := re.fullmatch(r"([01]?\d|2[0-4]):([0-5]\d) *(\S*)", str(text).strip()):
                time = np.timedelta64(3600 * int(match[1]) + 60 * int(match[2]), "s")
                if match[3].startswith(("+", "-")):
                    return cls(time, datetime.datetime.strptime(match[3], "%z").tzinfo)
                # An abbreviation may name several zones. The close is earliest in the one with the largest offset.
                zones = map(zoneinfo.ZoneInfo, filter(None, TIME_ZONES.get(match[3], [match[3]])))
                return cls(time, max(zones, key=_get_utc_offsets, default=None))
        raise Kw2vError(f"`market_close` must be like '{_NEW_YORK_CLOSE}' or '15:00 +09:00', not {format_value(text)}.")


def _get_utc_offsets(zone: datetime.tzinfo) -> list[datetime.timedelta | None]:
    """Return the offsets of `zone` in January and in July."""
    return [zone.utcoffset(datetime.datetime(2025, month, 15)) for month in (1, 7)]


def _format_duration(duration: np.timedelta64) -> str:
    return "{:02}:{:02}".format(*divmod(abs(int(duration / np.timedelta64(60, "s"))), 60))


def infer_market_close(bar_timestamps: Timestamps) -> str | None:
    """Return the earliest close that is consistent with the time zone of the bars, or None if they show no zone."""
    times = bar_timestamps.local_times - bar_timestamps.days
    offsets = bar_timestamps.max_utc_offsets[~np.isnat(bar_timestamps.max_utc_offsets)]
    if not offsets.any():  # A time in UTC is the bar's start, open or close. Midnight UTC is a date without a zone.
        return f"{_format_duration(times.min())} UTC" if len(offsets) and times.any() else None
    if np.isin(offsets, [-4 * HOUR, -5 * HOUR]).all():
        return _NEW_YORK_CLOSE
    return f"{_EARLIEST_CLOSE_HOUR}:00 {'-' if offsets.max() < 0 * HOUR else '+'}{_format_duration(offsets.max())}"


def resolve_market_close(market_close: str | None, inferred_close: str | None, timestamps: Timestamps) -> str:
    """Return `market_close`, or else the prices' `inferred_close`, or else the earliest close of any market.

    The zone of the headlines' `timestamps` is the publisher's, so it is never used as the market's zone.
    """
    has_zones = bool((~np.isnat(timestamps.utc_offsets) & (timestamps.local_times > timestamps.days)).any())
    if not market_close:
        return inferred_close or f"{_EARLIEST_CLOSE_HOUR}:00 {_EARLIEST_ZONE * has_zones}".strip()
    if MarketClose.parse(market_close).zone:
        return market_close
    # Bars in UTC do not identify the market's zone.
    price_zone = (inferred_close or "").partition(" ")[2].removesuffix("UTC")
    if has_zones and not price_zone:
        raise Kw2vError(
            f"The headlines have time zones, so `market_close` needs one too, as in '{_NEW_YORK_CLOSE}'. "
            f"Got {format_value(market_close)}."
        )
    return f"{market_close} {price_zone}".strip()


def _find_exchanges(zone: datetime.tzinfo) -> list[type[ExchangeCalendar]]:
    """Return the stock exchanges in `zone`, or, if there are none, those with the same UTC offsets."""
    from exchange_calendars import calendar_utils

    # Calendar classes are named by market identifier code. This pattern excludes the generic calendars.
    pattern = re.compile(r"(X[A-Z]{3}|ASEX|BVMF)ExchangeCalendar")
    exchanges = [exchange for name, exchange in vars(calendar_utils).items() if pattern.fullmatch(name)]
    offsets = set(_get_utc_offsets(zone))
    return [exchange for exchange in exchanges if str(exchange.tz) == str(zone)] or [
        exchange for exchange in exchanges if offsets <= set(_get_utc_offsets(exchange.tz))
    ]


def _compute_close_times(close: MarketClose, days: DateArray, bar_days: DateArray) -> DateArray:
    """Return the local time of the close on each of `days`, or the exchange's earlier close on a half day."""
    # Cap a 24:00 close at 23:59:59, so that a date without a time still counts toward the next close.
    close_times: DateArray = days + min(close.time, DAY - _SECOND)
    if close.zone is None or str(close.zone) == "UTC" or close.time <= _EARLIEST_CLOSE_HOUR * HOUR:
        return close_times
    for exchange in _find_exchanges(close.zone):
        start = max(filter(None, [pd.Timestamp(bar_days[0] - 7 * DAY), exchange.bound_min()]))
        end = min(filter(None, [pd.Timestamp(bar_days[-1] + 7 * DAY), exchange.bound_max()]))
        if end - start < pd.Timedelta(days=14):
            continue
        calendar = exchange(start, end)
        closes = calendar.closes[calendar.closes.dt.tz_convert(calendar.tz).dt.time < calendar.close_times[-1][1]]
        early_closes = closes.dt.tz_convert(close.zone).dt.tz_localize(None).reindex(days)
        close_times = np.fmin(close_times, early_closes.to_numpy("datetime64[s]"))
    return close_times


def _compute_latest_times(timestamps: Timestamps, zone: datetime.tzinfo | None) -> DateArray:
    """Return the latest time that each timestamp could mean, in the market's `zone`."""
    local_times = timestamps.local_times
    is_date = local_times == timestamps.days  # A time of 00:00:00 usually denotes a date without a time.
    # If no time has minutes, the times may have been truncated to the hour.
    resolution = HOUR if (local_times == local_times.astype("datetime64[h]")).all() else _SECOND
    uncertainty = np.where(is_date, DAY, resolution) - _SECOND
    if zone is None:
        return local_times + uncertainty
    has_zone = ~np.isnat(timestamps.utc_offsets)
    offsets = np.where(has_zone, timestamps.utc_offsets, 0 * HOUR)
    instants = pd.DatetimeIndex(local_times - offsets, tz="UTC")
    market_times = instants.tz_convert(zone).tz_localize(None).to_numpy("datetime64[s]")
    # Midnight in the market's zone may also denote a date without a time, after a conversion to another zone.
    uncertainty[has_zone & (market_times == market_times.astype("datetime64[D]"))] = DAY - _SECOND
    latest_times = np.select(
        [is_date & (offsets == 0 * HOUR), has_zone & ~is_date],  # Midnight UTC is a date without a zone.
        [local_times, market_times],
        np.maximum(local_times, market_times),  # A time without a zone may be in the market's zone or in UTC.
    )
    return latest_times + uncertainty


def compute_effective_days(timestamps: Timestamps, close: MarketClose, bar_days: DateArray) -> DateArray:
    """Return, for each headline, the first day at whose close it had certainly been published."""
    latest_times = _compute_latest_times(timestamps, close.zone)
    days = latest_times.astype("datetime64[D]")
    return days + DAY * (latest_times >= _compute_close_times(close, days, bar_days))


def describe_assumptions(
    timestamps: Timestamps, close: str, is_explicit: bool, period: Period, legacy_date_rule: bool
) -> list[str]:
    """Return sentences that state how the headlines were assigned to closes."""
    has_time = timestamps.local_times > timestamps.days
    assumptions = []
    if not has_time.all():
        target_close = "the next close"
        if legacy_date_rule:
            target_close = (
                "their own close, as in this model's training. Its scores may have used later news: train it again"
            )
        assumptions.append(
            f"Dates without a time ({format_count(int(np.sum(~has_time)), 'headline')}) count toward {target_close}."
        )
    if has_time.any():
        hint = (
            "" if is_explicit else " That is the earliest possible close: give `market_close` to use later headlines."
        )
        assumptions.append(f"Headlines from {close} on count toward the next close.{hint}")
    if (has_time & np.isnat(timestamps.utc_offsets)).any():
        assumptions.append(
            "A time without a zone is on the market's clock, or in UTC if that is later. "
            "To state the zone, add it to the header, as in 'Date (UTC)'."
        )
    if period != "day":
        assumptions.append(f"A {period}'s price counts as the close on its date, the earliest that it could be.")
    return assumptions
