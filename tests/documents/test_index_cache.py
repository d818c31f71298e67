"""The index cache: storage, reuse and eviction."""

import os
from pathlib import Path

import pandas as pd
import pytest
from samples import make_topic_texts

import kw2v
from kw2v.documents import cache, indexed_corpus

FRAME = pd.DataFrame({"Date": "2020-01-01", "News": make_topic_texts(100, seed=5)})


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "_MIN_LARGE_BYTES", 0)
    monkeypatch.setenv("KW2V_CACHE", str(tmp_path / "cache"))
    FRAME.to_csv("news.csv", index=False)
    return tmp_path / "cache" / "indexes"


@pytest.fixture
def search(fitted_model):
    return lambda path="news.csv", **keywords: kw2v.DocumentIndex(fitted_model, path, True, **keywords).search("storm")


def test_a_repeated_search_reads_nothing_until_the_file_changes(search, monkeypatch, cache_directory):
    expected = search()
    with monkeypatch.context() as patch:
        patch.setattr(indexed_corpus, "RowReader", None)
        patch.setattr(indexed_corpus, "count_terms", None)
        pd.testing.assert_frame_equal(search(), expected)
    FRAME[::-1].to_csv("news.csv", index=False)
    assert {99 - row for row in search().index} == set(expected.index)
    [entry] = cache_directory.iterdir()
    assert os.name == "nt" or entry.stat().st_mode & 0o077 == 0


def test_unsearched_columns_are_not_stored_but_are_still_returned(search, monkeypatch, cache_directory):
    FRAME.assign(note="confidential").to_csv("news.csv", index=False)
    expected = search(column="News")
    assert not any(b"confidential" in path.read_bytes() for path in cache_directory.glob("*/*"))
    monkeypatch.setattr(indexed_corpus, "count_terms", None)
    pd.testing.assert_frame_equal(search(column="News"), expected)
    assert set(expected["note"]) == {"confidential"}


def test_an_entry_is_pruned_after_its_input_file_is_deleted(search, fitted_model, cache_directory):
    search()
    assert len(list(cache_directory.iterdir())) == 1
    Path("news.csv").unlink()
    kw2v.DocumentIndex(fitted_model, ["another corpus"], cache=True)
    assert list(cache_directory.iterdir()) == []


def test_eviction_deletes_only_entries_that_kw2v_wrote(search, monkeypatch, cache_directory):
    monkeypatch.setattr(cache, "_MAX_ENTRY_COUNT", 2)
    user_files = [cache_directory / name / "index.json" for name in ("notes", "0" * 32, "tmp1234")]
    for path in user_files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    for number in range(4):
        FRAME.to_csv(f"news-{number}.csv", index=False)
        search(f"news-{number}.csv")
    assert all(path.exists() for path in user_files)
    assert len(list(cache_directory.iterdir())) == len(user_files) + 2


def test_any_corrupt_file_is_rebuilt(search, cache_directory):
    expected = search()
    for path in list(cache_directory.glob("*/*")):
        content = path.read_bytes()
        corrupt_length = max(4, len(content) // 4)
        path.write_bytes(content[:-corrupt_length] + b"\1" * corrupt_length)
        pd.testing.assert_frame_equal(search(), expected)
        assert path.read_bytes() == content


def test_search_succeeds_if_the_cache_cannot_be_written(search, monkeypatch):
    monkeypatch.setenv("KW2V_CACHE", "news.csv")
    assert len(search()) == 10


def test_no_cache_stores_nothing(cli, model_directory, cache_directory):
    assert cli("search", model_directory, "news.csv", "storm", "--no-cache").exit_status == 0
    assert not cache_directory.exists()
