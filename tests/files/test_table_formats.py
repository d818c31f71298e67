"""Format-specific structure: partitions, sheets, header rows, record formats, encodings and limits."""

import json
import random
import tarfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from samples import read_document_tokens, run_python, write_input_file

import kw2v
from kw2v.corpus.rows import RowReader
from kw2v.files.arrow_columns import concat_tables
from kw2v.files.paths import find_input_paths, is_path_argument
from kw2v.files.reading import delimited, json_records, tables, text_file
from kw2v.files.reading.columns import select_text_columns
from kw2v.files.reading.dataframes import read_dataframe
from kw2v.files.reading.input_files import list_input_files
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.readers import InputReader

TEXTS = [f"the parcel {index} arrived on time" for index in range(12)]
LABELS = ["good", "bad"] * 6


def read_columns(input_data):
    return concat_tables([batch for table in InputReader(input_data) for batch in table.iter_batches()]).to_pydict()


@pytest.mark.parametrize("is_key_in_files", [False, True])
def test_parquet_partition_key_is_a_column(is_key_in_files, tmp_path):
    for directory, shop in {"shop=a%2Fb": "a/b", "shop=c": "c"}.items():
        (tmp_path / directory).mkdir()
        columns = {"text": [f"sold by {shop}"], **({"shop": [shop]} if is_key_in_files else {})}
        pq.write_table(pa.table(columns), tmp_path / directory / "part.parquet")
    assert read_columns(tmp_path) == {"text": ["sold by a/b", "sold by c"], "shop": ["a/b", "c"]}


@pytest.mark.parametrize("index", [pd.Index(list("abc"), name="sku"), pd.RangeIndex(10, 16, 2, name="sku")])
def test_parquet_index_is_a_column(index, tmp_path):
    pd.DataFrame({"text": TEXTS[:3]}, index).to_parquet(tmp_path / "a.parquet")
    assert read_columns(tmp_path / "a.parquet") == {"text": TEXTS[:3], "sku": list(index)}


def test_parquet_structs_are_flattened(tmp_path):
    rows = [{"post": {"id": 1, "body": "a b"}, "replies": [{"body": "c"}, {"body": "d"}]}, {"replies": []}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    expected = {"post.id": [1, None], "post.body": ["a b", None], "replies.body": [["c", "d"], []]}
    assert read_columns(tmp_path / "a.parquet") == expected


def test_conflicting_json_types_become_text_in_any_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "ROW_BATCH_SIZE", 2)
    rows = [{"a": 1, "b": 2**53 + 1, "c": []}, {"a": None, "b": 0.5}, {"a": "x", "c": [1]}, {"d": True}]
    assert read_columns(write_input_file(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl")) == {
        "a": ["1", None, "x", None],
        "b": ["9007199254740993", "0.5", None, None],
        "c": [[], None, [1], None],
        "d": [None, None, None, True],
    }


def test_json_records_keyed_by_date_keep_their_keys(tmp_path):
    document = {"meta": {"symbol": "X"}, "series": {"2024-01-02": {"close": 1}, "2024-01-03": {"close": 2}}}
    path = write_input_file(tmp_path, json.dumps(document), "a.json")
    assert read_columns(path) == {"key": ["2024-01-02", "2024-01-03"], "close": [1, 2]}


def test_json_token_lists_of_equal_length_are_not_rows(tmp_path):
    token_lists = [["a", "b", "c"], ["b", "c", "d"]]
    assert read_document_tokens(write_input_file(tmp_path, json.dumps(token_lists), "a.json")) == token_lists


def test_hidden_sheet_is_skipped(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["text", *TEXTS[:2]])
        hidden_sheet = workbook.add_worksheet()
        hidden_sheet.write_column(0, 0, ["text", *TEXTS])
        hidden_sheet.hide()
    assert read_columns(tmp_path / "a.xlsx") == {"text": TEXTS[:2]}


def test_hidden_column_is_listed_and_never_selected(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write("A1", "notes")
        sheet = workbook.add_worksheet()
        sheet.write_column("B2", ["text", *TEXTS])
        sheet.write_column("C2", ["remark", *TEXTS])
        sheet.set_column("B:B", options={"hidden": True})
    reader = RowReader(tmp_path / "a.xlsx")
    assert next(iter(reader)).rows.column_names == ["text", "remark"]
    assert (reader.hidden_columns, reader.text_columns) == (["text"], ["remark"])


@pytest.mark.parametrize("cell", ["C1048576", "XFD1048576"])
def test_sparse_sheet_error_names_the_cell(cell, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = TEXTS[0]
    workbook.active[cell] = "x"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(kw2v.Kw2vError, match=f"cell {cell}.*limit of 1,000,000"):
        read_columns(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "header",
    [
        'Started,Q1,Q2\nStart,Please describe the delivery in full,Mood\n"{""ImportId"":1}","{""ImportId"":2}",3',
        "Started,How would you describe the delivery?,How do you feel about it now?\n,Open-Ended Response,Response",
    ],
)
def test_survey_header_rows_are_not_data(header, tmp_path):
    lines = [f"2024-03-{day + 10},{text},{label}" for day, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))]
    assert list(read_columns(write_input_file(tmp_path, "\n".join([header, *lines]))).values())[1:] == [TEXTS, LABELS]


@pytest.mark.parametrize("first_row", [",a first row without a date,good", "unknown,a first row,", "NA,a row,NA"])
def test_incomplete_first_row_is_data(first_row, tmp_path):
    lines = [f"2024-03-{day + 10},{text},{label}" for day, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))]
    assert (
        len(read_columns(write_input_file(tmp_path, "\n".join(["date,text,label", first_row, *lines])))["text"]) == 13
    )


@pytest.mark.parametrize(
    ("format_name", "content"),
    [
        ("RIS", "TY  - JOUR\nTI  - A title\nER  - \n"),
        ("PubMed", "\r\nPMID- 1\r\nTI  - A title\r\n"),
        ("subtitle", "1\n00:00:01,000 --> 00:00:01,900\nA line\n"),
        ("subtitle", "WEBVTT\n\n00:01.000 --> 00:01.900\nA line\n"),
    ],
)
def test_tagged_record_format_error_names_the_format(format_name, content, tmp_path):
    with pytest.raises(kw2v.Kw2vError, match=f"in {format_name} format"):
        read_columns(write_input_file(tmp_path, content, "a.txt"))


@pytest.mark.parametrize("padded_width", [0, 6])
def test_csv_with_a_basket_per_line_gives_token_lists(padded_width, tmp_path):
    rng = random.Random(0)
    baskets = [
        rng.sample(["oat milk", "Tea", "rye bread", "jam", "figs", "rice"], rng.randint(1, 5)) for _ in range(40)
    ]
    content = "\n".join(",".join(basket + [""] * (padded_width - len(basket))) for basket in baskets)
    assert read_columns(write_input_file(tmp_path, content)) == {"items": baskets}


def test_several_group_by_columns_form_one_key():
    frame = pd.DataFrame({"user": [1, 1, 11, 1, 1, 11], "day": [11, 2, 1, 11, 2, 1], "item": list("abcdef")})
    assert read_document_tokens(frame, {"group_by": ["user", "day"]}) == [["a", "d"], ["b", "e"], ["c", "f"]]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp866", "Сегодня утром поезд пришёл на станцию вовремя, и пассажиры быстро вышли из вагонов."),
        ("iso-8859-5", "Сегодня утром поезд пришёл на станцию вовремя, и пассажиры быстро вышли из вагонов."),
        ("iso-8859-2", "Dziś rano pociąg przyjechał na stację punktualnie, a podróżni szybko wysiedli ze środka."),
        ("cp1257", "Šį rytą traukinys į stotį atvyko laiku, o keleiviai greitai išlipo iš vagonų ir nuėjo į miestą."),
        ("cp874", "เช้านี้รถไฟมาถึงสถานีตรงเวลา และผู้โดยสารลงจากรถอย่างรวดเร็ว"),
    ],
)
def test_legacy_encoding_is_detected(encoding, text, tmp_path):
    (tmp_path / "a.txt").write_text(f"{text}\n" * 5, encoding)
    with list_input_files(tmp_path / "a.txt")[0].open_text() as stream:
        assert stream.readline() == f"{text}\n"


def test_archive_member_can_be_opened_twice(tmp_path):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(write_input_file(tmp_path, "one two", "a.txt"), "a.txt")
    for file in list_input_files(tmp_path / "a.tgz") * 2:
        with file.open_text() as stream:
            assert stream.read() == "one two"


def test_too_many_keys_error_names_the_limit(tmp_path):
    records = (json.dumps({"text": "a b c", "votes": {f"user{index}": 1}}) for index in range(2100))
    with pytest.raises(kw2v.Kw2vError, match="limit of 2,000 distinct keys at 'votes.user1999'"):
        read_columns(write_input_file(tmp_path, "\n".join(records), "a.jsonl"))


@pytest.mark.parametrize(
    ("name", "template"),
    [("line.csv", "id,text\n1,{}\n"), ("lines.csv", 'id,text\n1,"{0}\n{0}"\n'), ("cell.jsonl", '{{"text": "{}"}}')],
)
def test_long_cell_error_names_the_limit(name, template, tmp_path, monkeypatch):
    for module in (delimited, tables):
        monkeypatch.setattr(module, "MAX_CELL_LENGTH", 100_000)
    monkeypatch.setattr(text_file.TextFile.iter_lines, "__defaults__", (100_000,))
    with pytest.raises(kw2v.Kw2vError, match="100,000"):
        read_columns(
            write_input_file(tmp_path, template.format("word " * (15_000 if "lines" in name else 30_000)), name)
        )


def test_text_column_selection_options():
    table = read_dataframe(pd.DataFrame({"content": TEXTS, "replyContent": TEXTS}))
    assert select_text_columns(table, ReadOptions()) == [0, 1]
    assert select_text_columns(table, ReadOptions(trained_columns=("replyContent",))) == [1]
    with pytest.raises(kw2v.Kw2vError, match="'content', 'replyContent'. Choose with `column`"):
        select_text_columns(table, ReadOptions(), allow_join=False)
    numbered_table = read_dataframe(pd.DataFrame({"id": 1, "date": "2024-01-31", "text": TEXTS}))
    assert select_text_columns(numbered_table, ReadOptions(trained_columns=("2",))) == [2]
    with pytest.raises(kw2v.Kw2vError, match="trained on the column 'verdict'"):
        select_text_columns(table, ReadOptions(trained_columns=("verdict",)))


def test_strings_in_a_list_of_texts_are_never_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_input_file(tmp_path, "a b", "notes.txt")
    write_input_file(tmp_path, "a b", "great")
    assert find_input_paths(["notes.txt"]) == ["notes.txt"]
    assert find_input_paths(["notes.txt"], strings_are_texts=True) == []
    assert find_input_paths([path], strings_are_texts=True) == [path]
    assert find_input_paths("great", strings_are_texts=True) == []
    arguments = ["great", "see missing.txt", "./great", "notes.txt", "missing.txt", "-"]
    assert list(filter(is_path_argument, arguments)) == arguments[2:]


def test_reading_files_does_not_import_pandas(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "id": range(12), "score": [0.5, None] * 6, "tags": [["a"]] * 12, "seen": True})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    code = (
        "import sys; from kw2v.corpus.rows import RowReader\n"
        "print(sum(len(batch.rows) for batch in RowReader(sys.argv[1])), 'pandas' in sys.modules)"
    )
    assert run_python("-c", code, tmp_path).split() == ["36", "False"]
