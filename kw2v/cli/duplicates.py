import argparse
from collections.abc import Iterable, Iterator

from kw2v.cli import document_options, options
from kw2v.cli.formatting import align_columns, shorten_text
from kw2v.documents.index import DEFAULT_DUPLICATE_THRESHOLD
from kw2v.errors import format_count
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.files.writing.table_writer import validate_table_path, write_table
from kw2v.storage.schema import JsonObject

_MAX_PRINTED_GROUPS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    document_options.add_index_arguments(parser)
    parser.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_DUPLICATE_THRESHOLD,
        metavar="X",
        help="the minimum similarity in a similar_group, from 0.5 to 1; 1 finds only copies (default: %(default)s)",
    )
    options.add_output_options(
        parser, "FILE", "only print; a .csv, .tsv, .parquet or .xlsx file of the rows with their groups"
    )


def run_command(arguments: argparse.Namespace) -> JsonObject:
    output = arguments.output and validate_table_path(arguments.output)
    validate_outputs([output], [arguments.corpus, arguments.model], arguments.overwrite)
    index = document_options.open_index(arguments)
    duplicates = index.find_duplicates(arguments.threshold)
    if output:
        write_table(duplicates.table, output, arguments.overwrite)
    document_options.log_summary(index, arguments)
    return {
        "source": index.source,
        "rows": len(index),
        "groups": duplicates.summary.reset_index().to_dict("records"),
        "similar_groups": duplicates.similar_summary.reset_index().to_dict("records"),
        "output": str(output) if output else None,
    }


def _format_groups(groups: list[JsonObject], column_name: str) -> Iterable[str]:
    rows = [
        (group[column_name], f"{group['size']:,}", shorten_text(group["text"]))
        for group in groups[:_MAX_PRINTED_GROUPS]
    ]
    return align_columns([(column_name, "rows", "first text"), *rows] if rows else [], "  ")


def format_result(result: JsonObject) -> Iterator[str]:
    groups, similar_groups = result["groups"], result["similar_groups"]
    copy_count = sum(group["size"] - 1 for group in groups)
    yield f"{copy_count:,} of {result['rows']:,} rows are copies of an earlier row, and can be dropped."
    yield from _format_groups(groups, "duplicate_group")
    if similar_groups:
        yield f"\nSimilar texts, which may differ in meaning: {format_count(len(similar_groups), 'group')} to review."
        yield from _format_groups(similar_groups, "similar_group")
    if result["output"]:
        yield f"\nWrote {result['output']}"
