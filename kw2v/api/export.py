"""Exports word vectors to vector files, TensorBoard's projector or a SavedModel."""

from pathlib import Path

from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike, strip_compression_suffix
from kw2v.files.writing.atomic_write import DirectoryOutput, validate_outputs
from kw2v.formats.writer import PROJECTOR_FILES, write_projector_files, write_vector_file
from kw2v.settings import validate_choice
from kw2v.storage.loading import VectorsLike, list_model_inputs, resolve_vectors

EXPORT_FORMATS = ("word2vec", "binary", "glove", "projector", "savedmodel")
_FORMAT_BY_SUFFIX = {
    ".txt": "word2vec",
    ".vec": "word2vec",
    ".w2v": "word2vec",
    ".bin": "binary",
    ".glove": "glove",
    "": "savedmodel",
}
_DIRECTORY_FILES = {
    "projector": PROJECTOR_FILES,
    "savedmodel": ("saved_model.pb", "fingerprint.pb", "variables", "assets"),
}


def validate_export_path(vectors: VectorsLike, output: PathLike) -> None:
    """Raise `Kw2vError` if `output` is the input. A model directory may hold its own exports."""
    validate_outputs([output], list_model_inputs(vectors), overwrite=True)


def export(vectors: VectorsLike, output: PathLike, format: str | None = None, overwrite: bool = False) -> str:
    """Write word vectors in another tool's format.

    Args:
        vectors: `WordVectors`, or the path of a model directory or a vector file.
        output: The file or directory to write. .gz, .bz2, .xz or .zst after a file's suffix compresses it.
        format: "word2vec" (text), "binary", "glove", "projector" (for TensorBoard) or "savedmodel" (takes raw
            strings). By default it follows the suffix: .txt, .vec or .w2v; .bin; .glove; and none for a SavedModel.
        overwrite: Replace `output` if it exists.

    Returns:
        The format that was written.

    Raises:
        Kw2vError: If the format is unknown, or `output` exists, is the input, or cannot be written.

    Example:

    >>> import kw2v
    >>> kw2v.export(kw2v.WordVectors(["oil", "gas"], [[1, 0], [0, 1]]), "vectors.vec")
    'word2vec'
    """
    path = Path(output).expanduser()
    format = format or _FORMAT_BY_SUFFIX.get(strip_compression_suffix(path.name).suffix.lower())
    if format is None:
        raise Kw2vError(f"Cannot infer a format from the name {path}. Set `format` to {', '.join(EXPORT_FORMATS)}.")
    validate_choice("format", format, EXPORT_FORMATS)
    validate_export_path(vectors, output)
    vectors = resolve_vectors(vectors)
    if not (filenames := _DIRECTORY_FILES.get(format)):
        is_binary = format == "binary"
        write_vector_file(
            vectors.words, vectors.matrix, path, binary=is_binary, write_header=format != "glove", overwrite=overwrite
        )
        return format
    directory_output = DirectoryOutput(
        path, overwrite, lambda directory: filenames if (directory / filenames[0]).is_file() else None
    )
    with directory_output, directory_output.stage_files() as staging_directory:
        if format == "projector":
            write_projector_files(vectors.words, vectors.matrix, staging_directory)
        else:
            from kw2v.layers.saved_model import write_saved_model

            write_saved_model(vectors, staging_directory)
    return format
