"""Training speed and quality, compared with gensim and fastText."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED_SETTINGS, Benchmark, ProcessResult, ResultRow, run_command, run_process
from benchmarks.peers import build_fasttext_options
from kw2v.kernels.simd import LANES

SAMPLE_TOKEN_COUNT = 4_000_000
_AVX2_ENVIRONMENT = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2"}


def _score_with_speedup(benchmark: Benchmark, name: str, result: ProcessResult, peer_row: ResultRow) -> ResultRow:
    row = benchmark.score_run(name, result)
    for phase in ("training", "process"):
        if peer_seconds := peer_row[f"{phase} s"]:
            row[f"{phase} ×"] = peer_seconds / row[f"{phase} s"]
    return row


def _score_peer(benchmark: Benchmark, name: str, result: ProcessResult, filename: str = "peer.bin") -> list[ResultRow]:
    """Return a peer's row, and a second with the mean vector removed, as in kw2v."""
    return [
        benchmark.score_run(name, result, filename),
        benchmark.score_run(f"{name}, mean removed", result, filename, remove_mean=True),
    ]


def read_tokens(benchmark: Benchmark, corpus: Path, token_count: int = SAMPLE_TOKEN_COUNT) -> list[str]:
    with benchmark.write_tokenized_corpus(corpus).open(encoding="utf-8") as lines:
        return list(itertools.islice((token for line in lines for token in line.split()), token_count))


def write_corpus(benchmark: Benchmark, name: str, tokens: list[str], line_length: int = 80) -> Path:
    path = benchmark.directory / f"{name}.txt"
    lines = itertools.batched(tokens, line_length, strict=False)
    path.write_text("".join(" ".join(line) + "\n" for line in lines), "utf-8")
    return path


def write_zipf_corpus(benchmark: Benchmark, vocabulary_size: int, token_count: int = SAMPLE_TOKEN_COUNT) -> Path:
    """Write a corpus in which each word occurs at least once, and the other tokens follow Zipf's law."""
    generator = np.random.default_rng(0)
    zipf_ids = (vocabulary_size ** generator.random(token_count - vocabulary_size)).astype(int) - 1
    word_ids = generator.permutation(np.append(np.arange(vocabulary_size), zipf_ids))
    return write_corpus(benchmark, f"zipf-{vocabulary_size}-{token_count}", [f"w{word_id}" for word_id in word_ids])


def measure_skipgram(benchmark: Benchmark) -> Iterator[ResultRow]:
    corpus = benchmark.arguments.corpus
    peer_rows = _score_peer(benchmark, "gensim skip-gram", benchmark.run_peer("gensim", corpus, **SHARED_SETTINGS))
    yield from peer_rows
    result = benchmark.run_training(corpus, **SHARED_SETTINGS)
    yield {**_score_with_speedup(benchmark, "kw2v skip-gram", result, peer_rows[0]), "peak MB": result.peak_mb}
    if LANES > 8:
        result = benchmark.run_training(corpus, _AVX2_ENVIRONMENT, **SHARED_SETTINGS)
        yield _score_with_speedup(benchmark, "kw2v, restricted to AVX2", result, peer_rows[0])


def _compare_defaults(benchmark: Benchmark, corpus: Path) -> Iterator[ResultRow]:
    """Run each library with its defaults, which for gensim are CBOW. The variants of kw2v run only once."""
    rounds = [
        [
            *_score_peer(benchmark, "gensim", benchmark.run_peer("gensim", corpus, cbow=True)),
            benchmark.score_run("kw2v", benchmark.run_training(corpus)),
        ]
        for _ in range(benchmark.arguments.rounds)
    ]
    for rows in zip(*rounds, strict=True):
        yield {key: value if key == "run" else np.median([row[key] for row in rows]) for key, value in rows[0].items()}
    yield benchmark.score_run("kw2v CBOW", benchmark.run_training(corpus, cbow=True))
    yield benchmark.score_run("kw2v subwords", benchmark.run_training(corpus, subwords=True))


def measure_defaults(benchmark: Benchmark) -> Iterator[ResultRow]:
    return _compare_defaults(benchmark, benchmark.arguments.corpus)


def measure_rounds(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Time one epoch at equal settings. The runs alternate, since a shared machine's speed varies over time."""
    corpus = benchmark.arguments.corpus
    settings = {**SHARED_SETTINGS, "epochs": 1}
    runs = [
        lambda: benchmark.run_peer("gensim", corpus, **settings),
        lambda: benchmark.run_training(corpus, **settings),
        lambda: benchmark.run_training(corpus, **settings, threads=1),
        lambda: benchmark.run_training(corpus, **settings, repeatable=True),
    ]
    seconds = [[run().output["train_seconds"] for run in runs] for _ in range(benchmark.arguments.rounds)]
    gensim_seconds, default_seconds, single_thread_seconds, repeatable_seconds = np.array(seconds).T
    for name, times in {
        "gensim ÷ kw2v": gensim_seconds,
        "one thread ÷ all": single_thread_seconds,
        "repeatable ÷ not": repeatable_seconds,
    }.items():
        ratios = times / default_seconds
        yield {"training time": name, "median": np.median(ratios), "lowest": ratios.min(), "highest": ratios.max()}


def measure_phrases(benchmark: Benchmark) -> Iterator[ResultRow]:
    corpus = benchmark.arguments.corpus
    peer_seconds = benchmark.run_peer("gensim_phrases", corpus).output["seconds"]
    yield {"run": "gensim Phrases: learning", "training s": peer_seconds}
    seconds = benchmark.run_job("read_corpus", corpus, phrases=True).output["seconds"]
    yield {
        "run": "kw2v phrases: reading, learning, joining",
        "training s": seconds,
        "training ×": peer_seconds / seconds,
    }


def measure_fasttext(benchmark: Benchmark) -> Iterator[ResultRow]:
    corpus = benchmark.arguments.corpus
    if executable := benchmark.arguments.fasttext:
        options = build_fasttext_options(
            benchmark.arguments.threads,
            **SHARED_SETTINGS,
            input=benchmark.write_tokenized_corpus(corpus),
            output=benchmark.directory / "peer",
        )
        arguments = [argument for name, value in options.items() for argument in (f"-{name}", value)]
        peer_rows = _score_peer(benchmark, "fastText", run_process(executable, "skipgram", *arguments), "peer.vec")
    elif benchmark.has_peer("fasttext"):
        peer_rows = _score_peer(benchmark, "fastText", benchmark.run_peer("fasttext", corpus, **SHARED_SETTINGS))
    else:
        return
    yield from peer_rows
    result = benchmark.run_training(corpus, **SHARED_SETTINGS, subwords=True)
    yield _score_with_speedup(benchmark, "kw2v subwords", result, peer_rows[0])


def measure_graph_step(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Measure the graph step's quality, and its training time at two vocabulary sizes."""
    result = benchmark.run_training(benchmark.arguments.corpus, **SHARED_SETTINGS, step="graph")
    yield benchmark.score_run("graph step", result)
    for vocabulary_size in (10_000, 1_000_000):
        corpus = write_zipf_corpus(benchmark, vocabulary_size, 2_000_000)
        settings = {**SHARED_SETTINGS, "epochs": 1, "min_count": 1, "sample": 0}
        seconds = benchmark.run_training(corpus, **settings, step="graph").output["train_seconds"]
        yield {"run": f"graph step, 2M tokens of {vocabulary_size:,} words", "training s": seconds}


def measure_other_shapes(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Time input shapes and settings that the defaults were not tuned for, using the first four million tokens."""
    tokens = read_tokens(benchmark, benchmark.arguments.corpus)
    sample = write_corpus(benchmark, "sample", tokens)
    to_cyrillic = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхижклмнопярстувшщыз")
    cases: dict[str, tuple[Path, dict[str, int]]] = {
        "3-word lines": (write_corpus(benchmark, "short-lines", tokens, 3), {}),
        "one huge line": (write_corpus(benchmark, "one-line", tokens, len(tokens)), {}),
        "1M distinct words": (write_zipf_corpus(benchmark, 1_000_000), {"min_count": 1}),
        "50 dimensions": (sample, {"dim": 50}),
        "300 dimensions": (sample, {"dim": 300}),
        "1 negative": (sample, {"negatives": 1}),
        "15 negatives": (sample, {"negatives": 15}),
        "Cyrillic text": (write_corpus(benchmark, "cyrillic", [token.translate(to_cyrillic) for token in tokens]), {}),
    }
    for name, (corpus, overrides) in cases.items():
        settings = {**SHARED_SETTINGS, "epochs": 2, **overrides}
        peer_seconds = benchmark.run_peer("gensim", corpus, **settings).output["train_seconds"]
        seconds = benchmark.run_training(corpus, **settings).output["train_seconds"]
        yield {"input": name, "gensim s": peer_seconds, "kw2v s": seconds, "training ×": peer_seconds / seconds}


def measure_small_corpus(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Measure default settings on a small corpus, where the fixed costs dominate."""
    if not (corpus := benchmark.arguments.small):
        return
    yield from _compare_defaults(benchmark, corpus)
    yield benchmark.score_run("kw2v, pretrained english", benchmark.run_training(corpus, pretrained="english"))
    empty_cache = {"NUMBA_CACHE_DIR": str(benchmark.directory / "empty-cache")}
    results = {
        "kw2v, first run (compiles)": run_command(
            "train", corpus, output=benchmark.directory / "first", environment=empty_cache
        ),
        "Word2Vec().fit": benchmark.run_job("fit", corpus),
    }
    for name, result in results.items():
        yield {"run": name, "training s": result.output["train_seconds"], "process s": result.seconds}


def measure_memory(benchmark: Benchmark) -> Iterator[ResultRow]:
    corpus = write_zipf_corpus(benchmark, 1_000_000)
    for threads in (2, 16):
        result = benchmark.run_training(corpus, epochs=1, min_count=1, threads=threads)
        yield {
            "a million words": f"{threads} threads",
            "process s": result.seconds,
            "peak MB": result.peak_mb,
            "written MB": sum(path.stat().st_size for path in (benchmark.directory / "model").rglob("*")) / 1e6,
        }


SUITES = {
    "skipgram": measure_skipgram,
    "rounds": measure_rounds,
    "defaults": measure_defaults,
    "fasttext": measure_fasttext,
    "phrases": measure_phrases,
    "steps": measure_graph_step,
    "untuned": measure_other_shapes,
    "small": measure_small_corpus,
    "memory": measure_memory,
}
