"""Writes and reads the text files and arrays of a word2vec model directory."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kw2v.arrays import Float32Array, IntArray, to_string_array
from kw2v.errors import Kw2vError
from kw2v.files.paths import METADATA_FILE
from kw2v.files.writing.atomic_write import write_atomically
from kw2v.settings import Settings, validate_fields
from kw2v.storage.keras_file import get_weights_checksum, read_weights
from kw2v.storage.model_directory import (
    KERAS_FILE,
    ModelDirectory,
    encode_metadata,
    wrap_load_errors,
    write_metadata,
)
from kw2v.storage.schema import WORD2VEC, JsonObject, deserialize, serialize
from kw2v.storage.word2vec_state import TrainingStatistics, Word2VecState
from kw2v.text.batch_tokenizer import validate_tokenizer_config
from kw2v.text.special_tokens import FIRST_WORD_ID, SPECIAL_TOKENS
from kw2v.text.tokenizer_config import TokenizerConfig
from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.couple_weights import EMBEDDING_LAYER_NAMES, CoupleWeights
from kw2v.vectors.subwords import Subwords
from kw2v.vectors.word_vectors import WordVectors


@dataclass
class Word2VecSizes:
    word_count: int
    phrase_count: int
    ngram_count: int


@dataclass
class Word2VecMetadata:
    """The content of a word2vec directory's `kw2v.json`."""

    sizes: Word2VecSizes
    settings: Settings
    statistics: TrainingStatistics
    losses: list[float]
    tokenizer_config: TokenizerConfig
    # The mean vector that was subtracted from each row of `ngrams.npy`.
    ngram_mean_vector: list[float] = field(default_factory=list)
    read_options: JsonObject = field(default_factory=dict)
    weighted: bool = False
    keras_checksum: str | None = None  # The CRC-32 of the weights in `model.keras`.


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_bytes("".join(line + "\n" for line in lines).encode())


def _read_lines(path: Path, expected_count: int) -> list[str]:
    with wrap_load_errors(path):
        lines = path.read_bytes().decode().replace("\r\n", "\n").split("\n")[:-1] if expected_count else []
        if len(lines) != expected_count:
            raise ValueError(f"expected {expected_count} complete lines, got {len(lines)}")
    return lines


def write_word2vec(directory: Path, state: Word2VecState, vectors: WordVectors) -> None:
    """Write the text files, the arrays and the metadata. `vectors` is `state.build_vectors()`."""
    phrases = state.vocabulary.phrases.phrases
    sizes = Word2VecSizes(len(vectors), len(phrases), len(state.ngrams))
    metadata = Word2VecMetadata(
        sizes,
        state.settings,
        state.statistics,
        state.losses,
        state.vocabulary.tokenizer_config,
        read_options=state.read_options,
        weighted=state.weighted,
    )
    arrays = {
        "vectors": vectors.matrix,
        "center": state.center,
        "context": state.context[: state.vocabulary.size],
        "counts": state.counts,
        "document_counts": state.document_counts,
    }
    _write_lines(directory / "vocabulary.txt", [*SPECIAL_TOKENS, *vectors.words])
    if phrases:
        _write_lines(directory / "phrases.txt", map(" ".join, phrases))
    if vectors.subwords:
        _write_lines(directory / "ngrams.txt", state.ngrams)
        arrays["ngrams"] = vectors.subwords.matrix
        metadata.ngram_mean_vector = state.compute_mean_vector(state.composed_context[FIRST_WORD_ID:]).tolist()
    for name, array in arrays.items():
        if array is not None:
            np.save(directory / f"{name}.npy", array)
    write_metadata(directory, WORD2VEC, serialize(metadata))


class _Word2VecReader:
    """Reads a word2vec directory: the metadata, vocabulary and n-grams on construction, and the arrays on demand."""

    def __init__(self, path: Path) -> None:
        self.directory = ModelDirectory.open(path, WORD2VEC)
        with wrap_load_errors(path / METADATA_FILE):
            self.metadata = deserialize(Word2VecMetadata, self.directory.content)
            validate_fields(self.metadata.settings)
            sizes = self.metadata.sizes
            self.vocabulary = Vocabulary(
                _read_lines(path / "vocabulary.txt", FIRST_WORD_ID + sizes.word_count)[FIRST_WORD_ID:],
                validate_tokenizer_config(self.metadata.tokenizer_config),
                [line.split(" ") for line in _read_lines(path / "phrases.txt", sizes.phrase_count)],
            )
        self.ngrams = _read_lines(path / "ngrams.txt", sizes.ngram_count)

    def read_matrix(self, name: str, row_count: int) -> Float32Array:
        return self.directory.read_array(name, (row_count, self.metadata.settings.dim))

    def read_optional_counts(self, name: str, first_id: int = 0) -> IntArray | None:
        is_stored = (self.directory.path / name).exists()
        return self.directory.read_array(name, (self.vocabulary.size,))[first_id:] if is_stored else None

    def read_vectors(self) -> WordVectors:
        ngram_count = len(self.ngrams)
        return WordVectors(
            self.vocabulary,
            self.read_matrix("vectors.npy", len(self.vocabulary.words)),
            Subwords(to_string_array(self.ngrams), self.read_matrix("ngrams.npy", ngram_count))
            if ngram_count
            else None,
            self.read_optional_counts("counts.npy", FIRST_WORD_ID),
            document_counts=self.read_optional_counts("document_counts.npy", FIRST_WORD_ID),
            text_columns=self.metadata.read_options.get("column", ()),
            get_couple_weights=self.read_couple_weights,
        )

    def read_state(self) -> Word2VecState:
        center, context = (self.read_matrix(name, self.vocabulary.size) for name in ("center.npy", "context.npy"))
        if self.ngrams:
            with wrap_load_errors(self.directory.path / METADATA_FILE):
                mean_vector = np.array(self.metadata.ngram_mean_vector, np.float32)
                context = np.concatenate([context, self.read_matrix("ngrams.npy", len(self.ngrams)) + mean_vector])
        return Word2VecState(
            self.metadata.settings,
            self.vocabulary,
            self.ngrams,
            self.directory.read_array("counts.npy", (self.vocabulary.size,)),
            center,
            context,
            self.metadata.losses,
            self.metadata.statistics,
            self.read_optional_counts("document_counts.npy"),
            self.metadata.read_options,
            self.metadata.weighted,
        )

    def read_couple_weights(self) -> CoupleWeights:
        return self.read_state().get_couple_weights()

    def read_keras_state(self, path: Path) -> Word2VecState | None:
        """Return the state with the weights of the `.keras` file `path`, or None if they equal the arrays."""
        shape = self.vocabulary.size, self.metadata.settings.dim
        center, context = read_weights(path, {(name, 0): shape for name in EMBEDDING_LAYER_NAMES})
        state = self.read_state()
        # The n-gram rows are stored minus their mean, so restoring them adds a rounding error.
        if np.array_equal(center, state.center) and np.allclose(context, state.composed_context, rtol=0, atol=1e-5):
            return None
        return state.replace_weights(center, context)

    def _may_be_retrained(self, path: Path) -> bool:
        if self.metadata.keras_checksum:
            return get_weights_checksum(path) != self.metadata.keras_checksum
        # Format versions 1 and 2 have no checksum. They wrote saved_model after model.keras, so compare the mtimes.
        saved_model_path = path.with_name("saved_model")
        return not saved_model_path.exists() or path.stat().st_mtime > saved_model_path.stat().st_mtime

    def read_retrained_state(self) -> Word2VecState | None:
        """If the weights in `model.keras` differ from the arrays, warn and return the state with them; else None."""
        path = self.directory.path / KERAS_FILE
        try:
            state = self.read_keras_state(path) if path.exists() and self._may_be_retrained(path) else None
        except Kw2vError as error:
            warnings.warn(f"Ignoring {KERAS_FILE}, and loading the vectors that kw2v trained. {error}", stacklevel=4)
            return None
        if state:
            warnings.warn(
                f"{path} has changed since kw2v wrote it, so the vectors come from it. "
                "The directory's arrays, SavedModel and plots still contain the previous vectors.",
                stacklevel=4,
            )
        return state


def read_word_vectors(directory: Path, table: str | None = None, keras_path: Path | None = None) -> WordVectors:
    """Return the vectors in `directory`. Weights come from `keras_path` if set, or a retrained `model.keras`."""
    reader = _Word2VecReader(directory)
    state = reader.read_keras_state(keras_path) if keras_path else reader.read_retrained_state()
    return (state or reader.read_state()).build_vectors(table) if state or table else reader.read_vectors()


def read_word2vec_state(directory: Path) -> Word2VecState:
    reader = _Word2VecReader(directory)
    return reader.read_retrained_state() or reader.read_state()


def record_keras_file(directory: Path) -> None:
    """Add the checksum of the weights in `model.keras` to the metadata, so that loading detects a retrained file."""
    checksum = {"keras_checksum": get_weights_checksum(directory / KERAS_FILE)}
    with write_atomically(directory / METADATA_FILE) as temporary_path:  # A full disk must not truncate the metadata.
        temporary_path.write_bytes(encode_metadata(ModelDirectory.open(directory, WORD2VEC).metadata | checksum))
