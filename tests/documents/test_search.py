"""Ranking, row filters, and the tables of hits."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import TOPIC_WORDS, make_topic_texts, run_python

import kw2v
from kw2v.arrays import to_string_array
from kw2v.documents import bm25
from kw2v.documents.terms import NGRAMS, WORDS, extract_terms

TEXTS = make_topic_texts(400, seed=5)
TOPICS = [max(range(4), key=lambda topic: sum(word in TOPIC_WORDS[topic] for word in text.split())) for text in TEXTS]
FRAME = pd.DataFrame(
    {
        "Date": pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d"),
        "News": TEXTS,
        "score": range(400),
        "shop": ["North", "South", "East", "West"] * 100,
    }
)
UNRELATED_VECTORS = kw2v.WordVectors(["zzz", "yyy"], np.eye(2, dtype=np.float32))


def split_ngrams(text):
    return [f" {word} "[start : start + 4] for word in text.split() for start in range(max(1, len(word) - 1))]


@pytest.mark.parametrize(("shape", "split_terms"), [(WORDS, str.split), (NGRAMS, split_ngrams)])
@given(texts=st.lists(st.text("abc ", max_size=25), min_size=1, max_size=12), query=st.text("abcd ", max_size=10))
def test_bm25_scores_equal_a_reference_implementation(shape, split_terms, texts, query):
    documents = list(map(split_terms, texts))
    row_counts = Counter(term for terms in documents for term in set(terms))
    mean_length = np.mean(list(map(len, documents))) or 1
    idf = [
        (term, math.log(1 + (len(texts) - row_counts[term] + 0.5) / (row_counts[term] + 0.5)))
        for term in split_terms(query)
    ]

    def compute_score(terms):
        norm = 1.5 * (0.25 + 0.75 * len(terms) / mean_length)
        total = sum(weight * terms.count(term) / (terms.count(term) + norm) for term, weight in idf)
        return total / (sum(weight for _, weight in idf) or 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bm25, "_BATCH_BYTES", 40)
        index = bm25.Bm25Index.from_counts(*bm25.count_terms(to_string_array(texts), [shape]))
    scores = np.zeros(len(texts), np.float32)
    query_score = index.add_scores(extract_terms(query, [shape])[0].hashes, 1, scores)
    np.testing.assert_allclose(scores, list(map(compute_score, documents)), atol=1e-5)
    assert query_score == pytest.approx(compute_score(split_terms(query)), abs=1e-5)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("400123635", "order 400123635 arrived"),
        ("400123635", "ref INV400123635/2"),
        ("hôtel", "l'hôtel est calme"),
        ("theatre", "le THÉÂTRE du coin"),
        ("crème", "a small creme"),
        ("landlord", "the landlord’s mower"),
        ("strasse", "Die Hauptstraße ist gesperrt"),
        ("lodz", "pociąg do Łódź"),
        ("istanbul", "İSTANBUL trafiği"),
        ("кошка", "Кошками полон двор"),
        ("كتاب", "قرأت الكِتَاب أمس"),
        ("外卖", "今天的外卖很慢"),
        ("猫", "我的猫很可爱"),
        ("ホテル", "駅前のﾎﾃﾙに泊まる"),
        ("โรงแรม", "ฉันพักที่โรงแรมใกล้ทะเล"),
        ("호텔", "호텔에서 잤어요"),
        ("किताब", "मैंने किताबें पढ़ीं"),
        ("r&d", "b'more R&amp;D\\nspending'"),
    ],
)
def test_search_finds_oov_word_forms(fitted_model, query, text):
    distractors = ["order 400123636 arrived", "今天的天气很好", "ฉันชอบกินข้าวผัด", "मैंने खाना खाया", *TEXTS[:40]]
    assert kw2v.DocumentIndex(fitted_model, [*distractors, text]).search(query, 1).index.tolist() == [len(distractors)]


@pytest.mark.parametrize("identifier", ["400123635", "TX-48007"])
def test_an_identifier_outranks_the_other_words_of_a_query(identifier):
    vectors = kw2v.WordVectors(["order", "storm", "rain"], np.eye(3, dtype=np.float32))
    similar_texts = [f"storm {prefix}{number}" for prefix in ("400123", "TX-48") for number in range(100, 300)]
    texts = ["order", "my order", *similar_texts, f"rain and storm, rain and storm ({identifier})"]
    assert kw2v.DocumentIndex(vectors, texts).search(f"my order {identifier}").index[0] == len(texts) - 1


def test_accents_in_a_query_break_a_tie():
    index = kw2v.DocumentIndex(UNRELATED_VECTORS, ["con ma", "con má", "con mã", "xe đạp"])
    assert index.search("mã").index.tolist() == [2, 0, 1]
    assert sorted(index.search("ma").index) == [0, 1, 2]


def test_scores_are_bounded_and_an_equal_text_scores_one(fitted_model):
    hits = kw2v.DocumentIndex(fitted_model, TEXTS).search(TEXTS[3], topn=400)
    assert hits["score"].is_monotonic_decreasing
    assert hits["score"].between(0, 1).all()
    assert hits.loc[3, "score"] == pytest.approx(1, abs=1e-4)
    identical_hits = kw2v.DocumentIndex(fitted_model, ["the storm and the rain"] * 300).search("storm")
    assert identical_hits["score"].between(0.1, 1).all()


def test_hits_keep_their_columns_and_include_texts_without_the_word(fitted_model):
    index = kw2v.DocumentIndex(fitted_model, FRAME)
    hits = index.search("Thunder!", topn=90)
    assert {TOPICS[row] for row in hits.index} == {1}
    assert any("thunder" not in text for text in hits["News"])
    assert hits["score_input"].tolist() == hits.index.tolist()
    assert index.search("Thunder!", topn=90, min_score=0.4).equals(hits[hits["score"] >= 0.4])


def test_search_accepts_a_list_of_text_and_row_queries(fitted_model):
    index = kw2v.DocumentIndex(fitted_model, FRAME)
    hits = index.search(["goal", 7, "qqq"], topn=3)
    assert hits["query"].tolist() == ["goal"] * 3 + [7] * 3
    assert 7 not in hits.index[3:]
    assert {TOPICS[row] for row in hits.index[3:]} == {TOPICS[7]}
    with pytest.raises(kw2v.UnknownWordError):
        index.search("qqq")
    with pytest.raises(kw2v.Kw2vError, match="row"):
        index.search(400)


def test_word_vectors_of_a_small_corpus_have_less_weight():
    def compute_semantic_score(count):
        matrix = np.array([[1, 0], [1, 0], [0, 1]], np.float32)
        vectors = kw2v.WordVectors(["sofa", "couch", "rain"], matrix, counts=[count] * 3)
        return kw2v.DocumentIndex(vectors, ["sofa", "couch", "rain"]).search("sofa").loc[1, "score"]

    assert 0 < compute_semantic_score(5000) < compute_semantic_score(50_000) / 3


def test_filters_select_the_same_rows_as_pandas(fitted_model):
    index = kw2v.DocumentIndex(fitted_model, FRAME)

    def find_rows(**filters):
        return sorted(index.search("storm", topn=400, **filters).index)

    is_north = FRAME["shop"] == "North"
    assert find_rows(where={"shop": "north"}) == find_rows(where=is_north) == FRAME.index[is_north].tolist()
    assert find_rows(where={"Shop": ["North", "East"], "score": [0, 1, 2]}) == [0, 2]
    assert find_rows(since="2020-03", until="2020-04") == FRAME.query("'2020-03' < Date < '2020-05'").index.tolist()
    assert find_rows(until="2020-01-02") == [0, 1]
    assert find_rows(since=2021) == list(range(366, 400))
    assert find_rows(since=2030) == []


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        (["--where", "shop"], ["--where", "COLUMN=VALUE"]),
        (["--where", "store=North"], ["--where", "'store'", "'shop'"]),
        (["--where", "shop=Nort"], ["--where", "'North'"]),
        (["--since", "soon"], ["--since", "'soon'"]),
        (["--min-score", "2"], ["--min-score"]),
        (["--sentence-model", "models/typo"], ["--sentence-model", "hf:OWNER/NAME"]),
    ],
)
def test_invalid_search_options_raise_with_the_option_name(cli, model_directory, options, fragments):
    FRAME.to_csv("news.csv", index=False)
    cli("search", model_directory, "news.csv", "storm", *options).assert_error(*fragments)


def test_command_prints_a_header_and_mentions_sentence_models_once(cli, model_directory):
    FRAME.to_csv("news.csv", index=False)
    result = cli("search", model_directory, "news.csv", "storm", "--where", "shop=East", "--since", "2021", "-n", 2)
    header, *lines = result.stdout.splitlines()
    assert header.split() == ["row", "score", "Date", "score_input", "shop", "text"]
    assert [(line.split()[2][:4], line.split()[4]) for line in lines] == [("2021", "East")] * 2
    assert result.stderr.count("--sentence-model") == 1


def test_input_columns_never_collide_with_results(cli, model_directory):
    names = ["row", "text", "query", "score", "score_input"]
    pd.DataFrame({**{name: [f"{name}{row}" for row in range(9)] for name in names}, "body": TEXTS[:9]}).to_csv(
        "table.csv", index=False
    )
    arguments = "search", model_directory, "table.csv", TEXTS[4], "--column", "body", "-n", 1
    [hit] = cli(*arguments, "--json", "-o", "hits.parquet").parse_json()
    assert (hit["row"], hit["text"], hit["row_input"], hit["text_input"]) == (4, TEXTS[4], "row4", "text4")
    assert "query" not in hit
    [output_rows] = pq.read_table("hits.parquet").to_pylist()
    assert {f"{name}4" for name in names} < set(output_rows.values())
    assert len(cli(*arguments).stdout.splitlines()) == 2


def test_parquet_dataset_hits_align_with_input_rows(fitted_model, tmp_path):
    table = pa.table({"id": range(2**62, 2**62 + 60), "body": TEXTS[:60], "shop": ["a", "b", "c"] * 20})
    pq.write_to_dataset(table, tmp_path / "rows.parquet", partition_cols=["shop"])
    index = kw2v.DocumentIndex(fitted_model, tmp_path / "rows.parquet")
    for expected in table.to_pylist()[:6]:
        [hit] = index.search_table(expected["body"], 1).to_pylist()
        assert {name: hit[name] for name in expected} == expected


def test_a_column_index_selects_between_duplicate_column_names():
    frame = pd.DataFrame([["note", "oil spill in the gulf"]], columns=["body", "body"])
    assert kw2v.DocumentIndex(UNRELATED_VECTORS, frame, column=2).text(0) == "oil spill in the gulf"


def test_the_trained_column_is_searched(tmp_path):
    frame = pd.DataFrame({"verdict": TEXTS[:200], "description": [f"{text} {text}" for text in TEXTS[200:]]})
    kw2v.Word2Vec(dim=8, epochs=1, threads=1).fit(frame, column="verdict").save(tmp_path / "model")
    assert kw2v.DocumentIndex(tmp_path / "model", frame).text_columns == ["verdict"]
    assert kw2v.DocumentIndex(tmp_path / "model", frame, column="description").text_columns == ["description"]


def test_text_returns_each_row_of_mixed_file_formats(tmp_path):
    (tmp_path / "a.csv").write_text("id,review\n1,oil rises on the day\n")
    (tmp_path / "b.txt").write_text("oil falls again today\n")
    (tmp_path / "c.json").write_text(pd.Series(["oil is up a lot", "oil is down a lot"]).to_json())
    index = kw2v.DocumentIndex(UNRELATED_VECTORS, tmp_path)
    expected = ["oil rises on the day", "oil falls again today", "oil is up a lot", "oil is down a lot"]
    assert list(map(index.text, range(4))) == index.texts.to_pylist() == expected
    assert kw2v.DocumentIndex(UNRELATED_VECTORS, pd.DataFrame({"tokens": [["oil", "rises"]]})).text(0) == "oil rises"


def test_embeddings_equal_a_reference_implementation_and_are_written_for_every_row(cli, model_directory):
    texts = [*(text for text in TEXTS[:40] if "wall" not in text and "england" not in text), "xyzzy"]
    vectors = kw2v.load(model_directory)
    frequencies = dict(zip(vectors.words, vectors.counts / vectors.counts.sum(), strict=True))
    expected = np.zeros((len(texts), vectors.dim))
    for row, text in enumerate(texts[:-1]):
        total = sum(vectors[word] * math.log(1 + 1 / (20 * frequencies[word])) ** 0.5 for word in text.split())
        expected[row] = total / np.linalg.norm(total)
    pd.DataFrame({"embedding": "007", "body": texts}).to_csv("table.csv", index=False)
    result = cli("embed", model_directory, "table.csv", "-o", "vectors.npy", "--json").parse_json()
    assert result["rows_without_embedding"] == 1
    np.testing.assert_allclose(np.load("vectors.npy"), expected, atol=1e-5)
    cli("embed", model_directory, "table.csv", "-o", "vectors.parquet")
    output_rows = pq.read_table("vectors.parquet").to_pydict()
    assert (output_rows["body"], set(output_rows["embedding_input"])) == (texts, {"007"})
    np.testing.assert_allclose(output_rows["embedding"], expected, atol=1e-5)
    cli("embed", model_directory, "table.csv", "-o", "vectors.npy").assert_error("--overwrite")
    cli("embed", model_directory, "table.csv", "-o", "vectors.csv").assert_error(".npy", ".parquet")


def test_documents_import_neither_tensorflow_nor_the_hub_client(model_directory, corpus_file):
    script = f"""
import sys, kw2v
index = kw2v.DocumentIndex({str(model_directory)!r}, {str(corpus_file)!r})
index.search("rain"), index.topics(4), index.find_duplicates()
print(sorted({{"tensorflow", "huggingface_hub", "onnxruntime"}} & set(sys.modules)))
"""
    assert run_python("-c", script).strip() == "[]"


def test_weighted_text_vectors_upweight_rare_words(fitted_model):
    vectors = fitted_model.vectors_
    unweighted, weighted = (vectors.text_vectors(["the storm"], weighted=flag)[0] for flag in (False, True))
    assert vectors.similarity(weighted, "storm") > vectors.similarity(unweighted, "storm")
