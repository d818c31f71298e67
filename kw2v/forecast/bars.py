"""The calendar of price bars: their trading days and their period."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kw2v.arrays import FloatArray
from kw2v.files.reading.dates import Timestamps

type DateArray = NDArray[np.datetime64]
type Period = Literal["day", "week", "month"]

HOUR = np.timedelta64(3600, "s")
DAY = np.timedelta64(1, "D")
_MIN_EASTERN_MIDNIGHT = 10 * HOUR  # Midnight at UTC+14 is 10:00 UTC on the previous day.


def get_bar_days(prices: pd.DataFrame) -> DateArray:
    return prices.index.to_numpy("datetime64[D]")


def restore_local_midnights(timestamps: Timestamps) -> Timestamps:
    """Undo the conversion to UTC of bars that were timestamped at midnight east of Greenwich.

    In UTC, such bars fall on the evenings of Sunday to Thursday. London's are at 00:00 in winter and 23:00 in summer.
    """
    times = timestamps.local_times - timestamps.days
    is_evening = times >= _MIN_EASTERN_MIDNIGHT
    evenings = timestamps.days[is_evening]
    is_london = set(np.unique(times / HOUR)) == {0, 23}
    is_eastern = np.is_busday(evenings, "Sun").any() and not np.is_busday(evenings, "Fri Sat").any()
    if (timestamps.utc_offsets != 0 * HOUR).any() or not (is_london or (is_eastern and is_evening.all())):
        return timestamps
    offsets = np.where(is_evening, DAY - times, 0 * HOUR)
    local_times = timestamps.local_times + offsets
    return timestamps._replace(local_times=local_times, utc_offsets=offsets, max_utc_offsets=offsets)


def infer_period(days: DateArray) -> Period:
    median_gap = np.median(np.diff(days).astype(int)) if len(days) > 1 else 1
    return "month" if median_gap >= 27 else "week" if median_gap >= 5 else "day"


def compute_next_day(days: DateArray) -> np.datetime64:
    """Return the date of the bar after the last of `days`, ignoring holidays."""
    period = infer_period(days)
    if period == "month":
        last_day = pd.Timestamp(days[-1])
        step = pd.offsets.MonthEnd() if last_day.is_month_end else pd.DateOffset(months=1)
        return np.datetime64(last_day + step, "D")
    if period == "week" or not np.is_busday(days[-14:]).all():
        return days[-1] + DAY * (7 if period == "week" else 1)
    return np.busday_offset(days[-1], 1)


def compute_close_days(days: DateArray, close: FloatArray) -> DateArray:
    """Return the earliest day on which each bar's `close` could have been set.

    A weekly or monthly bar may be dated on the weekend after its close. A repeated price may be forward-filled.
    """
    if infer_period(days) != "day":
        days = np.busday_offset(days, 0, roll="backward")
    is_repeated = np.append(False, np.diff(close) == 0)
    return days[np.maximum.accumulate(np.where(is_repeated, 0, np.arange(len(days))))]
