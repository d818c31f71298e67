import argparse
from collections.abc import Iterator
from typing import TypedDict

from kw2v.cli import document_options, options
from kw2v.cli.formatting import align_columns, shorten_text
from kw2v.documents.index import DEFAULT_DUPLICATE_THRESHOLD
from kw2v.errors import format_count
from kw2v.files.table_writer import validate_table_path, write_table

_MAX_PRINTED_GROUPS = 10


class GroupRecord(TypedDict):
    duplicate_group: int
    size: int
    text: str
    row: int


class DuplicatesResult(TypedDict):
    source: str
    rows: int
    groups: list[GroupRecord]
    output: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    document_options.add_index_arguments(parser)
    parser.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_DUPLICATE_THRESHOLD,
        metavar="X",
        help="the minimum similarity, from 0.5 to 1; 1 finds only equal texts (default: %(default)s)",
    )
    options.add_output_options(
        parser, "FILE", "only print; a .csv, .tsv, .parquet or .xlsx file of the rows with their group"
    )


def run_command(arguments: argparse.Namespace) -> DuplicatesResult:
    output = arguments.output and validate_table_path(arguments.output, arguments.overwrite)
    index = document_options.open_index(arguments)
    duplicates = index.find_duplicates(arguments.threshold)
    if output:
        write_table(duplicates.table, output, arguments.overwrite)
    document_options.log_summary(index, arguments)
    return {
        "source": index.source,
        "rows": len(index),
        "groups": duplicates.summary.reset_index().to_dict("records"),
        "output": str(output) if output else None,
    }


def format_result(result: DuplicatesResult) -> Iterator[str]:
    groups = result["groups"]
    repeat_count = sum(group["size"] - 1 for group in groups)
    yield f"{repeat_count:,} of {result['rows']:,} rows repeat an earlier row, in {format_count(len(groups), 'group')}."
    if groups:
        largest = groups[:_MAX_PRINTED_GROUPS]
        rows = [(group["duplicate_group"], f"{group['size']:,}", shorten_text(group["text"])) for group in largest]
        yield ""
        yield from align_columns([("group", "rows", "first text"), *rows])
    if result["output"]:
        yield f"\nWrote {result['output']}"
