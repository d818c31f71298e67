import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from kw2v.arrays import to_string_array
from kw2v.cli import document_options, options
from kw2v.cli.formatting import align_columns, shorten_text, strip_control_characters
from kw2v.documents.index import QueryLike
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import format_cell
from kw2v.files.reading.input_files import list_input_files
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.files.writing.table_writer import append_results, to_json_records, validate_table_path, write_table
from kw2v.progress import log_progress
from kw2v.storage.loading import list_model_inputs

type Hit = dict[str, object]

_MAX_PRINTED_COLUMNS = 3  # The number of input columns printed besides the text.
_MAX_PRINTED_CELL_LENGTH = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    document_options.add_index_arguments(parser)
    parser.add_argument("queries", nargs="*", metavar="QUERY", help="the text to find; quote each query")
    parser.add_argument(
        "--queries", dest="query_file", type=Path, metavar="FILE", help="more queries, one on each line"
    )
    parser.add_argument(
        "--row", type=int, action="append", default=[], metavar="N", help="find rows similar to this one, from 0"
    )
    parser.add_argument("--topn", "-n", type=int, default=10, metavar="N", help="hits per query (default: %(default)s)")
    parser.add_argument(
        "--min-score", type=float, default=0, metavar="X", help="drop hits below this score, from 0 to 1"
    )
    document_options.add_filter_options(parser)
    options.add_output_options(parser, "FILE", "only print; a .csv, .tsv, .parquet or .xlsx file")


def _read_queries(arguments: argparse.Namespace) -> list[QueryLike]:
    queries = [*arguments.queries, *arguments.row]
    for file in list_input_files(arguments.query_file) if arguments.query_file else ():
        with file.open_text() as lines:
            queries += filter(None, map(str.strip, lines))
    if not queries:
        raise Kw2vError("Expected a query, got none. Give a text, `row` or `queries`.")
    return list(dict.fromkeys(queries))


def run_command(arguments: argparse.Namespace) -> list[Hit]:
    queries = _read_queries(arguments)
    inputs = [arguments.corpus, arguments.query_file, *list_model_inputs(arguments.model)]
    validate_outputs([arguments.output], inputs, arguments.overwrite)
    output = arguments.output and validate_table_path(arguments.output)
    index = document_options.open_index(arguments)
    is_single = len(queries) == 1
    hits = index.search_table(
        queries[0] if is_single else queries,
        arguments.topn,
        min_score=arguments.min_score,
        **document_options.get_filter_keywords(arguments),
    )
    if output:
        write_table(hits, output, arguments.overwrite)
    document_options.log_summary(index, arguments)

    # In a record, `text` and `query` always mean the matched text and the query.
    if index.text_columns == ["text"]:
        hits = hits.drop_columns("text")
    texts = to_string_array(list(map(index.text, hits.column("row").to_pylist())))  # pa.array would import pandas.
    records = to_json_records(append_results(hits, {"text": texts}, ["query"] * is_single))
    queries_by_name = {str(query): query for query in queries}
    for record in records if not is_single else ():
        record["query"] = queries_by_name[str(record["query"])]
    matched_queries = {record.get("query", queries[0]) for record in records}
    for query in queries:
        log_progress(f"Nothing matches {format_value(query)}.", query not in matched_queries)
    return records


def format_result(result: list[Hit]) -> Iterator[str]:
    def is_printed(name: str) -> bool:
        cells = [format_cell(hit[name]) for hit in result]
        is_text = cells == [hit["text"] for hit in result]
        return (
            name not in ("row", "score", "query") and not is_text and max(map(len, cells)) <= _MAX_PRINTED_CELL_LENGTH
        )

    names = list(filter(is_printed, result[0] if result else ()))[:_MAX_PRINTED_COLUMNS]
    header, *lines = align_columns(
        [
            ("row", "score", *names, "text"),
            *(
                (
                    hit["row"],
                    f"{hit['score']:.2f}",
                    *(format_cell(hit[name]) for name in names),
                    shorten_text(str(hit["text"])),
                )
                for hit in result
            ),
        ]
    )
    groups = itertools.groupby(zip(result, lines, strict=True), lambda pair: pair[0].get("query"))
    for group_index, (query, pairs) in enumerate(groups):
        if query is not None:
            yield "\n" * bool(group_index) + strip_control_characters(
                query if isinstance(query, str) else f"Row {query}"
            )
        yield header
        yield from (line for _, line in pairs)
