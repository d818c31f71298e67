"""Embedding a classifier's texts with a pretrained sentence model."""

import os
from collections import ChainMap
from collections.abc import Sequence
from typing import Self

import numpy as np

from kw2v.arrays import Float32Array
from kw2v.pretrained.sentence_models import SentenceModel, SentenceModelReference


class SentenceEncoder:
    """Loads the model once in each process, and caches the embeddings of training texts in memory."""

    def __init__(self, reference: SentenceModelReference, model: SentenceModel | None = None) -> None:
        self.reference = reference
        self._models_by_process = {os.getpid(): model}  # A model's thread pool is unusable after a fork.
        self._cache: dict[str, Float32Array] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[SentenceModelReference]]:
        return type(self), (self.reference,)  # A pickle must not contain the cached texts.

    def encode(self, texts: Sequence[str], verbose: bool = False, *, cache: bool = False) -> Float32Array:
        """Return the embeddings of `texts`. With `cache`, later calls reuse them."""
        embeddings = self._cache if cache else ChainMap({}, self._cache)
        if new_texts := [text for text in dict.fromkeys(texts) if text not in embeddings]:
            model = self._models_by_process.get(os.getpid()) or self.reference.load_model()
            self._models_by_process[os.getpid()] = model
            embeddings.update(zip(new_texts, model.encode(new_texts, verbose), strict=True))
        return np.array([embeddings[text] for text in texts])
