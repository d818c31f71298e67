"""Embeddings of character n-grams, which give vectors to out-of-vocabulary words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kw2v.arrays import BoolArray, Float32Array
from kw2v.text.subwords import find_ngram_indices


class TokenVectors(NamedTuple):
    matrix: Float32Array  # (token count, dim), with zeros where `has_vector` is False.
    has_vector: BoolArray


class Subwords(NamedTuple):
    ngrams: pa.Array
    matrix: Float32Array  # (n-gram count, dim)

    def embed_words(self, folded_words: Sequence[str]) -> TokenVectors:
        """Average the rows of each word's n-grams."""
        ngram_indices = find_ngram_indices(folded_words, self.ngrams)
        return TokenVectors(ngram_indices.compute_means(self.matrix), np.diff(ngram_indices.offsets) > 0)
