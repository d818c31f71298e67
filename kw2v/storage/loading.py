"""Loads word vectors from any supported path or object."""

from pathlib import Path
from typing import Protocol

from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike, is_path
from kw2v.files.reading.input_files import list_input_files
from kw2v.formats.reader import read_vector_file
from kw2v.settings import validate_number
from kw2v.storage.keras_file import read_text_encoder
from kw2v.storage.model_directory import list_managed_files
from kw2v.storage.saved_model import is_saved_model, read_saved_model
from kw2v.storage.schema import WORD2VEC
from kw2v.storage.word2vec_directory import read_word_vectors
from kw2v.text.tokenizer_config import DEFAULT_TOKENIZER_CONFIG, LanguageTraits, build_tokenizer_config
from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.word_vectors import WordVectors, freeze_array


class HasVectors(Protocol):
    @property
    def vectors(self) -> WordVectors: ...


class HasFittedVectors(Protocol):
    @property
    def vectors_(self) -> WordVectors: ...


type VectorsLike = WordVectors | PathLike | HasVectors | HasFittedVectors


def _load_vector_file(path: Path, limit: int | None, encoding: str | None) -> WordVectors:
    files = list_input_files(path)
    if len(files) > 1:
        raise Kw2vError(
            f"Expected one vector file in {path}, got {len(files)} files. Extract it, and pass one of them."
        )
    words, matrix, hashed_ngrams, counts = read_vector_file(files[0], limit, encoding)
    # fastText embeds any string from its n-grams, so preserve case and do not split Chinese or Japanese text.
    fasttext_config = build_tokenizer_config("cased", LanguageTraits(is_segmented=True))
    vocabulary = Vocabulary(words, fasttext_config if hashed_ngrams else DEFAULT_TOKENIZER_CONFIG)
    return WordVectors(vocabulary, freeze_array(matrix), hashed_ngrams, counts)


def load(
    model: PathLike, table: str | None = None, limit: int | None = None, encoding: str | None = None
) -> WordVectors:
    """Load word vectors. This never runs code from the model.

    Args:
        model: The path of a model directory, of its SavedModel, of a `.keras` file, or of a vector file in the format
            of word2vec, GloVe or fastText. A `.keras` file is a couple model inside its model directory, or any model
            with one `text_encoder` layer.
        table: For a model directory, the matrix to use: "context", "center" or their "mean".
        limit: If set, only that many of the first words are loaded.
        encoding: The encoding of a vector file's words, if it is not UTF-8.

    Returns:
        The `WordVectors`.

    Raises:
        Kw2vError: If `model` is missing, corrupt, or of an unsupported format.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     WordVectors(["tea", "coffee"], [[1, 0], [0, 1]]).save_word2vec_format(f"{directory}/drinks.vec")
        ...     load(f"{directory}/drinks.vec")
        <WordVectors: 2 words, 2 dimensions>
    """
    path = Path(model).expanduser()
    limit = None if limit is None else validate_number("limit", limit, int, 1, 2**62)
    is_keras_file = path.suffix.lower() == ".keras" and path.is_file()
    encoder_vectors = read_text_encoder(path) if is_keras_file else None
    if path.is_dir() and not is_saved_model(path):
        vectors = read_word_vectors(path, table)
    elif is_keras_file and encoder_vectors is None:
        if list_managed_files(path.parent, WORD2VEC) is None:
            raise Kw2vError(
                f"{path} has no words: expected a couple model inside its model directory, or a model with one "
                "kw2v.text_encoder layer. Move it into that directory, or use "
                "kw2v.WordVectors.from_keras(model, vocabulary)."
            )
        vectors = read_word_vectors(path.parent, table, keras_path=path)
    elif table and path.exists():
        raise Kw2vError(f"{path} contains only one table. `table` needs a model directory.")
    elif encoder_vectors is not None:
        vectors = encoder_vectors
    else:
        vectors = read_saved_model(path) if path.is_dir() else _load_vector_file(path, limit, encoding)
    return vectors if limit is None else vectors.subset(slice(limit))


def list_model_inputs(model: VectorsLike) -> list[Path]:
    """Return the paths that `model` is loaded from. A model directory's pages, figures and exports are not inputs."""
    if not is_path(model):
        return []
    path = Path(model).expanduser()
    if not path.is_dir() or (names := list_managed_files(path, WORD2VEC)) is None:
        return [path]
    return [path / name for name in names if not name.endswith((".html", ".png", "saved_model"))]


def resolve_vectors(
    vectors_or_path: VectorsLike, table: str | None = None, limit: int | None = None, encoding: str | None = None
) -> WordVectors:
    """Return the `WordVectors` of a path, a training result or a fitted model; `WordVectors` are returned as is.

    `table`, `limit` and `encoding` are passed to `load`, and are valid only with a path.
    """
    if is_path(vectors_or_path):
        return load(vectors_or_path, table, limit, encoding)
    if table or limit or encoding:
        raise Kw2vError(f"`table`, `limit` and `encoding` apply only to a path, got {type(vectors_or_path).__name__}.")
    for candidate in (vectors_or_path, *(getattr(vectors_or_path, name, None) for name in ("vectors_", "vectors"))):
        if isinstance(candidate, WordVectors):
            return candidate
    raise Kw2vError(
        f"Expected WordVectors, a fitted Word2Vec or a path, got {type(vectors_or_path).__name__}. "
        "Wrap other vectors in kw2v.WordVectors."
    )
