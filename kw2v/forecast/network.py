"""The recurrent network from a window of days to the probability of a rise, and its feature scaling."""

import warnings

import keras
import numpy as np
import tensorflow as tf
from scipy.special import expit

from kw2v.arrays import BoolArray, FloatArray
from kw2v.forecast.features import make_windows
from kw2v.layers.keras_scope import isolate_keras
from kw2v.layers.recurrent import apply_dense_stack, build_recurrent_layer, compile_classifier, fit_with_early_stopping

_RECURRENT_UNITS = 16
_DENSE_SIZES = (16, 8)
_VALIDATION_FRACTION = 0.2  # The end of the training period, for early stopping.
_BATCH_SIZE = 64
_PATIENCE = 6
_LEARNING_RATE = 5e-3
_EMBEDDING_VARIANCE = 8  # The headline embedding is scaled to at most the total variance of this many features.


class DirectionNetwork:
    """Standardizes features by `mean` and `scale`, and applies a recurrent layer and a dense stack."""

    def __init__(self, architecture: str, window: int, feature_count: int, seed: int) -> None:
        self.window = window
        self.mean: FloatArray = np.zeros(feature_count)
        self.scale: FloatArray = np.ones(feature_count)
        with isolate_keras(seed):
            windows = keras.Input((window, feature_count), name="scaled_windows")
            logits = apply_dense_stack(build_recurrent_layer(architecture, _RECURRENT_UNITS)(windows), _DENSE_SIZES, 2)
            self._model = keras.Model(windows, logits, name="direction_network")  # (N, T, D) to (N, 1)
        self._initial_values: list[FloatArray] = []

    def _reset_variables(self) -> None:
        """Restore the initial weights and optimizer state, so that each fold reuses one traced model."""
        if not self._initial_values:
            compile_classifier(self._model, 2, _LEARNING_RATE)
            self._model.optimizer.build(self._model.trainable_variables)
        variables = [*self._model.weights, *self._model.optimizer.variables]
        self._initial_values = self._initial_values or [variable.numpy() for variable in variables]
        for variable, value in zip(variables, self._initial_values, strict=True):
            variable.assign(value)

    def _make_scaled_windows(self, features: FloatArray) -> FloatArray:
        return make_windows(np.nan_to_num((features - self.mean) / self.scale).astype(np.float32), self.window)

    @isolate_keras()
    def fit(
        self, features: FloatArray, targets: BoolArray, embedding_dim: int, epochs: int, seed: int
    ) -> dict[str, list[float]]:
        """Fit the scaling and the weights from scratch, and return the Keras history.

        `features` (F, D) ends with `embedding_dim` columns of headline embeddings. `targets` has shape (F,).
        """
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column may be all NaN.
            self.mean = np.nan_to_num(np.nanmean(features, axis=0))
            deviations = np.nanstd(features, axis=0)
        self.scale = np.where(deviations > 1e-7, deviations, 1.0)
        if embedding_dim > _EMBEDDING_VARIANCE:
            self.scale[-embedding_dim:] *= np.sqrt(embedding_dim / _EMBEDDING_VARIANCE)
        self._reset_variables()
        windows = self._make_scaled_windows(features)[:-1]
        samples = tf.data.Dataset.from_tensor_slices((windows, targets[self.window :, None].astype(np.int32)))
        training_count = round(len(windows) * (1 - _VALIDATION_FRACTION))
        training_data = samples.take(training_count).shuffle(training_count, seed).batch(_BATCH_SIZE)
        validation_data = samples.skip(training_count).batch(len(windows))
        return fit_with_early_stopping(self._model, training_data, validation_data, epochs, _PATIENCE)

    @isolate_keras()
    def predict(self, features: FloatArray) -> FloatArray:
        """Return the probability of a rise after each window of `features`."""
        return expit(self._model.predict_on_batch(self._make_scaled_windows(features))[:, 0].astype(np.float64))

    @isolate_keras()
    def build_export_model(self) -> keras.Model:
        """Return a Keras model from raw windows (N, T, D) to probabilities (N, 1). It imputes NaN with the mean."""
        windows = keras.Input(self._model.input_shape[1:], name="windows")
        variance = np.square(self.scale).tolist()
        scaled = keras.layers.Normalization(mean=self.mean.tolist(), variance=variance, name="scaling")(windows)
        logits = self._model(keras.ops.nan_to_num(scaled))
        return keras.Model(windows, keras.layers.Activation("sigmoid", name="probability")(logits), name="direction")
