import argparse
from pathlib import Path

from kw2v.api.export import EXPORT_FORMATS, export, validate_export_path
from kw2v.cli import options
from kw2v.storage.schema import JsonObject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    output_help = ".txt or .vec: word2vec text; .bin: binary; .glove: GloVe; no suffix: a SavedModel; .gz compresses"
    parser.add_argument("output", metavar="OUT", type=Path, help=output_help)
    parser.add_argument("--format", choices=EXPORT_FORMATS, help="(default: by the suffix of OUT)")
    options.add_overwrite_option(parser)


def run_command(arguments: argparse.Namespace) -> JsonObject:
    validate_export_path(arguments.model, arguments.output)
    vectors = options.load_model(arguments)
    output_format = export(vectors, arguments.output, arguments.format, arguments.overwrite)
    return {"output": str(arguments.output), "format": output_format, "words": len(vectors), "dim": vectors.dim}


def format_result(result: JsonObject) -> list[str]:
    return ["Wrote {words:,} vectors of {dim} dimensions to {output} ({format} format)".format_map(result)]
