"""The `kw2v explore` command, which saves a corpus's topics and writes an HTML page about its texts."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import kw2v
from kw2v.cli import document_options, options
from kw2v.cli.formatting import strip_control_characters
from kw2v.cli.topics import TopicsSummary, format_summary, summarize_topics
from kw2v.errors import format_count
from kw2v.files.writing.atomic_write import get_lock_path
from kw2v.settings import Settings
from kw2v.storage.model_directory import TOPIC_NAMES_FILE
from kw2v.training.checkpoint import get_checkpoint_path


class ExploreResult(TopicsSummary):
    rows: int
    embedded_rows: int
    columns: list[str]
    other_columns: list[str]
    loss_warning: str | None
    output: str
    page: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CORPUS [CORPUS ...] [options]"
    corpus_help = "a table or text file, several of them, a directory, or - for standard input"
    parser.add_argument("corpus", nargs="+", type=Path, metavar="CORPUS", help=corpus_help)
    options.add_output_options(parser, "DIR", "saved_models/<corpus name>")
    topics_from_help = "apply the topics that an earlier run saved in this directory, and train nothing"
    parser.add_argument("--topics-from", type=Path, metavar="MODEL", help=topics_from_help)
    document_options.add_topic_options(parser)
    by_help = "break the counts down by this column; repeatable (default: each column of up to 12 values)"
    breakdown_group = parser.add_mutually_exclusive_group()
    breakdown_group.add_argument("--by", action="append", metavar="COLUMN", help=by_help)
    no_breakdown_help = "put no columns on the page but the text and the date"
    breakdown_group.add_argument("--no-breakdown", action="store_const", const=[], dest="by", help=no_breakdown_help)
    options.add_sentence_model_option(parser)
    options.add_pretrained_option(parser)
    options.add_stop_words_option(parser)
    options.add_json_option(parser)
    document_options.add_filter_options(parser)
    options.add_read_options(parser)
    options.add_setting_options(parser, Settings).title = "training settings (rarely needed; --adjacent is 0 here)"


def run_command(arguments: argparse.Namespace) -> ExploreResult:
    output_directory = arguments.output or options.find_unused_directory(
        options.get_input_stem(arguments.corpus[0]),
        lambda path: get_checkpoint_path(path).exists() or get_lock_path(path).exists(),
    )
    names = "overwrite topics_from count by period sentence_model pretrained stop_words day_first"
    exploration = kw2v.explore_corpus(
        arguments.corpus,
        output_directory,
        verbose=True,
        **options.get_provided_options(arguments, names),
        **document_options.get_filter_keywords(arguments),
        **options.get_read_keywords(arguments),
        **options.get_setting_overrides(arguments, Settings),
    )
    document_options.log_summary(exploration.index, arguments, arguments.topics_from is not None)
    return {
        **summarize_topics(exploration.topics),
        "rows": len(exploration.topics.labels),
        "embedded_rows": exploration.embedded_row_count,
        "columns": exploration.columns,
        "other_columns": exploration.other_columns,
        "loss_warning": exploration.training.summary["loss_warning"] if exploration.training else None,
        "output": str(exploration.page.parent),
        "page": str(exploration.page),
    }


def format_result(result: ExploreResult) -> Iterator[str]:
    yield from format_summary(result)
    yield ""
    if result["loss_warning"]:
        yield result["loss_warning"]
    scope = "all" if result["embedded_rows"] == result["rows"] else f"a sample of {result['embedded_rows']:,} of your"
    columns, other_columns = (
        strip_control_characters(", ".join(map(repr, names))) for names in (result["columns"], result["other_columns"])
    )
    texts = format_count(result["rows"], "text")
    yield f"The page holds {scope} {texts} (from {columns}). Share it as you would the texts."
    if other_columns:
        yield f"Not on the page, unless you name them with --by: {other_columns}."
    yield f"To rename or merge topics for later runs, edit {Path(result['output'], TOPIC_NAMES_FILE)}."
    yield f"Saved the model in {result['output']}. Open {result['page']} in a browser."
