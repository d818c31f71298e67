"""`Word2Vec`: training as a scikit-learn transformer."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Never, Self, Unpack

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from kw2v import gensim_compat
from kw2v.api.save import write_model_directory
from kw2v.arrays import Float32Array
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.tokenize import StopWords
from kw2v.files.paths import PathLike
from kw2v.files.read_options import READ_KEYWORDS, CorpusKeywords
from kw2v.pretrained.loading import PretrainedLike
from kw2v.settings import FIELDS, Settings, document_settings, validate_parameter_names
from kw2v.storage.model_directory import create_model_output
from kw2v.storage.schema import JsonObject
from kw2v.storage.word2vec_state import Word2VecState
from kw2v.training.estimator import TextEstimator
from kw2v.training.job import TrainingJob
from kw2v.training.keras_types import Callbacks, KerasModel, OptimizerLike
from kw2v.training.result import TrainingResult
from kw2v.training.warm_start import get_inherited_settings, load_base_model
from kw2v.vectors.word_vectors import WordVectors


class _ParameterValidator:
    """Reports an unknown constructor parameter, such as one of gensim's, with kw2v's name for it.

    It is a base class so that `help()` and `inspect.signature` show the subclass's `__init__`.
    """

    def __new__(cls, *sentences: object, **parameters: object) -> Self:
        validate_parameter_names(["sentences"] if sentences else parameters, Word2Vec.__dataclass_fields__)
        return super().__new__(cls)


@document_settings(Settings)
@dataclass(eq=False, repr=False, kw_only=True)
class Word2Vec(TransformerMixin, TextEstimator, _ParameterValidator):
    """Learns word vectors from texts, and transforms each text to the mean of its words' vectors.

    After `fit`, `vectors_` answers queries, `model_` is the Keras model, `losses_` has each epoch's loss, and
    `facts_` has the corpus statistics, including `left_out`. For checkpoints and clusters, use `kw2v.train`.

    A parameter that is None takes the preset's value or the default.

    {settings}
    `pretrained`: initial embeddings: "english", a Hugging Face model's name or directory, or any vectors.
    `stop_words`: words to exclude, as a list or a file.
    `preset`: "textbook" for the method without refinements.
    `optimizer`: any Keras optimizer or its name, which selects the graph step.
    `weighted`: give rarer words more weight in `transform`.
    `verbose`: show a progress bar.
    """

    dim: int | None = None
    window: int | None = None
    negatives: int | None = None
    epochs: int | None = None
    min_count: int | None = None
    sample: float | None = None
    learning_rate: float | None = None
    subwords: bool | None = None
    tokens: str | None = None
    cbow: bool | None = None
    phrases: bool | None = None
    decay: bool | None = None
    balance: bool | None = None
    hold: float | None = None
    source_words: int | None = None
    shrink_window: bool | None = None
    shuffle: bool | None = None
    min_length: int | None = None
    sequential: bool | None = None
    table: str | None = None
    remove_mean: bool | None = None
    step: str | None = None
    device: str | None = None
    threads: int | None = None
    repeatable: bool | None = None
    seed: int | None = None
    pretrained: PretrainedLike | None = None
    stop_words: StopWords | None = None
    preset: str | None = None
    optimizer: OptimizerLike | None = None
    weighted: bool = False
    verbose: bool = False

    _active_job = None  # The running job during `fit`, from which callbacks read `vectors_`.
    _rare_counts = None  # Counts of words below `min_count`. The words may be private, so they are never stored.

    def __getattr__(self, name: str) -> Never:
        raise gensim_compat.make_attribute_error(self, name, gensim_compat.MODEL_MEMBERS)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_rare_counts": None}

    def fit(
        self,
        texts: CorpusInput,
        y: object = None,
        *,
        callbacks: Callbacks = (),
        **read_options: Unpack[CorpusKeywords],
    ) -> Self:
        """Train on `texts`: strings, token lists, a Series, a DataFrame, or one or more paths.

        `y` is ignored. `callbacks` are Keras callbacks, which may read the current `vectors_`. `read_options` are
        `column`, `encoding`, `separator`, `group_by` and `order_by`.
        """
        return self._train(texts, None, callbacks, read_options)

    def partial_fit(
        self,
        texts: CorpusInput,
        y: object = None,
        *,
        callbacks: Callbacks = (),
        **read_options: Unpack[CorpusKeywords],
    ) -> Self:
        """Continue training on more `texts`. `y`, `callbacks` and `read_options` are as in `fit`.

        Existing words keep their ids. A new word is added once its count over all calls reaches `min_count`.
        """
        return self._train(texts, getattr(self, "state_", None), callbacks, read_options)

    def _train(
        self,
        texts: CorpusInput,
        base_model: Word2VecState | None,
        callbacks: Callbacks,
        read_options: CorpusKeywords,
    ) -> Self:
        validate_parameter_names(read_options, READ_KEYWORDS)
        self._active_job = job = TrainingJob(
            texts,
            {name: getattr(self, name) for name in FIELDS} | read_options,
            pretrained=None if base_model else self.pretrained,
            stop_words=None if base_model else self.stop_words,
            continue_from=base_model,
            preset=self.preset,
            optimizer=self.optimizer,
        )
        job.rare_counts = self._rare_counts if base_model else None
        try:
            result = job.run(callbacks, self.verbose)
        finally:
            self._active_job = None
        self._rare_counts = job.rare_counts
        self._file_keywords = {"encoding": read_options.get("encoding"), "separator": read_options.get("separator")}
        return self._set_result(result)

    def _set_result(self, result: TrainingResult) -> Self:
        self._result = result
        self.state_ = result.state
        self.losses_ = result.state.losses
        self.facts_ = result.state.statistics
        return self

    @property
    def vectors_(self) -> WordVectors:
        """The word vectors. In a callback, those of the current step."""
        if self._active_job and self._active_job.trainer:
            return self._active_job.trainer.get_word2vec_state().build_vectors()
        return self._result.vectors

    wv = vectors_  # gensim's name.

    @property
    def model_(self) -> KerasModel:
        return self._result.model

    def transform(self, texts: CorpusInput, **read_options: Unpack[CorpusKeywords]) -> Float32Array:
        """Return the mean word vector of each of `texts`, or of each row of their files; zeros if it has no word.

        `read_options` are as in `fit`. By default, a table is read from the columns that the model was trained on.
        """
        check_is_fitted(self)
        # `column` is omitted: `vectors_.text_columns` selects it, and also accepts a table with one other text column.
        training_options = {**self._file_keywords, **self.state_.read_options, "column": None}
        keywords: JsonObject = {name: value for name, value in training_options.items() if value}
        keywords.update(read_options)
        return self.vectors_.text_vectors(texts, self.weighted, **keywords)

    def fit_transform(
        self,
        texts: CorpusInput,
        y: object = None,
        *,
        callbacks: Callbacks = (),
        **read_options: Unpack[CorpusKeywords],
    ) -> Float32Array:
        """`fit` with `y`, `callbacks` and `read_options`, then `transform` the same `texts`."""
        texts = Path(texts) if isinstance(texts, str) else list(texts) if isinstance(texts, Iterator) else texts
        return self.fit(texts, y, callbacks=callbacks, **read_options).transform(texts)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return a name for each column of `transform`. `input_features` is ignored."""
        check_is_fitted(self)
        return np.array([f"word2vec{index}" for index in range(self.vectors_.dim)], object)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the model directory `folder`, as `kw2v train` does. `overwrite` replaces an existing model."""
        check_is_fitted(self)
        self.state_.weighted = self.weighted
        with create_model_output(folder, overwrite) as output:
            write_model_directory(output, self._result)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Return a fitted estimator from the model directory `folder`, ready for `transform` or `partial_fit`."""
        state = load_base_model(folder)
        estimator: Self = cls(weighted=state.weighted).set_params(**get_inherited_settings(state))
        estimator._file_keywords = {}
        return estimator._set_result(TrainingResult(state))
