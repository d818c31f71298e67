"""The recurrent layer, Dense stack and training loop that the sentiment and forecast models share."""

import functools
from collections.abc import Sequence

import keras
import tensorflow as tf

# cuDNN aborts on a fully masked row, and adds an operation to a SavedModel that has no CPU kernel.
_RECURRENT_LAYERS = {"rnn": keras.layers.SimpleRNN, "lstm": functools.partial(keras.layers.LSTM, use_cudnn=False)}


def build_recurrent_layer(layer_type: str, units: int, bidirectional: bool = False) -> keras.layers.Layer:
    """Map (N, T, D) to the last state (N, units) or, if `bidirectional`, to every state (N, T, 2 × units)."""
    if bidirectional:
        layer = keras.layers.Bidirectional(
            _RECURRENT_LAYERS[layer_type](units, return_sequences=True), name="recurrent"
        )
    else:
        layer = _RECURRENT_LAYERS[layer_type](units, name="recurrent")
    # These layers skip masked steps, but without this flag Keras warns at each call that they discard the mask.
    for masked_layer in (layer, layer.forward_layer, layer.backward_layer) if bidirectional else (layer,):
        masked_layer.supports_masking = True
    return layer


def apply_dense_stack(
    features: keras.KerasTensor,
    layer_sizes: Sequence[int],
    class_count: int,
    dropout: float = 0.0,
    is_multi_label: bool = False,
) -> keras.KerasTensor:
    """Map `features` through Dense layers to a logit for each class, or to one logit for two exclusive classes."""
    for number, size in enumerate(layer_sizes, 1):
        features = keras.layers.Dropout(dropout, name=f"dropout_{number}")(features)
        features = keras.layers.Dense(size, "relu", name=f"dense_{number}")(features)
    return keras.layers.Dense(1 if class_count == 2 and not is_multi_label else class_count, name="logits")(features)


def compile_classifier(
    model: keras.Model,
    class_count: int,
    learning_rate: float,
    is_multi_label: bool = False,
    optimizer: keras.optimizers.Optimizer | None = None,
) -> None:
    """Compile with Adam. `optimizer` replaces it."""
    if class_count == 2 or is_multi_label:
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        accuracy = keras.metrics.BinaryAccuracy("accuracy", threshold=0)
    else:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
    optimizer = optimizer or keras.optimizers.Adam(learning_rate, global_clipnorm=1.0)
    model.compile(optimizer, loss, metrics=[accuracy], jit_compile=False)


def fit_with_early_stopping(
    model: keras.Model,
    training_data: tf.data.Dataset,
    validation_data: tf.data.Dataset | None,
    epochs: int,
    patience: int | None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> dict[str, list[float]]:
    """Fit until the validation loss has not improved for `patience` epochs, and restore the best weights.

    If `patience` is None, all `epochs` run and the final weights are kept. Returns the history.
    """
    if patience:
        callbacks = [*callbacks, keras.callbacks.EarlyStopping(patience=patience, restore_best_weights=True)]
    history = model.fit(
        training_data,
        validation_data=validation_data,
        epochs=epochs,
        callbacks=list(callbacks),
        shuffle=False,
        verbose=0,
    )
    return {name: list(map(float, values)) for name, values in history.history.items()}
