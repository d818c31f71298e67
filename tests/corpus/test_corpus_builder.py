"""Building corpora from cased text, ids, segmented text, baskets and tf.data datasets."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from samples import build_test_corpus, make_topic_texts, read_document_tokens, write_input_file

import kw2v
from kw2v.corpus import documents as document_module
from kw2v.corpus.builder import build_corpus
from kw2v.corpus.documents import DocumentReader
from kw2v.files.reading import groups
from kw2v.files.reading.read_options import ReadOptions
from kw2v.settings import Settings

FAST_SETTINGS = {"dim": 8, "epochs": 1, "threads": 1}
LINE = "US us $AAPL, Ab-12-c C++ .NET"


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [("words", "us us aapl ab-12-c c++ net"), ("cased", "US us AAPL Ab-12-c C++ NET"), ("spaces", LINE)],
)
def test_the_tokens_mode_is_stored_and_applied(tokens, expected, tmp_path):
    assert kw2v.tokenize(LINE, tokens) == kw2v.tokenize([LINE], tokens)[0] == expected.split()
    kw2v.train([LINE] * 3, tmp_path / "model", tokens=tokens, **FAST_SETTINGS)
    vectors = kw2v.load(tmp_path / "model")
    assert vectors.tokenize(LINE) == expected.split()
    assert (
        tf.saved_model.load(str(tmp_path / "model/saved_model")).serve([LINE])["ids"].numpy().tolist()
        == vectors.ids([LINE]).tolist()
    )


def test_a_model_of_token_lists_finds_its_tokens_in_text():
    vectors = kw2v.train([["the", "US", "us", "$AAPL", "aapl"]] * 3, **FAST_SETTINGS).vectors
    assert vectors.tokenize("The US. ($AAPL), us") == ["the", "US", "$AAPL", "us"]


def test_lists_in_files_and_integers_are_tokens(tmp_path):
    lists = [["東京", "New York", "A/B"], ["A/B", "東京"]]
    pd.DataFrame({"id": [1, 2], "items": lists}).to_parquet(tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", write_input_file(tmp_path, "\n".join(map(json.dumps, lists)), "a.jsonl")):
        assert read_document_tokens(path) == [["東京", "New_York", "A/B"], ["A/B", "東京"]]
    assert read_document_tokens(np.array([[7, 1234567890123]])) == [["7", "1234567890123"]]
    assert kw2v.train([[7, 8]] * 3, **FAST_SETTINGS).vectors.most_similar(7)[0][0] == "8"


def test_segmented_japanese_and_uppercase_turkish_are_tokenized_into_words():
    segmented = ["私 は 東京 で 寿司 を 食べる", "猫 が 好き です 。"]
    assert read_document_tokens(segmented) == [segmented[0].split(), segmented[1].split()[:-1]]
    assert read_document_tokens(["Ilık SICAK İyi", "ılık sıcak iyi"]) == [["ılık", "sıcak", "iyi"]] * 2


def test_stop_words_are_skipped_in_training_tokenizing_and_serving(cli, tmp_path):
    write_input_file(tmp_path, "\n".join(make_topic_texts(50)), "in.txt")
    write_input_file(tmp_path, "The\na\n", "stop.txt")
    result = cli("train", "in.txt", "--stop-words", "stop.txt", "--epochs", 1, "-o", "model", "--json").parse_json()
    assert result["left_out"]["tokens of stop words"] == sum(
        word in ("the", "a") for word in " ".join(make_topic_texts(50)).split()
    )
    assert kw2v.load("model").tokenize("THE rain") == ["rain"]
    assert tf.saved_model.load("model/saved_model").serve(["THE rain"])["ids"].shape == (1, 1)


@pytest.mark.parametrize("rows_in_memory", [10**6, 70])
@pytest.mark.parametrize(
    "format_time",
    [str, lambda day: f"{pd.Timestamp(2024, 1, 1) + pd.Timedelta(days=day):%b %d, %Y}"],
    ids=["numbers", "dates"],
)
def test_group_by_and_order_by_restore_the_sequences_of_a_shuffled_table(
    rows_in_memory, format_time, tmp_path, monkeypatch
):
    monkeypatch.setattr(groups, "MAX_ROWS_IN_MEMORY", rows_in_memory)
    rng = np.random.default_rng(0)
    histories = [[f"Item/{item}" for item in rng.integers(30, size=12)] for _ in range(25)]
    events = [
        (f"u{user}", item, format_time(time)) for user, items in enumerate(histories) for time, item in enumerate(items)
    ]
    pd.DataFrame([*events, ("u1", "", format_time(3))], columns=["user", "item", "time"]).sample(
        frac=1, random_state=0
    ).to_csv(tmp_path / "e.csv", index=False)
    documents = read_document_tokens(tmp_path / "e.csv", {"column": "item", "group_by": "user", "order_by": "time"})
    assert sorted(documents) == sorted(histories)
    with pytest.raises(kw2v.Kw2vError, match="single items.*`group_by`"):
        read_document_tokens(tmp_path / "e.csv", {"column": "item"})


def test_an_item_with_spaces_is_found_by_its_name():
    vectors = kw2v.train([["whole milk", "rye bread"], ["whole milk", "milk"]] * 3, **FAST_SETTINGS).vectors
    assert "Whole  Milk" in vectors
    np.testing.assert_array_equal(vectors["whole milk"], vectors.matrix[vectors.words.index("whole_milk")])
    assert {word for word, _ in vectors.most_similar("whole milk")} == {"rye_bread", "milk"}


@pytest.mark.parametrize("corpus", [["the <unk> works <eos>"] * 2, [["the", "<unk>", "works", "<eos>"]] * 2])
def test_a_literal_special_token_is_an_ordinary_word(corpus, tmp_path):
    kw2v.train(corpus, tmp_path / "model", tokens="spaces", **FAST_SETTINGS)
    vectors = kw2v.load(tmp_path / "model")
    assert vectors.words == ["<eos>", "<unk>", "the", "works"]
    assert vectors.ids([["the", "<unk>", "<pad>"]]).tolist() == vectors.ids(["the <unk> <pad>"]).tolist() == [[6, 5, 1]]
    assert len(vectors.most_similar("<unk>")) == 3


def test_sequences_of_numeric_ids_are_not_matched_as_phone_numbers():
    baskets = np.random.default_rng(0).integers(100, 999, (20, 5)).astype(str).tolist()
    assert read_document_tokens(list(map(" ".join, baskets))) == baskets


@given(st.lists(st.lists(st.sampled_from("abcdefghij"), min_size=2, max_size=4), min_size=1, max_size=8))
def test_document_counts_equal_a_reference_implementation(token_lists):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(document_module, "BATCH_CHARACTERS", 60)
        corpus = build_test_corpus(token_lists, threads=1)
    expected = [min(2, sum(word in tokens for tokens in token_lists)) for word in corpus.vocabulary.words]
    assert corpus.document_counts[4:].tolist() == expected


def test_a_word_is_added_when_its_total_count_reaches_min_count():
    settings = Settings.from_overrides(min_count=5)
    texts = ["the kettle"] * 5 + ["the zither"] * 2
    corpora = [build_corpus(DocumentReader(texts), settings)]
    for _ in range(3):
        base = corpora[-1]
        corpora.append(
            build_corpus(DocumentReader(texts), settings, base.vocabulary, base_rare_counts=base.rare_counts)
        )
    assert ["zither" in corpus.vocabulary for corpus in corpora] == [False, False, True, True]
    assert [corpus.rare_counts.counts.tolist() for corpus in corpora] == [[2], [4], [], []]


def test_a_cell_longer_than_a_batch_is_one_document(monkeypatch):
    monkeypatch.setattr(document_module, "BATCH_CHARACTERS", 200)
    texts = ["short text", " ".join(make_topic_texts(60)), "last text"]
    table = pd.DataFrame({"text": texts})
    assert read_document_tokens(table) == [text.split() for text in texts]


def test_each_text_cell_is_a_document_in_row_order():
    table = pd.DataFrame({"first": ["a b", None, ""], "second": ["c d", "e f", None]})
    reader = DocumentReader(table, ReadOptions.from_keywords(column=["first", "second"]))
    assert [text for batch in reader for text in batch.documents.to_pylist()] == ["a b", "c d", "e f"]
    assert reader.statistics.get_skipped_counts() == {"rows without text": 1}


@pytest.mark.parametrize(
    "transform",
    [
        lambda dataset: dataset,
        lambda dataset: dataset.batch(3),
        lambda dataset: dataset.map(lambda text: [text]).batch(3),
        lambda dataset: dataset.map(lambda text: (text, 1)).batch(3),
        lambda dataset: dataset.map(lambda text: {"label": 1, "text": text}),
        lambda dataset: dataset.map(tf.strings.split),
        lambda dataset: dataset.batch(3).map(tf.strings.split),
        lambda dataset: dataset.map(tf.strings.split).padded_batch(3),
        lambda dataset: next(iter(dataset.batch(100))),
    ],
    ids=["texts", "batches", "column", "labelled", "dicts", "tokens", "ragged", "padded", "tensor"],
)
def test_a_tf_dataset_gives_the_same_documents_as_a_list(transform):
    texts = make_topic_texts(10)
    assert read_document_tokens(transform(tf.data.Dataset.from_tensor_slices(texts))) == [
        text.split() for text in texts
    ]


def test_the_estimator_fits_a_finite_tf_dataset_only():
    dataset = tf.data.Dataset.from_tensor_slices(["rain and wind", "wind and snow"])
    model = kw2v.Word2Vec(**FAST_SETTINGS).fit(dataset)
    assert model.transform(dataset.batch(2)).shape == (2, 8)
    with pytest.raises(kw2v.Kw2vError, match="infinite"):
        model.fit(dataset.repeat())


def test_word_in_two_cells_of_one_row_has_a_document_count_of_one(monkeypatch):
    monkeypatch.setattr("kw2v.corpus.documents.BATCH_CHARACTERS", 100)
    texts = [f"only in row{index}" for index in range(50)]
    corpus = build_test_corpus(pd.DataFrame({"title": texts, "body": texts}))
    counts = dict(zip(corpus.vocabulary.tokens, corpus.document_counts, strict=True))
    assert (counts["only"], {counts[f"row{index}"] for index in range(50)}) == (2, {1})
