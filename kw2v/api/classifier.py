"""`SentimentClassifier`: a scikit-learn estimator from raw texts to classes."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils.validation import check_is_fitted

from kw2v.arrays import Array, FloatArray
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import to_strings
from kw2v.files.cell_types import format_cell
from kw2v.files.paths import METADATA_FILE, PathLike, is_path
from kw2v.files.reading.dataframes import is_dataframe, read_dataframe
from kw2v.files.reading.read_options import ReadKeywords
from kw2v.files.writing.atomic_write import DirectoryOutput
from kw2v.pretrained.loading import PretrainedLike
from kw2v.pretrained.sentence_models import SentenceModelLike, load_sentence_model
from kw2v.sentiment.data.labels import decode_labels, encode_labels, split_known_labels
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.sentence_encoder import SentenceEncoder
from kw2v.sentiment.persistence import read_predictor, write_predictor
from kw2v.sentiment.settings import UNIT_COUNT, SentimentSettings
from kw2v.sentiment.training.class_weights import ClassWeight, normalize_sample_weights
from kw2v.settings import resolve_thread_count, validate_fields, validate_number
from kw2v.storage.loading import VectorsLike
from kw2v.storage.model_directory import ModelDirectory, create_model_output, wrap_load_errors
from kw2v.storage.schema import SENTIMENT, JsonObject
from kw2v.training.estimator import TextEstimator
from kw2v.training.keras_types import Callbacks, KerasModel

if TYPE_CHECKING:
    from kw2v.sentiment.training.fitting import Validation


class TrainingKeywords(ReadKeywords, total=False):
    """The keywords that read a table, and the parameters of `SentimentClassifier`."""

    architecture: str
    max_tokens: int
    epochs: int
    label_separator: str
    tokens: str
    threads: int
    seed: int
    vectors: VectorsLike | None
    pretrained: PretrainedLike | None
    sentence_model: SentenceModelLike | None
    fine_tune: bool | None
    class_weight: ClassWeight
    stop_words: StopWords | None


def _to_texts(texts: Iterable[object]) -> list[str]:
    if is_dataframe(texts):
        table = read_dataframe(texts.reset_index(drop=True) if hasattr(texts, "reset_index") else texts)
        if len(table.column_names) != 1:  # Another column could leak the label.
            raise Kw2vError(f"Expected one column of texts, got a DataFrame with {table.format_columns()}.")
        return [text for rows in table.iter_batches() for text in to_strings(rows.column(0)).to_pylist()]
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise Kw2vError(f"Expected a list of texts, got {format_value(texts)}. For one text, pass [text].")
    return [format_cell(text).encode(errors="replace").decode() for text in texts]


@dataclass(eq=False, repr=False, kw_only=True)
class SentimentClassifier(ClassifierMixin, TextEstimator, SentimentSettings):
    """Classifies texts, by default with an ensemble of a network on word vectors and linear models.

    Prediction needs no TensorFlow.

    Example:
        >>> texts = ["a superb film", "a superb plot", "an awful film", "an awful plot"]
        >>> classifier = SentimentClassifier(vectors="random").fit(texts, ["good", "good", "bad", "bad"])
        >>> classifier.predict(["a superb cast"]).tolist()
        ['good']

    Args:
        architecture: "combined" is the ensemble. "lstm", "rnn" and "bow" (bag of words) are single networks.
        max_tokens: The number of tokens of each text that the network and the mean vector read.
        epochs: The maximum number of passes of the network over the texts.
        label_separator: What separates several labels in one cell: "auto", "none", ";", "|" or ",".
        tokens: The tokenizer: "words", "cased" or "spaces", as for `Word2Vec`.
        threads: The number of threads. By default, all cores.
        seed: The seed of the splits and of training.
        vectors: `WordVectors`, anything that `kw2v.load` opens, "random", or None to train them on the texts.
        pretrained: Take the vectors from "english", a Hugging Face model or any vectors, as `Word2Vec` does.
        sentence_model: Add the embeddings of "english", "multilingual", "transformer" or another sentence model.
        fine_tune: Whether the network updates the vectors. With None, "combined" freezes those that you pass.
        class_weight: "auto" raises the odds of small classes as far as validation shows that they are
            under-predicted. Or "balanced", None, or a weight for each label.
        stop_words: Words to exclude, as a list or a file.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        history_: The network's loss and accuracy by epoch.
    """

    vectors: VectorsLike | None = None
    pretrained: PretrainedLike | None = None
    sentence_model: SentenceModelLike | None = None
    fine_tune: bool | None = None
    class_weight: ClassWeight = "auto"
    stop_words: StopWords | None = None

    def _set_predictor(self, predictor: Predictor) -> None:
        self.predictor_ = predictor
        self.classes_ = predictor.classes
        self.history_ = predictor.metadata.history
        self.__dict__.pop("model_", None)

    def _get_predictor(self) -> Predictor:
        check_is_fitted(self, "predictor_")
        return self.predictor_

    @functools.cached_property
    def model_(self) -> KerasModel:
        """An equivalent Keras model from strings to probabilities, built on first use."""
        predictor = self._get_predictor()
        if predictor.sentence_encoder:
            raise AttributeError("A classifier with a sentence model has no Keras model. Use predict_proba.")
        from kw2v.sentiment.network import build_keras_classifier

        return build_keras_classifier(predictor)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def _fit_data(
        self, data: TrainingData, callbacks: Callbacks = (), verbose: bool = False, cross_validate: bool = False
    ) -> Validation:
        from kw2v.sentiment.training.fitting import fit_predictor
        from kw2v.training.downstream_vectors import create_empty_vectors, resolve_downstream_vectors

        class_count = len(data.labels.classes)
        if class_count > len(data.texts) / 2 and not data.unlabelled_texts:
            raise Kw2vError(
                f"Expected at least two texts for each class on average, got {class_count:,} classes in "
                f"{len(data.texts):,} texts. Add texts, or name another `label` column."
            )
        thread_count = resolve_thread_count(self.threads)
        sentence_encoder = None
        if self.sentence_model is not None:
            if self.architecture != "combined":
                raise Kw2vError(f"`sentence_model` requires `architecture=combined`, got {self.architecture}.")
            model = load_sentence_model(self.sentence_model, thread_count)
            sentence_encoder = SentenceEncoder(model.reference, model)
        if self.architecture == "bow":
            vectors = create_empty_vectors(data.all_texts, UNIT_COUNT, self.tokens, self.stop_words)
        else:
            vectors = resolve_downstream_vectors(
                data.all_texts,
                vectors=self.vectors,
                pretrained=self.pretrained,
                tokens=self.tokens,
                stop_words=self.stop_words,
                seed=self.seed,
                threads=thread_count,
            )
        trains_vectors = self.vectors is None and self.pretrained is None
        predictor, validation = fit_predictor(
            data,
            vectors,
            self,
            class_weight=self.class_weight,
            fine_tune=trains_vectors or self.architecture != "combined" if self.fine_tune is None else self.fine_tune,
            sentence_encoder=sentence_encoder,
            cross_validate=cross_validate or bool(data.unlabelled_texts),
            callbacks=callbacks,
            verbose=verbose,
        )
        self._set_predictor(predictor)
        return validation

    def _refit_data(self, data: TrainingData, verbose: bool) -> None:
        """Fit again on `data`. For "combined", the network is reused to save training time."""
        from kw2v.sentiment.training.fitting import refit_linear_members

        if self.architecture == "combined":
            self._set_predictor(refit_linear_members(self.predictor_, data))
        else:
            self._fit_data(data, verbose=verbose)

    def fit(
        self,
        texts: Iterable[object],
        y: Iterable[object],
        sample_weight: ArrayLike | None = None,
        *,
        unlabelled_texts: Iterable[object] = (),
        callbacks: Callbacks = (),
    ) -> Self:
        """Train the classifier.

        Args:
            texts: Strings, or a DataFrame of one column.
            y: A label for each text. For several labels, a list of classes for each, or an indicator matrix.
            sample_weight: A weight for each text.
            unlabelled_texts: More texts, which train the word vectors and may receive propagated labels.
            callbacks: Keras callbacks for the network, which "combined" trains from 1,000 texts.

        Returns:
            The classifier.

        Raises:
            Kw2vError: If a parameter is invalid, a label is missing, or there are not 2 to 200 classes.
        """
        from kw2v.sentiment.data.splits import assign_group_ids

        text_list = _to_texts(texts)
        labels = encode_labels(y, len(text_list), validate_fields(self)["label_separator"])
        sample_weights = normalize_sample_weights(sample_weight, len(text_list))
        group_ids = assign_group_ids(text_list)
        self._fit_data(
            TrainingData(text_list, labels, sample_weights, group_ids, _to_texts(unlabelled_texts)), callbacks
        )
        return self

    def predict_proba(self, texts: Iterable[object]) -> FloatArray:
        """Predict the probability of each class.

        Args:
            texts: Strings, or a DataFrame of one column.

        Returns:
            An array with a row for each text and a column for each of `classes_`.
        """
        predictor = self._get_predictor()
        return predictor.compute_probabilities(predictor.infer(_to_texts(texts), self.threads).scores)

    def predict(self, texts: Iterable[object]) -> Array:
        """Predict a label for every text, even one without an in-vocabulary word.

        Args:
            texts: Strings, or a DataFrame of one column.

        Returns:
            Each text's most probable class. A multi-label model joins its classes with ";" or, if it was fitted on an
            indicator matrix, returns such a matrix.
        """
        labels = self._get_predictor().select_labels(self.predict_proba(texts))
        is_indicator = labels.is_multi_label and labels.classes.dtype.kind == "i"
        return labels.targets.astype(int) if is_indicator else decode_labels(labels)

    def score(self, texts: Iterable[object], y: Iterable[object], sample_weight: ArrayLike | None = None) -> float:
        """Score the predictions for labelled texts.

        Args:
            texts: Strings, or a DataFrame of one column.
            y: Their labels, as for `fit`.
            sample_weight: A weight for each text.

        Returns:
            The accuracy or, for a multi-label model, the micro-F1.
        """
        predicted = self.predict(texts)
        if not self.predictor_.metadata.config.is_multi_label:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        if predicted.ndim == 1:
            label_lists = split_known_labels([*y, *predicted, self.classes_], self.classes_)
            y, predicted = np.split(MultiLabelBinarizer().fit_transform(label_lists)[:-1], [-len(predicted)])
        return float(f1_score(y, predicted, average="micro", sample_weight=sample_weight))

    def explain(self, texts: Iterable[object], words: int = 3) -> list[list[str]]:
        """Find the words whose removal most lowers the odds of each text's predicted class.

        Args:
            texts: Strings, or a DataFrame of one column.
            words: The maximum number of words for each text.

        Returns:
            A list of words for each text, most influential first.
        """
        word_count = validate_number("words", words, int, 1, 1000)
        return self._get_predictor().explain(_to_texts(texts), word_count, self.threads)

    def _write_directory(self, output: DirectoryOutput, directory: Path, report: JsonObject | None = None) -> None:
        parameters = {**validate_fields(self), "fine_tune": self.fine_tune, "threads": None}
        write_predictor(self._get_predictor(), output, directory, {"parameters": parameters, "report": report})

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a relocatable model directory.

        Args:
            path: The directory.
            overwrite: Whether to replace an existing classifier.

        Raises:
            Kw2vError: If `path` exists and may not be replaced.
        """
        with create_model_output(path, overwrite, SENTIMENT) as output, output.stage_files() as staging_directory:
            self._write_directory(output, staging_directory)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Load a saved classifier. No stored code is executed.

        Args:
            path: The model directory.

        Returns:
            The fitted classifier.

        Raises:
            Kw2vError: If `path` holds no classifier, or a corrupt one.
        """
        stored = ModelDirectory.open(path, SENTIMENT)
        with wrap_load_errors(stored.path / METADATA_FILE):
            classifier = cls(**stored.metadata["parameters"])
        classifier._set_predictor(read_predictor(stored))
        return classifier


def resolve_classifier(model: SentimentClassifier | PathLike) -> SentimentClassifier:
    return SentimentClassifier.load(model) if is_path(model) else model
