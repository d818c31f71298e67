import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from kw2v.cli import document_options, options
from kw2v.cli.formatting import align_columns, shorten_text
from kw2v.errors import Kw2vError, format_count
from kw2v.files.atomic_write import validate_overwrite
from kw2v.files.table_writer import validate_table_path, write_table


class TopicRecord(TypedDict):
    topic: int
    name: str
    size: int
    words: list[str]
    text: str
    row: int


class TopicsResult(TypedDict):
    source: str
    topics: list[TopicRecord]
    trends: list[dict[str, object]]
    rows_without_topic: int
    output: str | None
    trends_output: str | None
    picture: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    document_options.add_index_arguments(parser)
    document_options.add_date_order_options(parser)
    parser.add_argument("--count", type=int, metavar="N", help="the number of topics (default: up to 20)")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the random seed (default: %(default)s)")
    parser.add_argument(
        "--picture", type=Path, metavar="FILE", help="(default: the output's name or <corpus>-topics, as .png)"
    )
    parser.add_argument("--trends", type=Path, metavar="FILE", help="a table of each topic's count and share by period")
    options.add_output_options(
        parser, "FILE", "no table; a .csv, .tsv, .parquet or .xlsx file of the rows with their topic"
    )


def run_command(arguments: argparse.Namespace) -> TopicsResult:
    from kw2v.report.figures import validate_figure_path, write_figure
    from kw2v.report.topic_plot import plot_topics

    output = arguments.output and validate_table_path(arguments.output, arguments.overwrite)
    trends_output = arguments.trends and validate_table_path(arguments.trends, arguments.overwrite)
    default_stem = str(output.with_suffix("")) if output else f"{options.get_input_stem(arguments.corpus)}-topics"
    figure_path = arguments.picture or (
        output.with_suffix(".png") if output and arguments.overwrite else options.find_unused_file(default_stem, ".png")
    )
    validate_overwrite(validate_figure_path(figure_path), arguments.overwrite)
    index = document_options.open_index(arguments)
    topics = index.topics(arguments.count, arguments.seed)
    if trends_output and topics.trends is None:
        raise Kw2vError("`trends` needs a column of dates that spans at least two periods, and the texts have none.")
    if output:
        write_table(topics.table, output, arguments.overwrite)
    if trends_output:
        write_table(topics.trends, trends_output, arguments.overwrite)
    write_figure(plot_topics(topics), figure_path, arguments.overwrite)
    document_options.log_summary(index, arguments)
    return {
        "source": index.source,
        "topics": topics.summary.reset_index().to_dict("records"),
        "trends": [] if topics.trends is None else topics.trends.to_dict("records"),
        "rows_without_topic": int((topics.labels < 0).sum()),
        "output": str(output) if output else None,
        "trends_output": str(trends_output) if trends_output else None,
        "picture": str(figure_path),
    }


def format_result(result: TopicsResult) -> Iterator[str]:
    rows: list[tuple[object, str, str]] = [("topic", "rows", "keywords and typical text")]
    for topic in result["topics"]:
        rows.append((topic["topic"], f"{topic['size']:,}", ", ".join(topic["words"])))
        rows.append(("", "", shorten_text(topic["text"])))
    yield from align_columns(rows)
    if result["rows_without_topic"]:
        yield f"\nNo topic for {format_count(result['rows_without_topic'], 'row')} without in-vocabulary words."
    yield f"\nWrote {' and '.join(filter(None, (result['output'], result['trends_output'], result['picture'])))}"
