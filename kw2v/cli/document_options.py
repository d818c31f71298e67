"""The arguments that the search, topics, embed and duplicates commands share."""

import argparse

from kw2v.cli import options
from kw2v.cli.formatting import strip_control_characters
from kw2v.documents.index import DocumentIndex
from kw2v.progress import log_progress


def add_index_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_corpus_arguments(parser)
    options.add_sentence_model_option(parser)
    parser.add_argument("--no-cache", action="store_true", help="keep no index or embeddings in your cache directory")
    parser.set_defaults(day_first=None)


def add_date_order_options(parser: argparse.ArgumentParser) -> None:
    order = parser.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_const", const=True, help="01/02/2024 is 1 February")
    order.add_argument(
        "--month-first", action="store_const", const=False, dest="day_first", help="01/02/2024 is 2 January"
    )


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


def log_summary(index: DocumentIndex, arguments: argparse.Namespace) -> None:
    """Print what was read, after a command has succeeded."""
    log_progress(f"Read {strip_control_characters(index.source)}")
    log_progress(
        "For pretrained knowledge, add --sentence-model english, multilingual or transformer (a download).",
        arguments.sentence_model is None,
    )
