"""Loads pretrained embeddings from word vectors or from a Hugging Face model."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kw2v.arrays import BoolArray, Float32Array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import is_path
from kw2v.pretrained import huggingface
from kw2v.pretrained.embeddings import PretrainedEmbeddings, PretrainedMetadata
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.vectors.word_vectors import WordVectors

type PretrainedLike = VectorsLike | PretrainedEmbeddings

# Apache-2.0, 91 MB. Of the small models tried, its token embeddings scored best on word similarity and analogies.
ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def _wrap_vectors(vectors: WordVectors, name: str) -> PretrainedEmbeddings:
    def embed_oov_words(words: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        return vectors.text_vectors(iter(words)), np.zeros(len(words), bool)

    return PretrainedEmbeddings(PretrainedMetadata(source=name, revision=None, licence=None), vectors, embed_oov_words)


def load_pretrained(pretrained: PretrainedLike) -> PretrainedEmbeddings:
    """Load `pretrained`: "english", the hub name or directory of a Hugging Face model, or any word vectors."""
    if isinstance(pretrained, PretrainedEmbeddings):
        return pretrained
    if not is_path(pretrained):
        return _wrap_vectors(resolve_vectors(pretrained), "the given vectors")
    path = Path(pretrained).expanduser()
    if pretrained == "english":
        return huggingface.download_embeddings(ENGLISH_MODEL)
    if isinstance(pretrained, str) and (repository := huggingface.parse_hub_name(pretrained)):
        return huggingface.download_embeddings(repository)
    if (path / huggingface.TOKENIZER_FILE).is_file():
        return huggingface.read_embeddings(path, path.resolve().name)
    if not path.exists():
        raise Kw2vError(
            f"There is no source {format_value(os.fspath(pretrained), 200)}. "
            "Set `pretrained` to an existing path, to english, or to a Hugging Face model as hf:OWNER/NAME."
        )
    return _wrap_vectors(resolve_vectors(path), path.resolve().name)
