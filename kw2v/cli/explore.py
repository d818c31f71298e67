"""The `kw2v explore` command, which trains a model and writes an HTML page about the corpus's texts."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import kw2v
from kw2v.cli import options
from kw2v.cli.document_options import add_date_order_options, log_summary
from kw2v.cli.formatting import align_columns, strip_control_characters
from kw2v.files.atomic_write import get_lock_path
from kw2v.settings import Settings
from kw2v.training.checkpoint import get_checkpoint_path


class ExploreResult(TypedDict):
    source: str
    rows: int
    embedded_rows: int
    columns: list[str]
    topics: list[dict[str, object]]
    loss_warning: str | None
    output: str
    page: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpus_help = "a table or text file, several of them, a directory, or - for standard input"
    parser.add_argument("corpus", nargs="+", type=Path, metavar="CORPUS", help=corpus_help)
    options.add_output_options(parser, "DIR", "saved_models/<corpus name>")
    by_help = "break the counts down by this column; repeatable (default: each column of few values)"
    breakdown_group = parser.add_mutually_exclusive_group()
    breakdown_group.add_argument("--by", action="append", metavar="COLUMN", help=by_help)
    no_breakdown_help = "put no columns on the page but the text and the date"
    breakdown_group.add_argument("--no-breakdown", action="store_const", const=[], dest="by", help=no_breakdown_help)
    parser.add_argument("--count", type=int, metavar="N", help="the number of topics (default: up to 20)")
    options.add_sentence_model_option(parser)
    options.add_pretrained_option(parser)
    options.add_stop_words_option(parser)
    options.add_json_option(parser)
    options.add_read_options(parser)
    add_date_order_options(parser)
    options.add_setting_options(parser, Settings)


def run_command(arguments: argparse.Namespace) -> ExploreResult:
    output_directory = arguments.output or options.find_unused_directory(
        options.get_input_stem(arguments.corpus[0]),
        lambda path: get_checkpoint_path(path).exists() or get_lock_path(path).exists(),
    )
    exploration = kw2v.explore_corpus(
        arguments.corpus,
        output_directory,
        verbose=True,
        **options.get_provided_options(arguments, "overwrite by count sentence_model pretrained stop_words day_first"),
        **options.get_read_keywords(arguments),
        **options.get_setting_overrides(arguments, Settings),
    )
    log_summary(exploration.index, arguments)
    return {
        "source": exploration.index.source,
        "rows": len(exploration.index),
        "embedded_rows": exploration.embedded_row_count,
        "columns": exploration.columns,
        "topics": exploration.topics.summary.reset_index().to_dict("records"),
        "loss_warning": exploration.training.summary["loss_warning"],
        "output": str(exploration.page.parent),
        "page": str(exploration.page),
    }


def format_result(result: ExploreResult) -> Iterator[str]:
    yield from align_columns(
        [("texts", "topic"), *((f"{topic['size']:,}", topic["name"]) for topic in result["topics"])]
    )
    yield ""
    if result["loss_warning"]:
        yield result["loss_warning"]
    scope = "all" if result["embedded_rows"] == result["rows"] else f"a sample of {result['embedded_rows']:,} of your"
    columns = strip_control_characters(", ".join(map(repr, result["columns"])))
    yield f"The page holds {scope} {result['rows']:,} texts (from {columns}). Share it as you would the texts."
    yield f"Saved the model in {result['output']}. Open {result['page']} in a browser."
