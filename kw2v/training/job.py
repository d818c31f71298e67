"""Reading a corpus and training on it in memory. `kw2v.train`, `Word2Vec` and the downstream models share this."""

import contextlib
import dataclasses
import importlib
from typing import TYPE_CHECKING, Unpack

import numpy as np

from kw2v.corpus.builder import Corpus, build_corpus
from kw2v.corpus.documents import CorpusInput, DocumentReader
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike
from kw2v.files.read_options import READ_KEYWORDS, CorpusKeywords, ReadOptions
from kw2v.parallel import import_in_background
from kw2v.pretrained.alignment import PretrainedAlignment, align_pretrained
from kw2v.pretrained.loading import PretrainedLike, load_pretrained
from kw2v.settings import Settings, SettingsOverrides
from kw2v.storage.schema import JsonObject
from kw2v.storage.word2vec_state import Word2VecState
from kw2v.text.counter import TokenCounts
from kw2v.training.checkpoint import Checkpoint, get_resume_settings
from kw2v.training.distributed.cluster import Cluster
from kw2v.training.keras_types import Callbacks, OptimizerLike
from kw2v.training.result import TrainingResult
from kw2v.training.warm_start import load_base_model, resolve_continued_settings
from kw2v.vectors.word_vectors import WordVectors

if TYPE_CHECKING:
    from kw2v.training.trainer import Trainer


class TrainingKeywords(SettingsOverrides, CorpusKeywords, total=False):
    """The fields of `Settings`, and the read options."""


class TrainingJob:
    """The validated arguments of `kw2v.train`, which documents them. `keywords` are `TrainingKeywords`."""

    trainer: Trainer | None = None  # Set once the corpus has been read.
    rare_counts: TokenCounts | None = None  # The counts of words below `min_count`. `run` adds this corpus's.

    def __init__(
        self,
        corpus: CorpusInput,
        keywords: JsonObject | TrainingKeywords,
        *,
        pretrained: PretrainedLike | None = None,
        stop_words: StopWords | None = None,
        continue_from: Word2VecState | PathLike | None = None,
        preset: str | None = None,
        optimizer: OptimizerLike | None = None,
    ) -> None:
        overrides: JsonObject = dict(keywords)
        self._base_model = base_model = None if continue_from is None else load_base_model(continue_from)
        self._read_options = ReadOptions.from_keywords(**{name: overrides.pop(name, None) for name in READ_KEYWORDS})
        if base_model:
            self.settings = resolve_continued_settings(base_model, preset, overrides)
            trained_columns = tuple(base_model.read_options.get("column", ()))
            self._read_options = dataclasses.replace(self._read_options, trained_columns=trained_columns)
        else:
            self.settings = Settings.from_overrides(preset, **overrides)
        if pretrained is not None and (base_model or self.settings.table != "context"):
            raise Kw2vError(f"`pretrained` conflicts with `{'continue_from' if base_model else 'table'}`. Omit one.")
        if base_model and stop_words is not None:
            raise Kw2vError("The model to continue keeps its own stop words. Omit `stop_words`.")
        if optimizer and self.settings.step == "fused":
            raise Kw2vError("`step=fused` supports only SGD. Omit `step` or `optimizer`.")
        self._reader = DocumentReader(corpus, self._read_options)
        self._is_dim_explicit = overrides.get("dim") is not None
        self._pretrained = pretrained
        self._stop_words = stop_words
        self._optimizer = optimizer

    def get_shared_settings(self) -> dict[str, object]:
        """Return the values that must be equal on all workers of a cluster."""
        return {
            **get_resume_settings(self.settings),
            "continue_from": self._base_model and f"a model whose last loss was {self._base_model.losses[-1]}",
            "pretrained": self._pretrained is not None,
        }

    def _read_inputs(self, cluster: Cluster | None) -> tuple[Corpus, PretrainedAlignment | None]:
        settings = self.settings
        pretrained = None if self._pretrained is None else load_pretrained(self._pretrained)
        if pretrained and settings.dim > pretrained.vectors.dim:
            if self._is_dim_explicit:
                raise Kw2vError(
                    f"{pretrained.metadata['source']} has {pretrained.vectors.dim} dimensions, "
                    f"fewer than `dim={settings.dim}`. Lower `dim`."
                )
            settings = dataclasses.replace(settings, dim=pretrained.vectors.dim)
        base_vocabulary = self._base_model.vocabulary if self._base_model else None
        corpus = build_corpus(self._reader, settings, base_vocabulary, cluster, self._stop_words, self.rare_counts)
        self.rare_counts = corpus.rare_counts
        if pretrained is None:
            return corpus, None
        return corpus, align_pretrained(pretrained, corpus.vocabulary, settings.dim, settings.source_words)

    def run(
        self,
        callbacks: Callbacks = (),
        verbose: bool = False,
        checkpoint: Checkpoint | None = None,
        cluster: Cluster | None = None,
    ) -> TrainingResult:
        from kw2v.kernels import devices
        from kw2v.training.progress_bar import ProgressBar
        from kw2v.training.trainer import Trainer

        if cluster and self.settings.device == "cuda":
            raise Kw2vError("The workers of TF_CONFIG train on the CPU. Omit `device=cuda`, or unset TF_CONFIG.")
        # TensorFlow imports `requests`, whose warning filter a concurrent `catch_warnings` in Numba would remove.
        with contextlib.suppress(ImportError):
            importlib.import_module("requests")
        with import_in_background("kw2v.training.tensorflow_import") as import_thread:
            corpus, alignment = self._read_inputs(cluster)
            if callbacks or self._optimizer or self.settings.step == "graph":  # These run inside `model.fit`.
                import_thread.join()
            self.trainer = trainer = Trainer(corpus, self._base_model, alignment, self._optimizer, checkpoint, cluster)
            token_count = corpus.statistics["tokens"] * trainer.settings.epochs
            del corpus
            with contextlib.closing(ProgressBar(token_count, verbose)) as progress_bar:
                state = trainer.train(callbacks, progress_bar.update, import_thread)

        if self._reader.text_columns:
            options = self._read_options
            state.read_options = {
                "column": self._reader.text_columns,
                "group_by": list(options.group_by),
                "order_by": options.order_by,
            }
        elif self._base_model:
            state.read_options = self._base_model.read_options
        is_new_word = None
        if alignment:
            is_new_word = ~alignment.in_vocabulary
        elif self._base_model:
            is_new_word = np.arange(len(state.vocabulary.words)) >= len(self._base_model.vocabulary.words)
        device_name = state.settings.device.upper() if trainer.model else devices.get_device_name(state.settings.device)
        result = TrainingResult(state, None, self._reader.statistics, is_new_word, self._optimizer, device_name)
        if trainer.model and not (state.ngrams or state.settings.cbow):  # Keeps the optimizer's state.
            result.model = trainer.model
        return result


def train_vectors(
    corpus: CorpusInput,
    *,
    pretrained: PretrainedLike | None = None,
    stop_words: StopWords | None = None,
    preset: str | None = None,
    verbose: bool = False,
    **keywords: Unpack[TrainingKeywords],
) -> WordVectors:
    """Train on this machine alone and write nothing. The parameters are those of `kw2v.train`."""
    job = TrainingJob(corpus, keywords, pretrained=pretrained, stop_words=stop_words, preset=preset)
    return job.run(verbose=verbose).vectors
