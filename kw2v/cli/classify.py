"""`kw2v classify`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from kw2v.cli import options
from kw2v.cli.formatting import align_columns, shorten_text
from kw2v.cli.sentiment import add_classifier_options, format_saved_model, format_validation, get_classifier_keywords
from kw2v.errors import format_count
from kw2v.storage.schema import JsonObject

_SHOWN_SUGGESTION_COUNT = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="a table of texts, of which some have a label")
    options.add_output_options(parser, "FILE", "<table name>-classified.csv; also .tsv, .parquet or .xlsx")
    parser.add_argument("--save", type=Path, metavar="DIR", help="save the classifier, for 'sentiment predict'")
    add_classifier_options(parser)


def run_command(arguments: argparse.Namespace) -> JsonObject:
    keywords = get_classifier_keywords(arguments) | options.get_provided_options(arguments, "save overwrite")
    output = arguments.output or options.find_unused_file(
        f"{options.get_input_stem(arguments.table)}-classified", ".csv"
    )
    from kw2v.api.classify import classify_texts

    return classify_texts(arguments.table, output=output, verbose=True, **keywords).summary


def format_result(summary: JsonObject) -> Iterator[str]:
    yield (
        f"Learned {len(summary['classes']):,} classes from {summary['training_texts']:,} labelled rows, and predicted "
        f"{format_count(summary['predicted_rows'], 'row')}."
    )
    if summary["unclassified_rows"]:
        yield f"No label for {format_count(summary['unclassified_rows'], 'row')} without an in-vocabulary word."
    yield format_validation(summary)
    if suggestions := summary["label_next"][:_SHOWN_SUGGESTION_COUNT]:
        yield "\nMost worth labelling next:"
        rows = (
            (row["line"], row["predicted"], f"{row['probability']:.2f}", shorten_text(row["text"], 70))
            for row in suggestions
        )
        yield from align_columns([("line", "predicted", "probability", "text"), *rows], "  ")
    yield f"\nWrote {summary['rows']:,} rows to {summary['output']}"
    if summary["saved"]:
        yield from format_saved_model(summary, summary["saved"])
