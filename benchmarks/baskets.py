"""Item embeddings from synthetic baskets, against gensim."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import kw2v
from benchmarks.harness import Benchmark, ProcessResult, ResultRow
from kw2v.arrays import IntArray

_EVENT_COUNT = 10_000_000
_GROUP_COUNT = 200
_ITEMS_PER_GROUP = 25
_BASKET_SIZE = 5
_NOISE_FRACTION = 0.2  # The fraction of items drawn from a uniformly random group.


def _make_baskets(basket_count: int, seed: int) -> IntArray:
    """Return item ids of shape (basket_count, _BASKET_SIZE). Group and item frequencies are skewed."""
    rng = np.random.default_rng(seed)
    group_ids = np.repeat((_GROUP_COUNT * rng.random((basket_count, 1)) ** 2).astype(int), _BASKET_SIZE, axis=1)
    is_noise = rng.random(group_ids.shape) < _NOISE_FRACTION
    group_ids = np.where(is_noise, rng.integers(_GROUP_COUNT, size=group_ids.shape), group_ids)
    return np.asarray(group_ids * _ITEMS_PER_GROUP + (_ITEMS_PER_GROUP * rng.random(group_ids.shape) ** 2).astype(int))


def _score_run(benchmark: Benchmark, name: str, result: ProcessResult, model_name: str = "model") -> ResultRow:
    vectors = kw2v.load(benchmark.directory / model_name)
    neighbour_ids = {
        int(item[1:]): [int(neighbour[1:]) for neighbour, _ in neighbours]
        for item, neighbours in zip(vectors.words, vectors.most_similar_batch(vectors.words), strict=True)
    }
    is_recalled = [next_id in neighbour_ids[item_id] for item_id, next_id, *_ in _make_baskets(50_000, 1).tolist()]
    is_in_group = [
        neighbour_id // _ITEMS_PER_GROUP == item_id // _ITEMS_PER_GROUP
        for item_id in neighbour_ids
        for neighbour_id in neighbour_ids[item_id]
    ]
    return {
        "run": name,
        "training s": result.output["train_seconds"],
        "process s": result.seconds,
        "recall at 10": float(np.mean(is_recalled)),
        "neighbours in the group": float(np.mean(is_in_group)),
    }


def measure_baskets(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Each library uses its defaults, except that gensim uses skip-gram, which suits items better than CBOW."""
    item_names = np.array([f"i{item_id}" for item_id in range(_GROUP_COUNT * _ITEMS_PER_GROUP)], object)
    baskets = item_names[_make_baskets(_EVENT_COUNT // _BASKET_SIZE, 0)]
    basket_file = benchmark.directory / "baskets.txt"
    basket_file.write_text("".join(" ".join(basket) + "\n" for basket in baskets))
    event_indices = np.arange(_EVENT_COUNT)
    events = pd.DataFrame({"user": event_indices // _BASKET_SIZE, "item": baskets.ravel(), "time": event_indices})
    event_file = benchmark.directory / "events.csv"
    events.sample(frac=1, random_state=0).to_csv(event_file, index=False)
    yield _score_run(benchmark, "gensim, basket file", benchmark.run_peer("gensim", basket_file), "peer.bin")
    yield _score_run(benchmark, "kw2v, basket file", benchmark.run_training(basket_file))
    result = benchmark.run_training(event_file, column="item", group_by="user", order_by="time")
    yield _score_run(benchmark, "kw2v, shuffled long table", result)


SUITES = {"baskets": measure_baskets}
