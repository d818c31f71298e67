"""Runs and times kw2v and its peers as separate processes."""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import kw2v
from kw2v.cli.options import format_option_name
from kw2v.corpus.documents import DocumentReader
from kw2v.text.batch_tokenizer import tokenize_for_training
from kw2v.text.tokenizer_config import DEFAULT_TOKENIZER_CONFIG

type ResultRow = dict[str, Any]
type Environment = dict[str, str] | None

# The settings of every comparison "at equal settings".
SHARED_SETTINGS: dict[str, Any] = {
    "dim": 100,
    "window": 5,
    "negatives": 5,
    "sample": 1e-4,
    "min_count": 5,
    "epochs": 5,
    "learning_rate": 0.05,
}
EVALUATION_VOCABULARY_SIZE = 30_000
_REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
_MEMORY_POLL_SECONDS = 0.1  # More frequent polling would slow the measured process.


class ProcessResult(NamedTuple):
    seconds: float
    output: Any  # The process's stdout, parsed as JSON.
    peak_mb: float  # Peak resident memory, including mapped libraries and files.
    anonymous_mb: float  # Peak resident memory, excluding file-backed pages.


def _read_memory_mb(pid: int) -> list[float]:
    try:
        fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return [int(fields[name].split()[0]) * 1024 / 1e6 for name in ("VmHWM", "RssAnon")]
    except OSError, KeyError:  # The process has exited, or the platform is not Linux.
        return [0.0, 0.0]


def run_process(*argv: object, environment: Environment = None) -> ProcessResult:
    arguments = list(map(str, argv))
    peak_memory = [0.0, 0.0]
    has_exited = threading.Event()

    def poll_memory() -> None:
        while not has_exited.wait(_MEMORY_POLL_SECONDS):
            peak_memory[:] = map(max, peak_memory, _read_memory_mb(process.pid), strict=True)

    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=stdout, stderr=stderr, env={**os.environ, **(environment or {})})
        threading.Thread(target=poll_memory).start()
        process.wait()
        seconds = time.perf_counter() - start_time
        has_exited.set()
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(arguments)} failed:\n{stderr.read()[-2000:]}")
        return ProcessResult(seconds, json.loads(stdout.read() or "null"), *peak_memory)


def run_command(*argv: object, environment: Environment = None, **options: object) -> ProcessResult:
    """Run a kw2v command with `--json`."""
    flags = [format_option_name(name) + ("" if value is True else f"={value}") for name, value in options.items()]
    return run_process(sys.executable, "-m", "kw2v", *argv, *flags, "--json", environment=environment)


def _run_module(python: str, module: str, arguments: dict[str, Any], environment: Environment = None) -> ProcessResult:
    environment = {"PYTHONPATH": str(_REPOSITORY_ROOT), **(environment or {})}
    return run_process(python, "-m", module, json.dumps(arguments, default=str), environment=environment)


def measure_best_seconds(action: Callable[[], object], repeat_count: int = 3) -> float:
    return min(timeit.repeat(action, "gc.enable()", number=1, repeat=repeat_count))


def format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def format_table(rows: list[ResultRow]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([format_cell(row.get(name, "")) for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@dataclass
class Benchmark:
    arguments: argparse.Namespace
    directory: Path

    def write_tokenized_corpus(self, corpus: Path) -> Path:
        """Write `corpus` as lines of kw2v's tokens, untimed, so that peers train on the same tokens."""
        path = self.directory / f"tokens-{corpus.name}.txt"
        if not path.exists():
            with path.open("w", encoding="utf-8") as file:
                for batch in DocumentReader(corpus):
                    token_lists = tokenize_for_training(batch.documents, DEFAULT_TOKENIZER_CONFIG).to_lists()
                    file.writelines(" ".join(tokens) + "\n" for tokens in token_lists)
        return path

    def run_training(self, corpus: Path, environment: Environment = None, **settings: object) -> ProcessResult:
        """Run `kw2v train` with a warm kernel cache, as on every run after the first."""
        settings = {"threads": self.arguments.threads, **settings}
        variant = {name: value for name, value in settings.items() if name in ("subwords", "cbow")}
        _run_module(sys.executable, "benchmarks.jobs", {"job": "compile_kernels", **variant}, environment)
        output = self.directory / "model"
        return run_command("train", corpus, "--overwrite", output=output, environment=environment, **settings)

    def run_job(self, job: str, corpus: Path, **settings: object) -> ProcessResult:
        """Run a job of benchmarks/jobs.py in kw2v's interpreter."""
        arguments = {"job": job, "corpus": corpus, "threads": self.arguments.threads, **settings}
        return _run_module(sys.executable, "benchmarks.jobs", arguments)

    def has_peer(self, package: str) -> bool:
        """Return True if the interpreter of `--peer-python` can import `package`."""
        probe = f"import importlib.util, json; print(json.dumps(bool(importlib.util.find_spec({package!r}))))"
        return bool(run_process(self.arguments.peer_python, "-c", probe).output)

    def run_peer_module(self, module: str, **arguments: object) -> ProcessResult:
        """Run `module` in the interpreter of `--peer-python`, with `arguments` as one JSON argument."""
        return _run_module(self.arguments.peer_python, module, arguments)

    def run_peer(self, job: str, corpus: Path, **settings: object) -> ProcessResult:
        """Run a job of benchmarks/peers.py on the tokenized `corpus`. Its vectors are written to peer.bin."""
        return self.run_peer_module(
            "benchmarks.peers",
            job=job,
            corpus=self.write_tokenized_corpus(corpus),
            output=self.directory / "peer.bin",
            **{"threads": self.arguments.threads, **settings},
        )

    def evaluate_vectors(self, vectors: kw2v.WordVectors) -> ResultRow:
        paths = self.arguments.evaluation
        scores = kw2v.evaluate(vectors, *paths, restrict_vocab=EVALUATION_VOCABULARY_SIZE) if paths else []
        return {Path(score["name"]).stem: score.get("accuracy", score.get("spearman")) for score in scores}

    def score_run(
        self, name: str, result: ProcessResult, model_name: str = "model", remove_mean: bool = False
    ) -> ResultRow:
        """Return a run's times, and the evaluation scores of the vectors that it wrote to `model_name`."""
        vectors = kw2v.load(self.directory / model_name)
        if remove_mean:
            vectors = kw2v.WordVectors(vectors.words, vectors.matrix - vectors.matrix.mean(axis=0))
        train_seconds = result.output["train_seconds"] if result.output else ""
        return {"run": name, "training s": train_seconds, "process s": result.seconds, **self.evaluate_vectors(vectors)}

    @functools.cached_property
    def small_model(self) -> Path:
        run_command("train", self.arguments.small, output=self.directory / "small")
        return self.directory / "small"

    @functools.cached_property
    def query_model(self) -> Path:
        """A one-epoch model of the corpus, for timing queries."""
        output = self.directory / "query_model"
        run_command("train", self.arguments.corpus, output=output, **{**SHARED_SETTINGS, "epochs": 1})
        return output
