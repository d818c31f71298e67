import io
import sys

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from page_samples import get_shown_texts, make_review_table, make_topic_vectors, parse_page_content, render_page
from samples import make_topic_texts

import kw2v
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.files.reading.read_options import ReadOptions
from kw2v.report import texts_page
from kw2v.report.breakdown import detect_breakdowns, encode_breakdowns

TABLE = make_review_table()
FAST_OPTIONS = ("--dim", 16, "--threads", 1)


def render_content(table, breakdown_names=()):
    index = kw2v.DocumentIndex(make_topic_vectors(), table, column="review")
    return parse_page_content(render_page(index, index.topics(4), breakdown_names))


def test_command_writes_a_model_and_a_page_with_only_the_shown_columns(cli, tmp_path):
    TABLE.to_csv(tmp_path / "reviews.csv", index=False)
    result = cli("explore", "reviews.csv", "--count", 4, *FAST_OPTIONS)
    assert "holds all 600 texts (from 'review', 'date', 'rating', '<i>shop')" in result.stdout
    directory = tmp_path / "saved_models" / "reviews"
    assert "rain" in kw2v.load(directory)
    html = (directory / "texts.html").read_bytes()
    assert b"@example.com" not in html
    content = parse_page_content(html)
    assert content["rows"]["texts"] == get_shown_texts(TABLE)[content["rows"]["numbers"]].tolist()
    assert sorted(content["rows"]["numbers"]) == list(range(600))
    assert [topic["name"] for topic in content["topics"]] == pd.read_csv(directory / "topics.csv")["name"].tolist()
    assert len(content["topics"]) == 4

    filters = "--where", "rating=1", "--since", "2024-07", "--until", "2024-09", "--period", "month"
    assert cli("explore", "reviews.csv", "--topics-from", directory, "-o", "summer", *filters).exit_status == 0
    content = parse_page_content((tmp_path / "summer" / "texts.html").read_bytes())
    expected_rows = TABLE[(TABLE["rating"] == 1) & TABLE["date"].between("2024-07", "2024-10")]
    assert sorted(content["rows"]["numbers"]) == expected_rows.index.tolist()
    assert [period["label"] for period in content["periods"]] == ["2024-07", "2024-08", "2024-09"]
    assert f"from {expected_rows['date'].min()} to {expected_rows['date'].max()}" in content["introduction"]
    assert (kw2v.load("summer").matrix == kw2v.load(directory).matrix).all()

    cli("explore", "reviews.csv", "-o", directory).assert_error("--overwrite")
    assert cli("train", "reviews.csv", "-o", directory, "--overwrite", "--epochs", 1, *FAST_OPTIONS).exit_status == 0
    assert not list(directory.glob("t*"))  # texts.html, topics.csv and topics.npz belonged to the previous vectors.


def test_standard_input_is_read_once_and_breakdowns_can_be_turned_off(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TABLE[-30:].to_csv(index=False).encode())))
    result = cli("explore", "-", "--no-breakdown", "--json", *FAST_OPTIONS).parse_json()
    assert (result["rows"], result["embedded_rows"], result["columns"]) == (30, 30, ["review", "date"])
    assert sum(topic["size"] for topic in result["topics"]) == 30


def test_an_iterator_of_texts_is_explored(tmp_path):
    exploration = kw2v.explore_corpus(iter(make_topic_texts(60)), tmp_path / "model", dim=8, threads=1)
    assert exploration.page == tmp_path / "model" / "texts.html"
    assert sorted(parse_page_content(exploration.page.read_bytes())["rows"]["texts"]) == sorted(make_topic_texts(60))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"by": "stars"}, "'rating'.*got 'stars'"),
        ({"by": "email"}, "at most 100"),
        ({"count": 1}, "count"),
        ({"dims": 8}, "dims"),
        ({"period": "fortnight"}, "quarter"),
        ({"where": {"rating": 1}, "since": 2030}, "No row matches"),
        ({"topics_from": "missing"}, "no saved topics"),
        ({"topics_from": "missing", "dim": 8}, "Omit `dim`"),
    ],
)
def test_invalid_arguments_are_refused_and_nothing_is_written(tmp_path, keywords, message):
    with pytest.raises(kw2v.Kw2vError, match=message):
        kw2v.explore_corpus(TABLE, tmp_path / "model", **keywords)
    assert list(tmp_path.iterdir()) == []


def test_only_columns_of_few_repeated_and_impersonal_values_are_detected():
    columns = {
        "stars": [10, 2, None] * 20,
        "product": ["kettle", "lamp", "lamp"] * 20,
        "agent": [f"person {row % 15}" for row in range(60)],
        "contact": ["ann@example.com", "bob@example.com"] * 30,
        "phone": ["+49 151 5550 0008", "+49 151 5550 0009"] * 30,
        "name": [f"person {row}" for row in range(60)],
        "note": ["none"] * 56 + ["owes 40", "call her lawyer", "fraud?", "moved"],
        "constant": ["x"] * 60,
        "reply": ["We are sorry. " * 9, "Thank you. " * 9] * 30,
        "text": make_topic_texts(60),
    }
    rows = CorpusRows.read(pa.table(columns), ReadOptions(columns=("text",)))
    assert detect_breakdowns(rows) == (["stars", "product"], ["agent", "contact", "phone"])


def test_a_hidden_column_is_not_detected(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["text", *make_topic_texts(12)])
        sheet.write_column(0, 1, ["shop", *["north", "south"] * 6])
        sheet.write_column(0, 2, ["risk", *["high", "low"] * 6])
        sheet.set_column(2, 2, options={"hidden": True})
    assert detect_breakdowns(CorpusRows.read(tmp_path / "book.xlsx", ReadOptions())) == (["shop"], [])


@pytest.mark.parametrize(
    ("cells", "expected_values"),
    [
        ([10, 2, None], ["2", "10", ""]),
        (["5/5", "5/5", "n/a", "1/5", "3/5"], ["1/5", "3/5", "5/5", "n/a"]),
        (["★★★", "★★★", "★☆☆"], ["★☆☆", "★★★"]),
        (["bill", "login", "LOGIN", " login ", "login", " "], ["login", "bill", ""]),
    ],
)
def test_values_are_merged_by_spelling_and_ordered_by_rating_or_count(cells, expected_values):
    (breakdown,) = encode_breakdowns(pa.table({"value": cells}), ["value"])
    assert breakdown.values == expected_values
    expected_cells = [str(cell or "").strip().lower() for cell in cells]
    assert [breakdown.values[value_id] for value_id in breakdown.value_ids] == expected_cells


def test_size_limits_reduce_embedded_rows_but_counts_cover_all_rows(monkeypatch):
    monkeypatch.setattr(texts_page, "MAX_EMBEDDED_TEXT_BYTES", 3000)
    monkeypatch.setattr(texts_page, "MAX_TEXT_LENGTH", 30)
    monkeypatch.setattr(texts_page, "MAX_CELL_COUNT", 110)
    with pytest.warns(UserWarning, match="omits the column 'rating'"):
        content = render_content(TABLE, ["<I>SHOP", "rating"])
    assert content["isSample"]
    assert 2500 < sum(len(text.encode()) for text in content["rows"]["texts"]) <= 3000
    assert max(map(len, content["rows"]["texts"])) == 31
    assert [column["name"] for column in content["columns"]] == ["<i>shop"]
    assert sum(content["cells"]["counts"]) == 600


def test_a_column_of_months_is_shown_as_months():
    content = render_content(TABLE.assign(date=TABLE["date"].str[:7]))
    assert content["dateLength"] == len("2024-01")
    assert [period["label"] for period in content["periods"]] == [f"2024-{month:02}" for month in range(1, 13)]


def test_an_input_column_does_not_collide_with_the_download_columns():
    content = render_content(TABLE.rename(columns={"rating": "topic"}), ["topic"])
    assert content["csvHeader"] == ["row", "review", "date", "topic_input", "topic"]
