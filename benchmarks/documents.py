"""Compares search, topics and duplicates with bm25s, model2vec, MiniLM, Doc2Vec and LDA."""

import functools
import json
import lzma
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

import kw2v
from benchmarks.harness import Benchmark, ResultRow, measure_best_seconds, run_command, run_process
from benchmarks.pretrained import read_texts
from kw2v.arrays import FloatArray, IntArray
from kw2v.pretrained.sentence_models import load_sentence_model
from kw2v.vectors.neighbours import l2_normalize

_RANKING_LENGTH = 11  # Ten hits, and the query's own row.
_SENTENCE_MODELS = (None, "english", "multilingual", "transformer")
_ENGLISH_ONLY = ("english", "transformer", "model2vec", "MiniLM", "Doc2Vec", "LDA")
_TIMED_QUERY_COUNT = 30
_TRANSFORMER_SAMPLE_SIZE = 2000


class Collection(NamedTuple):
    texts: list[str]
    queries: list[str]
    relevant_rows: list[set[int]]
    classes: pd.Series | None = None
    queries_are_rows: bool = False  # Whether query i is text i, which then does not count as a hit.
    is_english: bool = True


class MethodResult(NamedTuple):
    rankings: Sequence[Sequence[int]] | None
    topics: IntArray | None


def _find_rows_by_class(labels: pd.Series, query_labels: pd.Series) -> list[set[int]]:
    rows = {label: set(np.flatnonzero(labels == label).tolist()) for label in set(labels)}
    return [rows[label] for label in query_labels]


def _read_cranfield(directory: Path) -> Collection:
    def read_abstracts(filename: str) -> list[str]:
        records = re.split(r"(?m)^\.I ", (directory / filename).read_text())[1:]
        return [" ".join(record.partition(".W")[2].split()) for record in records]

    queries = read_abstracts("cran.qry")
    relevant_rows: list[set[int]] = [set() for _ in queries]
    for query_number, row_number, grade in np.loadtxt(directory / "cranqrel", int).tolist():
        if grade > 0:
            relevant_rows[query_number - 1].add(row_number - 1)
    return Collection(read_abstracts("cran.all.1400"), queries, relevant_rows)


def _read_xquad(path: Path) -> Collection:
    articles = json.loads(lzma.decompress(path.read_bytes()))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    questions = [(row, item["question"]) for row, paragraph in enumerate(paragraphs) for item in paragraph["qas"]]
    return Collection(
        [paragraph["context"] for paragraph in paragraphs],
        [question for _, question in questions],
        [{row} for row, _ in questions],
        is_english=path.name.startswith("en."),
    )


def read_collections(directory: Path) -> dict[str, Collection]:
    banking = pd.read_csv(directory / "banking-train.csv")
    questions = pd.read_csv(directory / "banking-test.csv")[::3]
    banking_rows = _find_rows_by_class(banking["category"], questions["category"])
    news = pd.read_csv(directory / "ag-news.csv", header=None)
    news_texts = (news[1] + " " + news[2]).tolist()
    return {
        "Cranfield": _read_cranfield(directory),
        "banking": Collection(list(banking["text"]), list(questions["text"]), banking_rows, banking["category"]),
        "AG News": Collection(news_texts, news_texts[:600], _find_rows_by_class(news[0], news[0][:600]), news[0], True),
        **{f"XQuAD {path.name[:2]}": _read_xquad(path) for path in sorted(directory.glob("xquad/*.json.xz"))},
    }


def compute_ndcg(collection: Collection, rankings: Sequence[Sequence[int]]) -> FloatArray:
    """Return each query's nDCG at 10."""
    gains = 1 / np.log2(np.arange(2, 12))
    scores = []
    for query_index, (ranking, relevant_rows) in enumerate(zip(rankings, collection.relevant_rows, strict=True)):
        rows = [row for row in ranking if not (collection.queries_are_rows and row == query_index)][:10]
        scores.append(
            gains[: len(rows)] @ [row in relevant_rows for row in rows] / gains[: len(relevant_rows) or 1].sum()
        )
    return np.array(scores)


def run_kw2v(collection: Collection, index: kw2v.DocumentIndex) -> MethodResult:
    queries = list(dict.fromkeys(collection.queries))
    rows_by_query = index.search(queries, _RANKING_LENGTH).groupby("query").groups
    rankings = [list(rows_by_query.get(query, ())) for query in collection.queries]
    return MethodResult(
        rankings, None if collection.classes is None else index.topics(collection.classes.nunique()).labels
    )


def _train_and_run_kw2v(sentence_model: str | None, collection: Collection) -> MethodResult:
    training = kw2v.train(collection.texts, adjacent=0)
    index = kw2v.DocumentIndex(training, collection.texts, sentence_model=sentence_model)
    return run_kw2v(collection, index)


def _rank_and_cluster(collection: Collection, texts: FloatArray, queries: FloatArray) -> MethodResult:
    from sklearn.cluster import KMeans

    texts = l2_normalize(texts)
    rankings = np.argsort(-queries @ texts.T, axis=1)[:, :_RANKING_LENGTH].tolist()
    if collection.classes is None:
        return MethodResult(rankings, None)
    model = KMeans(collection.classes.nunique(), n_init=3, random_state=0)
    return MethodResult(rankings, model.fit_predict(l2_normalize(texts - texts.mean(axis=0))))


def _index_with_bm25s(texts: list[str]) -> Callable[[list[str]], IntArray]:
    import bm25s

    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    def search(queries: list[str]) -> IntArray:
        tokens = bm25s.tokenize(queries, show_progress=False)
        return np.asarray(index.retrieve(tokens, k=_RANKING_LENGTH, show_progress=False)[0])

    return search


def _run_bm25s(collection: Collection) -> MethodResult:
    return MethodResult(_index_with_bm25s(collection.texts)(collection.queries).tolist(), None)


def _run_minilm(collection: Collection) -> MethodResult:
    model = load_sentence_model("transformer")
    return _rank_and_cluster(collection, model.encode(collection.texts), model.encode(collection.queries))


def _embed_with_peer(benchmark: Benchmark, package: str, texts: object, queries: object) -> float:
    """Write the peer's embeddings to peer.npz, and return the seconds of its process."""
    input_path = benchmark.directory / "peer.json"
    input_path.write_text(json.dumps([texts, queries]))
    output = benchmark.directory / "peer.npz"
    return benchmark.run_peer_module(
        "benchmarks.peer_documents", package=package, input=input_path, output=output
    ).seconds


def _run_peer(benchmark: Benchmark, package: str, collection: Collection) -> MethodResult:
    inputs = collection.texts, collection.queries
    _embed_with_peer(benchmark, package, *(map(kw2v.tokenize, inputs) if package == "gensim" else inputs))
    with np.load(benchmark.directory / "peer.npz") as embeddings:
        return _rank_and_cluster(collection, *embeddings.values())


def _run_lda(collection: Collection) -> MethodResult:
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer

    if collection.classes is None:
        return MethodResult(None, None)
    counts = CountVectorizer(stop_words="english", min_df=2).fit_transform(collection.texts)
    model = LatentDirichletAllocation(collection.classes.nunique(), random_state=0, n_jobs=2)
    return MethodResult(None, model.fit_transform(counts).argmax(axis=1))


def measure_retrieval(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Score each method's rankings and topics. Times cover the English collections, including training."""
    from sklearn.metrics import normalized_mutual_info_score

    if not benchmark.arguments.collections:
        return
    methods: dict[str, Callable[[Collection], MethodResult]] = {
        **{name or "kw2v": functools.partial(_train_and_run_kw2v, name) for name in _SENTENCE_MODELS},
        "bm25s": _run_bm25s,
        "MiniLM": _run_minilm,
        "LDA": _run_lda,
    }
    for name, package in {"model2vec": "model2vec", "Doc2Vec": "gensim"}.items():
        if benchmark.has_peer(package):
            methods[name] = functools.partial(_run_peer, benchmark, package)
    collections = read_collections(benchmark.arguments.collections)
    for name, run_method in methods.items():
        row: ResultRow = {"method": f"kw2v, {name}" if name in _SENTENCE_MODELS else name}
        seconds = 0.0
        for title, collection in collections.items():
            start_time = time.perf_counter()
            is_applicable = collection.is_english or name not in _ENGLISH_ONLY
            rankings, topics = run_method(collection) if is_applicable else (None, None)
            seconds += (time.perf_counter() - start_time) * collection.is_english
            row[f"{title} nDCG@10"] = "" if rankings is None else float(compute_ndcg(collection, rankings).mean())
            if collection.classes is not None:
                row[f"{title} NMI"] = "" if topics is None else normalized_mutual_info_score(collection.classes, topics)
        yield {**row, "English s": seconds}


def measure_saved_topics(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Score Banking77's test file with the topics saved from its training file, and with topics fitted on it."""
    from sklearn.metrics import normalized_mutual_info_score

    if not (directory := benchmark.arguments.collections):
        return
    training_table, test_table = (pd.read_csv(directory / f"banking-{name}.csv") for name in ("train", "test"))
    count = test_table["category"].nunique()
    model = benchmark.directory / "banking"
    kw2v.explore_corpus(training_table["text"].tolist(), model, count=count, overwrite=True)
    index = kw2v.DocumentIndex(model, test_table["text"].tolist())
    for name, topics in (("saved", index.topics()), ("fitted on the test file", index.topics(count))):
        score = normalized_mutual_info_score(test_table["category"], topics.labels)
        yield {"topics": name, "NMI": score, "fit no topic": float(topics.is_unmatched.mean())}


def make_distinct_texts(texts: list[str], count: int) -> list[str]:
    """Return `count` texts, each the first half of a random text and the second half of another."""
    word_lists = [text.split() for text in texts]
    heads = [" ".join(words[: len(words) // 2]) for words in word_lists]
    tails = [" ".join(words[len(words) // 2 :]) for words in word_lists]
    pairs = np.random.default_rng(0).integers(len(texts), size=(count, 2)).tolist()
    return [f"{heads[first]} {tails[second]}" for first, second in pairs]


def _write_texts(benchmark: Benchmark, texts: list[str]) -> Path:
    path = benchmark.directory / f"texts-{len(texts)}.txt"
    path.write_text("".join(" ".join(text.split()) + "\n" for text in texts), encoding="utf-8")
    return path


def _measure_query_seconds(search: Callable[[str], object], queries: list[str]) -> float:
    return median(measure_best_seconds(functools.partial(search, query), 1) for query in queries[:_TIMED_QUERY_COUNT])


def measure_search_times(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Time whole commands on the small corpus and on a million rows, and the peers' indexing of the small corpus."""
    if not (corpus := benchmark.arguments.small):
        return
    model = benchmark.small_model
    query = " ".join(kw2v.load(model).words[200:202])
    for name in (None, "english", "transformer"):
        options = {"sentence_model": load_sentence_model(name).name} if name else {}
        environment = {"KW2V_CACHE": str(benchmark.directory / f"cache-{name}")}
        for job in ("first search", "cached search"):
            result = run_command("search", model, corpus, query, environment=environment, **options)
            yield {"job": f"{job}, {name or 'no sentence model'}", "seconds": result.seconds, "peak MB": result.peak_mb}
    result = run_command("topics", model, corpus, "--overwrite", output=benchmark.directory / "topics.csv")
    yield {"job": "topics", "seconds": result.seconds, "peak MB": result.peak_mb}

    texts = read_texts(corpus)
    script = "import sys, bm25s; bm25s.BM25().index(bm25s.tokenize(open(sys.argv[1], encoding='utf-8').readlines()))"
    result = run_process(sys.executable, "-c", script, _write_texts(benchmark, texts))
    yield {"job": "bm25s: indexing", "seconds": result.seconds, "peak MB": result.peak_mb}
    if benchmark.has_peer("model2vec"):
        yield {"job": "model2vec: encoding", "seconds": _embed_with_peer(benchmark, "model2vec", texts, [query])}
    sample = texts[:: max(1, len(texts) // _TRANSFORMER_SAMPLE_SIZE)]
    sample_seconds = measure_best_seconds(functools.partial(load_sentence_model("transformer").encode, sample), 1)
    yield {"job": "MiniLM: encoding, extrapolated from a sample", "seconds": sample_seconds * len(texts) / len(sample)}

    million_texts = make_distinct_texts(texts, 10**6)
    million_path = _write_texts(benchmark, million_texts)
    result = run_command("search", model, million_path, query, "--no-cache")
    yield {"job": "first search of a million rows", "seconds": result.seconds, "peak MB": result.peak_mb}
    result = run_process(sys.executable, "-c", script, million_path)
    yield {"job": "bm25s: indexing a million rows", "seconds": result.seconds, "peak MB": result.peak_mb}
    index = kw2v.DocumentIndex(model, million_texts)
    yield {"job": "a query of a million rows", "seconds": _measure_query_seconds(index.search, texts)}
    search = _index_with_bm25s(million_texts)
    yield {
        "job": "bm25s: a query of a million rows",
        "seconds": _measure_query_seconds(lambda text: search([text]), texts),
    }


def measure_duplicates(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Time `kw2v duplicates` at growing sizes. One row in 100 is a copy of another, with one word deleted."""
    if not (corpus := benchmark.arguments.small):
        return
    source_texts = [text for text in read_texts(corpus) if len(text.split()) >= 12]
    output = benchmark.directory / "duplicates.parquet"
    for row_count in (125_000, 250_000, 500_000, 1_000_000):
        copy_count = row_count // 100
        texts = make_distinct_texts(source_texts, row_count - copy_count)
        copies = [re.sub(r"\s+\S+", "", text, count=1) for text in texts[:copy_count]]
        path = _write_texts(benchmark, texts + copies)
        result = run_command("duplicates", benchmark.small_model, path, "--overwrite", output=output)
        groups = pd.read_parquet(output)["similar_group"].to_numpy(float, na_value=np.nan)
        recall = float(np.mean(groups[:copy_count] == groups[-copy_count:]))
        yield {"rows": row_count, "seconds": result.seconds, "peak MB": result.peak_mb, "copies found": recall}


SUITES = {
    "retrieval": measure_retrieval,
    "saved_topics": measure_saved_topics,
    "searching": measure_search_times,
    "duplicates": measure_duplicates,
}
