"""Tokenized texts, which all members of a classifier read."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kw2v.arrays import IntArray, compute_offsets, concatenate_ranges, to_string_array
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.text.vocabulary import Vocabulary

_MAX_SERIAL_TEXTS = 50  # Up to this count, tokenizing each text takes less time than Arrow's call overhead.


class TokenizedTexts(NamedTuple):
    unique_tokens: list[str]
    unique_ids: IntArray  # The vocabulary id of each of `unique_tokens`.
    indices: IntArray  # The tokens of all texts, concatenated, as indices into `unique_tokens`.
    offsets: IntArray  # Text `i` is `indices[offsets[i] : offsets[i + 1]]`.

    @property
    def lengths(self) -> IntArray:
        return np.diff(self.offsets)

    @property
    def row_ids(self) -> IntArray:
        """The index of the text that contains each token."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    def count_frequent_tokens(self, word_count: int) -> IntArray:
        """Count each text's tokens that are among the vocabulary's first `word_count` words."""
        is_frequent = (self.unique_ids >= FIRST_WORD_ID) & (self.unique_ids < FIRST_WORD_ID + word_count)
        return np.diff(compute_offsets(is_frequent[self.indices].view(np.int8))[self.offsets])

    def truncate(self, max_tokens: int) -> TokenizedTexts:
        lengths = np.minimum(self.lengths, max_tokens)
        indices = self.indices[concatenate_ranges(self.offsets[:-1], lengths)]
        return self._replace(indices=indices, offsets=compute_offsets(lengths))

    def pad(self, rows: IntArray) -> IntArray:
        """Return the `indices` of `rows`, plus 1, as a zero-padded matrix (rows, tokens) with at least one column."""
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        padded = np.zeros((len(rows), lengths.max(initial=1)), np.int32)
        mask = np.arange(padded.shape[1]) < lengths[:, None]
        padded[mask] = 1 + self.indices[concatenate_ranges(self.offsets[rows], lengths)]
        return padded


def tokenize_with_ids(vocabulary: Vocabulary, texts: Sequence[str]) -> TokenizedTexts:
    if len(texts) > _MAX_SERIAL_TEXTS:
        batch = vocabulary.tokenize_batch(to_string_array(texts))
        unique_tokens = batch.unique_tokens.to_pylist()
        return TokenizedTexts(unique_tokens, vocabulary.get_ids(unique_tokens), batch.indices, batch.offsets)
    token_lists = list(map(vocabulary.tokenize, texts))
    token_to_index: dict[str, int] = {}
    indices = [token_to_index.setdefault(token, len(token_to_index)) for tokens in token_lists for token in tokens]
    offsets = compute_offsets(np.array([len(tokens) for tokens in token_lists], int))
    unique_tokens = list(token_to_index)
    return TokenizedTexts(unique_tokens, vocabulary.get_ids(unique_tokens), np.array(indices, np.int32), offsets)


def slice_by_size(sizes: IntArray, max_total_size: int) -> list[slice]:
    """Split consecutive items into slices whose `sizes` sum to about `max_total_size`."""
    boundaries = np.flatnonzero(np.diff(np.cumsum(sizes) // max_total_size)) + 1
    return [slice(start, stop) for start, stop in itertools.pairwise([0, *boundaries.tolist(), len(sizes)])]


def slice_texts(texts: Sequence[str], max_characters: int) -> list[slice]:
    # Counting 20 more characters per text bounds the number of short or empty texts in a slice.
    return slice_by_size(np.fromiter(map(len, texts), int, len(texts)) + 20, max_characters)
