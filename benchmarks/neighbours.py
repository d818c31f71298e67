"""The neighbours of small corpora, against gensim. Scores use the half of each evaluation set that was not tuned on."""

import functools
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import kw2v
from benchmarks.harness import EVALUATION_VOCABULARY_SIZE, Benchmark, ResultRow
from kw2v.analysis.evaluation import get_metric

_SAMPLE_TOKEN_COUNT = 200_000
_SEEDS = (1, 2, 3)
_MIN_SCORED_WORD_COUNT = 20


def write_sample(benchmark: Benchmark, corpus: Path) -> Path:
    """Write random tokenized documents of `corpus`, up to `_SAMPLE_TOKEN_COUNT` tokens."""
    lines = benchmark.write_tokenized_corpus(corpus).read_text("utf-8").splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    line_count = np.searchsorted(np.cumsum([line.count(" ") + 1 for line in lines]), _SAMPLE_TOKEN_COUNT)
    path = benchmark.directory / f"sample-{corpus.stem}.txt"
    path.write_text("".join(lines[:line_count]), "utf-8")
    return path


def write_held_out_sets(benchmark: Benchmark) -> list[Path]:
    """Write the categories of `--categories`, and the questions of each `--evaluation` file, that have an odd index."""
    directory = benchmark.directory / "held_out"
    directory.mkdir(exist_ok=True)
    tables = {path.stem: pd.read_csv(path, keep_default_na=False) for path in benchmark.arguments.categories}
    table = pd.concat(table.assign(category=f"{name}: " + table["category"]) for name, table in tables.items())
    table[pd.factorize(table["category"])[0] % 2 == 1].to_csv(directory / "precision.csv", index=False)
    for path in benchmark.arguments.evaluation:
        lines = [line for line in path.read_text("utf-8").splitlines() if not line.startswith(("#", ":"))]
        (directory / path.name).write_text("\n".join(lines[1::2]), "utf-8")
    return sorted(directory.iterdir())


def score_vectors(vectors: kw2v.WordVectors, paths: list[Path]) -> ResultRow:
    """Score the precision over the whole vocabulary, and the other sets over its most frequent words."""
    row: ResultRow = {}
    for path in paths:
        size = len(vectors) if path.stem == "precision" else EVALUATION_VOCABULARY_SIZE
        (score,) = kw2v.evaluate(vectors, path, restrict_vocab=size, min_count=_MIN_SCORED_WORD_COUNT)
        row[path.stem] = get_metric(score)[1]
    return row


def _train_kw2v(corpus: Path, seed: int, adjacent: float | None = None) -> kw2v.WordVectors:
    return kw2v.train(corpus, seed=seed, adjacent=adjacent, threads=1).vectors


def _train_gensim(benchmark: Benchmark, sample: Path, seed: int, **settings: object) -> kw2v.WordVectors:
    benchmark.run_peer("gensim", sample, seed=seed, threads=1, **settings)
    vectors = kw2v.load(benchmark.directory / "peer.bin")
    counts = Counter(benchmark.write_tokenized_corpus(sample).read_text("utf-8").split())
    return kw2v.WordVectors(vectors.words, vectors.matrix, counts=[counts[word] for word in vectors.words])


def measure_neighbours(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Mean scores over `_SEEDS`, on a sample of each of `--neighbour-corpora`, and for kw2v on all of `--small`."""
    arguments = benchmark.arguments
    if not arguments.categories:
        return
    paths = write_held_out_sets(benchmark)
    kw2v_methods = {
        "kw2v": functools.partial(_train_kw2v),
        "kw2v --adjacent 0": functools.partial(_train_kw2v, adjacent=0),
    }
    gensim_methods = {
        f"gensim {name}, {epochs} epochs": functools.partial(_train_gensim, benchmark, cbow=cbow, epochs=epochs)
        for name, cbow in (("CBOW", True), ("skip-gram", False))
        for epochs in (5, 15)
    }
    sample_methods = kw2v_methods | gensim_methods if benchmark.has_peer("gensim") else kw2v_methods
    samples = [write_sample(benchmark, corpus) for corpus in arguments.neighbour_corpora or [arguments.corpus]]
    methods_by_corpus = dict.fromkeys(samples, sample_methods)
    if arguments.small:
        methods_by_corpus[arguments.small] = kw2v_methods
    for corpus, methods in methods_by_corpus.items():
        for name, train_vectors in methods.items():
            scores = pd.DataFrame([score_vectors(train_vectors(corpus, seed), paths) for seed in _SEEDS], dtype=float)
            yield {"corpus": corpus.stem, "run": name, **scores.mean().to_dict()}


SUITES = {"neighbours": measure_neighbours}
