"""Times file operations and queries: in Python against gensim, and as commands."""

import itertools
import json
from collections.abc import Callable, Iterator

import kw2v
from benchmarks.harness import EVALUATION_VOCABULARY_SIZE, Benchmark, ResultRow, measure_best_seconds, run_command
from benchmarks.pretrained import read_texts

_REPEAT_COUNT = 2


def time_queries(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Time each job against the gensim job of the same name in benchmarks/peer_queries.py."""
    directory = benchmark.directory
    vectors = kw2v.load(benchmark.query_model)
    words = vectors.words[:1000]
    texts = read_texts(benchmark.arguments.small) if benchmark.arguments.small else []
    uncached_texts = itertools.cycle(texts)  # Each repetition uses new texts, to avoid hits in the tokenizer's cache.
    analogies = next((path for path in benchmark.arguments.evaluation if path.read_bytes().startswith(b":")), None)
    (directory / "texts.json").write_text(json.dumps(texts[:1000]))
    for filename in ("vectors.txt", "vectors.bin"):
        kw2v.export(vectors, directory / filename, overwrite=True)
    jobs: dict[str, Callable[[], object]] = {
        "load text": lambda: kw2v.load(directory / "vectors.txt"),
        "load binary": lambda: kw2v.load(directory / "vectors.bin"),
        "write text": lambda: kw2v.export(vectors, directory / "scratch.txt", overwrite=True),
        "1,000 neighbour queries, batched": lambda: vectors.most_similar_batch(words),
        "1,000 neighbour queries, singly": lambda: [vectors.most_similar(word) for word in words],
        "1,000 lookups": lambda: [vectors[word] for word in words],
        "1,000 misses": lambda: [f"{word}qq" in vectors for word in words],
        "1,000 similarities": lambda: [vectors.similarity(*pair) for pair in itertools.pairwise(words)],
    }
    if texts:
        jobs |= {
            "tokenize 1,000 texts, singly": lambda: [kw2v.tokenize(next(uncached_texts)) for _ in range(1000)],
            "1,000 text vectors, singly": lambda: [vectors.text_vectors([next(uncached_texts)]) for _ in range(1000)],
        }
    if analogies:
        jobs["score analogies"] = lambda: kw2v.evaluate(vectors, analogies, restrict_vocab=EVALUATION_VOCABULARY_SIZE)
    gensim_seconds = benchmark.run_peer_module(
        "benchmarks.peer_queries",
        directory=directory,
        analogies=analogies,
        restrict_vocab=EVALUATION_VOCABULARY_SIZE,
        repeat_count=_REPEAT_COUNT,
    ).output
    for name, job in jobs.items():
        seconds = measure_best_seconds(job, _REPEAT_COUNT)
        peer_seconds = gensim_seconds[name]
        yield {"job": name, "gensim ms": 1000 * peer_seconds, "kw2v ms": 1000 * seconds, "×": peer_seconds / seconds}


def time_commands(benchmark: Benchmark) -> Iterator[ResultRow]:
    model = benchmark.query_model
    words = kw2v.load(model).words[100:103]
    commands: dict[str, list[object]] = {
        "similar": ["similar", model, words[0]],
        "analogy": ["analogy", model, *words],
        "evaluate": ["evaluate", model],
        "plot": ["plot", model, "-o", benchmark.directory / "plot.png", "--overwrite"],
        "report": ["report", model],
        "export to text": ["export", model, benchmark.directory / "exported.txt", "--overwrite"],
        "export to a SavedModel": ["export", model, benchmark.directory / "exported", "--overwrite"],
    }
    for name, argv in commands.items():
        yield {"command": name, "process s": min(run_command(*argv).seconds for _ in range(_REPEAT_COUNT))}


SUITES = {"queries": time_queries, "commands": time_commands}
