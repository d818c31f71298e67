"""The result of a word2vec run."""

import dataclasses
import functools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kw2v.analysis import sample_queries
from kw2v.analysis.loss_diagnosis import diagnose_losses
from kw2v.arrays import BoolArray
from kw2v.files.read_statistics import ReadStatistics
from kw2v.storage.schema import JsonObject
from kw2v.storage.word2vec_state import Word2VecState
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.training.keras_types import KerasModel, OptimizerLike
from kw2v.vectors.word_vectors import WordVectors

_MAX_LISTED_WORDS = 10


@dataclass
class TrainingResult:
    """`vectors` answer queries, `model` is the Keras model, and `output` is the model directory, if one was written."""

    state: Word2VecState
    output: Path | None = None
    _read_statistics: ReadStatistics = field(default_factory=ReadStatistics, repr=False)
    _is_new_word: BoolArray | None = field(default=None, repr=False)  # Relative to the base model or pretrained source.
    _optimizer: OptimizerLike | None = field(default=None, repr=False)
    _device_name: str = field(default="CPU", repr=False)

    @functools.cached_property
    def vectors(self) -> WordVectors:
        return self.state.build_vectors()

    @functools.cached_property
    def model(self) -> KerasModel:
        """The compiled couple model, of stock layers only. With subwords, its context rows are the composed ones."""
        return self.get_model()

    def get_model(self) -> KerasModel:
        """Return `model` if it exists, or else a temporary one, which does not keep the matrices alive."""
        if "model" in vars(self):
            return self.model
        from kw2v.layers.keras_scope import isolate_keras
        from kw2v.training.couple_model import build_model_from_embeddings, compile_model
        from kw2v.training.fit_loop import create_host_scope

        with isolate_keras(), create_host_scope(self.state.settings.device):
            model = build_model_from_embeddings(self.state.center, self.state.composed_context)
            return compile_model(model, self.state.settings.learning_rate, self._optimizer)

    @functools.cached_property
    def summary(self) -> JsonObject:
        """What `kw2v train --json` prints: corpus statistics, `left_out`, `losses`, `settings` and more."""
        state = self.state
        vectors = self.vectors.of_corpus()
        summary: JsonObject = {
            **state.statistics,
            "sources": self._read_statistics.format_sources(),
            "left_out": self._read_statistics.get_skipped_counts(),
            "files_passed_over": self._read_statistics.skipped_files,
            "losses": state.losses,
            "loss_warning": diagnose_losses(state.losses, state.settings, self._is_new_word is not None),
            "settings": dataclasses.asdict(state.settings),
            "device": self._device_name,
            "neighbours": {word: neighbours for word, *neighbours in sample_queries.select_word_groups(vectors, 4, 6)},
            "analogies": sample_queries.select_supported_analogies(vectors, 4),
            "is_small": sample_queries.is_small_corpus(state.statistics, int(state.counts[FIRST_WORD_ID:].sum())),
            "is_english": sample_queries.is_english(vectors),
            "output": self.output and str(self.output),
        }
        if self._is_new_word is not None:
            new_rows = np.flatnonzero(self._is_new_word & (state.counts[FIRST_WORD_ID:] > 0))
            summary["new_words"] = len(new_rows)
            summary["first_new_words"] = [state.vocabulary.words[row] for row in new_rows[:_MAX_LISTED_WORDS]]
        return summary
