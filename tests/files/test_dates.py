"""Dates, periods and time zones."""

import numpy as np
import pandas as pd
import pytest

from kw2v.corpus.rows import RowReader
from kw2v.files.reading.dataframes import read_dataframe
from kw2v.files.reading.dates import AmbiguousDateError, find_date_column, parse_timestamps


@pytest.mark.parametrize(
    ("cell", "start", "day_count"),
    [
        ("2024-01-31", "2024-01-31", 1),
        ("20240131", "2024-01-31", 1),
        ("Jan 31, 2024", "2024-01-31", 1),
        ("01-Jan-74", "1974-01-01", 1),
        ("31/01/62", "1962-01-31", 1),
        ("31-Jan-24", "2024-01-31", 1),
        ("45322", "2024-01-31", 1),
        ("2024年1月31日", "2024-01-31", 1),
        ("2024-01-31 00:00", "2024-01-31", 0),
        ("Jan 31, 2024 3pm", "2024-01-31T15:00", 0),
        ("202401311530", "2024-01-31T15:30", 0),
        ("1706715000000", "2024-01-31T15:30", 0),
        ("2024-02", "2024-02-01", 29),
        ("02/2024", "2024-02-01", 29),
        ("March 2024", "2024-03-01", 31),
        ("2024年3月", "2024-03-01", 31),
        ("2023", "2023-01-01", 365),
    ],
)
def test_cell_gives_its_start_and_duration(cell, start, day_count):
    timestamps = parse_timestamps([cell], str, allow_periods=True)
    assert (timestamps.local_times[0], timestamps.durations[0]) == (
        np.datetime64(start),
        np.timedelta64(day_count, "D"),
    )
    assert np.isnat(parse_timestamps([cell], str).local_times[0]) == (day_count > 1)


@pytest.mark.parametrize("cell", ["", "March", "March 3", "12", "10:30", "2024-01-31 10:00 XYZ", "2024-13"])
def test_incomplete_date_parses_as_nat(cell):
    assert np.isnat(parse_timestamps([cell], str, allow_periods=True).local_times[0])


@pytest.mark.parametrize(
    ("cell", "min_hours", "max_hours"),
    [
        ("2024-07-01 16:30 EST", -5, -4),
        ("2024-01-15 16:30 EST", -5, -5),
        ("2024-07-01 16:30 ET", -4, -4),
        ("2024-11-03 01:30 ET", -5, -4),
        ("2024-07-01 16:30 IST", 1, 5.5),
        ("2024-07-01 16:30 GMT+2", 2, 2),
        *((f"2024-01-03 15:30 {zone}", -5, -5) for zone in ("UTC -05:00", "GMT -0500", "EST-0500", "(UTC-05:00)")),
        ("Jul 1 2024 16:30 UTC", 0, 0),
        ("2024-07-01T16:30:00-03:00", -3, -3),
    ],
)
def test_zone_gives_its_range_of_offsets(cell, min_hours, max_hours):
    timestamps = parse_timestamps([cell], str)
    offsets = np.concatenate([timestamps.utc_offsets, timestamps.max_utc_offsets])
    assert (offsets / np.timedelta64(1, "h")).tolist() == [min_hours, max_hours]


def test_day_order_is_inferred_or_refused():
    assert str(parse_timestamps(["01/02/2024", "13/02/2024"], str).days[0]) == "2024-02-01"
    assert str(parse_timestamps(["01/02/2024"], str, day_first=False).days[0]) == "2024-01-02"
    with pytest.raises(AmbiguousDateError, match="'01/02/2024' is ambiguous"):
        parse_timestamps(["01/01/2024", "01/02/2024"], str)


def test_period_column_is_used_only_without_a_date_column():
    frame = pd.DataFrame({"views": [2018, 2019], "Year": [2018, 2019], "posted": ["2018-05-01", "2019-06-01"]})
    assert find_date_column(read_dataframe(frame), allow_periods=True) == 2
    assert find_date_column(read_dataframe(frame.iloc[:, :2]), allow_periods=True) == 1
    assert find_date_column(read_dataframe(frame.iloc[:, :2])) is None


@pytest.mark.parametrize(
    "columns",
    [
        {"Submitted": "2024-03-05", "Time": "17:37"},
        {"time": 18, "opened_on": "5 March 2024"},
        {"date_of_birth": "1980-01-01", "customerDOB": "1980-01-01", "opened": "2024-03-05"},
        {"year": 2024, "month": 3, "day": 5},
    ],
)
def test_each_file_uses_its_column_that_parses_as_dates(columns, tmp_path):
    pd.DataFrame({"text": ["one two three"], "created": "2023-12-31"}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"text": ["one two three"], **columns}).to_csv(tmp_path / "b.csv", index=False)
    cells = [cell for batch in RowReader(tmp_path) for cell in batch.dates.to_pylist()]
    assert parse_timestamps(cells, str).days.astype(str).tolist() == ["2023-12-31", "2024-03-05"]
