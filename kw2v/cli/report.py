"""The `kw2v report` command, which writes the HTML page about a model's words."""

import argparse

import kw2v
from kw2v.analysis.projection import PROJECTION_METHODS
from kw2v.cli import formatting, options
from kw2v.storage.model_directory import list_managed_files
from kw2v.storage.schema import WORD2VEC

format_result = formatting.format_output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    files_help = "analogies or word pairs to score (default: a built-in set, for a general English corpus)"
    parser.add_argument("files", nargs="*", metavar="FILE", help=files_help)
    parser.add_argument(
        "--method", choices=PROJECTION_METHODS, default="tsne", help="projection (default: %(default)s)"
    )
    options.add_output_options(parser, "FILE", "report.html in a model directory, else <model>-report.html")


def run_command(arguments: argparse.Namespace) -> dict[str, object]:
    output_path = arguments.output
    if not output_path and not list_managed_files(arguments.model, WORD2VEC):
        output_path = options.find_unused_file(f"{options.get_input_stem(arguments.model)}-report", ".html")
    keywords = options.get_provided_options(arguments, "method overwrite table limit encoding")
    return {"output": str(kw2v.write_report(arguments.model, output_path, *arguments.files, **keywords))}
