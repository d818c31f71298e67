"""`write_report`: writes the words page of any model."""

from pathlib import Path

from kw2v.analysis.evaluation import evaluate
from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike, is_path
from kw2v.files.writing.atomic_write import validate_outputs, write_atomically
from kw2v.report.words_page import render_words_page
from kw2v.storage.loading import VectorsLike, list_model_inputs, resolve_vectors
from kw2v.storage.model_directory import ModelDirectory, list_managed_files
from kw2v.storage.schema import WORD2VEC


def write_report(
    model: VectorsLike,
    output: PathLike | None = None,
    *tests: PathLike,
    method: str = "tsne",
    overwrite: bool = False,
    table: str | None = None,
    limit: int | None = None,
    encoding: str | None = None,
) -> Path:
    """Write an offline page with a map of a model's words, a search for neighbours, and its scores.

    Args:
        model: `WordVectors`, or a path that `kw2v.load` opens.
        output: The HTML file. Defaults to report.html in the model directory, which is then replaced.
        *tests: Files to score, as in `kw2v.evaluate`.
        method: The map's projection, "tsne" or "pca".
        overwrite: Replace `output` if it exists.
        table: As in `kw2v.load`.
        limit: As in `kw2v.load`.
        encoding: As in `kw2v.load`.

    Returns:
        The path of the page.

    Raises:
        Kw2vError: If `output` is an input, exists without `overwrite`, or is needed and missing.
    """
    vectors = resolve_vectors(model, table, limit, encoding)
    model_path = Path(model).expanduser() if is_path(model) else None
    directory = model_path if model_path and list_managed_files(model_path, WORD2VEC) else None
    output_path = Path(output).expanduser() if output else directory and directory / "report.html"
    if not output_path:
        raise Kw2vError("Expected an `output`, because these vectors have no model directory for the page.")
    validate_outputs([output], [*list_model_inputs(model), *tests], overwrite)
    with write_atomically(output_path, overwrite or not output) as temporary_path:
        metadata = ModelDirectory.open(directory, WORD2VEC).metadata if directory else None
        title = model_path.resolve().name if model_path else output_path.stem
        scores = evaluate(vectors, *tests) if tests else []
        temporary_path.write_bytes(render_words_page(vectors, title, metadata, scores, method))
    return output_path
