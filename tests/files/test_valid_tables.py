"""A table that another library wrote is read back cell for cell."""

import csv
import random

import openpyxl
import pandas as pd
import polars as pl
import pytest
from samples import write_input_file

import kw2v
from kw2v.files.arrow_columns import to_strings
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.readers import InputReader

WORDS = ["text", "label", "id", "date", "review", "remark", "Hello", "John", "NA", "null", "größe", "中文"]
NUMBERS = ["0", "1", "010", "2023", "1.50", "1,200", "2024-01-31"]
PUNCTUATION = [",", ", ", ";", "\t", "|", "@", '"', "'", "\n", " ", "#", ":"]
SENTENCES = ["thanks for the help", "the food was very good indeed", "it broke in a week", "never going back there"]


def generate_cell(rng):
    start = rng.choice(rng.choice([WORDS, NUMBERS, PUNCTUATION, SENTENCES]))
    return start + "".join(rng.choices(WORDS + NUMBERS + PUNCTUATION * 2, k=rng.choice([0, 0, 2, 5])))


def write_with_pandas(path, names, rows, separator):
    pd.DataFrame(rows, columns=names).to_csv(path, index=False, sep=separator)


def write_with_polars(path, names, rows, separator):
    pl.DataFrame(rows, schema=names, orient="row").write_csv(path, separator=separator)


def write_with_csv(path, names, rows, separator):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([names, *rows])


def write_with_openpyxl(path, names, rows, separator):
    workbook = openpyxl.Workbook()
    for row in (names, *rows):
        workbook.active.append(row)
    workbook.save(path)


def read_grid(path, **keywords):
    """Return the header of `path`, if it has one, and its rows."""
    (table,) = InputReader(path, ReadOptions.from_keywords(**keywords))
    columns = ([to_strings(column).to_pylist() for column in batch.columns] for batch in table.iter_batches())
    rows = [list(row) for batch_columns in columns for row in zip(*batch_columns, strict=True)]
    return [table.column_names] * table.has_header + rows


def generate_tables(write, directory, count, has_random_names):
    """Write `count` random tables with `write`, and yield the path, the separator and the cells of each."""
    for seed in range(count):
        rng = random.Random(f"{write.__name__} {seed}")
        width = rng.randint(1, 5)
        names = [rng.choice(["text", "body", "review_text"]), *rng.sample(WORDS[1:] + NUMBERS, width - 1)]
        if has_random_names:
            names = list(dict.fromkeys(name for _ in range(20) if (name := generate_cell(rng)).strip()))[:width]
        rows = [[generate_cell(rng) * (rng.random() > 0.1) for _ in names] for _ in range(rng.choice([1, 3, 25]))]
        if write is write_with_openpyxl:  # openpyxl omits the attribute that preserves a cell of only white space.
            rows = [[cell * bool(cell.strip()) for cell in row] for row in rows]
        rows[-1][0] = "last"  # A spreadsheet stores no trailing empty rows.
        separator = rng.choice(",,;\t|") if width > 1 else ","
        suffix = ".xlsx" if write is write_with_openpyxl else ".tsv" if separator == "\t" else ".csv"
        write(directory / f"table{suffix}", names, rows, separator)
        yield directory / f"table{suffix}", separator, [names, *rows]


WRITER_COUNTS = [(write_with_pandas, 80), (write_with_polars, 80), (write_with_csv, 80), (write_with_openpyxl, 20)]


@pytest.mark.parametrize(("write", "count"), WRITER_COUNTS)
def test_any_table_is_read_exactly_with_stated_options(write, count, tmp_path):
    for path, separator, cells in generate_tables(write, tmp_path, count, has_random_names=True):
        assert read_grid(path, separator=separator, header=True) == cells
        assert read_grid(path, separator=separator, header=False) == cells
        (table,) = InputReader(path, ReadOptions(separator=separator, header=True))
        assert table.row_count == len(cells) - 1


@pytest.mark.parametrize("has_random_names", [False, True])
@pytest.mark.parametrize(("write", "count"), WRITER_COUNTS)
def test_table_is_read_exactly_or_refused_as_ambiguous(write, count, has_random_names, tmp_path):
    refusal_count = 0
    for path, _, cells in generate_tables(write, tmp_path, count, has_random_names):
        try:
            assert read_grid(path) == cells
            # Names that are drawn like the cells are indistinguishable from a first row of data.
            assert has_random_names or next(iter(InputReader(path))).has_header
        except kw2v.Kw2vError as error:
            assert "`header=True` or `header=False`" in str(error) or "Choose with `separator`" in str(error)
            refusal_count += 1
    assert has_random_names or refusal_count <= 0.1 * count


ROWS = "".join(f"{sentence},{index}\n" for index, sentence in enumerate(SENTENCES * 2))


@pytest.mark.parametrize(
    ("content", "has_header"),
    [
        (f"remark,2023\n{ROWS}", True),
        (f"Kommentar,Punkte\n{ROWS}", True),
        (f"What did you think of it?,Points\n{ROWS}", True),
        (f"0,1\n{ROWS}", True),
        (f"text,score\npending review,unknown\n{ROWS}", True),
        (f"text,label\n{ROWS}text,label\n", True),
        (ROWS, False),
        (f"a first row without a number,\n{ROWS}", False),
    ],
)
def test_header_is_detected(content, has_header, tmp_path):
    (table,) = InputReader(write_input_file(tmp_path, content))
    assert (table.has_header, table.row_count) == (has_header, content.count("\n") - has_header)


@pytest.mark.parametrize(
    ("name", "content", "message", "keywords", "row_count"),
    [
        ("a.csv", "great\n" + "\n".join(SENTENCES), "'great', could be column names or data", {"header": False}, 5),
        ("a.csv", f"Thanks,7\n{ROWS}", "column names or data", {"header": False}, 9),
        ("a.csv", "one two three four;1,5\n" * 4, "either ',' or ';'", {"separator": ";"}, 4),
        ("a.tsv", 'text\tid\n"a\t1\n' + "b\t2\n" * 20 + 'c"\t3\n', "line 2: a quote starts", {"separator": "tab"}, 1),
    ],
)
def test_ambiguity_is_refused_until_an_option_settles_it(name, content, message, keywords, row_count, tmp_path):
    path = write_input_file(tmp_path, content, name)
    with pytest.raises(kw2v.Kw2vError, match=message):
        read_grid(path)
    assert next(iter(InputReader(path, ReadOptions.from_keywords(**keywords)))).row_count == row_count


def test_short_table_without_a_suffix_is_recognized_by_its_header(tmp_path):
    assert read_grid(write_input_file(tmp_path, "text|id\ngood|1\n", "table")) == [["text", "id"], ["good", "1"]]


def test_quotes_are_literal_in_a_tsv_file_that_has_no_quoting(tmp_path):
    rows = [["text", "label"], *[["three plain words", "0"]] * 5000, ['"Yes" he said', "1"], ['"and so on', "0"]]
    assert read_grid(write_input_file(tmp_path, "\n".join(map("\t".join, rows)), "a.tsv")) == rows


@pytest.mark.parametrize("text", ["see Fig.~{ab~} here", "token +AGEAYgBj- here", "\x1b$B0!\x1b(B"])
def test_valid_utf8_is_utf8(text, tmp_path):
    assert read_grid(write_input_file(tmp_path, "text\n" + "the quick fox\n" * 50 + text))[-1] == [text]


def test_one_cell_of_another_script_is_not_misdecoded(tmp_path):
    (tmp_path / "a.csv").write_text(f"text,name\n{ROWS * 25}the last of them,Иван\n", "cp1251")
    with pytest.raises(kw2v.Kw2vError, match="Specify `encoding`"):
        read_grid(tmp_path / "a.csv")
    assert read_grid(tmp_path / "a.csv", encoding="cp1251")[-1][1] == "Иван"
