"""Detecting the texts that fit no saved topic, by their words that the nearest topic's texts never had.

An embedding cannot show this, since it ignores the words that the model does not know.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, FloatArray, IntArray
from kw2v.documents.bm25 import count_terms
from kw2v.documents.terms import WORDS

_BUCKET_COUNT = 262_139  # A prime. Words are stored as hash buckets, from which they cannot be recovered.
_FALSE_POSITIVE_RATE = 0.03
_THRESHOLD_RANGE = 1 / 3, 0.9


class HashedWords(NamedTuple):
    """The distinct words of each of `row_count` texts, without digits."""

    rows: IntArray
    buckets: IntArray
    row_count: int

    @classmethod
    def from_texts(cls, texts: pa.Array) -> Self:
        terms, matrix = next(count_terms(pc.replace_substring_regex(texts, r"\d+", ""), [WORDS]))
        rows, columns = matrix.nonzero()
        return cls(rows, (terms % _BUCKET_COUNT).astype(np.int64)[columns], len(texts))

    def build_keys(self, topic_ids: IntArray) -> IntArray:
        return topic_ids[self.rows] * _BUCKET_COUNT + self.buckets

    def compute_novelty(self, is_unseen: BoolArray, bucket_weights: FloatArray) -> FloatArray:
        """Return each text's weighted fraction of unseen words."""
        weights = bucket_weights[self.buckets]
        totals = np.bincount(self.rows, weights, self.row_count)
        return np.bincount(self.rows, weights * is_unseen, self.row_count) / np.maximum(totals, 1e-9)


class NoveltyDetector(NamedTuple):
    """The words of each topic. A text that the topics were fitted on has a novelty of 0, so it always fits."""

    seen_keys: IntArray  # One key for each pair of a topic and a word of its texts.
    bucket_weights: FloatArray  # The idf of each bucket.
    novelty_threshold: FloatArray  # A scalar.

    @classmethod
    def fit(cls, words: HashedWords, topic_ids: IntArray) -> Self:
        """Set the threshold by leave-one-out, so that about `_FALSE_POSITIVE_RATE` of similar texts exceed it."""
        keys = np.unique_all(words.build_keys(topic_ids))
        weights = np.log((words.row_count + 2) / (np.bincount(words.buckets, minlength=_BUCKET_COUNT) + 1))
        novelty = words.compute_novelty(keys.counts[keys.inverse_indices] == 1, weights)
        threshold = np.clip(np.quantile(novelty, 1 - _FALSE_POSITIVE_RATE), *_THRESHOLD_RANGE)
        return cls(keys.values, weights.astype(np.float32), np.asarray(threshold))

    def find_novel_texts(self, words: HashedWords, topic_ids: IntArray) -> BoolArray:
        is_unseen = ~np.isin(words.build_keys(topic_ids), self.seen_keys)
        return words.compute_novelty(is_unseen, self.bucket_weights) > self.novelty_threshold
