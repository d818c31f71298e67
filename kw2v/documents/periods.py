"""Dividing dated rows into calendar periods, for trends."""

from typing import NamedTuple

import numpy as np

from kw2v.arrays import Array, IntArray
from kw2v.errors import Kw2vError, format_value

# The units from finest to coarsest, with the pandas frequency and the format of a period's name.
PERIOD_UNITS = {
    "day": ("D", "%Y-%m-%d"),
    "week": ("W", "%Y-%m-%d"),
    "month": ("M", "%Y-%m"),
    "quarter": ("Q", "%Y Q%q"),
    "year": ("Y", "%Y"),
}
_MIN_PERIOD_COUNT = 6
_MAX_PERIOD_COUNT = 60
_TARGET_ROWS_PER_PERIOD = 30
_MAX_GAP_LENGTH = (
    100  # The maximum run of empty periods that is listed. One mistyped year would otherwise add millions.
)


class Periods(NamedTuple):
    row_periods: IntArray  # Each row's index into the other fields, or -1 if it has no date.
    starts: Array  # The first day of each period, as datetime64[D].
    ends: Array  # The last day of each period.
    names: list[str]


def validate_period(unit: str | None) -> None:
    if unit not in (None, *PERIOD_UNITS):
        raise Kw2vError(f"Expected one of {', '.join(PERIOD_UNITS)} for `period`, got {format_value(unit)}.")


def _choose_unit(ordinals_by_unit: dict[str, IntArray]) -> str:
    """Return the finest unit within the limits on the period count and on the median rows per period."""
    row_counts = {unit: np.unique_counts(ordinals).counts for unit, ordinals in ordinals_by_unit.items()}
    selected_unit = "day"
    for unit, counts in row_counts.items():
        selected_counts = row_counts[selected_unit]
        span = np.ptp(np.quantile(ordinals_by_unit[selected_unit], [0.01, 0.99]))  # Ignores outlying dates.
        is_sparse = np.median(selected_counts) < _TARGET_ROWS_PER_PERIOD and len(counts) >= _MIN_PERIOD_COUNT
        if span >= _MAX_PERIOD_COUNT or len(counts) == len(selected_counts) or is_sparse:
            selected_unit = unit
    return selected_unit


def assign_periods(dates: Array, unit: str | None = None) -> Periods | None:
    """Return the periods that datetime64 `dates` span, empty ones included. `unit` is a key of `PERIOD_UNITS`.

    Returns None if there is no date or if, without `unit`, all dates are on one day.
    """
    import pandas as pd

    is_dated = ~np.isnat(dates)
    days = pd.DatetimeIndex(dates[is_dated]).normalize()
    if days.nunique() < (1 if unit else 2):
        return None
    ordinals_by_unit = {name: days.to_period(frequency).asi8 for name, (frequency, _) in PERIOD_UNITS.items()}
    unit = unit or _choose_unit(ordinals_by_unit)
    frequency, name_format = PERIOD_UNITS[unit]
    ordinals = ordinals_by_unit[unit]
    all_ordinals = np.unique(np.minimum(np.unique(ordinals)[:, None] + np.arange(_MAX_GAP_LENGTH + 1), ordinals.max()))
    periods = pd.PeriodIndex.from_ordinals(all_ordinals, freq=frequency)
    starts, ends = (periods.asfreq("D", edge) for edge in ("start", "end"))
    row_periods = np.full(len(dates), -1)
    row_periods[is_dated] = np.searchsorted(all_ordinals, ordinals)
    names = starts.strftime(name_format).tolist()
    return Periods(row_periods, starts.asi8.astype("datetime64[D]"), ends.asi8.astype("datetime64[D]"), names)
