"""Classify a sequence by its first token, after 100 filler tokens. An LSTM learns this, and a simple RNN does not."""

import keras
import numpy as np

CLASS_COUNT = 16
FILLER_COUNT = 20
DISTANCE = 100
UNITS = 32

rng = np.random.default_rng(0)
labels = rng.integers(CLASS_COUNT, size=1200)
ids = np.column_stack([labels, CLASS_COUNT + rng.integers(FILLER_COUNT, size=(len(labels), DISTANCE))])
# Gate biases for long sequences: the input gates start near 0, and the forget gates near 1.
gate_biases = keras.initializers.Constant(np.repeat([-3.0, 5, 0, 0], UNITS))

keras.utils.set_random_seed(0)
accuracies = {}
# Glorot weights, as in the textbook RNN. With Keras's default orthogonal weights, a simple RNN sometimes succeeds.
simple_rnn = keras.layers.SimpleRNN(UNITS, recurrent_initializer="glorot_uniform")
for layer in (simple_rnn, keras.layers.LSTM(UNITS, unit_forget_bias=False, bias_initializer=gate_biases)):
    model = keras.Sequential(
        [keras.layers.Embedding(CLASS_COUNT + FILLER_COUNT, 8), layer, keras.layers.Dense(CLASS_COUNT, "softmax")]
    )
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=True
    )
    model.fit(ids[:1000], labels[:1000], batch_size=50, epochs=60, verbose=0)
    accuracies[type(layer).__name__] = accuracy = model.evaluate(ids[1000:], labels[1000:], verbose=0)[1]
    print(f"{type(layer).__name__}: {accuracy:.0%} test accuracy")
