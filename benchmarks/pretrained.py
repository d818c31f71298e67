"""Scores training from a pretrained source, and continued training."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import kw2v
from benchmarks.harness import Benchmark, ResultRow
from kw2v.analysis.evaluation import parse_test_file
from kw2v.corpus.documents import DocumentReader
from kw2v.pretrained.loading import load_pretrained
from kw2v.vectors.neighbours import l2_normalize


def read_texts(corpus: Path) -> list[str]:
    return [text for batch in DocumentReader(corpus) for text in batch.documents.to_pylist()]


def score_held_out_words(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Hold out a random 20% of the pretrained words, and compute Spearman's ρ on the word pairs that contain one."""
    if not (corpus := benchmark.arguments.small):
        return
    pretrained = load_pretrained("english").vectors
    is_held_out = np.random.default_rng(0).random(len(pretrained)) < 0.2
    held_out_words = set(pretrained.subset(is_held_out).words)
    runs = {
        "from scratch": kw2v.load(benchmark.small_model),
        "hidden": kw2v.train(corpus, pretrained=pretrained.subset(~is_held_out)).vectors.of_corpus(),
    }
    for name, vectors in runs.items():
        row: ResultRow = {"run": name}
        for path in benchmark.arguments.evaluation:
            if similarities := [
                (vectors.similarity(first, second), score)
                for first, second, score in parse_test_file(path.read_text().splitlines(), path.name).pairs
                if {first, second} & held_out_words and first in vectors and second in vectors
            ]:
                row[path.stem] = float(spearmanr(similarities)[0])
        yield row


def score_intents(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Train on the 3,080 banking test texts, and score 1-nearest-neighbour intent prediction on the training texts."""
    if not (directory := benchmark.arguments.collections):
        return
    references, queries = (pd.read_csv(directory / f"banking-{split}.csv") for split in ("test", "train"))

    def compute_accuracy(vectors: kw2v.WordVectors) -> float:
        query_vectors, reference_vectors = (
            l2_normalize(vectors.text_vectors(table["text"])) for table in (queries, references)
        )
        nearest_rows = (query_vectors @ reference_vectors.T).argmax(axis=1)
        return float((references["category"].to_numpy()[nearest_rows] == queries["category"])[1::2].mean())

    baseline_accuracy = compute_accuracy(kw2v.train(references["text"]).vectors)
    for pretrained in map(load_pretrained, ["english", *benchmark.arguments.sources]):
        yield {
            "source": pretrained.metadata["source"],
            "from scratch": baseline_accuracy,
            "source alone": compute_accuracy(pretrained.vectors),
            "trained from it": compute_accuracy(kw2v.train(references["text"], pretrained=pretrained).vectors),
        }


def score_continued_training(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Evaluate one fit, continued training and incremental training, each on the base model's vocabulary."""
    if not (benchmark.arguments.small and benchmark.arguments.labelled):
        return
    base_vectors = kw2v.load(benchmark.small_model)
    new_texts = kw2v.read_labelled(benchmark.arguments.labelled[0].split(",")[0]).texts
    incremental_model = kw2v.Word2Vec()
    for chunk in np.array_split(np.array(read_texts(benchmark.arguments.small), object), 10):
        incremental_model.partial_fit(chunk)
    runs = {
        "one fit": base_vectors,
        "continued on other text": kw2v.train(new_texts, continue_from=benchmark.small_model).vectors,
        "the same with hold=0": kw2v.train(new_texts, continue_from=benchmark.small_model, hold=0).vectors,
        "ten chunks": incremental_model.vectors_,
    }
    for name, vectors in runs.items():
        base_word_mask = [word in base_vectors.key_to_index for word in vectors.words]
        yield {"run": name, **benchmark.evaluate_vectors(vectors.subset(base_word_mask))}


SUITES = {"hidden": score_held_out_words, "intents": score_intents, "continuing": score_continued_training}
