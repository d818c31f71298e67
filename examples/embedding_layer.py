"""Initialize a Keras Embedding layer from word vectors.

python examples/embedding_layer.py saved_models/demo
"""

import sys

import keras
import numpy as np

import kw2v

vectors = kw2v.load(sys.argv[1])
texts = ["the bank lifts rates", "shares and bonds rise", "rain and winds tonight", "a storm with snow"]
is_weather = np.array([0, 0, 1, 1])

model = keras.Sequential(
    [
        kw2v.embedding_layer(vectors, trainable=False),
        keras.layers.GlobalAveragePooling1D(),
        keras.layers.Dense(1, "sigmoid"),
    ]
)
model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
history = model.fit(vectors.ids(texts), is_weather, epochs=20, verbose=0)
print("Probability that 'more snow' is about the weather:", float(model(vectors.ids(["more snow"]))[0, 0]))
