"""Each output row has its input row's unchanged cells and that row's result, for every input and output format."""

import csv
import datetime
import decimal
import json
import re
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import kw2v
from kw2v.corpus.rows import RowReader
from kw2v.files.reading.dataframes import read_dataframe, to_dataframe
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.writing.table_writer import append_results, escape_formula, to_json_records, write_table

SEPARATORS = {".csv": ",", ".tsv": "\t"}
EASILY_ALTERED_CELLS = [
    *("+4915000000000", "1.10", "12E3", "007", "-1234567890123456701", "TRUE", "NA", "null", "2024-01-31", "1,5"),
    *("@user", "- item", " padded ", "a\r\nb", "_x000D_", "<r>x</r>", "http://a.example", "{x}", ""),
]
CELL_STRATEGIES = [
    st.sampled_from(EASILY_ALTERED_CELLS) | st.text("ab é中'\",;|\t\n", max_size=8),
    st.none() | st.integers(-(2**63), 2**63 - 1),
    st.none() | st.integers(-1000, 1000),
    st.none()
    | st.integers(-(10**6), 10**6).map(lambda number: number / 1000 + 0.0005).map(lambda number: round(number, 4)),
    st.none() | st.booleans(),
]


@st.composite
def generate_columns(draw):
    row_count = draw(st.integers(1, 6))
    names = draw(st.lists(st.sampled_from(["result", "result_input", "code", "größe", "a b"]), unique=True, max_size=4))
    columns = {"id": [f"r{index}" for index in range(row_count)]}
    columns["text"] = [f"this is row r{index}" for index in range(row_count)]
    for name in names:
        columns[name] = draw(st.lists(draw(st.sampled_from(CELL_STRATEGIES)), min_size=row_count, max_size=row_count))
    return columns


def format_as_text(value):
    return "" if value is None else str(value)


def write_input(columns, input_format, directory):
    """Write `columns` as `input_format`. Return the path or DataFrame, and the cell values that the format stores."""
    path = directory / f"input.{input_format}"
    table = pa.table(columns)
    if path.suffix in SEPARATORS:
        columns = {name: list(map(format_as_text, cells)) for name, cells in columns.items()}
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=SEPARATORS[path.suffix]).writerows(
                [columns, *zip(*columns.values(), strict=True)]
            )
    elif input_format == "xlsx":
        # Excel has no long integers or empty strings, and xlsxwriter interprets <r> as markup.
        columns = {
            name: [
                str(cell)
                if any(type(value) is int and abs(value) > 1000 for value in cells) and cell is not None
                else cell
                for cell in (None if cell in ("", "<r>x</r>") else cell for cell in cells)
            ]
            for name, cells in columns.items()
        }
        with xlsxwriter.Workbook(path, {"strings_to_urls": False}) as workbook:
            sheet = workbook.add_worksheet()
            for index, (name, cells) in enumerate(columns.items()):
                sheet.write_column(0, index, [name, *cells])
    elif input_format == "json":
        path.write_text(json.dumps(table.to_pylist()))
    elif input_format == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif input_format == "parquet":
        pq.write_table(table, path)
    elif input_format == "dataset":
        path.mkdir()
        for index in range(len(table)):
            pq.write_table(table.slice(index, 1), path / f"part-{index}.parquet")
        (path / "_SUCCESS").touch()
    else:
        frames = {"arrow": table, "polars": pl.from_arrow(table), "pandas": pd.DataFrame(columns, dtype=object)}
        return frames[input_format], columns
    return path, columns


def read_output(path):
    """Return the columns of the table at `path`, read without kw2v's reader."""
    if path.suffix == ".parquet":
        return pl.read_parquet(path).to_dict(as_series=False)
    if path.suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(path).active.values)
    else:
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file, delimiter=SEPARATORS[path.suffix]))
    assert len(set(rows[0])) == len(rows[0])
    return {name: list(cells) for name, *cells in zip(*rows, strict=True)}


def unescape_excel(cell):
    """Decode Excel's _x000D_ escape for a carriage return, which openpyxl does not decode."""
    return re.sub("_x000D_(?=\n)", "\r", cell) if isinstance(cell, str) else cell


@pytest.mark.parametrize(
    "input_format", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet", "dataset", "arrow", "pandas", "polars"]
)
@settings(max_examples=20)
@given(columns=generate_columns())
def test_output_rows_preserve_input_cells(input_format, columns):
    with tempfile.TemporaryDirectory() as directory:
        input_data, columns = write_input(columns, input_format, Path(directory))
        tables = [
            append_results(rows, {"result": [text.split()[-1] for text in documents.to_pylist()]})
            for rows, documents, _ in RowReader(input_data, ReadOptions(columns=("text",)))
        ]
        for suffix in (".csv", ".tsv", ".parquet", ".xlsx"):
            path = Path(directory, f"output{suffix}")
            assert write_table(tables, path) == len(columns["id"])
            output = read_output(path)
            assert output.pop("result") == columns["id"]
            for (name, expected), (output_name, cells) in zip(columns.items(), output.items(), strict=True):
                assert output_name == name or (name == "result" and output_name.startswith("result_input"))
                if suffix == ".parquet":
                    assert list(map(repr, cells)) == list(map(repr, expected))
                    continue
                assert [format_as_text(unescape_excel(cell)) for cell in cells] == list(map(format_as_text, expected))
                if suffix == ".xlsx":
                    pairs = zip(cells, expected, strict=True)
                    assert all(
                        isinstance(cell, str) for cell, original in pairs if original and isinstance(original, str)
                    )


def test_excel_uses_text_only_for_values_that_it_would_alter(tmp_path):
    time = datetime.datetime(2024, 7, 1, 9, 30)
    row = {
        "local": time,
        "day": time.date(),
        "count": 7,
        "price": decimal.Decimal("1.25"),
        "zoned": time.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        "id": 1234567890123456789,
        "float_id": 1234567890123456768.0,
        "tags": ["a b", "c"],
        "formula": "{=1+1}",
    }
    write_table(pa.Table.from_pylist([row]), tmp_path / "o.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "o.xlsx").active[2]
    assert [cell.value for cell in cells] == [
        *(time, datetime.datetime(2024, 7, 1), 7, "1.25"),
        *("2024-07-01 09:30:00+02:00", "1234567890123456789", "1.2345678901234568e+18", '["a b", "c"]', "{=1+1}"),
    ]
    assert cells[-1].data_type == "s"


def test_failed_excel_write_leaves_no_file(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tempfile, "mkstemp", lambda *_, **__: pytest.fail("Rows were written to a temporary file."))
    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(kw2v.Kw2vError, match="No space left"):
        write_table(pa.table({"text": ["private"]}), tmp_path / "o.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["x" * 40_000, "😀" * 20_000], ids=["ascii", "emoji"])
def test_long_excel_cell_error_names_the_limit(text, tmp_path):
    with pytest.raises(kw2v.Kw2vError, match="32,767 characters per cell, got 40,000 in row 2, column 1"):
        write_table(pa.table({"text": ["short", text]}), tmp_path / "o.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "=A1", " \t=cmd", "@SUM(A1:A2)", '+HYPERLINK("x")', "-LOG10(5)", "+ SUM (1)", "-2+3", "+1*2", "+A1"),
        *("-2+3+cmd|' /C calc'!A0", "@cmd|x! A0", "+'[book]sheet'!A1", "-$B$2*2", '+"a"&"b"', "@a WEBSERVICE(A1)"),
    ],
)
def test_executable_text_is_escaped(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize(
    "text",
    [
        *("@user0", "@shop thanks! it works (mostly)", "- a list item", "-3.5%", "+49 151 0000", "+1-555-0100"),
        *("+1 (555) 0100", "-", "=", "a=SUM(1)", "-1e+5", "+1 for this", "--- quoted"),
    ],
)
def test_other_text_is_not_escaped(text):
    assert escape_formula(text) == text


def test_result_names_never_collide():
    rows = pa.Table.from_arrays([pa.array([index]) for index in range(5)], ["score", "score_input", "row", "a", "a"])
    table = append_results(rows, {"score": np.array([np.nan]), "topic": np.ma.array([1], mask=True)}, ["row"])
    expected = {"score_input_2": 0, "score_input": 1, "row_input": 2, "a": 3, "a_2": 4, "score": None, "topic": None}
    assert to_json_records(table) == [expected]


def test_named_index_is_written_first_and_takes_precedence_on_name_collision(tmp_path):
    write_table(pd.DataFrame({"row": ["R5"]}, pd.Index([3], name="row")), tmp_path / "o.parquet")
    assert read_output(tmp_path / "o.parquet") == {"row": [3], "row_input": ["R5"]}


def test_interval_categories_are_read_as_text():
    frame = pd.DataFrame({"text": ["one two three", "four five six"], "band": pd.cut([1, 3], [0, 2, 4])})
    assert next(iter(RowReader(frame))).rows["band"].to_pylist() == ["(0, 2]", "(2, 4]"]


def test_dataframe_keeps_its_dtypes():
    frame = pd.DataFrame(
        {
            "text": ["one two three", "four five six"],
            "id": pd.array([2**63 - 1, None], "Int64"),
            "time": pd.date_range("2024-01-31", periods=2, tz="Asia/Tokyo"),
            "shop": pd.Categorical(["a", "b"]),
            "weight": np.float32([0.1, np.nan]),
        }
    )
    pd.testing.assert_frame_equal(to_dataframe(next(iter(RowReader(frame))).rows), frame)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_arrow_types_without_an_equivalent_are_written_as_text(suffix, tmp_path):
    columns = {
        "category": pa.array(["a"]).dictionary_encode(),
        "struct": pa.array([{"key": 1}]),
        "map": pa.array([[("key", 1)]], pa.map_(pa.string(), pa.int8())),
        "time": pa.array([datetime.time(9, 30)]),
        "view": pa.array(["b"], pa.string_view()),
        "views": pa.array([["c"]], pa.list_(pa.string_view())),
    }
    vectors = pa.array([[0.5, 1.0]], pa.list_(pa.float32(), 2))
    write_table(
        append_results(next(read_dataframe(pa.table(columns)).iter_batches()), {"vector": vectors}),
        tmp_path / f"o{suffix}",
    )
    expected = ["a", '{"key": 1}', '[["key", 1]]', "09:30:00", "b", '["c"]', "[0.5, 1.0]"]
    assert list(read_output(tmp_path / f"o{suffix}").values()) == [[cell] for cell in expected]
