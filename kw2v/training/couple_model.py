"""The functional word2vec model: two Embedding layers, their dot product and a sigmoid."""

import random

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array, FloatArray, allocate_aligned
from kw2v.errors import Kw2vError
from kw2v.layers.keras_scope import isolate_keras
from kw2v.layers.tensors import wrap_matrix
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings, validate_number, validate_setting
from kw2v.text.special_tokens import PAD_ID
from kw2v.training.couple_dataset import CoupleDataset
from kw2v.training.initialization import initialize_randomly
from kw2v.training.placement import create_device_scope
from kw2v.vectors.couple_weights import EMBEDDING_LAYER_NAMES


def compute_straight_through_mean(total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Return `total / count` with the gradient of `total`, so that the mean moves as far as a single row would."""
    return tf.stop_gradient(total / tf.maximum(count, 1.0) - total) + total


@keras.saving.register_keras_serializable("kw2v")
class SubwordEmbedding(keras.layers.Embedding):
    """Embeds an id as the mean of its word row and its n-gram rows."""

    # `Embedding` overrides these to store only its matrix, which would lose `row_indices` and `offsets`.
    save_own_variables = keras.layers.Layer.save_own_variables
    load_own_variables = keras.layers.Layer.load_own_variables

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
        means = compute_straight_through_mean(tf.math.segment_sum(rows, ranges.value_rowids()), row_counts)
        return tf.gather(means, tf.reshape(inverse, tf.shape(inputs)))

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), **self._sizes}


@keras.saving.register_keras_serializable("kw2v")
class ContextMean(keras.layers.Layer):
    """CBOW pooling: the mean of a block's context vectors, without padding."""

    def call(self, vectors: tf.Tensor, contexts: tf.Tensor) -> tf.Tensor:
        mask = tf.cast(tf.not_equal(contexts, PAD_ID), vectors.dtype)[..., None]
        total = tf.reduce_sum(vectors * mask, 1, keepdims=True)
        return compute_straight_through_mean(total, tf.reduce_sum(mask, 1, keepdims=True))


_LAYER_TYPES = {
    "centers": [keras.layers.InputLayer],
    "contexts": [keras.layers.InputLayer],
    "center_table": [keras.layers.Embedding],
    "context_table": [keras.layers.Embedding, SubwordEmbedding],
    "dot": [keras.layers.Dot],
    "couples": [keras.layers.Flatten],
    "probability": [keras.layers.Activation],
}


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


def build_couple_model(
    vocabulary_size: int | None = None,
    dim: int | None = None,
    *,
    seed: int | None = None,
    couples: CoupleDataset | None = None,
) -> keras.Model:
    """Build the word2vec model, σ(W1[center] · W2[context]), as an uncompiled functional model.

    Its inputs "centers" (B, N) and "contexts" (B, K) are ids, and its output (B, N × K) is each couple's probability.
    The `Embedding` layers "center_table" and "context_table" start uniform in ±1 / `dim`. Train it with
    `fit_couple_model`, or compile it with "binary_crossentropy" for stock `fit`.

    Args:
        vocabulary_size: The number of ids, which is `len(couples.vocabulary)`.
        dim: The number of dimensions of a vector: by default that of `couples`, or else 100.
        seed: The seed of the initial weights: by default that of `couples`, or else from
            `keras.utils.set_random_seed`.
        couples: The result of `make_couple_dataset`, in place of `vocabulary_size`. The model then follows all its
            settings, including `subwords`, `cbow` and `device`, and starts from its `pretrained` or `continue_from`.

    Returns:
        A `keras.Model`. It has only stock layers, except with `subwords` or `cbow`.

    Raises:
        Kw2vError: If an argument is out of range, or conflicts with `couples`.

    Example:

    >>> model = build_couple_model(1000, dim=8)
    >>> model.get_layer("context_table").embeddings.shape
    TensorShape([1000, 8])
    """
    if seed is None:
        seed = couples.settings.seed if couples else random.getrandbits(32)
    if dim is None:
        dim = couples.settings.dim if couples else Settings.dim
    settings = Settings(dim=validate_setting("dim", dim), seed=validate_setting("seed", seed))
    if couples:
        if vocabulary_size not in (None, len(couples.vocabulary)) or dim != couples.settings.dim:
            raise Kw2vError("`couples` sets the model's shape. Omit `vocabulary_size`, and pass `dim` to the dataset.")
        initial_state = couples.initial_state
    else:
        vocabulary_size = validate_number("vocabulary_size", vocabulary_size, int, 1, 2**31 - 1)
        initial_state = initialize_randomly(vocabulary_size, 0, settings)
    center, context = (allocate_aligned(len(counts), settings.dim, np.float32) for counts in initial_state.prior_counts)
    initial_state.fill_matrices([center, context], settings.seed)
    if couples is None:
        return build_model_from_embeddings(center, context)
    with create_device_scope(couples.settings.step, couples.settings.device):
        return build_model_from_embeddings(center, context, couples.subwords, couples.settings.cbow)


@isolate_keras()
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
    row_count, dim = context_embeddings.shape
    center_layer = keras.layers.Embedding(len(center_embeddings), dim, name=center_name)
    if subword_indices is None:
        context_layer = keras.layers.Embedding(row_count, dim, name=context_name)
    else:
        context_layer = SubwordEmbedding(
            len(center_embeddings), len(subword_indices.indices), input_dim=row_count, output_dim=dim, name=context_name
        )
    for layer, matrix in (center_layer, center_embeddings), (context_layer, context_embeddings):
        layer.embeddings_initializer = lambda *_, matrix=matrix, **__: wrap_matrix(matrix)
        layer.build()
        layer.embeddings_initializer = keras.initializers.RandomUniform(-1 / dim, 1 / dim)  # For `get_config`.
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


def _find_unsupported_part(model: keras.Model) -> str | None:
    """Describe the part of `model` that kw2v's train step does not implement, if there is one."""
    layers = {layer.name: layer for layer in getattr(model, "layers", ())}
    if layers.keys() - {"context_mean"} != _LAYER_TYPES.keys() or not all(
        type(layers[name]) in layer_types for name, layer_types in _LAYER_TYPES.items()
    ):
        return "other layers than those of build_couple_model"
    if layers["dot"].normalize or layers["probability"].activation is not keras.activations.sigmoid:
        return "another output than the sigmoid of a dot product"
    for layer in map(layers.__getitem__, EMBEDDING_LAYER_NAMES):
        matrix = layer.weights[0]
        if layer.lora_enabled or not matrix.trainable or matrix.regularizer or matrix.constraint:
            return f"LoRA, frozen weights, a regularizer or a constraint in {layer.name}"
    if model.compiled:
        config = model.get_compile_config()
        default_loss = keras.saving.serialize_keras_object(keras.losses.BinaryCrossentropy())
        if config["loss"] not in ("binary_crossentropy", default_loss) or config["loss_weights"]:
            return "another loss than binary cross-entropy"
        if config["metrics"] or config["weighted_metrics"]:
            return "metrics"
    return None


def validate_couple_model(model: keras.Model, couples: CoupleDataset) -> int:
    """Return the dimensions of `model`. Raise `Kw2vError` unless kw2v's train step can train it on `couples`."""
    if not isinstance(couples, CoupleDataset):
        raise Kw2vError(f"`couples` must be the result of make_couple_dataset, got a {type(couples).__name__}.")
    if unsupported_part := _find_unsupported_part(model):
        raise Kw2vError(
            f"fit_couple_model cannot train a model with {unsupported_part}. "
            "Compile it, and use Keras's stock model.fit(couples.dataset)."
        )
    shapes = [tuple(variable.shape) for variable in get_embedding_variables(model)]
    # The model may choose `dim`, unless the dataset was given one or has initial rows.
    is_dim_free = couples.settings.dim == Settings.dim and couples.is_new_word is None
    dim = shapes[0][1] if is_dim_free else couples.settings.dim
    expected_shapes = [(len(couples.vocabulary), dim), (len(couples.vocabulary) + len(couples.ngrams), dim)]
    is_cbow = any(isinstance(layer, ContextMean) for layer in model.layers)
    if (shapes, is_cbow) != (expected_shapes, couples.settings.cbow):
        raise Kw2vError(
            f"Expected a model with matrices of shapes {expected_shapes} and `cbow={couples.settings.cbow}`, got "
            f"{shapes} and `cbow={is_cbow}`. Build it with build_couple_model(couples=couples)."
        )
    prior = couples.initial_state.priors[1]
    if len(prior) and np.abs(get_embedding_matrices(model)[1]).max() <= np.float32(1 / dim) < np.abs(prior).max():
        raise Kw2vError(
            "The model has only its random initial weights, not those of `pretrained` or `continue_from`. "
            "Build it with build_couple_model(couples=couples)."
        )
    return int(dim)


def get_embedding_variables(model: keras.Model) -> list[keras.Variable]:
    return [model.get_layer(name).embeddings for name in EMBEDDING_LAYER_NAMES]


def get_embedding_matrices(model: keras.Model) -> list[Float32Array]:
    """Return read-only snapshots of the center and context matrices. TensorFlow copies them only on the next write."""
    return [
        np.asarray(memoryview(tf.identity(variable.value)), np.float32) for variable in get_embedding_variables(model)
    ]
