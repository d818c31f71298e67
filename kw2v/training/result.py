"""The result of a word2vec run."""

import dataclasses
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

import numpy as np

from kw2v.analysis import sample_queries
from kw2v.analysis.loss_diagnosis import diagnose_losses
from kw2v.arrays import BoolArray
from kw2v.files.reading.read_statistics import ReadStatistics
from kw2v.settings import Settings
from kw2v.storage.schema import JsonObject
from kw2v.storage.word2vec_state import TrainingStatistics, Word2VecState
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.training.couple_dataset import CoupleDataset
from kw2v.training.keras_types import KerasHistory, KerasModel, OptimizerLike
from kw2v.vectors.word_vectors import WordVectors

_MAX_LISTED_WORDS = 10


def build_word2vec_state(model: KerasModel, couples: CoupleDataset, settings: Settings) -> Word2VecState:
    """Return the current weights of `model` with the vocabulary and statistics of `couples`, and without losses."""
    from kw2v.training.couple_model import get_embedding_matrices

    statistics = cast(TrainingStatistics, dict(couples.corpus.statistics))
    base_model, options = couples.base_model, couples.read_options
    if couples.alignment:
        statistics["pretrained"] = couples.alignment.metadata
    elif base_model and "pretrained" in base_model.statistics:
        statistics["pretrained"] = base_model.statistics["pretrained"]
    if base_model:
        statistics["base_model"] = base_model.name
    if couples.cluster:
        statistics["workers"] = couples.cluster.size
        statistics["merged_bytes"] = couples.cluster.summed_byte_count
    read_options = base_model.read_options if base_model else {}
    if columns := couples.reader.text_columns:
        read_options = {"column": columns, "group_by": list(options.group_by), "order_by": options.order_by}
    center, context = get_embedding_matrices(model)
    return Word2VecState(
        settings,
        couples.vocabulary,
        couples.ngrams,
        couples.counts,
        center,
        context,
        [],
        statistics,
        couples.document_counts,
        read_options,
        rare_counts=couples.corpus.rare_counts,
    )


@dataclass
class TrainingResult:
    """The result of `kw2v.train`.

    Attributes:
        vectors: The `WordVectors`, which answer queries.
        model: The compiled Keras model.
        summary: What `kw2v train --json` prints.
        output: The model directory, or None if none was written.
    """

    state: Word2VecState
    output: Path | None = None
    _read_statistics: ReadStatistics = field(default_factory=ReadStatistics, repr=False)
    _is_new_word: BoolArray | None = field(default=None, repr=False)  # Relative to the base model or pretrained source.
    _optimizer: OptimizerLike | None = field(default=None, repr=False)  # For rebuilding the model of a graph step.

    @classmethod
    def from_keras(cls, model: KerasModel, couples: CoupleDataset, history: KerasHistory) -> Self:
        """Collect the result of a run. Unlike `WordVectors.from_keras`, it keeps all that a model directory holds.

        Args:
            model: The trained model.
            couples: The dataset that it was trained on.
            history: The value that `fit_couple_model` returned.

        Returns:
            A result without `output`.
        """
        state = build_word2vec_state(model, couples, history.params["settings"])
        state.losses = history.params["losses"]
        state.statistics.update(history.params["statistics"])
        optimizer = (
            model.optimizer.from_config(model.optimizer.get_config()) if state.settings.step == "graph" else None
        )
        result = cls(state, None, couples.reader.statistics, couples.is_new_word, optimizer)
        if not (state.ngrams or state.settings.cbow):
            result.model = model
        return result

    def __getstate__(self) -> dict[str, object]:
        """Omit the Keras model, so that unpickling does not import TensorFlow. It is rebuilt on first use."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    @functools.cached_property
    def vectors(self) -> WordVectors:
        """The word vectors, with their counts and any n-grams."""
        return self.state.build_vectors()

    @functools.cached_property
    def model(self) -> KerasModel:
        """The trained model. With `subwords` or `cbow`, its equivalent in stock layers, with one row for each id."""
        from kw2v.layers.keras_scope import isolate_keras
        from kw2v.training.couple_model import build_model_from_embeddings, compile_model
        from kw2v.training.placement import create_device_scope

        with isolate_keras(), create_device_scope("fused", "cpu"):
            model = build_model_from_embeddings(self.state.center, self.state.composed_context)
            return compile_model(model, self.state.settings.learning_rate, self._optimizer)

    @functools.cached_property
    def summary(self) -> JsonObject:
        """What `kw2v train --json` prints: corpus statistics, `left_out`, `losses`, `settings` and more."""
        from kw2v.kernels.devices import get_device_name

        state = self.state
        device = state.settings.device
        vectors = self.vectors.of_corpus()
        summary: JsonObject = {
            **state.statistics,
            "sources": self._read_statistics.format_sources(),
            "left_out": self._read_statistics.get_skipped_counts(),
            "files_passed_over": self._read_statistics.skipped_files,
            "losses": state.losses,
            "loss_warning": diagnose_losses(state.losses, state.settings, self._is_new_word is not None),
            "settings": dataclasses.asdict(state.settings),
            "device": get_device_name(device) if state.settings.step == "fused" else device.upper(),
            "neighbours": {word: neighbours for word, *neighbours in sample_queries.select_word_groups(vectors, 4, 6)},
            "analogies": sample_queries.select_supported_analogies(vectors, 4),
            "advice": sample_queries.get_corpus_advice(vectors, state.statistics, state.read_options),
            "is_english": sample_queries.is_english(vectors),
            "output": self.output and str(self.output),
        }
        if self._is_new_word is not None:
            new_rows = np.flatnonzero(self._is_new_word & (state.counts[FIRST_WORD_ID:] > 0))
            summary["new_words"] = len(new_rows)
            summary["first_new_words"] = [state.vocabulary.words[row] for row in new_rows[:_MAX_LISTED_WORDS]]
        return summary
