"""Use a SavedModel as the input layer of an LSTM, without kw2v.

python examples/saved_model_lstm.py saved_models/demo/saved_model
"""

import sys

import keras
import numpy as np
import tensorflow as tf

texts = tf.constant(["the bank lifts rates", "shares and bonds rise", "rain and winds tonight", "a storm with snow"])
is_weather = np.array([0, 0, 1, 1])

strings = keras.Input((), dtype="string")
encoded = keras.layers.TFSMLayer(sys.argv[1], call_endpoint="serve", trainable=False)(strings)
# TFSMLayer does not propagate a Keras mask, so the SavedModel returns the mask as an output.
state = keras.layers.LSTM(16, use_cudnn=False)(encoded["embeddings"], mask=encoded["mask"])
model = keras.Model(strings, keras.layers.Dense(1, "sigmoid")(state))
model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", jit_compile=False)
history = model.fit(texts, is_weather, epochs=20, verbose=0)
print("Probability that 'more snow' is about the weather:", float(model(tf.constant(["more snow"]))[0, 0]))
