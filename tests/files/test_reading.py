"""Each file format and dialect gives the same documents, and an invalid file gives an error that names it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_test_corpus, read_document_tokens

import kw2v
from kw2v.corpus import documents
from kw2v.text import counter

TEXTS = [
    "The café owner’s prices rose, again, this spring",
    'She said "no deal" and left the résumé behind',
    "Markets fell; bonds did not",
    "NA",
    "null",
    "A naïve plan for the coming winter",
] * 3
EXPECTED_TOKENS = [kw2v.tokenize(text) for text in TEXTS]
FRAME = pd.DataFrame({"Date": "2024-01-31", "News": TEXTS, "Views": range(len(TEXTS))})
CSV = FRAME.to_csv(index=False, lineterminator="\n")
LINES = "\n".join(TEXTS) + "\n"


def write_to_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_zip(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.txt", "\n".join(TEXTS[:7]))
        archive.writestr("__MACOSX/._a.txt", "junk junk")
        archive.writestr("b.txt", "\n".join(TEXTS[7:]))


def write_tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("inner/a.csv")
        member.size = len(CSV.encode())
        archive.addfile(member, io.BytesIO(CSV.encode()))


FILE_CONTENTS = {
    "plain.csv": CSV.encode(),
    "plain.txt": LINES.encode(),
    "no-suffix": LINES.encode(),
    "prose.csv": LINES.encode(),
    "one-column.csv": FRAME[["News"]].to_csv(index=False).encode(),
    "one-column-unquoted.csv": f"headline\n{LINES}".encode(),
    "table.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "UPPER.CSV": CSV.upper().encode(),
    "crlf.csv": CSV.replace("\n", "\r\n").encode(),
    "cr.csv": CSV.replace("\n", "\r").encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "windows.csv": CSV.encode("cp1252"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";").encode(),
    "pipes.csv": FRAME.to_csv(index=False, sep="|").encode(),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t").encode(),
    "quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).encode(),
    "single-quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, quotechar="'").encode(),
    "pairs.json": json.dumps([[text, "good"] for text in TEXTS]).encode(),
    "arrays.json": json.dumps([list(FRAME.columns), *FRAME.to_numpy().tolist()]).encode(),
    "headless.csv": FRAME.to_csv(index=False, header=False).encode(),
    "odd-names.csv": CSV.replace("Date,News,Views", "Tag,Meldung,Aufrufe").encode(),
    "indexed.csv": FRAME.to_csv().encode(),
    "titled.csv": f"Our headlines for January,,\nExported:,2024-02-01,\n,,\n{CSV},,\n\n".encode(),
    "broken-cell.csv": CSV.replace("rose, again", "rose,\nagain").encode(),
    "controls.csv": CSV.replace("rose,", "\x1b[1mrose\x1b[0m,\0", 1).encode(),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.txt.bz2": bz2.compress(LINES.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.zip": write_to_bytes(write_zip),
    "a.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "a.json": json.dumps(FRAME.to_dict("records"), indent=1).encode(),
    "texts.json": json.dumps(TEXTS).encode(),
    "records.txt": FRAME.to_json(orient="records", lines=True).encode(),
    **{f"{orient}.json": FRAME.to_json(orient=orient).encode() for orient in ("columns", "index", "split", "table")},
    "wrapped.json": json.dumps({"ok": True, "result": {"items": FRAME.to_dict("records")}}, indent=1).encode(),
    "nested.jsonl": "\n".join(
        json.dumps({"feed": "the very same long name of a feed", "post": {"body": text}}) for text in TEXTS
    ).encode(),
    "indented.txt": "".join(f"\t{text}\n" for text in TEXTS[:-1]).encode() + TEXTS[-1].encode(),
    "a.tar.gz": write_to_bytes(write_tar),
    "a.parquet": write_to_bytes(FRAME.to_parquet),
    "a.xlsx": write_to_bytes(lambda buffer: FRAME.to_excel(buffer, index=False, startrow=2)),
}


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_every_format_gives_the_same_documents(name, tmp_path):
    (tmp_path / name).write_bytes(FILE_CONTENTS[name])
    assert read_document_tokens(tmp_path / name) == EXPECTED_TOKENS


@given(
    st.lists(st.text('abé ,;"\n\t', max_size=25).map("one two three {} four".format), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
)
def test_csv_module_output_is_read_back(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert read_document_tokens(path) == [kw2v.tokenize(text) for text in texts]


def test_free_text_with_a_comma_on_each_line_is_not_split(tmp_path):
    for name in ("prose.txt", "prose.csv"):
        (tmp_path / name).write_text("".join(f"when it rains on day {day}, the river rises\n" for day in range(40)))
        assert {len(words) for words in read_document_tokens(tmp_path / name)} == {9}


def test_directory_is_read_in_order_and_skipped_files_are_counted(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, content in {
        "a.txt": b"one two",
        "sub/b.csv": b"text\nthree four",
        "logo.png": b"\x89PNG",
        ".hidden": b"no no",
    }.items():
        (tmp_path / name).write_bytes(content)
    assert read_document_tokens(tmp_path) == [["one", "two"], ["three", "four"]]
    assert build_test_corpus(tmp_path).statistics["left_out"] == {"files of no known kind": 1}
    assert read_document_tokens([str(tmp_path / "a.txt")]) == [["one", "two"]]


def test_numbered_text_columns_are_all_read_even_from_short_rows(tmp_path):
    (tmp_path / "top.csv").write_text(
        "Date,Label,Top1,Top2\n2024-01-02,1,first piece of news,b'second piece of news'\n2024-01-03,0,third piece of "
        "news\n"
    )
    assert [words[0] for words in read_document_tokens(tmp_path / "top.csv")] == ["first", "second", "third"]


def test_ambiguous_text_columns_are_listed_and_can_be_selected(tmp_path):
    path = tmp_path / "two.csv"
    path.write_text("id,english,french\n" + "1,the cat sat down,le chat est assis\n" * 3)
    with pytest.raises(kw2v.Kw2vError, match="'english', 'french'. Choose with `column`"):
        build_test_corpus(path)
    assert (
        read_document_tokens(path, {"column": "French"})[0]
        == read_document_tokens(path, {"column": 3})[0]
        == ["le", "chat", "est", "assis"]
    )


def test_encoding_and_separator_override_detection(tmp_path):
    (tmp_path / "odd.txt").write_bytes("text~id\nпривет большой мир~1\n".encode("cp866"))
    assert read_document_tokens(tmp_path / "odd.txt", {"encoding": "cp866", "separator": "~"}) == [
        ["привет", "большой", "мир"]
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("open.csv", b'id,text\n1,a fine first row\n2,"never closed\n3,would be lost\n', "line 3: a quote"),
        ("unquoted.csv", b"id,text\n1,a fine row\n2,one, two\n3,a fine row\n", "line 3: expected 2 cells, got 3"),
        ("cut.txt.gz", gzip.compress(LINES.encode())[:-20], "Cannot read .*cut.txt.gz"),
        ("bad.jsonl", b'{"text": "a b c"}\n{"text": \n', "line 2: bad JSON"),
        ("blank-lines.json", b'\n[\n\n{"text": "a b c"},\n\n{"text" 1}\n]\n', "line 6: bad JSON"),
        ("deep.json", b'{"a":' * 2000 + b"1" + b"}" * 2000, "nested too deeply"),
        ("bad.parquet", b"PAR1 nothing", "not a valid Parquet"),
        ("bad.xlsx", b"PK nothing", "not a valid spreadsheet"),
        ("numbers.csv", b"a,b\n1,2\n3,4\n", "no column of text"),
        (
            "mixed.txt",
            "рынок акций вырос\n".encode() * 9 + b"caf\xe9 au lait",
            "not utf-8 at .*caf",
        ),
        ("image.txt", bytes(range(32)) * 50, "does not look like text"),
    ],
)
def test_invalid_file_error_names_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(kw2v.Kw2vError, match=message):
        build_test_corpus(tmp_path / name)


@pytest.mark.parametrize(("threads", "newline"), [(1, "\n"), (3, "\r\n")])
def test_batch_size_does_not_affect_documents(threads, newline, tmp_path, monkeypatch):
    lines = [
        " ".join(f"w{(row * position) % 37}" for position in range(length))
        for row, length in enumerate([3, 60_000, 2, 40_000, 5] * 2)
    ]
    (tmp_path / "long.txt").write_text("\n".join(lines), newline=newline)
    monkeypatch.setattr(documents, "BATCH_CHARACTERS", 20_000)
    assert read_document_tokens(tmp_path / "long.txt", threads=threads) == [line.split() for line in lines]


def test_counter_pruning_keeps_frequent_words(monkeypatch):
    monkeypatch.setattr(counter, "MAX_COUNTER_KEYS", 200)
    monkeypatch.setattr(documents, "BATCH_CHARACTERS", 1000)
    corpus = build_test_corpus([f"common once{index} usual" for index in range(3000)], min_count=5)
    assert (corpus.vocabulary.words, corpus.counts[4:].tolist()) == (["common", "usual"], [3000, 3000])
    assert not corpus.statistics["counts_are_exact"]


def test_multiline_cell_after_the_dialect_sample_is_one_cell(tmp_path):
    pd.DataFrame({"text": ["three plain words"] * 3000 + ["a late\nline break"]}).to_csv(
        tmp_path / "late.tsv", sep="\t"
    )
    assert read_document_tokens(tmp_path / "late.tsv")[-1] == ["a", "late", "line", "break"]
