"""Times each feature against its peer, one run at a time, and prints the results as Markdown tables."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    baskets,
    classification,
    couples,
    documents,
    explore,
    forecast,
    neighbours,
    pretrained,
    queries,
    scale,
    training,
)
from benchmarks.harness import Benchmark, format_table
from kw2v.settings import count_usable_cores

_VECTOR_MODULES = training, neighbours, scale, pretrained, baskets, couples, queries
SUITES = {
    name: suite
    for module in (*_VECTOR_MODULES, documents, explore, classification, forecast)
    for name, suite in module.SUITES.items()
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", type=Path, help="any corpus that kw2v reads")
    parser.add_argument(
        "--only", nargs="+", choices=list(SUITES), default=list(SUITES), metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument("--small", type=Path, help="a small corpus, for measuring fixed costs")
    parser.add_argument("--evaluation", nargs="+", type=Path, default=[], help="analogy and word-pair files")
    parser.add_argument("--categories", nargs="+", type=Path, default=[], help="tables of categories and words")
    parser.add_argument("--neighbour-corpora", nargs="+", type=Path, default=[], help="to sample (default: CORPUS)")
    parser.add_argument(
        "--labelled",
        nargs="+",
        default=[],
        metavar="TRAIN[,TEST]",
        help="labelled tables, or 'imdb' for the demo's IMDB rows",
    )
    parser.add_argument("--collections", type=Path, help="a directory with the Cranfield, banking and AG News files")
    parser.add_argument("--sources", nargs="+", default=[], help="pretrained sources to compare with english")
    parser.add_argument("--rounds", type=int, default=9, help="alternating runs of which to take the median")
    parser.add_argument("--baskets", type=Path, help="a file with one comma-separated basket on each line")
    parser.add_argument("--prices", type=Path, help="a price file (default: the GOOG sample)")
    parser.add_argument(
        "--peer-python",
        default=sys.executable,
        metavar="PATH",
        help="an interpreter with gensim and fasttext; gensim requires Python 3.13 (default: this interpreter)",
    )
    parser.add_argument("--fasttext", help="a fastText executable (default: the Python package)")
    parser.add_argument("--released", type=Path, metavar="PATH", help="a checkout of the previous release")
    parser.add_argument("--threads", type=int, default=count_usable_cores())
    parser.add_argument("--results", type=Path, help="a JSON file that accumulates each suite's latest rows")
    return parser


def main() -> None:
    arguments = build_parser().parse_args()
    results = json.loads(arguments.results.read_text()) if arguments.results and arguments.results.exists() else {}
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(arguments, Path(directory))
        for name in arguments.only:
            results[name] = rows = list(SUITES[name](benchmark))
            print(f"\n### {name}\n\n{format_table(rows) if rows else 'Skipped: its input is missing.'}", flush=True)
            if arguments.results:
                arguments.results.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
