"""The embedding members of the ensemble: logistic regression on text embeddings, with or without label propagation."""

import functools

import numpy as np
from scipy.sparse import csr_array

from kw2v.arrays import BoolArray, Float32Array, FloatArray
from kw2v.sentiment.data.labels import Labels, compute_probabilities
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.tokens import tokenize_with_ids
from kw2v.sentiment.members.linear import LinearFit, fit_logistic
from kw2v.vectors.neighbours import find_top_columns, l2_normalize

_ALPHA = 0.1
_TOLERANCE = 1e-3
_NEIGHBOUR_COUNT = 11  # Including the text itself.
_PROPAGATION_ROUNDS = 8
_LABELLED_TEXT_WEIGHT = 5  # The sample weight of a true label. A pseudo-label is weighted by its probability.
_SIMILARITY_BATCH_SIZE = 256


class EmbeddingMember:
    """Embeds the texts of `data` once, and can then be fitted on any subset of its labelled texts."""

    def __init__(self, predictor: Predictor, data: TrainingData) -> None:
        self._data = data
        texts = data.all_texts
        tokens = tokenize_with_ids(predictor.vectors.vocabulary, texts).truncate(predictor.metadata.config.max_tokens)
        embeddings = predictor.embed_texts(texts, tokens, predictor.embed_tokens(tokens))
        self._mean = embeddings.mean(axis=0)
        self._features = l2_normalize(embeddings - self._mean)

    def _fit_rows(self, labels: Labels, sample_weights: FloatArray) -> LinearFit:
        """Fit on the first `len(sample_weights)` texts."""
        fit = fit_logistic(self._features[: len(sample_weights)], labels, sample_weights, _ALPHA, _TOLERANCE)
        return fit._replace(scores=fit.scores[: len(self._data.texts)], preprocessing={"embedding_mean": self._mean})

    def fit(self, is_training: BoolArray) -> LinearFit:
        return self._fit_rows(self._data.labels, self._data.sample_weights * is_training)

    @functools.cached_property
    def _neighbour_graph(self) -> csr_array:
        """A row-stochastic matrix that averages over each text's nearest neighbours."""
        batches = np.array_split(self._features, 1 + len(self._features) // _SIMILARITY_BATCH_SIZE)
        neighbours = np.concatenate([find_top_columns(batch @ self._features.T, _NEIGHBOUR_COUNT) for batch in batches])
        values = np.full(neighbours.size, 1 / neighbours.shape[1], np.float32)
        offsets = np.arange(len(neighbours) + 1) * neighbours.shape[1]
        return csr_array((values, neighbours.ravel(), offsets), (len(neighbours), len(neighbours)))

    def _propagate_labels(self, is_training: BoolArray) -> Float32Array:
        """Return every text's class probabilities, averaged over the neighbour graph with the training labels fixed."""
        training_rows = np.flatnonzero(is_training)
        targets = self._data.labels.targets[training_rows]
        fit = self.fit(is_training)
        scores = self._features @ fit.kernel + fit.bias
        probabilities = compute_probabilities(scores, is_multi_label=False).astype(np.float32)
        for _ in range(_PROPAGATION_ROUNDS):
            probabilities[training_rows] = targets
            probabilities = self._neighbour_graph @ probabilities
        # Averaging inflates the classes of dense regions. Restore the class frequencies of the labelled texts.
        probabilities *= targets.mean(axis=0) / np.maximum(probabilities.mean(axis=0), 1e-30)
        probabilities[training_rows] = targets
        return np.asarray(probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-30))

    def fit_with_propagation(self, is_training: BoolArray) -> LinearFit:
        """Fit on all texts. Those outside `is_training`, like the unlabelled ones, get propagated pseudo-labels."""
        probabilities = self._propagate_labels(is_training)
        sample_weights = probabilities.max(axis=1)
        sample_weights[np.flatnonzero(is_training)] = _LABELLED_TEXT_WEIGHT * self._data.sample_weights[is_training]
        targets = np.eye(probabilities.shape[1], dtype=bool)[probabilities.argmax(axis=1)]
        return self._fit_rows(self._data.labels._replace(targets=targets), sample_weights)
