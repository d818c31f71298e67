"""Text embeddings from word vectors, from a sentence model, or from both."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kw2v.arrays import Float32Array
from kw2v.documents.cache import InputSnapshot
from kw2v.errors import Kw2vError, format_value
from kw2v.files.atomic_write import validate_overwrite
from kw2v.files.paths import PathLike
from kw2v.pretrained.sentence_models import SentenceModel
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

WORD_VECTOR_WEIGHT = 0.7  # The norm of the word vector part, when concatenated with a unit sentence embedding.


def encode_sentences(
    sentence_model: SentenceModel, texts: Sequence[str], input_paths: Sequence[PathLike] = (), verbose: bool = False
) -> Float32Array:
    """Return the embeddings of `texts`. With `input_paths`, they are cached for a transformer or a large input."""
    snapshot = InputSnapshot(input_paths)
    if not (snapshot.is_cacheable if sentence_model.is_transformer else snapshot.is_large):
        return sentence_model.encode(texts, verbose)
    key = [sentence_model.fingerprint, hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()]
    if not (entry := snapshot.read_entry(key)):
        entry = {"embeddings": sentence_model.encode(texts, verbose)}
        snapshot.write_entry(key, entry)
    return entry["embeddings"]


def embed_texts(
    vectors: WordVectors | None,
    texts: Sequence[str],
    sentence_model: SentenceModel | None = None,
    *,
    input_paths: Sequence[PathLike] = (),
    verbose: bool = False,
) -> Float32Array:
    """Return the `sentence_model`'s embedding of each text, followed by the weighted mean of its word `vectors`.

    Rows are independent of each other. `input_paths` are the files that the texts came from, for the cache.
    """
    parts = [encode_sentences(sentence_model, texts, input_paths, verbose)] if sentence_model else []
    if vectors is not None:
        weight = WORD_VECTOR_WEIGHT if sentence_model else 1
        parts.append(weight * l2_normalize(vectors.text_vectors(list(texts), weighted=True)))
    return np.hstack(parts)


def validate_embeddings_path(output: PathLike, overwrite: bool) -> Path:
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".npy", ".parquet"):
        raise Kw2vError(f"Expected an .npy or .parquet file for `output`, got {format_value(path.name)}.")
    validate_overwrite(path, overwrite)
    return path
