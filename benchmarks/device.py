"""Measures the fused step by CPU threads and by GPU warps, and prints a JSON line for each. Imports no TensorFlow.

Without a corpus it times random ids, and imports only `kw2v.kernels`, which also runs on Python 3.12.
"""

import argparse
import dataclasses
import functools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import kw2v
from kw2v.kernels import devices
from kw2v.kernels.backend import Backend
from kw2v.kernels.cuda import backend as cuda_backend
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.settings import Settings
from kw2v.text.special_tokens import FIRST_WORD_ID

# Trains once. Returns the backend, the trained tokens per second, and a function that computes the scores.
type Workload = Callable[[Settings], tuple[Backend, float, Callable[[], dict[str, object]]]]

_DEFAULT_SETTINGS = (
    '{"dim": 128, "window": 5, "negatives": 5, "sample": 1e-4, "min_count": 5, "epochs": 5, "learning_rate": 0.05}'
)
_RANDOM_TOKEN_COUNT = 2**24
_RANDOM_VOCABULARY_SIZE = 70_000
_EVALUATION_VOCABULARY_SIZE = 30_000


def prepare_random_workload() -> Workload:
    random = np.random.default_rng(0)
    ranks = _RANDOM_VOCABULARY_SIZE ** random.random(_RANDOM_TOKEN_COUNT)  # Zipf's law.
    token_ids = FIRST_WORD_ID - 1 + ranks.astype(np.int32)
    counts = np.bincount(token_ids)

    def run_workload(settings: Settings) -> tuple[Backend, float, Callable[[], dict[str, object]]]:
        generator = CoupleGenerator(token_ids, counts, settings, len(token_ids) // devices.CUDA_TOKENS_PER_STEP)
        center, context = (random.random((2, len(counts), settings.dim), np.float32) - 0.5) / settings.dim
        backend = devices.create_fused_backend(center, context, settings, None, generator)
        backend.train_batch(backend.generate_batch(generator, None), 0.0)
        start_time = time.perf_counter()
        for step in range(generator.steps_per_epoch * settings.epochs):
            backend.train_batch(backend.generate_batch(generator, step), settings.learning_rate)
        return backend, len(token_ids) * settings.epochs / (time.perf_counter() - start_time), dict

    return run_workload


def prepare_corpus_workload(path: Path, overrides: dict[str, Any], evaluation_paths: list[Path]) -> Workload:
    from kw2v.training.initialization import create_random_matrices
    from kw2v.training.trainer import Trainer, create_training_state

    couples = kw2v.make_couple_dataset(path, **overrides)

    def run_workload(device_settings: Settings) -> tuple[Backend, float, Callable[[], dict[str, object]]]:
        device, threads = device_settings.device, device_settings.threads
        settings = dataclasses.replace(couples.settings, step="fused", device=device, threads=threads)
        matrices = create_random_matrices(len(couples.vocabulary), len(couples.ngrams), settings)
        trainer = Trainer(couples, settings, create_training_state(couples, settings), matrices)
        start_time = time.perf_counter()
        for step in range(trainer.state.step_count):
            trainer.train_step(trainer.generate_batch(step), settings.learning_rate)
        seconds = time.perf_counter() - start_time

        def compute_scores() -> dict[str, object]:
            matrix = trainer.backend.get_matrices()[1][FIRST_WORD_ID : len(couples.vocabulary)]
            vectors = kw2v.WordVectors(couples.vocabulary, matrix - matrix.mean(axis=0))
            scores = kw2v.evaluate(vectors, *evaluation_paths, restrict_vocab=_EVALUATION_VOCABULARY_SIZE)
            return {score["name"]: score.get("accuracy", score.get("spearman")) for score in scores}

        return trainer.backend, couples.corpus.statistics["tokens"] * settings.epochs / seconds, compute_scores

    return run_workload


def print_measurement(workload: Workload, round_count: int, settings: Settings) -> None:
    throughputs = []
    for _ in range(round_count):
        backend, throughput, compute_scores = workload(settings)
        throughputs.append(throughput)
    row = {
        "device": devices.get_device_name(settings.device),
        "threads or warps": getattr(backend, "warp_count", settings.threads),
        "million words/s": round(statistics.median(throughputs) / 1e6, 1),
        **compute_scores(),
    }
    print(json.dumps(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device", description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help="any corpus that kw2v reads")
    parser.add_argument("--evaluation", nargs="+", type=Path, default=[], help="analogy and word-pair files")
    parser.add_argument("--threads", nargs="*", type=int, default=[1, 2, 4, 8, 16], help="CPU thread counts")
    parser.add_argument(
        "--warps",
        nargs="*",
        type=int,
        default=[cuda_backend.WARPS_PER_MULTIPROCESSOR],
        help="maximum warps for each multiprocessor; give no value to omit the GPU",
    )
    parser.add_argument("--settings", type=json.loads, default=_DEFAULT_SETTINGS, help="kw2v's settings, as JSON")
    parser.add_argument("--rounds", type=int, default=3, help="runs of which to take the median speed")
    arguments = parser.parse_args()
    settings = Settings.from_overrides(**arguments.settings)
    if arguments.corpus:
        workload = prepare_corpus_workload(arguments.corpus, arguments.settings, arguments.evaluation)
    else:
        workload = prepare_random_workload()
    measure = functools.partial(print_measurement, workload, arguments.rounds)
    for warp_count in arguments.warps:
        with mock.patch.object(cuda_backend, "WARPS_PER_MULTIPROCESSOR", warp_count):
            measure(dataclasses.replace(settings, device="cuda"))
    for thread_count in arguments.threads:
        measure(dataclasses.replace(settings, device="cpu", threads=thread_count))


if __name__ == "__main__":
    main()
