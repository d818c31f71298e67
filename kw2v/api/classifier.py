"""`SentimentClassifier`: a scikit-learn estimator from raw texts to classes."""

import copy
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils.validation import check_is_fitted

from kw2v.arrays import Array, FloatArray
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import to_strings
from kw2v.files.atomic_write import METADATA_FILE, DirectoryOutput
from kw2v.files.cell_types import format_cell
from kw2v.files.dataframes import is_dataframe, read_dataframe
from kw2v.files.paths import PathLike, is_path
from kw2v.pretrained.loading import PretrainedLike
from kw2v.pretrained.sentence_models import SentenceModelLike
from kw2v.sentiment.data.labels import decode_labels, encode_labels, split_known_labels
from kw2v.sentiment.data.training_data import TrainingData, Validation
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.sentence_encoder import SentenceEncoder
from kw2v.sentiment.persistence import read_predictor, write_predictor
from kw2v.sentiment.settings import UNIT_COUNT, SentimentSettings
from kw2v.sentiment.training.class_weights import ClassWeight, compute_class_weights, normalize_sample_weights
from kw2v.settings import document_settings, resolve_thread_count, validate_fields, validate_number
from kw2v.storage.loading import VectorsLike
from kw2v.storage.model_directory import ModelDirectory, create_model_output, wrap_load_errors
from kw2v.storage.schema import SENTIMENT, JsonObject
from kw2v.training.estimator import TextEstimator

if TYPE_CHECKING:
    import keras


class ClassifierParameters(TypedDict, total=False):
    """The parameters of `SentimentClassifier` as keyword arguments."""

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


@document_settings(SentimentSettings)
@dataclass(eq=False, repr=False, kw_only=True)
class SentimentClassifier(ClassifierMixin, TextEstimator, SentimentSettings):
    """Classifies texts, by default with an ensemble of a network on word vectors and linear models.

    Prediction needs no TensorFlow. After `fit`, `classes_` are the labels, `model_` is an equivalent Keras model from
    strings to probabilities, and `history_` has the network's learning curves.

    {settings}
    `vectors`: `WordVectors`, anything that `kw2v.load` opens, "random", or None to train them on the texts.
    `pretrained`: take the vectors from "english", a Hugging Face model or any vectors, as `Word2Vec` does.
    `sentence_model`: add the embeddings of "english", "multilingual", "transformer" or another sentence model.
    `fine_tune`: whether the network updates the vectors. With None, "combined" freezes those that you pass.
    `class_weight`: "auto" upweights only rare classes. Or "balanced", None, or a weight for each label.
    `stop_words`: words to exclude, as a list or a file.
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
    def model_(self) -> keras.Model:
        """A Keras copy of the fitted model, built on first use."""
        predictor = self._get_predictor()
        if predictor.sentence_encoder:
            raise AttributeError("A classifier with a sentence model has no Keras model. Use predict_proba.")
        from kw2v.sentiment.network import build_keras_classifier

        return build_keras_classifier(predictor)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def _fit_data(
        self,
        data: TrainingData,
        text_columns: tuple[str, ...] = (),
        callbacks: Sequence[keras.callbacks.Callback] = (),
        verbose: bool = False,
        cross_validate: bool = False,
    ) -> Validation:
        from kw2v.sentiment.training.fitting import fit_predictor
        from kw2v.training.downstream_vectors import create_empty_vectors, resolve_downstream_vectors

        validate_fields(self)
        class_count = len(data.labels.classes)
        if class_count > len(data.texts) / 2 and not data.unlabelled_texts:
            raise Kw2vError(
                f"Expected at least two texts for each class on average, got {class_count:,} classes in "
                f"{len(data.texts):,} texts. Add texts, or name another `label` column."
            )
        data = data._replace(sample_weights=normalize_sample_weights(data.sample_weights, len(data.texts)))
        class_weights = compute_class_weights(self.class_weight, data.labels)
        thread_count = resolve_thread_count(self.threads)
        sentence_encoder = None
        if self.sentence_model is not None:
            if self.architecture != "combined":
                raise Kw2vError(f"`sentence_model` requires `architecture=combined`, got {self.architecture}.")
            sentence_encoder = SentenceEncoder.from_model(self.sentence_model, thread_count)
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
            class_weights=class_weights,
            fine_tune=trains_vectors or self.architecture != "combined" if self.fine_tune is None else self.fine_tune,
            sentence_encoder=sentence_encoder,
            cross_validate=cross_validate or bool(data.unlabelled_texts),
            callbacks=callbacks,
            verbose=verbose,
        )
        predictor.metadata.text_columns = text_columns
        self._set_predictor(predictor)
        return validation

    def _refit_data(self, data: TrainingData, verbose: bool) -> Self:
        """Return a copy that is fitted on `data`. For "combined", the network is reused to save training time."""
        from kw2v.sentiment.training.fitting import refit_linear_members

        refitted = copy.copy(self)
        if self.architecture == "combined":
            data = data._replace(sample_weights=normalize_sample_weights(data.sample_weights, len(data.texts)))
            class_weights = compute_class_weights(self.class_weight, data.labels)
            refitted._set_predictor(refit_linear_members(self.predictor_, data, class_weights))
        else:
            refitted._fit_data(data, self.predictor_.metadata.text_columns, verbose=verbose)
        return refitted

    def fit(
        self,
        texts: Iterable[object],
        y: Iterable[object],
        sample_weight: ArrayLike | None = None,
        *,
        unlabelled_texts: Iterable[object] = (),
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> Self:
        """Train on `texts` and their labels `y`, with an optional `sample_weight` for each.

        A label may be a list of classes. `unlabelled_texts` also train the word vectors, and may receive propagated
        labels. `callbacks` are passed to Keras when it trains the network.
        """
        text_list = _to_texts(texts)
        labels = encode_labels(y, len(text_list), validate_fields(self)["label_separator"])
        sample_weights = normalize_sample_weights(sample_weight, len(text_list))
        data = TrainingData(text_list, labels, sample_weights, _to_texts(unlabelled_texts))
        self._fit_data(data, callbacks=callbacks)
        return self

    def predict_proba(self, texts: Iterable[object]) -> FloatArray:
        """Return the probability of each of `classes_` for each of the `texts`."""
        predictor = self._get_predictor()
        return predictor.compute_probabilities(predictor.infer(_to_texts(texts), self.threads).scores)

    def predict(self, texts: Iterable[object]) -> Array:
        """Return the most probable class of each of the `texts`. A multi-label model joins its classes with ";".

        As scikit-learn requires, every text gets a class. `predict_sentiment` needs an in-vocabulary word.
        """
        return decode_labels(self._get_predictor().select_labels(self.predict_proba(texts)))

    def score(self, texts: Iterable[object], y: Iterable[object], sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on `texts` and labels `y` with any `sample_weight`; for multi-label, the micro-F1."""
        if not self._get_predictor().metadata.config.is_multi_label:
            return float(super().score(texts, y, sample_weight))
        expected = split_known_labels(y, self.classes_)
        predicted = split_known_labels(self.predict(texts), self.classes_)
        binarizer = MultiLabelBinarizer().fit([self.classes_, *expected])
        return float(
            f1_score(*map(binarizer.transform, (expected, predicted)), average="micro", sample_weight=sample_weight)
        )

    def explain(self, texts: Iterable[object], words: int = 3) -> list[list[str]]:
        """For each of the `texts`, return up to `words` words whose removal most lowers its class's odds."""
        word_count = validate_number("words", words, int, 1, 1000)
        return self._get_predictor().explain(_to_texts(texts), word_count, self.threads)

    def _write_directory(self, output: DirectoryOutput, directory: Path, report: JsonObject | None = None) -> None:
        parameters = {**validate_fields(self), "fine_tune": self.fine_tune, "threads": None}
        write_predictor(self._get_predictor(), output, directory, {"parameters": parameters, "report": report})

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a relocatable model directory at `path`. `overwrite` replaces an existing classifier."""
        with create_model_output(path, overwrite, SENTIMENT) as output, output.stage_files() as staging_directory:
            self._write_directory(output, staging_directory)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Load the model directory at `path`. No stored code is executed."""
        stored = ModelDirectory.open(path, SENTIMENT)
        with wrap_load_errors(stored.path / METADATA_FILE):
            classifier = cls(**stored.metadata["parameters"])
        classifier._set_predictor(read_predictor(stored))
        return classifier


def resolve_classifier(model: SentimentClassifier | PathLike) -> SentimentClassifier:
    return SentimentClassifier.load(model) if is_path(model) else model
