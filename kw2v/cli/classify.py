"""`kw2v classify`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from kw2v.cli import options
from kw2v.cli.classifier_report import format_report
from kw2v.cli.formatting import align_columns, shorten_text
from kw2v.cli.sentiment import add_classifier_options, get_classifier_keywords
from kw2v.errors import format_count
from kw2v.storage.schema import JsonObject

_SHOWN_SUGGESTION_COUNT = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="a table of texts, of which some have a label")
    options.add_output_options(parser, "FILE", "<table name>-classified.csv; also .tsv, .parquet or .xlsx")
    parser.add_argument("--save", type=Path, metavar="DIR", help="save the classifier, for --model")
    parser.add_argument("--model", type=Path, metavar="DIR", help="apply this saved classifier instead of training one")
    add_classifier_options(parser)


def run_command(arguments: argparse.Namespace) -> JsonObject:
    keywords = get_classifier_keywords(arguments) | options.get_provided_options(arguments, "model save overwrite")
    output = arguments.output or options.find_unused_file(
        f"{options.get_input_stem(arguments.table)}-classified", ".csv"
    )
    from kw2v.api.classify import classify_texts

    return classify_texts(arguments.table, output=output, verbose=True, **keywords).summary


def format_result(summary: JsonObject) -> Iterator[str]:
    yield from format_report(summary, summary["saved"])
    kept_count = summary["rows"] - summary["predicted_rows"] - summary["unclassified_rows"]
    yield f"Predicted {format_count(summary['predicted_rows'], 'row')}, and kept {kept_count:,} given labels."
    if summary["unclassified_rows"]:
        yield f"No label for {format_count(summary['unclassified_rows'], 'row')} without an in-vocabulary word."
    if suggestions := summary["label_next"][:_SHOWN_SUGGESTION_COUNT]:
        yield "\nMost worth labelling next:"
        rows = (
            (row["line"], row["predicted"], f"{row['probability']:.2f}", shorten_text(row["text"], 70))
            for row in suggestions
        )
        yield from align_columns([("line", "predicted", "probability", "text"), *rows], "  ")
    yield f"\nWrote {format_count(summary['rows'], 'row')} to {summary['output']}"
