"""The `kw2v topics` command, which assigns saved topics to a corpus's rows, or fits new ones."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import pyarrow as pa

import kw2v
from kw2v.cli import document_options, options
from kw2v.cli.formatting import align_columns, shorten_text, strip_control_characters
from kw2v.errors import Kw2vError, format_count
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.files.writing.table_writer import to_json_records, validate_table_path, write_table
from kw2v.storage.loading import list_model_inputs

if TYPE_CHECKING:
    from kw2v.documents.topics import Topics


class TopicsSummary(TypedDict):
    source: str
    topics: list[dict[str, Any]]  # The rows of `Topics.summary`.
    rows_without_topic: int
    unmatched_rows: int
    unmatched_words: list[str]


class TopicsResult(TopicsSummary):
    trends: list[dict[str, object]]
    output: str | None
    trends_output: str | None
    picture: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    document_options.add_index_arguments(parser)
    document_options.add_topic_options(parser)
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the random seed (default: %(default)s)")
    parser.add_argument("--picture", metavar="FILE", help="a figure of each topic's share over time, or of its size")
    parser.add_argument("--trends", metavar="FILE", help="a table of each topic's count and share by period")
    options.add_output_options(
        parser, "FILE", "no table; a .csv, .tsv, .parquet or .xlsx file of the rows with their topic"
    )
    document_options.add_filter_options(parser)


def summarize_topics(topics: Topics) -> TopicsSummary:
    return {
        "source": topics.corpus_rows.summary,
        "topics": to_json_records(pa.Table.from_pandas(topics.summary.reset_index())),
        "rows_without_topic": int((topics.labels < 0).sum()),
        "unmatched_rows": int(topics.is_unmatched.sum()),
        "unmatched_words": topics.unmatched_words,
    }


def format_summary(summary: TopicsSummary) -> Iterator[str]:
    share_keys = [key for key in ("share", "saved_share") if key in summary["topics"][0]]
    rows = [
        (topic["topic"], f"{topic['size']:,}", *(f"{topic[key]:.1%}" for key in share_keys), topic["name"])
        for topic in summary["topics"]
    ]
    yield from align_columns([("topic", "rows", *(key.replace("_", " ") for key in share_keys), "name"), *rows])
    if summary["unmatched_rows"]:
        keywords = strip_control_characters(", ".join(summary["unmatched_words"]) or "none")
        yield f"\nNo topic fits {format_count(summary['unmatched_rows'], 'row')}. Their keywords: {keywords}."
    if blank_count := summary["rows_without_topic"] - summary["unmatched_rows"]:
        yield f"\nNo topic for {format_count(blank_count, 'row')} without words."


def run_command(arguments: argparse.Namespace) -> TopicsResult:
    inputs = [arguments.corpus, *list_model_inputs(arguments.model)]
    validate_outputs([arguments.output, arguments.trends, arguments.picture], inputs, arguments.overwrite)
    for path in filter(None, (arguments.output, arguments.trends)):
        validate_table_path(path)
    if arguments.picture:
        from kw2v.report.figures import validate_figure_path, write_figure

        figure_path = validate_figure_path(Path(arguments.picture))
    index = document_options.open_index(arguments)
    filters = document_options.get_filter_keywords(arguments)
    topics = index.topics(arguments.count, arguments.seed, period=arguments.period, **filters)
    if arguments.trends and topics.trends is None:
        raise Kw2vError("`trends` needs a column of dates that spans at least two days, and the texts have none.")
    if arguments.output:
        write_table(topics.table, arguments.output, arguments.overwrite)
    if arguments.trends:
        write_table(topics.trends, arguments.trends, arguments.overwrite)
    if arguments.picture:
        write_figure(kw2v.plot_topics(topics), figure_path, arguments.overwrite)
    document_options.log_summary(index, arguments, topics.saved_sizes is not None)
    return {
        **summarize_topics(topics),
        "trends": [] if topics.trends is None else to_json_records(pa.Table.from_pandas(topics.trends)),
        "output": arguments.output and str(arguments.output),
        "trends_output": arguments.trends,
        "picture": arguments.picture,
    }


def format_result(result: TopicsResult) -> Iterator[str]:
    yield from format_summary(result)
    yield "\nKeywords and a typical text:"
    for topic in result["topics"]:
        yield strip_control_characters(f"{topic['topic']}: {', '.join(topic['words'])}")
        yield f"    {shorten_text(topic['text'] or '')}"
    if paths := list(filter(None, (result["output"], result["trends_output"], result["picture"]))):
        yield f"\nWrote {', '.join(paths)}"
