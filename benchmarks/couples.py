"""Compares the public couple dataset with Keras's `skipgrams`, and stock `fit` with the fused step."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

import kw2v
from benchmarks.harness import Benchmark, ResultRow
from kw2v.arrays import IntArray
from kw2v.corpus.documents import DocumentReader
from kw2v.text.batch_tokenizer import normalize_token
from kw2v.vectors.word_vectors import Neighbours

if TYPE_CHECKING:
    import tensorflow as tf

    from kw2v.training.couple_dataset import CoupleDataset

_WINDOW = 5
_NEGATIVES = 1
_ITERATION_BATCH_SIZE = 1024
_SKIPGRAMS_DOCUMENT_COUNT = 5000
_FIT_BATCH_SIZE = 16_384
_FIT_EPOCHS = 4
_FIT_LEARNING_RATE = 0.003


def _measure_iteration(dataset: tf.data.Dataset) -> tuple[int, float]:
    """Return the number of couples in one epoch, and the seconds to iterate it inside the TensorFlow runtime."""
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert
    def add_batch_size(total: tf.Tensor, batch: tuple[object, tf.Tensor]) -> tf.Tensor:
        return total + tf.size(batch[1], tf.int64)

    start_time = time.perf_counter()
    couple_count = int(dataset.reduce(np.int64(0), add_batch_size))
    return couple_count, time.perf_counter() - start_time


def _build_skipgrams_dataset(couples: CoupleDataset) -> tf.data.Dataset:
    """Feed `skipgrams` through `from_generator` in its fastest form: one array for each document."""
    import tensorflow as tf

    def generate_documents() -> Iterator[tuple[tuple[IntArray, IntArray], IntArray]]:
        for ids in couples.sequences[:_SKIPGRAMS_DOCUMENT_COUNT]:
            pairs, labels = tf.keras.preprocessing.sequence.skipgrams(
                ids, len(couples.vocabulary), _WINDOW, _NEGATIVES, shuffle=False
            )
            centers, contexts = np.array(pairs, np.int32).T
            yield (centers, contexts), np.array(labels, np.int32)

    spec = tf.TensorSpec([None], tf.int32)
    dataset = tf.data.Dataset.from_generator(generate_documents, output_signature=((spec, spec), spec))
    return dataset.rebatch(_ITERATION_BATCH_SIZE)


def measure_couple_rates(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Compare couples per second at equal window, negatives and batch size, without subsampling or shuffling."""
    if not benchmark.arguments.small:
        return
    couples = kw2v.make_couple_dataset(
        benchmark.arguments.small, window=_WINDOW, negatives=_NEGATIVES, sample=0, shrink_window=False, shuffle=False
    )
    default_couples = kw2v.make_couple_dataset(benchmark.arguments.small, window=_WINDOW, negatives=_NEGATIVES)
    for name, dataset in {
        "skipgrams through from_generator": _build_skipgrams_dataset(couples),
        "make_couple_dataset": couples.dataset,
        "make_couple_dataset, subsampled and shuffled": default_couples.dataset,
    }.items():
        couple_count, seconds = _measure_iteration(dataset)
        yield {"dataset": name, "million couples a second": couple_count / seconds / 1e6}


def measure_stock_fit(benchmark: Benchmark) -> Iterator[ResultRow]:
    """The "dataset alone s" column, the time to iterate the same epochs, is an upper bound on `fit`'s input wait."""
    import keras

    if not benchmark.arguments.small:
        return
    corpus = benchmark.arguments.small
    couples = kw2v.make_couple_dataset(corpus, window=_WINDOW, negatives=_NEGATIVES, batch_size=_FIT_BATCH_SIZE)
    model = kw2v.build_couple_model(len(couples.vocabulary), seed=0)
    model.compile(keras.optimizers.Adam(_FIT_LEARNING_RATE), "binary_crossentropy")
    start_time = time.perf_counter()
    model.fit(couples.dataset, epochs=_FIT_EPOCHS, shuffle=False, verbose=0)
    yield {
        "run": "stock fit with Adam",
        "training s": time.perf_counter() - start_time,
        "dataset alone s": _measure_iteration(couples.dataset.repeat(_FIT_EPOCHS))[1],
        **benchmark.evaluate_vectors(kw2v.WordVectors.from_keras(model, couples.vocabulary)),
    }
    default_couples = kw2v.make_couple_dataset(corpus)
    for name, run_couples, epochs in ("the same couples", couples, _FIT_EPOCHS), ("defaults", default_couples, None):
        model = kw2v.build_couple_model(len(run_couples.vocabulary), seed=0)
        history = kw2v.fit_couple_model(model, run_couples, epochs=epochs)
        yield {
            "run": f"fit_couple_model, {name}",
            "training s": history.params["statistics"]["train_seconds"],
            **benchmark.evaluate_vectors(kw2v.WordVectors.from_keras(model, run_couples.vocabulary)),
        }


def measure_recommendations(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Hit@10 for one held-out item of each basket in a random fifth of `--baskets`, after training on the rest."""
    if not benchmark.arguments.baskets:
        return
    baskets = [
        basket for batch in DocumentReader(benchmark.arguments.baskets) for basket in batch.documents.to_pylist()
    ]
    rng = np.random.default_rng(0)
    rng.shuffle(baskets)
    training_count = len(baskets) * 4 // 5
    vectors = kw2v.train(baskets[:training_count], threads=1).vectors
    test_baskets = [
        [normalize_token(item) for item in basket if item in vectors] for basket in baskets[training_count:]
    ]
    queries = [rng.permutation(basket).tolist() for basket in test_baskets if len(basket) > 1]
    rankers: dict[str, Callable[[list[str]], Neighbours]] = {
        "popularity": lambda basket: [(item, 0.0) for item in vectors.words if item not in basket][:10],
        "most_similar": vectors.most_similar,
        "predict_contexts": vectors.predict_contexts,
        "predict_contexts, weighted": functools.partial(vectors.predict_contexts, weighted=True),
    }
    for name, rank_items in rankers.items():
        hits = [held_out_item in dict(rank_items(basket)) for held_out_item, *basket in queries]
        yield {"ranking": name, "hit at 10": float(np.mean(hits)), "test baskets": len(hits)}


SUITES = {
    "couple-rates": measure_couple_rates,
    "stock-fit": measure_stock_fit,
    "recommendations": measure_recommendations,
}
