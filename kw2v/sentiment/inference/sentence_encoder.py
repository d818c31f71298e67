"""Embedding a classifier's texts with a pretrained sentence model."""

import os
from collections.abc import Sequence
from typing import Self

import numpy as np

from kw2v.arrays import Float32Array
from kw2v.errors import Kw2vError, format_value
from kw2v.pretrained.sentence_models import SentenceModel, SentenceModelLike, load_sentence_model
from kw2v.sentiment.config import SentenceModelReference


class SentenceEncoder:
    """Loads the model once in each process, and caches the embeddings of training texts in memory."""

    def __init__(self, reference: SentenceModelReference) -> None:
        self.reference = reference
        self._models_by_process: dict[int, SentenceModel] = {}  # A model's thread pool is unusable after a fork.
        self._cache: dict[str, Float32Array] = {}

    @classmethod
    def from_model(cls, sentence_model: SentenceModelLike, threads: int) -> Self:
        model = load_sentence_model(sentence_model, threads)
        encoder = cls(SentenceModelReference(model.name, model.fingerprint))
        encoder._models_by_process[os.getpid()] = model
        return encoder

    def __reduce__(self) -> tuple[type[Self], tuple[SentenceModelReference]]:
        return type(self), (self.reference,)  # A pickle must not contain the cached texts.

    def _get_model(self) -> SentenceModel:
        if os.getpid() not in self._models_by_process:
            model = load_sentence_model(self.reference.name)
            if model.fingerprint != self.reference.fingerprint:
                raise Kw2vError(
                    f"The sentence model {format_value(model.name, 200)} has changed since the classifier was trained. "
                    "Restore it, or train again."
                )
            self._models_by_process[os.getpid()] = model
        return self._models_by_process[os.getpid()]

    def _encode_uncached(self, texts: Sequence[str], verbose: bool = False) -> dict[str, Float32Array]:
        uncached = [text for text in dict.fromkeys(texts) if text not in self._cache]
        return dict(zip(uncached, self._get_model().encode(uncached, verbose), strict=True)) if uncached else {}

    def cache_texts(self, texts: Sequence[str], verbose: bool) -> None:
        self._cache |= self._encode_uncached(texts, verbose)

    def encode(self, texts: Sequence[str]) -> Float32Array:
        embeddings = self._encode_uncached(texts)
        return np.array([embeddings[text] if text in embeddings else self._cache[text] for text in texts])
