"""The stock-direction forecast, against its baselines."""

from collections.abc import Iterator

from benchmarks.harness import Benchmark, ResultRow, run_command

_SCORE_NAMES = ("accuracy", "baseline_accuracy", "yesterday_accuracy", "auc", "beats_baselines")


def measure_forecast(benchmark: Benchmark) -> Iterator[ResultRow]:
    argv = ["forecast", *filter(None, [benchmark.arguments.prices]), "--overwrite"]
    for architecture in ("lstm", "rnn"):
        result = run_command(*argv, output=benchmark.directory / "forecast", architecture=architecture)
        scores = {name: result.output[name] for name in _SCORE_NAMES}
        yield {"architecture": architecture, **scores, "process s": result.seconds}


SUITES = {"forecast": measure_forecast}
