"""Reading labelled texts from each supported file format and directory layout."""

import tarfile

import pandas as pd
import pytest
from samples import make_reviews, read_document_tokens, write_input_file

import kw2v

TEXTS, LABELS = make_reviews(30)
TABLE = pd.DataFrame({"text": TEXTS, "label": LABELS})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", TABLE.to_csv(index=False)),
        ("label-first.csv", TABLE[["label", "text"]].to_csv(index=False, header=False, lineterminator="\r")),
        ("headless.tsv", TABLE.to_csv(index=False, header=False, sep="\t")),
        ("at.txt", TABLE.to_csv(index=False, header=False, sep="@")),
        ("extra.csv", TABLE.assign(source=["web", "app"] * 15).to_csv()),
        ("spaced.csv", TABLE.to_csv(index=False).replace(",", ", ")),
        ("cased.csv", TABLE.to_csv(index=False).replace(",good", ",Good", 1)),
        ("numbered.csv", TABLE.set_axis([0, 1], axis=1).to_csv(index=False)),
        ("from-r.csv", "text,label\n" + TABLE.set_axis(range(1, 31)).to_csv(header=False)),
        ("spans.csv", TABLE.assign(selected_text="the giveaway words").to_csv(index=False)),
        ("survey.csv", TABLE.assign(id=7).to_csv(index=False).replace("text", "What did you make of the film?", 1)),
        ("summed.csv", TABLE.to_csv(index=False) + "Total,30\n"),
        (
            "suffixed.csv",
            TABLE.assign(city=["Oslo", "Rome"] * 15).to_csv(index=False).replace("label", "film_sentiment"),
        ),
        ("fasttext.train", "".join(f"__label__{label} {text}\n" for text, label in zip(TEXTS, LABELS, strict=True))),
        ("columns.json", TABLE.to_json()),
        ("titled.csv", "Reviews of the week\n\n" + TABLE.to_csv(index=False, sep=";")),
    ],
)
def test_labelled_file_formats_give_the_same_texts_and_labels(name, content, tmp_path):
    assert kw2v.read_labelled(write_input_file(tmp_path, content, name))[:2] == (TEXTS, LABELS)


def test_numeric_labels_are_parsed_as_integers(tmp_path):
    assert kw2v.read_labelled(
        write_input_file(tmp_path, "text,label\nso very good,1.0\nso very bad,-1\nall too plain,1\n")
    ).labels == [1, -1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na good film,1\na bad film,\n", "line 3: the label is missing"),
        ("text,a,b\n" + "a good film,x,1\na bad film,y,0\n" * 3, "could be the label: 'a', 'b'"),
        ("text,label\n", "no rows of data"),
        ("text,label\n" + "a good film,1\n" * 30 + "a bad film,#DIV/0!\n", "line 32: the label '#DIV/0!'"),
        ("category,rating,review\nx,1,a good film\ny,2,a bad film\n", "'category', 'rating'"),
        ("category,grade,review\n" + "x,1,a good film\ny,2,a bad film\n" * 3, "'category', 'grade'"),
        ("", "no rows of data"),
    ],
)
def test_invalid_labelled_file_raises_with_the_cause(content, message, tmp_path):
    with pytest.raises(kw2v.Kw2vError, match=message):
        kw2v.read_labelled(write_input_file(tmp_path, content))


def test_fasttext_labels_are_not_tokens(tmp_path):
    assert read_document_tokens(
        write_input_file(tmp_path, "__label__up oil rises\n__label__down gas falls\n", "f.txt")
    )[1] == [
        "gas",
        "falls",
    ]


@pytest.mark.parametrize("layout", ["directories", "archive", "files"])
def test_directory_and_file_names_are_labels(layout, tmp_path):
    for index, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        path = tmp_path / "films" / (f"{label}.txt" if layout == "files" else f"{label}/{index}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text + "\n")
    with tarfile.open(tmp_path / "films.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "films", "films")
    texts, labels, _ = kw2v.read_labelled(tmp_path / ("films.tar.gz" if layout == "archive" else "films"))
    assert sorted(zip(texts, labels, strict=True)) == sorted(zip(TEXTS, LABELS, strict=True))


def test_split_directories_and_readme_are_not_classes(tmp_path):
    for name in ("train/pos", "train/neg", "train/README", "test/pos", "test/neg"):
        path = tmp_path / f"{name}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text("one line of some text\nand here is another\nand then the third\n")
    assert sorted(kw2v.read_labelled(tmp_path).labels) == ["neg"] * 6 + ["pos"] * 6
    assert sorted(kw2v.read_labelled(tmp_path / "train").labels) == ["neg"] * 3 + ["pos"] * 3


def test_label_column_name_may_be_an_integer():
    frame = pd.DataFrame([["a fine day for it", "up"], ["a poor day for it", "down"]])
    assert kw2v.read_labelled(frame, label=1).labels == ["up", "down"]


@pytest.mark.parametrize("variant", ["good.", "Good", " GOOD, ", "good;", "ｇｏｏｄ"])
def test_label_variants_are_one_class(variant):
    labels = [*LABELS, variant]
    frame = pd.DataFrame({"text": [*TEXTS, "one more fine film"], "label": labels})
    assert kw2v.read_labelled(frame).labels == [*LABELS, "good"]


@pytest.mark.parametrize(
    "labels", [["NA", "EU", "null", "None"], ["01", "1", "010", "10"], ["1,000", "1", "+1", "1e0"]]
)
def test_labels_are_read_as_written(labels, tmp_path):
    content = pd.DataFrame({"text": TEXTS[:8], "label": labels * 2}).to_csv(index=False)
    assert kw2v.read_labelled(write_input_file(tmp_path, content)).labels == labels * 2


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [([[0, 1, 1], [1, 0, 0], [0, 0, 0]], ["1;2", "0", "[]"]), ([["b", "a, c"], ["b"], []], ["b;a, c", "b", "[]"])],
)
def test_indicator_and_empty_lists_are_label_sets(cells, expected, suffix, tmp_path):
    table = pd.DataFrame({"text": TEXTS[:3], "label": cells})
    content = table.to_csv(index=False) if suffix == "csv" else table.to_json(orient="records", lines=True)
    assert kw2v.read_labelled(write_input_file(tmp_path, content, f"table.{suffix}")).labels == expected


def test_punctuation_labels_stay_distinct():
    labels = ["+", "-", "?", ".", "C", "C#", "C++"] * 2
    assert kw2v.read_labelled(pd.DataFrame({"text": TEXTS[:14], "label": labels})).labels == labels


def test_several_text_columns_are_joined_only_on_request():
    frame = TABLE.rename(columns={"text": "content"}).assign(
        replyContent=[f"we hear it was {label}" for label in LABELS]
    )
    with pytest.raises(kw2v.Kw2vError, match="'content', 'replyContent'.*`column`"):
        kw2v.read_labelled(frame)
    assert kw2v.read_labelled(frame, column="content").texts == TEXTS
    assert kw2v.read_labelled(frame, column=["content", "replyContent"]).texts[0].endswith(LABELS[0])


def test_label_column_is_refused_as_text():
    with pytest.raises(kw2v.Kw2vError, match="both `label` and `column`"):
        kw2v.read_labelled(TABLE, label="label", column=["text", "label"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lists.jsonl", '{"text": "my card was declined", "label": ["card", "billing"]}\n'),
        ("fasttext.txt", "__label__card __label__billing my card was declined\n"),
    ],
)
def test_label_lists_are_read_as_multi_label_cells(name, content, tmp_path):
    assert kw2v.read_labelled(write_input_file(tmp_path, content * 3, name)).labels == ["card;billing"] * 3
