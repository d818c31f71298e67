"""Scaling with the corpus size, threads and workers, and a comparison with the previous release."""

import functools
import itertools
import statistics
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import SHARED_SETTINGS, Benchmark, ProcessResult, ResultRow, run_command, run_process
from benchmarks.training import read_tokens, write_corpus, write_zipf_corpus
from kw2v.cli.demo import get_demo_reviews_path

type Checkout = dict[str, str]  # The environment variables that make `python -m kw2v` run one checkout.

_ONE_EPOCH = {**SHARED_SETTINGS, "epochs": 1}
_MAX_RELEASE_ROUNDS = 5
# Reading has no public call, and this script must also run in the previous release.
_READING_SCRIPT = """
import sys, time
from kw2v.corpus.builder import build_corpus
from kw2v.corpus.documents import DocumentReader
from kw2v.settings import Settings
settings = Settings.from_overrides()
start_time = time.perf_counter()
build_corpus(DocumentReader(sys.argv[1]), settings)
print(time.perf_counter() - start_time)
"""


def measure_reading(benchmark: Benchmark) -> Iterator[ResultRow]:
    corpus = benchmark.write_tokenized_corpus(benchmark.arguments.corpus)
    for name, path in {"the corpus": corpus, "the demo's raw CSV": get_demo_reviews_path()}.items():
        seconds = benchmark.run_job("read_corpus", path).output["seconds"]
        yield {"run": f"reading {name}", "seconds": seconds, "MB/s": path.stat().st_size / 1e6 / seconds}
    repeated_corpus = benchmark.directory / "repeated.txt"
    with repeated_corpus.open("wb") as file:
        file.writelines(corpus.read_bytes() for _ in range(10))
    for name, path, copy_count in (("the corpus", corpus, 1), ("ten times the corpus", repeated_corpus, 10)):
        result = benchmark.run_training(path, **_ONE_EPOCH | {"min_count": _ONE_EPOCH["min_count"] * copy_count})
        yield {
            "run": f"one epoch of {name}",
            "seconds": result.seconds,
            "vocabulary": result.output["vocabulary"],
            "MB without file cache": result.anonymous_mb,
        }
    repeated_corpus.unlink()


def _run_train_command(
    benchmark: Benchmark, corpus: Path, environment: dict[str, str], **settings: object
) -> ProcessResult:
    # An earlier release refuses to overwrite a model of a later format version, so each checkout has its own output.
    output = benchmark.directory / f"model{Path(environment.get('PYTHONPATH', '')).name}"
    options = {"threads": benchmark.arguments.threads, "output": output, **settings}
    return run_command("train", corpus, "--overwrite", environment=environment, **options)


def _train_on_workers(benchmark: Benchmark, corpus: Path, worker_count: int) -> ProcessResult:
    """Train on `worker_count` single-threaded workers. They share memory, and nothing listens on the network."""
    launcher = [Path(sysconfig.get_path("scripts"), "mpiexec.gforker"), "-n", worker_count]
    options = ["--threads=1", "--overwrite", "--json", f"--output={benchmark.directory / 'model'}"]
    environment = {"UCX_TLS": "sm,self", "PYTHONIOENCODING": "ascii"}  # This launcher forwards only ASCII.
    return run_process(*launcher, sys.executable, "-m", "kw2v", "train", corpus, *options, environment=environment)


def measure_parallel_quality(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Measure quality at default settings for several thread and worker counts, all on this machine."""
    for corpus in filter(None, (benchmark.arguments.corpus, benchmark.arguments.small)):
        for threads in (1, 2, 8, 32):
            yield benchmark.score_run(
                f"{corpus.stem}, {threads} threads", benchmark.run_training(corpus, threads=threads)
            )
        for worker_count in (2, 8):
            result = _train_on_workers(benchmark, corpus, worker_count)
            row = benchmark.score_run(f"{corpus.stem}, {worker_count} workers", result)
            yield {**row, "MB merged": result.output["merged_bytes"] / 1e6}


def _build_release_measurements(benchmark: Benchmark) -> dict[str, Callable[[Checkout], float]]:
    """Return functions that each measure one metric in a checkout."""
    corpus = benchmark.arguments.corpus
    small_corpus = benchmark.arguments.small or corpus
    tokens = read_tokens(benchmark, corpus)
    sample = write_corpus(benchmark, "sample", tokens)
    tiny_corpus = write_corpus(benchmark, "tiny", read_tokens(benchmark, small_corpus, 100_000), 18)
    million_word_corpus = write_zipf_corpus(benchmark, 1_000_000)
    train = functools.partial(_run_train_command, benchmark)

    def measure_training(path: Path, checkout: Checkout, **overrides: object) -> float:
        return float(train(path, checkout, **_ONE_EPOCH | overrides).output["train_seconds"])

    def measure_reading_seconds(checkout: Checkout) -> float:
        return float(run_process(sys.executable, "-c", _READING_SCRIPT, corpus, environment=checkout).output)

    def measure_query(checkout: Checkout) -> float:
        model = benchmark.directory / f"query-{Path(checkout['PYTHONPATH']).name}"
        if not model.exists():
            train(corpus, checkout, output=model, **_ONE_EPOCH)
        return run_command("similar", model, tokens[0], environment=checkout).seconds

    return {
        f"{small_corpus.name}: process s": lambda checkout: train(small_corpus, checkout).seconds,
        "100,000 tokens: process s": lambda checkout: train(tiny_corpus, checkout).seconds,
        "one epoch: training s": functools.partial(measure_training, corpus),
        "300 dimensions: training s": functools.partial(measure_training, corpus, dim=300),
        "CBOW: training s": functools.partial(measure_training, corpus, cbow=True),
        "subwords: training s": functools.partial(measure_training, corpus, subwords=True),
        "graph step: training s": functools.partial(measure_training, sample, step="graph"),
        "a million words: peak MB": lambda checkout: (
            train(million_word_corpus, checkout, epochs=1, min_count=1).peak_mb
        ),
        "reading: s": measure_reading_seconds,
        "a query: process s": measure_query,
    }


def compare_with_release(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Compare the medians of alternating runs of the `--released` checkout and this one, after a warm-up of each."""
    if not benchmark.arguments.released:
        return
    roots = benchmark.arguments.released.resolve(), Path(__file__).resolve().parent.parent
    checkouts = [{"PYTHONPATH": str(root), "PYTHONSAFEPATH": "1"} for root in roots]
    warm_up_corpus = write_zipf_corpus(benchmark, 100, 1000)
    for checkout, settings in itertools.product(checkouts, ({}, _ONE_EPOCH)):
        _run_train_command(benchmark, warm_up_corpus, checkout, **settings)  # Fills the bytecode and kernel caches.
    for name, measure in _build_release_measurements(benchmark).items():
        rounds = [list(map(measure, checkouts)) for _ in range(min(benchmark.arguments.rounds, _MAX_RELEASE_ROUNDS))]
        release_median, current_median = map(statistics.median, zip(*rounds, strict=True))
        yield {
            "figure": name,
            "released": release_median,
            "this checkout": current_median,
            "released ÷ this": release_median / current_median,
        }


SUITES = {"reading": measure_reading, "parallel": measure_parallel_quality, "release": compare_with_release}
