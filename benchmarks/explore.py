"""The time of `kw2v explore`, and the sizes and response times of its pages."""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Benchmark, ResultRow, run_command

_REPEAT_COUNT = 5
# Each action is JavaScript, run with `index` from 0 to _REPEAT_COUNT - 1.
_SEARCH = "search.value = {}; search.dispatchEvent(new Event('input'))"
_ACTIONS_BY_PAGE = {
    "texts.html": {
        "select a topic": "document.querySelectorAll('#topics button')[index].click()",
        "select a period": "document.querySelectorAll('#timeline button')[index]?.click()",
        "search for a word": _SEARCH.format("document.querySelectorAll('#topics b')[index].textContent.split(',')[0]"),
        "search for one letter": _SEARCH.format("'taois'[index]"),
        "zoom": "document.querySelector('.zoom button').click()",
    },
    "report.html": {
        "search for a word": _SEARCH.format("document.querySelectorAll('.labels span')[index + 12].textContent")
    },
}
_MEASURE_UNTIL_PAINTED = """async (index) => {{
  const start = performance.now();
  {action};
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  return performance.now() - start;
}}"""


def measure_pages(directory: Path, chromium_path: str) -> Iterator[ResultRow]:
    """Yield the milliseconds from each action until the second animation frame, when its result has been painted."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium_path) as browser:
        for name, actions in _ACTIONS_BY_PAGE.items():
            for action_name, action in actions.items():
                with browser.new_page() as page:
                    page.goto((directory / name).as_uri())
                    load_time = page.wait_for_function("document.querySelector('.labels span') && performance.now()")
                    page.wait_for_timeout(1000)
                    script = _MEASURE_UNTIL_PAINTED.format(action=action)
                    times = [page.evaluate(script, index) for index in range(_REPEAT_COUNT)]
                    yield {
                        "job": f"{name}: {action_name}",
                        "page MB": (directory / name).stat().st_size / 1e6,
                        "load ms": load_time.json_value(),
                        "median ms": statistics.median(times),
                        "max ms": max(times),
                    }


def measure_explore(benchmark: Benchmark) -> Iterator[ResultRow]:
    if not (corpus := benchmark.arguments.small):
        return
    directory = benchmark.directory / "explored"
    results = [run_command("explore", corpus, "--overwrite", output=directory) for _ in range(3)]
    seconds = statistics.median(result.seconds for result in results)
    yield {"job": "kw2v explore", "seconds": seconds, "peak MB": max(result.peak_mb for result in results)}
    if chromium_path := shutil.which("chromium"):
        yield from measure_pages(directory, chromium_path)


SUITES = {"explore": measure_explore}
