"""Every input row is read, counted as skipped, or reported in an error."""

import csv
import json
import random
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import make_topic_texts, read_document_tokens, write_input_file

import kw2v
from kw2v.corpus.documents import DocumentReader
from kw2v.files.reading.read_statistics import SkipReason, format_skipped_counts


def write_rows(path, texts, rng):
    """Write `texts` in the format of `path`, with random irregularities. Returns the number of non-header lines."""
    first_body_row = rng.randrange(len(texts))
    if path.suffix == ".jsonl":
        lines = [
            json.dumps({"id": index, "title" if index < first_body_row else "body": text})
            for index, text in enumerate(texts)
        ]
    elif path.suffix == ".txt":
        lines = [rng.choice(["", "\t", "  "]) + text for text in texts]
    else:
        separator = "\t" if path.suffix == ".tsv" else rng.choice(",;")
        rows = [[index, text, ""] if index < first_body_row else [index, "", text] for index, text in enumerate(texts)]
        lines = [separator.join(map(str, row)) for row in [["id", "title", "body"], *rows]]
        lines.insert(rng.randrange(2, len(lines)), rng.choice(["", separator * 2]))
        lines = [
            *rng.choice([[], ["Exported texts", ""]]),
            *lines,
            *rng.choice([[], [""], [f"{separator}{separator}"]]),
        ]
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return len(lines) - (path.suffix in (".csv", ".tsv"))


@pytest.mark.parametrize("seed", range(60))
def test_rows_read_and_counted_equal_rows_written(seed, tmp_path):
    rng = random.Random(seed)
    texts = [
        f"row{index} says this and that" if rng.random() > 0.1 else "" for index in range(rng.choice([12, 400, 4500]))
    ]
    stray_quote_format = rng.choice(['"{}', '{}"'])  # One of each would be a valid quoted cell.
    for index in rng.sample(range(len(texts)), rng.choice([0, 0, 1, 2, 4])):
        texts[index] = stray_quote_format.format(f"row{index} has a stray quote")
    path = tmp_path / f"rows{['.csv', '.tsv', '.jsonl', '.txt'][seed % 4]}"
    line_count = write_rows(path, texts, rng)
    documents = DocumentReader(path)
    try:
        read_texts = [text for batch in documents for text in batch.documents.to_pylist()]
    except kw2v.Kw2vError as error:
        assert path.suffix in (".csv", ".tsv")
        assert "quote" in str(error)
        return
    assert len(read_texts) + sum(documents.statistics.get_skipped_counts().values()) == line_count
    assert [text.strip(' \t"') for text in read_texts if text.strip()] == [text.strip('"') for text in texts if text]


@pytest.mark.parametrize("name", ["a.csv", "one.csv", "a.jsonl", "a.parquet", "a.xlsx", "a.txt"])
def test_each_row_gets_one_result_even_if_empty(name, fitted_model, tmp_path):
    texts = ["a goal in the match", "rain and storm winds", "", "bank rates market", "", "bread and butter now"]
    frame = pd.DataFrame({"text": texts, "note": ""})
    path = tmp_path / name
    writers = {
        "a.csv": lambda: frame.to_csv(path, index=False),
        "one.csv": lambda: frame["text"].to_csv(path, index=False, header=False, quoting=csv.QUOTE_MINIMAL),
        "a.jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "a.parquet": lambda: frame.to_parquet(path),
        "a.xlsx": lambda: frame.to_excel(path, index=False),
        "a.txt": lambda: path.write_text("\n".join(texts)),
    }
    writers[name]()
    np.testing.assert_array_equal(fitted_model.transform(path), fitted_model.transform(texts))


def test_unused_text_column_is_counted():
    documents = DocumentReader(pd.DataFrame({"body": ["a long enough text here"] * 3, "aside": "and so on"}))
    assert len(next(iter(documents)).documents) == 3
    assert documents.statistics.get_skipped_counts() == {"columns of other text ('aside')": 1}


def test_only_hard_wrapped_paragraphs_are_joined(tmp_path):
    sentences = make_topic_texts(60)
    paragraphs = [". ".join(sentences[index : index + 10]) + "." for index in range(0, 60, 10)]
    wrapped_text = "\n\n".join(textwrap.fill(paragraph, 72) for paragraph in paragraphs)
    assert read_document_tokens(write_input_file(tmp_path, wrapped_text, "book.txt")) == list(
        map(kw2v.tokenize, paragraphs)
    )
    assert (
        len(read_document_tokens(write_input_file(tmp_path, "\n\n".join(paragraphs).replace(". ", ".\n"), "lines.txt")))
        == 60
    )


def test_short_text_files_are_not_tables(tmp_path):
    contents = [
        "up 1,200,down 3,400,flat\nby 5,000,or 6,000,yes\nat 7,000,to 8,000,no",
        "a|b c\nd|e f\ng|h i",
        "title\nsome text",
    ]
    for index, content in enumerate(contents):
        write_input_file(tmp_path, content, f"{index}.txt")
    assert read_document_tokens(tmp_path) == [
        kw2v.tokenize(line) for content in contents for line in content.split("\n")
    ]


def test_any_dataframe_is_read_by_rows():
    texts = make_topic_texts(300)
    columns = {"id": list(range(300)), "headline": texts}
    array = np.array([*zip(*columns.values(), strict=True)])
    for frame in (
        pl.DataFrame(columns),
        pl.LazyFrame(columns),
        pa.table(columns),
        array,
        pl.Series(texts),
        pa.array(texts),
    ):
        assert read_document_tokens(frame) == [text.split() for text in texts]


@pytest.mark.parametrize(
    ("reason", "count", "expected"),
    [
        (SkipReason.HIDDEN_SHEET, 1, "1 sheet that is hidden"),
        (SkipReason.HIDDEN_SHEET, 1200, "1,200 sheets that are hidden"),
        (SkipReason.SUBHEADER_ROW, 1, "1 row that continues the header"),
        (SkipReason.UNFOLLOWED_LINK, 1, "1 link that was not followed"),
        (SkipReason.OTHER_SHEET, 1, "1 sheet with other columns"),
    ],
)
def test_skip_reason_agrees_with_its_count(reason, count, expected):
    assert format_skipped_counts({reason.value: count}) == [expected]
