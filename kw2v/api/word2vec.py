"""`Word2Vec`: training as a scikit-learn transformer."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Self, Unpack

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

import kw2v
from kw2v.api.save import write_model_directory
from kw2v.arrays import Float32Array
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.tokenize import StopWords
from kw2v.files.paths import PathLike
from kw2v.files.reading.read_options import READ_KEYWORDS, CorpusKeywords
from kw2v.pretrained.loading import PretrainedLike
from kw2v.settings import FIELDS, SettingsOverrides, select_step, validate_parameter_names
from kw2v.storage.model_directory import create_model_output
from kw2v.storage.schema import JsonObject
from kw2v.storage.word2vec_state import Word2VecState
from kw2v.training.couple_dataset import CoupleDataset
from kw2v.training.estimator import TextEstimator
from kw2v.training.keras_types import Callbacks, KerasModel, OptimizerLike
from kw2v.training.result import TrainingResult, build_word2vec_state
from kw2v.training.warm_start import get_inherited_settings, load_base_model
from kw2v.vectors.word_vectors import WordVectors


def _list_settings_in_signature[Function](function: Function) -> Function:
    """Replace `**settings` with the fields of `Settings` in the signature that scikit-learn and `help()` read."""
    signature = inspect.signature(function)  # type: ignore[arg-type]
    instance, *keywords, _ = signature.parameters.values()
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in SettingsOverrides.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[instance, *settings, *keywords])
    return function


class Word2Vec(TransformerMixin, TextEstimator):
    """Learns word vectors from texts, and transforms each text to the mean of its words' vectors.

    It is a scikit-learn transformer. For checkpoints and several machines use `kw2v.train`, which takes the same
    settings. A setting that is None takes the preset's value or the default. Automatic values depend on the corpus.

    Args:
        dim: The number of dimensions of a word vector. Defaults to 100.
        window: The maximum number of contexts on each side of a center. Automatic by default.
        negatives: The number of negative samples (fake centers) for each true center. Defaults to 7.
        epochs: The number of passes over the corpus. Automatic by default.
        min_count: Skip words with fewer occurrences. Automatic by default.
        sample: Subsample words above this frequency; 0 disables subsampling. Automatic by default.
        adjacent: The fraction of each epoch's text that has a window of 1 and no subsampling. It gives a small corpus
            better neighbours, and 0 suits search and topics. Automatic by default, and 0 with `window` or `sample`.
        learning_rate: The initial learning rate. Automatic by default.
        subwords: Add character n-grams, which give out-of-vocabulary words a vector. Defaults to False.
        tokens: "words" lowercases, "cased" preserves case, and "spaces" splits only at white space.
            Defaults to "words".
        cbow: Score the mean of a center's contexts. Defaults to False.
        phrases: Join collocations such as wall_street. Defaults to False.
        decay: Decay the learning rate linearly to zero. Defaults to True.
        balance: Scale each word's learning rate by its frequency, and apply weight decay. Defaults to True, except
            with `cbow`.
        hold: The strength of the regularization toward pretrained vectors or a continued model; 0 disables it.
            Defaults to 1.0.
        source_words: The maximum number of pretrained words to keep beside the corpus's. Defaults to 50000.
        shrink_window: Draw each position's window between 1 and `window`. Defaults to True.
        shuffle: Visit the corpus in a new order each epoch. Defaults to True.
        min_length: Skip documents with fewer tokens, including <sos> and <eos>. Defaults to 0.
        sequential: Make one update for each center, on the mean loss of its couples. Defaults to False.
        table: The embedding matrix that gives the vectors: "context", "center" or "mean". Defaults to "context".
        remove_mean: Subtract the mean vector from the word vectors. Defaults to True.
        step: The train step: "fused", or "graph" for Keras's own layers. Defaults to "auto", which is "fused" unless
            there is an `optimizer`.
        device: "cpu" or "cuda". Defaults to "auto", which is the CPU for the fused step.
        threads: The number of threads that read and train. Automatic by default: all cores.
        repeatable: Give bit-identical vectors for the same `seed` and `threads`. Defaults to False.
        seed: The random seed. Defaults to 1.
        pretrained: Embeddings to start from: "english", "hf:OWNER/NAME", a Hugging Face model's directory, or vectors.
        stop_words: Words to exclude, as a list or a file.
        preset: "textbook" for the method without refinements.
        optimizer: A Keras optimizer or its name. It selects the graph step and keeps its own learning rate.
        weighted: Give rarer words more weight in `transform`.
        verbose: Show a progress bar.

    Attributes:
        vectors_: The `WordVectors`, also as `wv`.
        model_: The Keras model.
        losses_: The loss of each epoch.
        facts_: The corpus statistics, including `left_out`.

    Raises:
        Kw2vError: If a parameter's name is unknown. `fit` validates the values.

    Example:

    >>> model = Word2Vec(dim=8, epochs=2).fit(["Oil prices fall", "Oil prices rise"])
    >>> model.transform(["Oil rises", "Prices fall", "Rain"]).shape
    (3, 8)
    """

    _running: tuple[KerasModel, CoupleDataset] | None = None  # Set during `fit`, for callbacks that read `vectors_`.

    @_list_settings_in_signature
    def __init__(
        self,
        *,
        pretrained: PretrainedLike | None = None,
        stop_words: StopWords | None = None,
        preset: str | None = None,
        optimizer: OptimizerLike | None = None,
        weighted: bool = False,
        verbose: bool = False,
        **settings: Unpack[SettingsOverrides],
    ) -> None:
        validate_parameter_names(settings, self._get_param_names())
        for name in FIELDS:
            setattr(self, name, settings.get(name))
        self.pretrained = pretrained
        self.stop_words = stop_words
        self.preset = preset
        self.optimizer = optimizer
        self.weighted = weighted
        self.verbose = verbose

    def fit(
        self,
        texts: CorpusInput,
        y: object = None,
        *,
        callbacks: Callbacks = (),
        **read_options: Unpack[CorpusKeywords],
    ) -> Self:
        """Train a new model on `texts`.

        Args:
            texts: Strings or token lists (any iterable, read once), a Series, a DataFrame, a finite
                `tf.data.Dataset`, a path, or a list of paths. A lone string is a path.
            y: Ignored.
            callbacks: Keras callbacks, as in `kw2v.fit_couple_model`. They may read the current `vectors_`.
            **read_options: `column`, `encoding`, `separator`, `header`, `group_by` and `order_by`, as in `kw2v.train`.

        Returns:
            This estimator.

        Raises:
            Kw2vError: If a setting or `texts` is invalid, or the loss diverges.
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
        """Continue training on more texts.

        Existing words keep their ids. A new word is added once its count over all calls reaches `min_count`.

        Args:
            texts: The new texts, as in `fit`.
            y: Ignored.
            callbacks: As in `fit`.
            **read_options: As in `fit`.

        Returns:
            This estimator.

        Raises:
            Kw2vError: As in `fit`, or if a setting of the model's structure, such as `dim`, has changed.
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
        keywords: JsonObject = {name: getattr(self, name) for name in FIELDS} | read_options
        keywords["step"] = select_step(keywords["step"], bool(self.optimizer))
        if base_model is None:
            keywords.update(pretrained=self.pretrained, stop_words=self.stop_words)

        couples = kw2v.make_couple_dataset(texts, preset=self.preset, continue_from=base_model, **keywords)
        model = kw2v.build_couple_model(couples=couples)
        self._running = model, couples
        try:
            history = kw2v.fit_couple_model(
                model, couples, optimizer=self.optimizer, callbacks=callbacks, verbose=self.verbose
            )
        finally:
            del self._running
        self._file_keywords = {name: read_options.get(name) for name in ("encoding", "separator", "header")}
        return self._set_result(TrainingResult.from_keras(model, couples, history))

    def _set_result(self, result: TrainingResult) -> Self:
        self._result = result
        self.state_ = result.state
        self.losses_ = result.state.losses
        self.facts_ = result.state.statistics
        return self

    @property
    def vectors_(self) -> WordVectors:
        """The word vectors. In a callback, those of the current step."""
        if self._running:
            model, couples = self._running
            return build_word2vec_state(model, couples, couples.settings).build_vectors()
        check_is_fitted(self)
        return self._result.vectors

    wv = vectors_  # gensim's name.

    @property
    def model_(self) -> KerasModel:
        """The compiled Keras model. With `subwords` or `cbow`, its equivalent in stock layers."""
        check_is_fitted(self)
        return self._result.model

    def transform(self, texts: CorpusInput, **read_options: Unpack[CorpusKeywords]) -> Float32Array:
        """Return the mean word vector of each text, or zeros for one that has no word with a vector.

        Args:
            texts: As in `fit`, except that a string in a list is always a text, and a file is a `Path`.
            **read_options: As in `fit`. By default, a table is read from the columns that the model was trained on.

        Returns:
            An array of shape (text count, `dim`). A file gives one row for each of its rows.
        """
        check_is_fitted(self)
        # `column` is omitted: `vectors_.text_columns` selects it, and also accepts a table with one other text column.
        training_options = {**self._file_keywords, **self.state_.read_options, "column": None}
        keywords: JsonObject = {name: value for name, value in training_options.items() if value not in (None, [])}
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
        """Call `fit`, and then `transform` the same texts.

        Args:
            texts: As in `fit`.
            y: Ignored.
            callbacks: As in `fit`.
            **read_options: As in `fit`.

        Returns:
            An array of shape (text count, `dim`).
        """
        texts = Path(texts) if isinstance(texts, str) else list(texts) if isinstance(texts, Iterator) else texts
        return self.fit(texts, y, callbacks=callbacks, **read_options).transform(texts)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return a name for each column of `transform`.

        Args:
            input_features: Ignored.

        Returns:
            The names "word2vec0", "word2vec1" and so on.
        """
        check_is_fitted(self)
        return np.array([f"word2vec{index}" for index in range(self.vectors_.dim)], object)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write a model directory, as `kw2v train` does.

        Args:
            folder: The directory's path.
            overwrite: Replace an existing model.

        Raises:
            Kw2vError: If `folder` exists or cannot be written.
        """
        check_is_fitted(self)
        self.state_.weighted = self.weighted
        with create_model_output(folder, overwrite) as output:
            write_model_directory(output, self._result)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Load a model directory.

        Args:
            folder: The directory's path.

        Returns:
            A fitted estimator, ready for `transform` or `partial_fit`.

        Raises:
            Kw2vError: If `folder` is not an intact word2vec model directory.
        """
        state = load_base_model(folder)
        estimator: Self = cls(weighted=state.weighted).set_params(**get_inherited_settings(state))
        estimator._file_keywords = {}
        return estimator._set_result(TrainingResult(state))
