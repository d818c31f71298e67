import io
import sys

import numpy as np
import pyarrow as pa
import pytest
from page_samples import make_review_table, make_topic_vectors, parse_page_content
from samples import make_topic_texts

import kw2v
from kw2v.report import texts_page
from kw2v.report.breakdown import detect_breakdowns, encode_breakdowns

TABLE = make_review_table()
FAST_OPTIONS = ("--dim", 16, "--threads", 1)


def render_content(table, breakdown_names=()):
    index = kw2v.DocumentIndex(make_topic_vectors(), table, column="review")
    breakdowns = encode_breakdowns(index.table, breakdown_names)
    page = texts_page.render_texts_page("title", index, index.topics(4), np.full(len(index), -1), breakdowns, seed=1)
    return parse_page_content(page.html)


def test_command_writes_a_model_and_a_page_with_only_the_shown_columns(cli, tmp_path):
    TABLE.to_csv(tmp_path / "reviews.csv", index=False)
    result = cli("explore", "reviews.csv", "--count", 4, *FAST_OPTIONS)
    assert "holds all 600 texts (from 'review', 'date', 'rating', '<i>shop')" in result.stdout
    directory = tmp_path / "saved_models" / "reviews"
    assert "rain" in kw2v.load(directory)
    html = (directory / "texts.html").read_bytes()
    assert b"@example.com" not in html
    content = parse_page_content(html)
    assert content["rows"]["texts"] == TABLE["review"][content["rows"]["numbers"]].tolist()
    assert sorted(content["rows"]["numbers"]) == list(range(600))
    assert len(content["topics"]) == 4

    cli("explore", "reviews.csv", "-o", directory).assert_error("--overwrite")
    assert cli("train", "reviews.csv", "-o", directory, "--overwrite", "--epochs", 1, *FAST_OPTIONS).exit_status == 0
    assert not (directory / "texts.html").exists()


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
    ],
)
def test_invalid_arguments_are_refused_and_nothing_is_written(tmp_path, keywords, message):
    with pytest.raises(kw2v.Kw2vError, match=message):
        kw2v.explore_corpus(TABLE, tmp_path / "model", **keywords)
    assert list(tmp_path.iterdir()) == []


def test_only_columns_of_few_repeated_values_are_detected():
    columns = {
        "stars": [10, 2, None] * 10,
        "product": ["kettle", "lamp", "lamp"] * 10,
        "name": [f"person {row}" for row in range(30)],
        "note": ["none"] * 26 + ["owes 40", "call her lawyer", "fraud?", "moved"],
        "constant": ["x"] * 30,
        "reply": ["We are sorry. " * 9, "Thank you. " * 9] * 15,
    }
    stars, product = detect_breakdowns(pa.table(columns), [])
    assert (stars.name, stars.values, stars.value_ids[:3].tolist()) == ("stars", ["2", "10", ""], [1, 0, 2])
    assert [product.values[value_id] for value_id in product.value_ids] == columns["product"]
    assert product.values == ["lamp", "kettle"]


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
