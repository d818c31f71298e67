"""The classifier in Keras: the sequence network that is trained, and the whole model from strings to probabilities.

`model.keras` locates weights by layer class and order, so neither may change.
"""

import json
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from kw2v.files.writing.atomic_write import DirectoryOutput
from kw2v.layers.encoder import TextEncoder
from kw2v.layers.keras_scope import isolate_keras
from kw2v.layers.recurrent import apply_dense_stack, build_recurrent_layer
from kw2v.layers.saved_model import save_serving_function
from kw2v.sentiment.config import ClassifierConfig
from kw2v.sentiment.data.labels import LABEL_SEPARATOR
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.settings import UNIT_COUNT
from kw2v.sentiment.tf_ngram_features import compute_ngram_scores
from kw2v.storage.vocabulary import serialize_vocabulary
from kw2v.text.special_tokens import PAD_ID

_KERNEL_WIDTH = 3
# The dropout rates of words, vector components and Dense layers. Convolutions use lower rates: they train fewer steps.
_RECURRENT_DROPOUT_RATES = (0.2, 0.35, 0.3)
_CONVOLUTION_DROPOUT_RATES = (0.1, 0.2, 0.2)


@keras.saving.register_keras_serializable("kw2v")
class LearnedEmbedding(keras.layers.Layer):
    """Adds a trainable offset to a token's fixed vector. `ids` is the vocabulary size, and `rows` counts the offsets.

    Only the training texts' words have an offset, so a step's cost is independent of the vocabulary's size.
    """

    def __init__(self, ids: int, rows: int, dim: int, **layer_options: Any) -> None:
        super().__init__(**layer_options)
        self._sizes = {"ids": ids, "rows": rows, "dim": dim}
        self.indices = self.add_weight((ids,), "zeros", "int64", trainable=False, name="indices")  # 0 means no row.
        self.embeddings = self.add_weight((1 + rows, dim), "zeros", name="table")
        self.built = True

    def call(self, vectors: tf.Tensor, token_ids: tf.Tensor) -> tf.Tensor:
        if not self._sizes["rows"]:
            return vectors
        # Gather each row once. A multithreaded update of duplicate indices would not be deterministic.
        unique_indices, inverse = tf.unique(tf.reshape(tf.gather(self.indices.value, token_ids), [-1]))
        rows = tf.gather(self.embeddings.value, unique_indices) * tf.cast(unique_indices > 0, vectors.dtype)[:, None]
        return vectors + tf.reshape(tf.gather(rows, inverse), tf.shape(vectors))

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), **self._sizes}


def _pool_states(states: keras.KerasTensor, mask: keras.KerasTensor) -> keras.KerasTensor:
    """Concatenate each text's maximum and mean state. States exceed -1, so padding at -1 is never the maximum."""
    sums = keras.ops.sum(states * mask, axis=1)
    maxima = keras.ops.max((states + 1) * mask, axis=1) - 1
    return keras.ops.concatenate([maxima, sums / keras.ops.maximum(keras.ops.sum(mask, axis=1), 1)], axis=1)


def build_sequence_network(config: ClassifierConfig) -> keras.Model:
    """Build the model from fixed vectors (N, T, D) and their ids (N, T) to logits."""
    vectors = keras.Input((None, config.dim), name="vectors")
    token_ids = keras.Input((None,), dtype="int32", name="ids")
    rates = _CONVOLUTION_DROPOUT_RATES if config.filter_counts else _RECURRENT_DROPOUT_RATES
    word_dropout, vector_dropout, dense_dropout = rates
    mask = keras.ops.not_equal(token_ids, PAD_ID)
    float_mask = keras.ops.expand_dims(keras.ops.cast(mask, "float32"), -1)
    row_count = config.learned_row_count
    learned_embedding = LearnedEmbedding(
        config.vocabulary_size, row_count, config.dim, name="learned", trainable=row_count > 0
    )
    sequence = learned_embedding(vectors, token_ids)
    sequence = keras.layers.Dropout(word_dropout, noise_shape=(None, None, 1), name="word_dropout")(sequence)
    if config.architecture == "bow":  # Summing embeddings equals a Dense layer (V, D) applied to word counts (N, V).
        features = keras.ops.relu(keras.ops.sum(sequence * float_mask, axis=1))
    else:
        sequence = keras.layers.SpatialDropout1D(vector_dropout, name="vector_dropout")(sequence)
        if config.filter_counts:
            for number, filter_count in enumerate(config.filter_counts, 1):
                convolution = keras.layers.Conv1D(
                    filter_count, _KERNEL_WIDTH, padding="same", activation="relu", name=f"convolution_{number}"
                )
                sequence = convolution(sequence * float_mask)  # The mask zeroes padding, as padding="same" does.
            features = _pool_states(sequence, float_mask)
        elif config.architecture == "combined":
            states = build_recurrent_layer("lstm", UNIT_COUNT, bidirectional=True)(sequence, mask=mask)
            features = _pool_states(states, float_mask)
        else:
            features = build_recurrent_layer(config.architecture, UNIT_COUNT)(sequence, mask=mask)
    logits = apply_dense_stack(
        features, config.dense_sizes, config.class_count, dense_dropout, is_multi_label=config.is_multi_label
    )
    return keras.Model([vectors, token_ids], logits, name="sequence_network")


@keras.saving.register_keras_serializable("kw2v")
class TextFeatures(TextEncoder):
    """Tokenizes once, and returns the vectors (N, T, D), the ids (N, T) and the linear members' scores (N, classes).

    The parameters are stored config keys: `kinds` counts the n-gram feature groups, and each has `buckets` columns.
    """

    def __init__(
        self,
        classes: int,
        kinds: int,
        buckets: int,
        is_rolling: bool = False,
        has_embedding_head: bool = False,
        **encoder_options: Any,
    ) -> None:
        super().__init__(**encoder_options)
        self._linear_config = {
            "classes": classes,
            "kinds": kinds,
            "buckets": buckets,
            "is_rolling": is_rolling,
            "has_embedding_head": has_embedding_head,
        }
        self.ngram_weights = self.add_weight((kinds, buckets), "zeros", name="ngram_weights")
        self.ngram_kernel = self.add_weight((kinds * buckets, classes), "zeros", name="ngram_kernel")
        self.bias = self.add_weight((classes,), "zeros", name="bias")
        if has_embedding_head:
            vocabulary_size, dim = self.embeddings.shape
            self.word_weights = self.add_weight((vocabulary_size,), "zeros", name="word_weights")
            self.embedding_mean = self.add_weight((dim,), "zeros", name="embedding_mean")
            self.embedding_kernel = self.add_weight((dim, classes), "zeros", name="embedding_kernel")

    def call(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        token_tensors = self.tokenizer.tokenize(texts)
        encoded = self.embed(token_tensors)
        scores = tf.zeros((token_tensors.text_count, self._linear_config["classes"])) + self.bias.value
        if self._linear_config["kinds"]:
            scores += compute_ngram_scores(
                self.tokenizer,
                texts,
                token_tensors,
                self.ngram_weights.value,
                self.ngram_kernel.value,
                bool(self._linear_config["is_rolling"]),
            )
        if self._linear_config["has_embedding_head"]:
            token_weights = tf.gather(self.word_weights.value, encoded["ids"])
            sums = tf.einsum("nt,ntd->nd", token_weights, encoded["embeddings"])
            centered = tf.math.l2_normalize(sums, axis=1) - self.embedding_mean.value
            scores += tf.math.l2_normalize(centered, axis=1) @ self.embedding_kernel.value
        return encoded["embeddings"], encoded["ids"], scores

    def compute_mask(self, texts: tf.Tensor, previous_mask: tf.Tensor | None = None) -> None:
        """Return None: the sequence network computes its mask from the token ids."""

    def compute_output_spec(self, texts: keras.KerasTensor) -> tuple[keras.KerasTensor, ...]:
        batch_size = texts.shape[0]
        return (
            keras.KerasTensor((batch_size, None, self.embeddings.shape[1])),
            keras.KerasTensor((batch_size, None), "int32"),
            keras.KerasTensor((batch_size, self._linear_config["classes"])),
        )

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), **self._linear_config}


def name_variables(layers: list[keras.Layer]) -> dict[str, keras.Variable]:
    """Return the variables of `layers` under their keys in `Predictor.weights`."""
    variables: dict[str, keras.Variable] = {}
    for layer in layers:
        if isinstance(layer, LearnedEmbedding):
            variables |= {"learned/indices": layer.indices, "learned/embeddings": layer.embeddings}
        else:
            variables |= {f"{layer.name}/{index}": variable for index, variable in enumerate(layer.weights)}
    return variables


@isolate_keras()
def build_keras_classifier(predictor: Predictor) -> keras.Model:
    """Build the Keras model from strings (N,) to probabilities (N, classes) that equals `predictor`."""
    config = predictor.metadata.config
    features = TextFeatures(
        config.class_count,
        config.feature_group_count,
        config.bucket_count,
        config.uses_rolling_hash,
        config.has_embedding_head,
        lexicon=json.dumps(serialize_vocabulary(predictor.vectors)),
        dim=config.dim,
        output="embeddings",
        length=config.max_tokens,
        trainable=False,
        name="features",
    )
    features.set_vectors(predictor.vectors)
    variables = {variable.name: variable for variable in features.weights if variable.name in predictor.weights}
    texts = keras.Input((), dtype="string", name="texts")
    vectors, token_ids, scores = features(texts)
    if config.has_network:
        network = build_sequence_network(config)
        ensemble_layer = keras.layers.Dense(config.class_count, use_bias=False, trainable=False, name="blend")
        scores = keras.layers.Add(name="sum")([ensemble_layer(network([vectors, token_ids])), scores])
        variables |= name_variables([*network.layers, ensemble_layer])
    for name, variable in variables.items():
        variable.assign(predictor.weights[name])
    activation = keras.layers.Activation("sigmoid" if config.is_multi_label else "softmax", name="probabilities")
    return keras.Model(texts, activation(scores), name="classifier")


@isolate_keras()
def export_keras_files(predictor: Predictor, output: DirectoryOutput, keras_path: Path) -> None:
    """Write `model.keras` and a SavedModel that needs no kw2v."""
    config = predictor.metadata.config
    model = build_keras_classifier(predictor)
    model.save(keras_path)
    class_names = [str(label) for label in predictor.classes]

    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = model(tf.reshape(texts, [-1]), training=False)
        class_ids = tf.argmax(probabilities, axis=1)
        if not config.is_multi_label:
            return {"probabilities": probabilities, "label": tf.gather(class_names, class_ids)}
        top_class_bonus = tf.one_hot(class_ids, len(class_names), on_value=float(not config.allows_empty))
        rows, class_ids = tf.unstack(tf.where(probabilities + top_class_bonus > 0.5), axis=1)
        selected_names = tf.gather(class_names, class_ids)
        labels = tf.strings.unsorted_segment_join(selected_names, rows, tf.size(texts), LABEL_SEPARATOR)
        return {"probabilities": probabilities, "label": labels}

    tokenizer = model.get_layer("features").tokenizer
    output.add_optional_file("saved_model", lambda path: save_serving_function(serve, tokenizer, {}, path))
