"""Build a model that takes raw strings, save it as one .keras file, and load it again.

python examples/text_encoder.py saved_models/demo
"""

import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

import kw2v

texts = tf.constant(["the bank lifts rates", "shares and bonds rise", "rain and winds tonight", "a storm with snow"])
is_weather = np.array([0, 0, 1, 1])

encoder = kw2v.text_encoder(sys.argv[1], trainable=True)
model = keras.Sequential(
    [keras.Input((), dtype="string"), encoder, keras.layers.LSTM(16, use_cudnn=False), keras.layers.Dense(1, "sigmoid")]
)
model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
history = model.fit(texts, is_weather, epochs=20, verbose=0)

with tempfile.TemporaryDirectory() as directory:
    model.save(f"{directory}/weather.keras")
    loaded = keras.models.load_model(f"{directory}/weather.keras")
print("Probability that 'more snow' is about the weather:", float(loaded(tf.constant(["more snow"]))[0, 0]))
