"""Dividing dated rows into periods, for trends."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kw2v.arrays import Array, IntArray

# pandas frequencies from finest to coarsest, with the format of a period's name.
_NAME_FORMATS = {"D": "%Y-%m-%d", "W": "%Y-%m-%d", "M": "%Y-%m", "Q": "%Y Q%q", "Y": "%Y"}
_MIN_PERIOD_COUNT = 6
_MAX_PERIOD_COUNT = 60
_TARGET_ROWS_PER_PERIOD = 30
# A period with fewer rows than either limit is merged with the next, since its topic fractions would be noisy.
_MIN_ROWS_PER_PERIOD = 5
_MIN_FRACTION_OF_MEDIAN = 0.2


class Periods(NamedTuple):
    row_periods: IntArray  # Each row's index into `starts` and `names`, or -1 if it has no date.
    starts: Array  # datetime64[s]
    names: list[str]


def _choose_frequency(dates: pd.DatetimeIndex) -> str:
    """Return the finest frequency within the limits on the period count and on the median rows per period."""
    row_counts = {frequency: dates.to_period(frequency).value_counts() for frequency in _NAME_FORMATS}
    selected_frequency = "D"
    for frequency, counts in row_counts.items():
        selected_counts = row_counts[selected_frequency]
        is_sparse = selected_counts.median() < _TARGET_ROWS_PER_PERIOD and len(counts) >= _MIN_PERIOD_COUNT
        if len(selected_counts) > _MAX_PERIOD_COUNT or len(counts) == len(selected_counts) or is_sparse:
            selected_frequency = frequency
    return selected_frequency


def _merge_small_periods(row_counts: IntArray) -> IntArray:
    """Return the index of the merged period that each period belongs to."""
    min_row_count = max(_MIN_ROWS_PER_PERIOD, _MIN_FRACTION_OF_MEDIAN * float(np.median(row_counts)))
    merged_indices = np.zeros(len(row_counts), int)
    complete_count = pending_row_count = 0
    for index, row_count in enumerate(row_counts.tolist()):
        merged_indices[index] = complete_count
        pending_row_count += row_count
        if pending_row_count >= min_row_count:
            complete_count += 1
            pending_row_count = 0
    return np.minimum(merged_indices, max(complete_count - 1, 0))


def assign_periods(dates: Array) -> Periods | None:
    """Return the periods of datetime64 `dates`, or None if there would be fewer than two."""
    is_dated = ~np.isnat(dates)
    if not is_dated.any():
        return None
    valid_dates = pd.DatetimeIndex(dates[is_dated])
    frequency = _choose_frequency(valid_dates)
    period_indices, periods = valid_dates.to_period(frequency).factorize(sort=True)
    merged_indices = _merge_small_periods(np.bincount(period_indices))
    if not merged_indices.any():
        return None
    row_periods = np.full(len(dates), -1)
    row_periods[is_dated] = merged_indices[period_indices]
    first_indices = np.unique(merged_indices, return_index=True)[1]
    last_indices = np.append(first_indices[1:], len(periods)) - 1
    first_names = periods[first_indices].asfreq("D", "start").strftime(_NAME_FORMATS[frequency])
    last_names = periods[last_indices].asfreq("D", "end").strftime(_NAME_FORMATS[frequency])
    names = [
        first if first == last else f"{first} to {last}" for first, last in zip(first_names, last_names, strict=True)
    ]
    return Periods(row_periods, periods[first_indices].to_timestamp().to_numpy("datetime64[s]"), names)
