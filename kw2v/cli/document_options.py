"""The arguments that the search, topics, embed and duplicates commands share."""

import argparse

from kw2v.cli import options
from kw2v.cli.formatting import strip_control_characters
from kw2v.documents.index import DocumentIndex
from kw2v.documents.periods import PERIOD_UNITS
from kw2v.errors import format_value
from kw2v.progress import log_progress


def add_index_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_corpus_arguments(parser)
    options.add_sentence_model_option(parser)
    parser.add_argument("--no-cache", action="store_true", help="keep no index or embeddings in your cache directory")
    parser.set_defaults(day_first=None)


def add_date_order_options(parser: argparse._ActionsContainer) -> None:
    order = parser.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_const", const=True, help="01/02/2024 is 1 February")
    order.add_argument(
        "--month-first", action="store_const", const=False, dest="day_first", help="01/02/2024 is 2 January"
    )


def _parse_condition(condition: str) -> list[str]:
    if "=" not in condition:
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, got {format_value(condition)}")
    return condition.split("=", 1)


def add_filter_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("selecting rows")
    where_help = "use only rows with this cell; repeat for other values or columns"
    group.add_argument(
        "--where", type=_parse_condition, action="append", default=[], metavar="COLUMN=VALUE", help=where_help
    )
    group.add_argument("--since", metavar="DATE", help="use only rows from this year, month or date on")
    group.add_argument("--until", metavar="DATE", help="use only rows up to and including this one")
    add_date_order_options(group)


def get_filter_keywords(arguments: argparse.Namespace) -> options.Keywords:
    where = {column: [value for name, value in arguments.where if name == column] for column, _ in arguments.where}
    return {"where": where, "since": arguments.since, "until": arguments.until}


def add_topic_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--count", type=int, metavar="N", help="fit this many topics (default: saved ones, or up to 20)"
    )
    parser.add_argument("--period", choices=PERIOD_UNITS, help="the unit of trends (default: from the dates)")


def open_index(arguments: argparse.Namespace) -> DocumentIndex:
    return DocumentIndex(
        arguments.model,
        arguments.corpus,
        not arguments.no_cache,
        sentence_model=arguments.sentence_model,
        day_first=arguments.day_first,
        verbose=True,
        **options.get_read_keywords(arguments),
    )


def log_summary(index: DocumentIndex, arguments: argparse.Namespace, has_saved_topics: bool = False) -> None:
    """Print what was read, after a command has succeeded."""
    log_progress(f"Read {strip_control_characters(index.source)}")
    log_progress(
        "For pretrained knowledge, add --sentence-model english, multilingual or transformer (a download).",
        arguments.sentence_model is None and not has_saved_topics,
    )
