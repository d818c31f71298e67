"""Loads the pretrained embeddings that training can start from: word vectors, or a Hugging Face model's tokens."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from kw2v.arrays import BoolArray, Float32Array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import is_path
from kw2v.pretrained.huggingface import HubFiles, ModelFiles, parse_hub_name
from kw2v.pretrained.token_embeddings import TOKENIZER_FILE, average_rows, load_tokenizer, read_token_embeddings
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

type PretrainedLike = VectorsLike | PretrainedEmbeddings

# Apache-2.0, 91 MB. Of the small models tried, its token embeddings scored best on word similarity and analogies.
_ENGLISH_MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"


class PretrainedMetadata(TypedDict):
    source: str
    revision: str | None
    licence: str | None


class PretrainedEmbeddings(NamedTuple):
    metadata: PretrainedMetadata
    vectors: WordVectors  # Complete words without subword tokens, most frequent first.
    # Returns a vector for each out-of-vocabulary word, and a mask that is True where the word is a single token.
    embed_oov_words: Callable[[Sequence[str]], tuple[Float32Array, BoolArray]]


def _wrap_vectors(vectors: WordVectors, name: str) -> PretrainedEmbeddings:
    def embed_oov_words(words: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        return vectors.text_vectors(iter(words)), np.zeros(len(words), bool)

    return PretrainedEmbeddings(PretrainedMetadata(source=name, revision=None, licence=None), vectors, embed_oov_words)


def _read_licence(files: ModelFiles) -> str | None:
    """Return the licence in the model card's front matter."""
    path = files.find_file("README.md")
    match = path and re.search(r"(?m)^license:[ \t]*(\S.*?)\s*$", path.read_text("utf-8", "replace"))
    return match[1] if match else None


def _read_model(files: ModelFiles, name: str) -> PretrainedEmbeddings:
    """Read a model's single-token words as word vectors. Any other word is the mean of its subword tokens."""
    tokenizer, unknown_id = load_tokenizer(files)
    embeddings = read_token_embeddings(files)
    special_ids = {unknown_id, *(token_id for token_id, token in tokenizer.added_tokens.items() if token.special)}

    def encode_words(words: Sequence[str]) -> list[list[int]]:
        # Byte-level and SentencePiece tokenizers mark the start of a word by the preceding space.
        encodings = tokenizer.encode_batch([" " + word for word in words], add_special_tokens=False)
        id_lists = (encoding.ids for encoding in encodings)
        return [
            ids if special_ids.isdisjoint(ids) and max(ids, default=0) < len(embeddings) else [] for ids in id_lists
        ]

    def embed_oov_words(words: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        id_lists = encode_words(words)
        return average_rows(l2_normalize(embeddings), id_lists), np.array([len(ids) == 1 for ids in id_lists], bool)

    token_ids = tokenizer.get_vocab(with_added_tokens=False)
    candidates = sorted((index, token.lstrip("Ġ▁")) for token, index in token_ids.items() if not token.startswith("##"))
    encoded_candidates = zip(candidates, encode_words([word for _, word in candidates]), strict=True)
    words_by_id = {token_id: word for (token_id, word), ids in encoded_candidates if ids == [token_id]}
    vectors = WordVectors(list(words_by_id.values()), embeddings[list(words_by_id)])
    metadata = PretrainedMetadata(source=name, revision=files.revision, licence=_read_licence(files))
    return PretrainedEmbeddings(metadata, vectors, embed_oov_words)


def load_pretrained(pretrained: PretrainedLike) -> PretrainedEmbeddings:
    """Load `pretrained`: "english", `hf:OWNER/NAME[@REVISION]`, a Hugging Face directory, or any word vectors."""
    if isinstance(pretrained, PretrainedEmbeddings):
        return pretrained
    if not is_path(pretrained):
        return _wrap_vectors(resolve_vectors(pretrained), "the given vectors")
    if hub_name := parse_hub_name(_ENGLISH_MODEL if pretrained == "english" else pretrained):
        files = HubFiles(*hub_name)
        return _read_model(files, files.location)
    path = Path(pretrained).expanduser()
    if (path / TOKENIZER_FILE).is_file():
        return _read_model(ModelFiles(str(path)), path.resolve().name)
    if not path.exists():
        raise Kw2vError(
            f"There is no source {format_value(os.fspath(pretrained), 200)}. "
            "Set `pretrained` to an existing path, to english, or to a Hugging Face model as hf:OWNER/NAME."
        )
    return _wrap_vectors(resolve_vectors(path), path.resolve().name)
