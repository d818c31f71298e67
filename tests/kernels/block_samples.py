"""Small blocks, corpora and matrices for the backends' tests. Imports no TensorFlow."""

import numpy as np

from kw2v.kernels.couples import Blocks, CoupleGenerator
from kw2v.ragged import RaggedIndices
from kw2v.text.special_tokens import EOS_ID, FIRST_WORD_ID, SOS_ID

VOCABULARY_SIZE = 12
NGRAM_COUNT = 3
# Ids repeat among the centers, among the contexts, and across the two.
BLOCKS = Blocks(
    np.array([[4, 5, 5, 4, 9, 2], [6, 7, 8, 9, 10, 11], [5, 5, 5, 5, 5, 5], [3, 4, 6, 6, 2, 7]], np.int32),
    np.array([[6, 6, 7, 4], [2, 8, 0, 0], [5, 0, 0, 0], [11, 9, 11, 0]], np.int32),
)
SUBWORDS = RaggedIndices.from_pairs(
    np.array([*range(VOCABULARY_SIZE), 4, 6, 6, 7, 7, 11, 11]),
    np.array([*range(VOCABULARY_SIZE), 12, 12, 13, 13, 14, 14, 14]),
    VOCABULARY_SIZE,
)


def make_matrices(dim, ngram_count=0):
    random = np.random.default_rng(0)
    row_counts = VOCABULARY_SIZE, VOCABULARY_SIZE + ngram_count
    return [random.normal(0, 1.5 / dim**0.25, (row_count, dim)).astype(np.float32) for row_count in row_counts]


def make_generator(settings, document_lengths=(9, 1, 14, 3), steps_per_epoch=1):
    random = np.random.default_rng(0)
    documents = [[SOS_ID, *random.integers(FIRST_WORD_ID, VOCABULARY_SIZE, size), EOS_ID] for size in document_lengths]
    token_ids = np.concatenate(documents)
    return CoupleGenerator(token_ids, np.bincount(token_ids, minlength=VOCABULARY_SIZE), settings, steps_per_epoch)


def split_blocks(blocks):
    return [Blocks(centers[None], contexts[None]) for centers, contexts in zip(*blocks, strict=True)]
