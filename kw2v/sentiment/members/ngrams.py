"""The n-gram member of the ensemble: logistic regression on weighted, hashed n-grams."""

import array
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from kw2v.arrays import BoolArray, Float32Array, compute_offsets
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.ngram_features import CHARACTER_GROUP, extract_ngram_features
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.tokens import slice_by_size, slice_texts, tokenize_with_ids
from kw2v.sentiment.members.linear import LinearFit, fit_logistic

_CONTRAST_EXPONENT = 0.75
# The L2 penalty and solver tolerance, by the number of feature groups: one for long texts, and three for short ones.
_ALPHA = {1: 0.01, 3: 0.15}
_TOLERANCE = {1: 1e-5, 3: 5e-4}  # At 1e-3 the solver stops early, and loses 0.4 points of accuracy on long reviews.
_CHARACTERS_PER_BATCH = 2**18
_ENTRIES_PER_BATCH = 2**17


def _count_ngrams(predictor: Predictor, texts: Sequence[str]) -> csr_array:
    """Return the (texts, groups × buckets) matrix of n-gram counts."""
    config = predictor.metadata.config
    vocabulary = predictor.vectors.vocabulary
    # These arrays grow in place. With a list of batches, the C allocator would retain a second copy of the matrix.
    all_values = array.array("f")
    all_columns = array.array("i")
    lengths: list[int] = []
    for batch_slice in slice_texts(texts, _CHARACTERS_PER_BATCH) if texts else ():
        batch = texts[batch_slice]
        tokens = tokenize_with_ids(vocabulary, batch)
        matrices = [
            csr_array((values, columns, offsets.astype(np.int32)), (len(batch), config.bucket_count))
            for columns, offsets, values in extract_ngram_features(batch, tokens, vocabulary.tokenizer_config, config)
        ]
        counts = scipy.sparse.hstack(matrices, "csr")
        counts.sum_duplicates()
        counts.eliminate_zeros()
        all_values.frombytes(counts.data.tobytes())
        all_columns.frombytes(counts.indices.astype(np.int32).tobytes())
        lengths += np.diff(counts.indptr).tolist()
    offsets = compute_offsets(np.array(lengths, int))
    offsets = offsets.astype(scipy.sparse.get_index_dtype(maxval=offsets[-1]))
    shape = len(texts), config.feature_group_count * config.bucket_count
    return csr_array((np.asarray(all_values), np.asarray(all_columns), offsets), shape)


def _count_texts_by_column(counts: csr_array) -> Float32Array:
    presence = csr_array((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)
    return np.asarray(presence.sum(axis=0))


class NgramMember:
    """Counts the n-grams of `data` once, and can then be fitted on any subset of its labelled texts."""

    def __init__(self, predictor: Predictor, data: TrainingData) -> None:
        self._config = predictor.metadata.config
        self._data = data
        self._column_count = self._config.feature_group_count * self._config.bucket_count
        unlabelled_counts = _count_texts_by_column(_count_ngrams(predictor, data.unlabelled_texts))
        counts = _count_ngrams(predictor, data.texts)
        labelled_counts = _count_texts_by_column(counts)
        # An n-gram of a single text may be private, and cannot generalize. Column 0 keeps the matrix non-empty.
        is_used = (labelled_counts > 0) & (labelled_counts + unlabelled_counts > 1)
        is_used[0] = True
        order = np.argsort(-labelled_counts, kind="stable")  # The weights of frequent n-grams then share cache lines.
        self._columns = order[is_used[order]]
        self._unlabelled_counts = unlabelled_counts[self._columns]
        self._counts = counts[:, self._columns]
        self._counts.sort_indices()  # `_with_values` shares the indices, so SciPy must never reorder them later.

    def _with_values(self, values: Float32Array) -> csr_array:
        return csr_array((values, self._counts.indices, self._counts.indptr), self._counts.shape)

    def _compute_feature_weights(self, is_training: BoolArray) -> Float32Array:
        """Weight each n-gram by its IDF and, as in NB-SVM, by how much its frequency differs between the classes."""
        presence = self._with_values(np.ones_like(self._counts.data))
        labelled_counts = presence.T @ is_training.astype(np.float32)
        text_counts = labelled_counts + self._unlabelled_counts
        is_used = (labelled_counts > 0) & (text_counts > 1)
        class_counts = (presence.T @ (self._data.labels.targets * is_training[:, None]).astype(np.float32))[is_used] + 1
        contrast = np.ptp(np.log(class_counts / class_counts.sum(axis=0)), axis=1)
        idf = 1 + np.log((1 + is_training.sum() + len(self._data.unlabelled_texts)) / (1 + text_counts[is_used]))
        weights = np.zeros(len(self._columns), np.float32)
        weights[is_used] = idf * contrast**_CONTRAST_EXPONENT
        return weights

    def _normalize_counts(self, feature_weights: Float32Array) -> csr_array:
        """Weight and normalize the counts as `compute_ngram_scores` does."""
        offsets = self._counts.indptr
        column_groups = self._columns // self._config.bucket_count
        values = np.empty_like(self._counts.data)
        for rows in slice_by_size(np.diff(offsets), _ENTRIES_PER_BATCH):
            entries = slice(offsets[rows.start], offsets[rows.stop])
            counts = self._counts.data[entries]
            weights = feature_weights[self._counts.indices[entries]]
            groups = column_groups[self._counts.indices[entries]]
            lengths = np.diff(offsets[rows.start : rows.stop + 1])
            segment_ids = np.repeat(np.arange(len(lengths)) * self._config.feature_group_count, lengths) + groups
            # Inference has one entry per occurrence of a character n-gram, so the norm sums its counts unsquared.
            is_rolling_hash = (groups == CHARACTER_GROUP) & self._config.uses_rolling_hash
            norms = np.sqrt(np.bincount(segment_ids, weights**2 * np.where(is_rolling_hash, counts, counts**2)))
            values[entries] = counts * weights / np.maximum(norms, 1e-30)[segment_ids]
        return self._with_values(values)

    def fit(self, is_training: BoolArray) -> LinearFit:
        weights = self._compute_feature_weights(is_training)
        group_count = self._config.feature_group_count
        sample_weights = self._data.sample_weights * is_training
        fit = fit_logistic(
            self._normalize_counts(weights),
            self._data.labels,
            sample_weights,
            _ALPHA[group_count],
            _TOLERANCE[group_count],
        )
        kernel = np.zeros((self._column_count, self._config.class_count), np.float32)
        kernel[self._columns] = fit.kernel
        feature_weights = np.zeros(self._column_count, np.float32)
        feature_weights[self._columns] = weights
        return fit._replace(kernel=kernel, preprocessing={"ngram_weights": feature_weights.reshape(group_count, -1)})
