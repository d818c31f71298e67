"""The initial embedding matrices of a run: random, from a base model, or from pretrained embeddings."""

from __future__ import annotations  # The GPU benchmark imports this module without the storage layer.

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, FloatArray, Int64Array
from kw2v.errors import Kw2vError
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.text.special_tokens import FIRST_WORD_ID

if TYPE_CHECKING:
    from kw2v.pretrained.alignment import PretrainedAlignment
    from kw2v.storage.word2vec_state import Word2VecState

MAX_MATRIX_VALUES = 2**31 - 1  # Rows × dimensions.
_PEAK_MATRIX_COPIES = 3  # For the memory estimate: the weights, the priors and the exported vectors.
_CHUNK_VALUES = 2**16
# Tuned on half of each evaluation set, and on a collection of support questions: see docs/benchmarks.md.
_PRIOR_COUNT_FACTOR = 0.0006
_PRIOR_COUNT_EXPONENT = 0.85
_PRETRAINED_NORM = 3.0  # Pretrained rows are scaled to this norm, which is typical after training.
_FREQUENT_WORD_FRACTION = 0.003
_OOV_NORM_FACTOR = 0.3  # A mean of subword tokens can mislead ("snow" for "snowden"), so it starts with a small norm.


@dataclass
class InitialState:
    """The state before the first step. Each list is [center, context]."""

    initial_rows: list[Float32Array]  # A row that is all zeros, or absent, is initialized randomly instead.
    priors: list[Float32Array]  # The rows that regularization pulls toward. A matrix with no rows means all zeros.
    counts: Int64Array  # Occurrences of each id in the base model's corpora.
    prior_counts: list[FloatArray]  # Per row, the number of occurrences that its pretrained prior is equivalent to.
    frozen_mask: BoolArray | None = None  # Context rows that are not updated during the warm-up.

    def fill_matrices(self, matrices: Sequence[Float32Array], seed: int) -> None:
        """Write the initial values into `matrices`, with no temporary copy. Random values are uniform in ±1 / dim."""
        generator = np.random.default_rng(seed)
        for matrix, rows in zip(matrices, self.initial_rows, strict=True):
            for chunk in np.array_split(matrix, 1 + matrix.size // _CHUNK_VALUES):
                chunk[:] = (generator.random(chunk.shape, np.float32) - 0.5) * (2 / matrix.shape[1])
            np.copyto(matrix[: len(rows)], rows, where=rows.any(axis=1, keepdims=True))


def validate_matrix_size(vocabulary_size: int, ngram_count: int, settings: Settings) -> None:
    """Raise `Kw2vError` if the matrices would exceed `MAX_MATRIX_VALUES` or the physical memory."""
    row_count = vocabulary_size + ngram_count
    copy_count = _PEAK_MATRIX_COPIES + settings.threads * (settings.repeatable and settings.threads > 1)
    required_bytes = copy_count * 4 * (vocabulary_size + row_count) * settings.dim
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else np.inf
    if row_count * settings.dim > MAX_MATRIX_VALUES:
        limit = f"the limit of {MAX_MATRIX_VALUES:,} values per matrix"
    elif required_bytes > memory_bytes:
        limit = f"this machine's {memory_bytes / 1e9:.0f} GB of memory"
    else:
        return
    raise Kw2vError(
        f"{row_count:,} rows of {settings.dim:,} dimensions exceed {limit}. Raise `min_count` or lower `dim`."
    )


def _estimate_prior_count(token_count: int) -> float:
    """Return the occurrence count that has as much weight as a pretrained prior: 4 in 30,000 tokens, 75 in a million.

    It grows with the corpus, since a frequent word of a small corpus is likely to be a domain term.
    """
    return max(3, float(_PRIOR_COUNT_FACTOR * token_count**_PRIOR_COUNT_EXPONENT))


def initialize_randomly(vocabulary_size: int, ngram_count: int, settings: Settings) -> InitialState:
    no_rows = np.zeros((0, settings.dim), np.float32)
    return InitialState(
        initial_rows=[no_rows, no_rows],
        priors=[no_rows, no_rows],
        counts=np.zeros(vocabulary_size, np.int64),
        prior_counts=[np.zeros(vocabulary_size, np.float32), np.zeros(vocabulary_size + ngram_count, np.float32)],
    )


def create_random_matrices(vocabulary_size: int, ngram_count: int, settings: Settings) -> list[Float32Array]:
    """Return the center and context matrices that a run without a prior starts from."""
    row_counts = vocabulary_size, vocabulary_size + ngram_count
    matrices = [np.empty((row_count, settings.dim), np.float32) for row_count in row_counts]
    initialize_randomly(vocabulary_size, ngram_count, settings).fill_matrices(matrices, settings.seed)
    return matrices


def initialize_from_model(
    base_model: Word2VecState, vocabulary_size: int, ngram_count: int, settings: Settings
) -> InitialState:
    """Use the rows of `base_model` as initial values and as priors. New words and n-grams are random."""
    state = initialize_randomly(vocabulary_size, ngram_count, settings)
    base_size = base_model.vocabulary.size
    center, context = (np.zeros((len(counts), settings.dim), np.float32) for counts in state.prior_counts)
    center[:base_size] = base_model.center
    context[:base_size] = base_model.context[:base_size]
    context[vocabulary_size : vocabulary_size + len(base_model.ngrams)] = base_model.context[base_size:]
    state.initial_rows = state.priors = [center, context]
    state.counts[:base_size] = base_model.counts
    if "pretrained" in base_model.statistics:
        state.prior_counts[1][:base_size] = _estimate_prior_count(int(base_model.counts.sum()))
    return state


def initialize_from_pretrained(
    alignment: PretrainedAlignment,
    counts: Int64Array,
    subwords: RaggedIndices | None,
    ngram_count: int,
    settings: Settings,
) -> InitialState:
    """Initialize the context matrix from `alignment`. Rows of out-of-vocabulary words get no prior."""
    vocabulary_size = FIRST_WORD_ID + len(alignment.vectors)
    word_counts = counts[FIRST_WORD_ID:]
    token_count = int(word_counts.sum())
    # As after training, frequent words get smaller norms, and so less weight in a text's mean vector.
    norms = _PRETRAINED_NORM * (1 + word_counts / (_FREQUENT_WORD_FRACTION * token_count)) ** -0.5
    norms *= np.where(alignment.in_vocabulary, 1, _OOV_NORM_FACTOR)
    state = initialize_randomly(vocabulary_size, ngram_count, settings)
    rows = np.zeros((vocabulary_size + ngram_count, settings.dim), np.float32)
    rows[FIRST_WORD_ID:vocabulary_size] = alignment.vectors * norms[:, None]
    has_prior = np.pad(alignment.in_vocabulary, (FIRST_WORD_ID, ngram_count))
    if subwords:
        has_prior = _initialize_ngram_rows(rows, has_prior, subwords)
    state.initial_rows[1] = rows
    state.priors[1] = rows * has_prior[:, None]
    state.prior_counts[1] = _estimate_prior_count(token_count) * has_prior
    state.frozen_mask = has_prior
    return state


def _initialize_ngram_rows(rows: Float32Array, has_prior: BoolArray, subwords: RaggedIndices) -> BoolArray:
    """Set each n-gram's row to the mean of its pretrained words, and each word's row to the residual.

    Returns `has_prior` extended to the n-grams that were set.
    """
    row_counts = np.diff(subwords.offsets)
    vocabulary_size = len(row_counts)
    word_ids = np.repeat(np.arange(vocabulary_size), row_counts)
    is_pretrained_ngram = (subwords.indices >= vocabulary_size) & has_prior[word_ids]
    words_by_ngram = RaggedIndices.from_pairs(
        subwords.indices[is_pretrained_ngram] - vocabulary_size,
        word_ids[is_pretrained_ngram],
        len(rows) - vocabulary_size,
    )
    rows[vocabulary_size:] = words_by_ngram.compute_means(rows)
    residuals = rows[:vocabulary_size] - subwords.compute_means(rows)
    rows[:vocabulary_size] += (row_counts * has_prior[:vocabulary_size])[:, None] * residuals
    return np.append(has_prior[:vocabulary_size], np.diff(words_by_ngram.offsets) > 0)
