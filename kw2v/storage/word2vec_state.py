"""The complete state of a trained word2vec model, and the word vectors derived from it."""

import functools
from dataclasses import dataclass, field, replace
from typing import NotRequired

import numpy as np

from kw2v.arrays import Float32Array, IntArray, to_string_array
from kw2v.corpus.builder import CorpusStatistics
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.storage.schema import JsonObject
from kw2v.text.counter import TokenCounts
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.text.subwords import build_subword_indices
from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.couple_weights import CoupleWeights, compute_mean_vector
from kw2v.vectors.subwords import Subwords
from kw2v.vectors.word_vectors import WordVectors, freeze_array


class TrainingStatistics(CorpusStatistics):
    train_seconds: float  # The duration of `model.fit`.
    resumed_at: float  # The fraction of training that was complete when it resumed from a checkpoint.
    base_model: NotRequired[str]  # The `name` of the model that was trained further.
    workers: NotRequired[int]
    merged_bytes: NotRequired[int]
    pretrained: NotRequired[JsonObject]  # The value of `PretrainedAlignment.metadata`.


@dataclass
class Word2VecState:
    settings: Settings
    vocabulary: Vocabulary
    ngrams: list[str]
    counts: IntArray  # The corpus count of each id.
    center: Float32Array  # W1: (id count, dim)
    context: Float32Array  # W2: (id count + n-gram count, dim)
    losses: list[float]
    statistics: TrainingStatistics
    document_counts: IntArray | None = None  # The number of documents that contain each id, capped at 2.
    read_options: JsonObject = field(default_factory=dict)  # The columns that the model was trained on.
    weighted: bool = False  # The `weighted` parameter of `Word2Vec`.
    name: str = "a model in memory"  # Or the name of the directory that it was loaded from.
    rare_counts: TokenCounts | None = None  # The words below `min_count`. They may be private, so are never stored.

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"rare_counts": None}

    @functools.cached_property
    def composed_context(self) -> Float32Array:
        """W2 with one row for each id: with subwords, the mean of the id's row and its n-grams' rows."""
        return self._subword_indices.compute_means(self.context) if self.ngrams else self.context

    @property
    def _subword_indices(self) -> RaggedIndices:
        return build_subword_indices(self.vocabulary.words, self.ngrams, self.vocabulary.tokenizer_config)

    def replace_weights(self, center: Float32Array, composed_context: Float32Array) -> Word2VecState:
        """Return a copy with the matrices `center` and `composed_context`.

        With subwords, the n-gram rows are unchanged, and each id's row is adjusted so that its mean with its n-gram
        rows equals its row of `composed_context`.
        """
        context = composed_context
        if self.ngrams:
            row_counts = np.diff(self._subword_indices.offsets)[:, None]
            context = self.context.copy()
            context[: self.vocabulary.size] += row_counts * (composed_context - self.composed_context)
        return replace(self, center=center, context=context)

    def get_couple_weights(self) -> CoupleWeights:
        return CoupleWeights(self.center[FIRST_WORD_ID:], self.composed_context[FIRST_WORD_ID:])

    def build_vectors(self, table: str | None = None) -> WordVectors:
        """Return the word vectors of the `table` "center", "context" or "mean"; by default that of the settings."""
        table = table or self.settings.table
        matrix = self.get_couple_weights().select_table(table)
        mean_vector = self.compute_mean_vector(matrix)
        subwords = None
        if self.ngrams and table == "context":
            subwords = Subwords(to_string_array(self.ngrams), self.context[self.vocabulary.size :] - mean_vector)
        return WordVectors(
            self.vocabulary,
            freeze_array(matrix - mean_vector),
            subwords,
            self.counts[FIRST_WORD_ID:],
            document_counts=None if self.document_counts is None else self.document_counts[FIRST_WORD_ID:],
            text_columns=self.read_options.get("column", ()),
            get_couple_weights=self.get_couple_weights,
        )

    def compute_mean_vector(self, matrix: Float32Array) -> Float32Array:
        """Return the mean of the corpus words' rows of `matrix`, or zeros if `settings.remove_mean` is False."""
        return compute_mean_vector(matrix, self.counts[FIRST_WORD_ID:]) * self.settings.remove_mean
