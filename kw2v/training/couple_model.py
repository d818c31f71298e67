"""The functional word2vec model: two Embedding layers, their dot product and a sigmoid."""

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array, FloatArray
from kw2v.layers.keras_scope import require_tensorflow
from kw2v.layers.tensors import wrap_matrix
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings, validate_number, validate_setting
from kw2v.text.special_tokens import PAD_ID
from kw2v.vectors.couple_weights import EMBEDDING_LAYER_NAMES


def _compute_straight_through_mean(total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Return `total / count` with the gradient of `total`, so that the mean moves as far as a single row would."""
    return tf.stop_gradient(total / tf.maximum(count, 1.0) - total) + total


@keras.saving.register_keras_serializable("kw2v")
class SubwordEmbedding(keras.layers.Embedding):
    """Embeds an id as the mean of its word row and its n-gram rows."""

    # `ids` (the vocabulary size) and `members` (the length of the row indices) are stored in .keras files.
    def __init__(self, ids: int, members: int, **embedding_options: object) -> None:
        super().__init__(**embedding_options)
        self._sizes = {"ids": ids, "members": members}

    def build(self, input_shape: object = None) -> None:
        super().build(input_shape)
        # int64, because TensorFlow does not place int32 variables on a GPU.
        self.row_indices = self.add_weight((self._sizes["members"],), "zeros", "int64", trainable=False, name="rows")
        self.offsets = self.add_weight((self._sizes["ids"] + 1,), "zeros", "int64", trainable=False, name="offsets")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        unique_ids, inverse = tf.unique(tf.reshape(inputs, [-1]))
        ranges = tf.ragged.range(
            tf.gather(self.offsets.value, unique_ids), tf.gather(self.offsets.value, unique_ids + 1)
        )
        rows = tf.gather(self.embeddings.value, tf.gather(self.row_indices.value, ranges.values))
        row_counts = tf.cast(ranges.row_lengths(), "float32")[:, None]
        means = _compute_straight_through_mean(tf.math.segment_sum(rows, ranges.value_rowids()), row_counts)
        return tf.gather(means, tf.reshape(inverse, tf.shape(inputs)))

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), **self._sizes}


@keras.saving.register_keras_serializable("kw2v")
class ContextMean(keras.layers.Layer):
    """CBOW pooling: the mean of a block's context vectors, without padding."""

    def call(self, vectors: tf.Tensor, contexts: tf.Tensor) -> tf.Tensor:
        mask = tf.cast(tf.not_equal(contexts, PAD_ID), vectors.dtype)[..., None]
        total = tf.reduce_sum(vectors * mask, 1, keepdims=True)
        return _compute_straight_through_mean(total, tf.reduce_sum(mask, 1, keepdims=True))


def _connect_layers(
    center_layer: keras.layers.Embedding, context_layer: keras.layers.Embedding, cbow: bool = False
) -> keras.Model:
    """Map center ids (B, N) and context ids (B, K) to the probability of each of their couples (B, N × K)."""
    centers = keras.Input((None,), dtype="int32", name="centers")
    contexts = keras.Input((None,), dtype="int32", name="contexts")
    center_vectors = center_layer(centers)  # (B, N, D)
    context_vectors = context_layer(contexts)  # (B, K, D)
    if cbow:
        context_vectors = ContextMean(name="context_mean")(context_vectors, contexts)  # (B, 1, D)
    scores = keras.layers.Dot(axes=2, name="dot")([center_vectors, context_vectors])  # (B, N, K)
    # The sigmoid is the last layer, because cross-entropy recovers the logits only from a direct sigmoid output.
    probabilities = keras.layers.Activation("sigmoid", name="probability")(keras.layers.Flatten(name="couples")(scores))
    return keras.Model([centers, contexts], probabilities, name="word2vec")


def build_couple_model(vocabulary_size: int, dim: int = Settings.dim, *, seed: int | None = None) -> keras.Model:
    """Return the uncompiled word2vec model, σ(W1[center] · W2[context]), in stock Keras layers.

    The layers "center_table" and "context_table" have `vocabulary_size` rows of `dim` values, uniform in ±1/`dim`.
    Without a `seed`, they follow `keras.utils.set_random_seed`. The inputs "centers" and "contexts" are ids of shape
    (B, 1), as `make_couple_dataset` yields them. Compile the model with "binary_crossentropy".
    """
    require_tensorflow()
    vocabulary_size = validate_number("vocabulary_size", vocabulary_size, int, 1, 2**31 - 1)
    dim = validate_setting("dim", dim)
    seeds = (None, None) if seed is None else (validate_setting("seed", seed), seed + 1)
    center_layer, context_layer = (
        keras.layers.Embedding(
            vocabulary_size, dim, keras.initializers.RandomUniform(-1 / dim, 1 / dim, layer_seed), name=name
        )
        for name, layer_seed in zip(EMBEDDING_LAYER_NAMES, seeds, strict=True)
    )
    return _connect_layers(center_layer, context_layer)


def build_model_from_embeddings(
    center_embeddings: FloatArray,
    context_embeddings: FloatArray,
    subword_indices: RaggedIndices | None = None,
    cbow: bool = False,
) -> keras.Model:
    """Return the model with these weights. Without `subword_indices` and `cbow`, it has only stock layers.

    A variable shares the memory of an aligned, writable matrix until TensorFlow first writes to it.
    """
    center_name, context_name = EMBEDDING_LAYER_NAMES
    center_layer = keras.layers.Embedding(*center_embeddings.shape, name=center_name, dtype="float32")
    if subword_indices is None:
        context_layer = keras.layers.Embedding(*context_embeddings.shape, name=context_name, dtype="float32")
    else:
        vocabulary_size = len(center_embeddings)
        index_count = len(subword_indices.indices)
        row_count, dim = context_embeddings.shape
        context_layer = SubwordEmbedding(
            vocabulary_size, index_count, input_dim=row_count, output_dim=dim, name=context_name, dtype="float32"
        )
    for layer, matrix in (center_layer, center_embeddings), (context_layer, context_embeddings):
        default_initializer = layer.embeddings_initializer
        layer.embeddings_initializer = lambda *_, matrix=matrix, **__: wrap_matrix(matrix)
        layer.build()
        layer.embeddings_initializer = default_initializer  # `get_config` cannot serialize the lambda.
    model = _connect_layers(center_layer, context_layer, cbow)
    for variable, values in zip(model.non_trainable_weights, subword_indices or (), strict=True):
        variable.assign(values)
    return model


def compile_model(
    model: keras.Model, learning_rate: float, optimizer: str | keras.optimizers.Optimizer | None = None
) -> keras.Model:
    """Compile `model` with binary cross-entropy and a copy of `optimizer`, by default SGD at `learning_rate`."""
    template = keras.optimizers.get(optimizer) if optimizer else keras.optimizers.SGD(learning_rate)
    # An optimizer instance can be built for only one model.
    model.compile(type(template).from_config(template.get_config()), "binary_crossentropy")
    model.optimizer.build(model.trainable_variables)
    return model


def get_embedding_variables(model: keras.Model) -> list[keras.Variable]:
    return [model.get_layer(name).embeddings for name in EMBEDDING_LAYER_NAMES]


def get_embedding_matrices(model: keras.Model) -> list[Float32Array]:
    """Return read-only snapshots of the center and context matrices. TensorFlow copies them only on the next write."""
    return [
        np.asarray(memoryview(tf.identity(variable.value)), np.float32) for variable in get_embedding_variables(model)
    ]
