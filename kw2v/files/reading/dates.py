"""Parsing of dates and times. An ambiguous day order raises an error; an ambiguous zone gives a range of offsets."""

import calendar
import contextlib
import re
import zoneinfo
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from kw2v.arrays import BoolArray, IntArray
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import DATE_NAMES, get_last_word, normalize_column_name
from kw2v.files.reading.numbers import LocationFormatter, normalize_cell
from kw2v.files.reading.tables import InputTable

# The IANA zones that each abbreviation may denote, the most frequent first. For example, "EST" may mean New York's
# local time or the fixed offset UTC-5. Etc/GMT names have an inverted sign: Etc/GMT+5 is UTC-5.
TIME_ZONES: dict[str, tuple[str, ...]] = {
    abbreviation: tuple(zones.split())
    for abbreviations, zones in {
        "ET": "America/New_York",
        "EST": "America/New_York Etc/GMT+5",
        "EDT": "America/New_York Etc/GMT+4",
        "CT": "America/Chicago",
        "CST": "America/Chicago Etc/GMT+6 Asia/Shanghai",
        "CDT": "America/Chicago Etc/GMT+5",
        "MT": "America/Denver",
        "MST": "America/Denver Etc/GMT+7",
        "MDT": "America/Denver Etc/GMT+6",
        "PT": "America/Los_Angeles",
        "PST": "America/Los_Angeles Etc/GMT+8",
        "PDT": "America/Los_Angeles Etc/GMT+7",
        "BST": "Europe/London Etc/GMT-1",
        "CET": "Europe/Berlin Etc/GMT-1",
        "CEST": "Europe/Berlin Etc/GMT-2",
        "HKT SGT": "Asia/Hong_Kong",
        "JST KST": "Asia/Tokyo",
        "AEST": "Australia/Sydney Etc/GMT-10",
        "AEDT": "Australia/Sydney Etc/GMT-11",
        "IST": "Asia/Kolkata Etc/GMT-2 Etc/GMT-1",  # India, Israel and Ireland.
    }.items()
    for abbreviation in abbreviations.split()
}
_NUMERIC_DATE = re.compile(r"(?<![\d:/.+-])(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)")
_COMPACT_DATE = re.compile(r"(?:1[5-9]|20)\d\d(?:\d{4}(?:\d{4}|\d{6})?)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_DATE_LENGTH = 80
_NUMERIC_DATE_NAMES = (*DATE_NAMES, "year", "month", "yearmonth", "period", "at", "utc")
_BIRTH_NAME = re.compile(
    r"birth|(?:(?<![a-z])born|d\.?o\.?b|bday)(?![a-z])|geburt|naissance|nacimiento|nasc|рожд", re.I
)
# dateutil drops or inverts an offset that follows a zone's name, as in "UTC -05:00" or "EST-0500".
_NAMED_OFFSET = re.compile(rf"\(?(?<![A-Z])(?:UTC|GMT|{'|'.join(TIME_ZONES)}) ?([-+][\d:]+)\)?")

type _Interval = tuple[datetime, int]  # The start, and the length in days: 0 if the cell has a time of day.


class AmbiguousDateError(Kw2vError):
    """Every date of a column is valid with either the day or the month first."""


class Timestamps(NamedTuple):
    """A column of parsed dates. A cell's latest possible instant is `local_times + durations - utc_offsets`."""

    # Local time as written, at a resolution of seconds; NaT if the cell is not a date.
    local_times: NDArray[np.datetime64]
    utc_offsets: NDArray[np.timedelta64]  # The smallest offset that the cell's zone may denote; NaT without a zone.
    max_utc_offsets: NDArray[np.timedelta64]
    durations: NDArray[np.timedelta64]  # 0 if the cell has a time of day, else the length of its day, month or year.

    @property
    def days(self) -> NDArray[np.datetime64]:
        return self.local_times.astype("datetime64[D]")

    @property
    def has_time(self) -> BoolArray:
        return self.durations == np.timedelta64(0, "s")

    def take(self, indices: Sequence[int] | IntArray | BoolArray) -> Timestamps:
        return Timestamps._make(values[indices] for values in self)


class _ParserInfo(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Return the latest year with these two digits that is at most 10 years ahead. dateutil's own limit is 50."""
        latest_year = datetime.now().year + 10
        return year if century_specified or year > 99 else latest_year - (latest_year - year) % 100


_PARSER_INFO = _ParserInfo()


def _resolve_zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Return the `tzinfo` for dateutil. For an abbreviation, return a placeholder that `_get_offsets` resolves."""
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name and name not in TIME_ZONES:
        raise ValueError(name)
    return timezone(timedelta(0), name) if name else None


def _get_offsets(start: datetime) -> list[timedelta]:
    """Return each UTC offset that `start` may have. `fold` covers the repeated hour at the end of summer time."""
    zones = TIME_ZONES.get(start.tzname() or "", ())
    candidates = [start.replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=fold) for zone in zones for fold in (0, 1)]
    return [offset for candidate in candidates or [start] if (offset := candidate.utcoffset()) is not None]


def _parse_serial(digits: str) -> _Interval:
    """Parse a spreadsheet's day number, or a Unix time in seconds, milliseconds, microseconds or nanoseconds."""
    digit_count = len(digits.partition(".")[0])
    if digit_count == 5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(digits) * 86400)), int(float(digits).is_integer())
    if digit_count < 9:
        raise ValueError(digits)
    return _UNIX_EPOCH + timedelta(seconds=float(digits) / 1000 ** ((digit_count - 9) // 3)), 0


def _parse_free_form(text: str) -> _Interval:
    """Parse `text` with dateutil. Raises KeyError if a more significant field is missing, as in "March 3"."""
    # dateutil takes missing fields from `default`, so two different defaults reveal which fields the text has.
    start, alternative_start = (
        parser.parse(_NAMED_OFFSET.sub(r"\1", text), _PARSER_INFO, default=default, tzinfos=_resolve_zone)
        for default in (datetime(1, 1, 1), datetime(3, 3, 3, 3))
    )
    day_counts = {
        "ymdh": 0,
        "ymd": 1,
        "ym": calendar.monthrange(start.year, start.month)[1],
        "y": 365 + calendar.isleap(start.year),
    }
    fields = [
        name[0] for name in ("year", "month", "day", "hour") if getattr(start, name) == getattr(alternative_start, name)
    ]
    return start, day_counts["".join(fields)]


def _parse_cell(cell: str, order: str, allow_periods: bool) -> _Interval | None:
    """Parse `cell`, or return None. `order`, such as "dmy", is the field order of dates such as 01/02/03."""
    if len(cell) >= _MAX_DATE_LENGTH:
        return None
    text = re.sub(r"(?<=\d)[年月] ?", "-", normalize_cell(cell)).replace("日", " ").removesuffix(".0").rstrip("- ")
    if match := _NUMERIC_DATE.search(text):
        year, month, day = (match[1 + order.index(field)] for field in "ymd")
        if len(year) == 1 or len(day) > 2 or int(month) > 12:  # dateutil would swap an invalid month with the day.
            return None
        text = text.replace(match[0], f"{_PARSER_INFO.convertyear(int(year))}-{month:0>2}-{day:0>2}", 1)
    with contextlib.suppress(ValueError, OverflowError, KeyError):
        if re.fullmatch(r"\d+(?:[.,]\d+)?", text) and not _COMPACT_DATE.fullmatch(text):
            return _parse_serial(text.replace(",", "."))
        with contextlib.suppress(ValueError):  # ISO 8601 parses a hundred times faster than with dateutil.
            iso_text = f"{text[:8]}T{text[8:]}" if text.isdigit() and len(text) > 8 else text
            return datetime.fromisoformat(iso_text), int(len(text) <= len("2024-01-31"))
        interval = _parse_free_form(text)
        return interval if allow_periods or interval[1] <= 1 else None
    return None


def _parse_column(cells: Sequence[str], order: str, allow_periods: bool) -> Timestamps:
    unique_indices = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    intervals = [_parse_cell(cell, order, allow_periods) for cell in unique_indices]
    offsets = [_get_offsets(interval[0]) if interval else [] for interval in intervals]
    timestamps = Timestamps(
        np.array([interval and interval[0].replace(tzinfo=None) for interval in intervals], "datetime64[s]"),
        np.array([min(candidates, default=None) for candidates in offsets], "timedelta64[s]"),
        np.array([max(candidates, default=None) for candidates in offsets], "timedelta64[s]"),
        np.array([interval and interval[1] * 86400 for interval in intervals], "timedelta64[s]"),
    )
    return timestamps.take([unique_indices[cell] for cell in cells])


def _is_monotonic(timestamps: Timestamps) -> bool:
    steps = np.diff(timestamps.days[~np.isnat(timestamps.days)]).astype(int)
    return bool((steps >= 0).all() or (steps <= 0).all())


def parse_timestamps(
    cells: Sequence[str],
    format_location: LocationFormatter,
    day_first: bool | None = None,
    *,
    allow_periods: bool = False,
) -> Timestamps:
    """Parse `cells` as dates. With `allow_periods`, also accept years and months, such as 2024 and 2024-01.

    If `day_first` is None, infer the field order of dates such as 01/02/2024, or raise `AmbiguousDateError`.
    """
    orders = {None: ["dmy", "mdy", "ymd"], True: ["dmy"], False: ["mdy"]}[day_first]
    if not any(map(_NUMERIC_DATE.search, set(cells))):
        return _parse_column(cells, orders[0], allow_periods)
    parses = {order: _parse_column(cells, order, allow_periods) for order in orders}
    error_counts = {order: np.isnat(parse.local_times).sum() for order, parse in parses.items()}
    best_orders = [order for order in orders if error_counts[order] == min(error_counts.values())]
    # Most dates with a two-digit year also parse year-first, so prefer the orders that give a sorted column.
    if "ymd" in best_orders:
        best_orders = [order for order in best_orders if _is_monotonic(parses[order])] or best_orders
    timestamps, *alternatives = (parses[order] for order in best_orders)
    for alternative in alternatives:
        is_different = np.abs(timestamps.local_times - alternative.local_times) > np.timedelta64(0, "s")
        if is_different.any():
            row_index = int(is_different.argmax())
            raise AmbiguousDateError(
                f"{format_location(row_index)}: {format_value(cells[row_index])} is ambiguous, as are all the dates. "
                "Add `day_first=True` or `day_first=False`."
            )
    return timestamps


def _contains_dates(table: InputTable, index: int, allow_periods: bool) -> bool:
    name = table.column_names[index]
    sample = table.get_sample(index)[:30]
    # A cell of only digits counts as a date only if the column's name indicates dates.
    allow_numbers = not {get_last_word(name), normalize_column_name(name)}.isdisjoint(_NUMERIC_DATE_NAMES)
    cells = (cell for cell in sample if allow_numbers or not cell.replace(".", "", 1).isdigit())
    date_count = sum(any(_parse_cell(cell, order, allow_periods) for order in ("dmy", "mdy")) for cell in cells)
    return date_count > len(sample) / 2 and not _BIRTH_NAME.search(name)


def find_date_column(table: InputTable, allow_periods: bool = False) -> int | None:
    """Return the index of a visible column that contains mostly dates, or None. A date of birth never qualifies.

    A name in `DATE_NAMES` has priority. With `allow_periods`, fall back to a column of years or months.
    """
    indices = (
        index
        for include_periods in dict.fromkeys((False, allow_periods))
        for index in [*(table.find_column([name]) for name in DATE_NAMES), *table.visible_indices]
        if index is not None and index in table.visible_indices and _contains_dates(table, index, include_periods)
    )
    return next(indices, None)
