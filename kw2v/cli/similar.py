import argparse

from kw2v.cli import formatting, options

format_result = formatting.format_neighbours


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    options.add_all_words_option(parser)
    parser.add_argument("words", nargs="+", metavar="WORD", help='words to add, or a sum such as "king - man + woman"')
    parser.add_argument("--negative", nargs="+", default=[], metavar="WORD", help="words to subtract")
    parser.add_argument("--topn", "-n", type=int, default=10, metavar="N", help="result count (default: %(default)s)")


def run_command(arguments: argparse.Namespace) -> object:
    # The shell splits an unquoted expression into several arguments.
    queries = arguments.words if {"+", "-"}.isdisjoint(arguments.words) else " ".join(arguments.words)
    vectors = options.load_model(arguments)
    neighbours = vectors.most_similar(queries, arguments.negative, arguments.topn, all_words=arguments.all_words)
    return formatting.to_neighbour_records(neighbours)
