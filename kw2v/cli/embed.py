import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from kw2v.cli import document_options, options
from kw2v.documents.embeddings import validate_embeddings_path
from kw2v.errors import format_count
from kw2v.storage.loading import list_model_inputs


class EmbedResult(TypedDict):
    source: str
    rows: int
    dim: int
    rows_without_embedding: int
    output: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    document_options.add_index_arguments(parser)
    options.add_output_options(
        parser, "FILE", "<corpus>-embeddings.npy; a .parquet file also keeps the input's columns"
    )


def run_command(arguments: argparse.Namespace) -> EmbedResult:
    default_stem = f"{options.get_input_stem(arguments.corpus)}-embeddings"
    output: Path = arguments.output or options.find_unused_file(default_stem, ".npy")
    validate_embeddings_path(output, arguments.overwrite, [arguments.corpus, *list_model_inputs(arguments.model)])
    index = document_options.open_index(arguments)
    index.write_embeddings(output, arguments.overwrite)
    document_options.log_summary(index, arguments)
    return {
        "source": index.source,
        "rows": len(index),
        "dim": index.embeddings.shape[1],
        "rows_without_embedding": int((~index.embeddings.any(axis=1)).sum()),
        "output": str(output),
    }


def format_result(result: EmbedResult) -> Iterator[str]:
    if result["rows_without_embedding"]:
        yield f"Zero vectors: {format_count(result['rows_without_embedding'], 'row')} without in-vocabulary words."
    yield f"Wrote {result['output']}: {format_count(result['rows'], 'row')} of {result['dim']} dimensions"
