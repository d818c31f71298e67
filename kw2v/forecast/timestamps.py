"""Reads each row's timestamp, whose date, time and time zone may be in separate columns or in a header."""

import contextlib
import datetime
import re
import zoneinfo
from collections.abc import Collection, Sequence

import numpy as np

from kw2v.arrays import BoolArray
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import DATE_NAMES, normalize_column_name
from kw2v.files.reading.dates import TIME_ZONES, Timestamps, find_date_column, parse_timestamps
from kw2v.files.reading.records import Records
from kw2v.files.reading.tables import InputTable

_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d| ?[ap]\.?m)", re.IGNORECASE)
_ZONE_COLUMN_NAMES = ("timezone", "tz", "utcoffset")
# Matches the zone in headers such as created_utc, createdUtc, "Time (ET)", "date UTC-5" and "Time (Asia/Tokyo)".
_HEADER_ZONE = re.compile(
    r"(?:Africa|America|Asia|Australia|Europe|Pacific|US)/\w+"
    r"|(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    rf"(?i:(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?|{'|'.join(TIME_ZONES)})(?![a-z])"
)


def _get_names_without_zones(table: InputTable) -> list[str]:
    return [normalize_column_name(re.sub(r"\(.*\)", "", _HEADER_ZONE.sub("", name))) for name in table.column_names]


def require_date_column(table: InputTable) -> int:
    if "date" in (names := _get_names_without_zones(table)):
        return names.index("date")
    # A named column whose cells are invalid is returned too, so that the error shows a cell.
    if (column_index := find_date_column(table)) is None and (column_index := table.find_column(DATE_NAMES)) is None:
        raise Kw2vError(f"{table.name} has no column of dates among {table.format_columns()}. Name its header Date.")
    return column_index


def make_date_error(records: Records, column_index: int, is_invalid: BoolArray) -> Kw2vError:
    """Return the error for the first row that `is_invalid` marks."""
    row_index = int(is_invalid.argmax())
    cell = format_value(records.get_strings(column_index)[row_index])
    return Kw2vError(f"{records.format_location(row_index)}: expected a date such as 2024-01-31, got {cell}.")


def _merge_timestamps(mask: BoolArray, if_true: Timestamps, if_false: Timestamps) -> Timestamps:
    return Timestamps(*(np.where(mask, *fields) for fields in zip(if_true, if_false, strict=True)))


def _format_with_zone(local_time: datetime.datetime | None, zone: str) -> str:
    if local_time and "/" in zone:
        with contextlib.suppress(ValueError, KeyError, OSError):
            # fold=1 selects the later instant in the hour that repeats when daylight saving time ends.
            return local_time.replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=1).isoformat()
    return f"{local_time} {zone.upper().replace(' ', '')}"


def _parse_column(records: Records, column_index: int, cells: Sequence[str], day_first: bool | None) -> Timestamps:
    """Parse `cells`. A time without a zone uses the zone in the column's header, or else in a time zone column."""
    timestamps = parse_timestamps(cells, records.format_location, day_first)
    if header_zone := _HEADER_ZONE.search(records.table.column_names[column_index]):
        zones = [header_zone[0]] * len(cells)
    elif (zone_index := records.table.find_column(_ZONE_COLUMN_NAMES)) is not None:
        zones = records.get_strings(zone_index)
    else:
        return timestamps
    zoned_cells = list(map(_format_with_zone, timestamps.local_times.tolist(), zones, strict=True))
    zoned = parse_timestamps(zoned_cells, records.format_location)
    needs_zone = (timestamps.local_times > timestamps.days) & np.isnat(timestamps.utc_offsets)
    if (is_unknown := needs_zone & np.isnat(zoned.local_times)).any():
        row_index = int(is_unknown.argmax())
        raise Kw2vError(
            f"{records.format_location(row_index)}: expected a time zone such as UTC, -05:00 or America/New_York, "
            f"got {format_value(zones[row_index])}."
        )
    return _merge_timestamps(needs_zone, zoned, timestamps)


def read_timestamps(
    records: Records, date_index: int, day_first: bool | None, time_names: Collection[str] = ("time",)
) -> Timestamps:
    """Parse the column `date_index`. If it has no times, take them from a column named in `time_names`."""
    dates = _parse_column(records, date_index, records.get_strings(date_index), day_first)
    if (dates.local_times > dates.days).any():
        return dates
    for time_index, name in enumerate(_get_names_without_zones(records.table)):
        if time_index == date_index or name not in time_names:
            continue
        cells = records.get_strings(time_index)
        joined_cells = [
            f"{day} {cell}" if _TIME_OF_DAY.match(cell) else cell for day, cell in zip(dates.days, cells, strict=True)
        ]
        times = _parse_column(records, time_index, joined_cells, day_first)
        # Ignore a timestamp that is over a day from the row's date, such as a download time.
        is_used = (times.local_times > times.days) & (np.abs(times.days - dates.days) <= np.timedelta64(1, "D"))
        if is_used.any():
            # A zone in the date column's header also applies to the time column.
            merged = _merge_timestamps(is_used, times, dates)
            if np.isnat(merged.utc_offsets).all():
                return _parse_column(records, date_index, merged.local_times.astype(str).tolist(), None)
            return merged
    return dates
