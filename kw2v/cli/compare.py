import argparse
from collections.abc import Iterator
from pathlib import Path

from kw2v.analysis.comparison import DEFAULT_MIN_COUNT, compare
from kw2v.cli import formatting, options
from kw2v.settings import validate_number
from kw2v.storage.schema import JsonObject

_NEIGHBOUR_COUNT = 6
_NOT_IN_VOCABULARY = "absent or below min_count"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("first", "second"):
        parser.add_argument(name, metavar="MODEL", type=Path, help=f"the {name} model directory or vector file")
    parser.add_argument("words", nargs="*", metavar="WORD", help="words to show (default: those that changed most)")
    parser.add_argument("--topn", "-n", type=int, default=10, metavar="N", help="result count (default: %(default)s)")
    parser.add_argument(
        "--min-count",
        type=int,
        default=DEFAULT_MIN_COUNT,
        metavar="N",
        help="rank only words that occur N times in both (default: %(default)s)",
    )
    options.add_json_option(parser)


def run_command(arguments: argparse.Namespace) -> JsonObject:
    topn = validate_number("topn", arguments.topn, int, 1, 10**6)
    comparison = compare(arguments.first, arguments.second, arguments.min_count)

    def describe_word(word: str) -> JsonObject:
        first, second = (list(dict(neighbours)) for neighbours in comparison.neighbours(word, _NEIGHBOUR_COUNT))
        return {"word": word, "change": comparison.compute_change(word), "first": first, "second": second}

    return {
        "compared": len(comparison.changed),
        "median_change": float(comparison.changed["change"].median()),
        "changed": list(map(describe_word, arguments.words or comparison.changed.index[:topn])),
        "only_first": comparison.only_first[:topn],
        "only_second": comparison.only_second[:topn],
    }


def format_result(result: JsonObject) -> Iterator[str]:
    median = result["median_change"]
    yield f"Compared {result['compared']:,} words that are frequent in both. The median change is {median:.2f}.\n"
    rows = []
    for record in result["changed"]:
        change = "" if record["change"] is None else f"{record['change']:.2f}"
        first, second = (", ".join(record[model]) or f"({_NOT_IN_VOCABULARY})" for model in ("first", "second"))
        rows += [(record["word"], change, "first", first), ("", "", "second", second)]
    yield from formatting.align_columns(rows)
    yield ""
    yield from formatting.align_columns(
        (f"In the {model}; {_NOT_IN_VOCABULARY} in the {other_model}", ", ".join(result[f"only_{model}"]) or "none")
        for model, other_model in (("first", "second"), ("second", "first"))
    )
