"""Text embeddings from word vectors, from a sentence model, or from both."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from kw2v.arrays import Float32Array
from kw2v.corpus.documents import CorpusInput
from kw2v.documents.cache import InputSnapshot
from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import PathLike
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.parallel import ordered_map
from kw2v.pretrained.sentence_models import SentenceModel
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

WORD_VECTOR_WEIGHT = 0.7  # The norm of the word vector part, when concatenated with a unit sentence embedding.
MIN_RELIABILITY = 0.1
_RELIABLE_TOKEN_COUNT = 100_000  # Below this training token count, the reliability falls proportionally.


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


def estimate_reliability(vectors: WordVectors) -> float:
    """Return a weight in (0, 1] for `vectors`, which is below 1 if few tokens and no pretrained source trained them."""
    # A vector file has no counts, and a pretrained source adds words with a count of zero.
    if vectors.counts is None or not vectors.counts.all():
        return 1
    return float(np.clip(vectors.counts.sum() / _RELIABLE_TOKEN_COUNT, MIN_RELIABILITY, 1))


def embed_documents(
    vectors: WordVectors, documents: Iterable[pa.Array], sentence_embeddings: Float32Array | None = None
) -> Float32Array:
    """Return each document's `sentence_embeddings` row and weighted mean word vector, at unit length or zero.

    `documents` are batches of strings or of token lists. A row depends only on its own document and on the models.
    """
    batches = ordered_map(lambda batch: l2_normalize(vectors.embed_batch(batch, weighted=True)), documents)
    word_embeddings = np.concatenate(list(batches))
    if sentence_embeddings is None:
        return word_embeddings
    word_embeddings *= WORD_VECTOR_WEIGHT * estimate_reliability(vectors)
    return l2_normalize(np.hstack([sentence_embeddings, word_embeddings]))


def validate_embeddings_path(output: PathLike, overwrite: bool, inputs: Iterable[CorpusInput] = ()) -> Path:
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".npy", ".parquet"):
        raise Kw2vError(f"Expected an .npy or .parquet file for `output`, got {format_value(path.name)}.")
    validate_outputs([path], inputs, overwrite)
    return path
