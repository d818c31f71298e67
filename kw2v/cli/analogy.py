import argparse

from kw2v.cli import formatting, options
from kw2v.vectors.word_vectors import ANALOGY_METHODS

format_result = formatting.format_neighbours


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    options.add_all_words_option(parser)
    for name, example in zip("abc", ("paris", "france", "london"), strict=True):
        parser.add_argument(name, metavar=name.upper(), help=f"such as {example}")
    parser.add_argument("--method", choices=ANALOGY_METHODS, default=ANALOGY_METHODS[0], help="(default: %(default)s)")
    parser.add_argument("--topn", "-n", type=int, default=5, metavar="N", help="result count (default: %(default)s)")


def run_command(arguments: argparse.Namespace) -> object:
    neighbours = options.load_model(arguments).analogy(
        arguments.a, arguments.b, arguments.c, arguments.topn, arguments.method, arguments.all_words
    )
    return formatting.to_neighbour_records(neighbours)
