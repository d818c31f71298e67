"""The `kw2v plot` command, which writes a scatter plot of word vectors."""

import argparse

import kw2v
from kw2v.analysis.projection import PROJECTION_METHODS
from kw2v.cli import formatting, options
from kw2v.errors import format_value
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.storage.loading import list_model_inputs

format_result = formatting.format_output_path


def _parse_pair(argument: str) -> list[str]:
    if argument.count(":") != 1:
        raise argparse.ArgumentTypeError(
            f"expected two words with a colon between them, such as paris:france, got {format_value(argument)}"
        )
    return argument.split(":")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    parser.add_argument("words", nargs="*", metavar="WORD", help="words to plot (default: groups of related words)")
    parser.add_argument("--neighbours", type=int, default=0, metavar="N", help="add each word's N nearest neighbours")
    pairs_help = "draw an arrow for each pair, such as paris:france"
    parser.add_argument("--pairs", nargs="+", type=_parse_pair, default=[], metavar="A:B", help=pairs_help)
    parser.add_argument("--method", choices=PROJECTION_METHODS, default="pca", help="projection (default: %(default)s)")
    options.add_output_options(parser, "FILE", "<model>-<method>.png")


def run_command(arguments: argparse.Namespace) -> dict[str, object]:
    from kw2v.report.figures import write_figure  # Imported lazily, so that `--help` does not load matplotlib.

    default_stem = f"{options.get_input_stem(arguments.model)}-{arguments.method}"
    output_path = arguments.output or options.find_unused_file(default_stem, ".png")
    validate_outputs([output_path], list_model_inputs(arguments.model), arguments.overwrite)
    vectors = options.load_model(arguments)
    figure = kw2v.plot_words(vectors, arguments.words, arguments.neighbours, arguments.pairs, arguments.method)
    write_figure(figure, output_path, arguments.overwrite)
    return {"output": str(output_path)}
