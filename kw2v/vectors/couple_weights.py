"""The two embedding matrices of a couple model, from which word vectors and context predictions derive."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kw2v.arrays import Float32Array, IntArray
from kw2v.errors import Kw2vError
from kw2v.settings import validate_setting

EMBEDDING_LAYER_NAMES = ("center_table", "context_table")


class CoupleWeights(NamedTuple):
    center: Float32Array  # W1: (word count, dim)
    context: Float32Array  # W2: (word count, dim)

    def select_table(self, table: str) -> Float32Array:
        """Return the matrix that `table` names: "center", "context" or their "mean"."""
        if validate_setting("table", table) == "mean":
            return (self.center + self.context) / np.float32(2)
        return self.center if table == "center" else self.context


def compute_mean_vector(matrix: Float32Array, counts: IntArray | None) -> Float32Array:
    """Return the mean of the rows whose words occur in the corpus, or of all rows without `counts`."""
    corpus_matrix = matrix if counts is None or counts.all() else matrix[counts > 0]
    return np.asarray(corpus_matrix.mean(axis=0, dtype=np.float64), np.float32)


def _iter_embedding_layers(layer: Any) -> Iterator[Any]:
    """Yield the `Embedding` layers of a Keras model and of its nested models, without importing Keras."""
    if hasattr(layer, "input_dim") and hasattr(layer, "output_dim"):
        yield layer
    for sublayer in getattr(layer, "layers", ()):
        yield from _iter_embedding_layers(sublayer)


def read_embedding_layers(model: object, id_count: int) -> tuple[list[Float32Array], Float32Array]:
    """Return the (id_count, dim) matrices of a Keras `model`, center and context or its only one, and the n-gram rows.

    Only a `SubwordEmbedding` has n-gram rows.
    """
    layers_by_name = {layer.name: layer for layer in _iter_embedding_layers(model)}
    has_named_layers = layers_by_name.keys() >= set(EMBEDDING_LAYER_NAMES)
    layers = [layers_by_name[name] for name in (EMBEDDING_LAYER_NAMES if has_named_layers else layers_by_name)]
    if len(layers) not in (1, 2):
        raise Kw2vError(
            f"Expected a Keras model with one or two Embedding layers, got a {type(model).__name__} with "
            f"{len(layers)}. Name the two to read {' and '.join(EMBEDDING_LAYER_NAMES)}."
        )
    for layer in layers:
        # A `SubwordEmbedding` also has n-gram rows, so its id count is the config's "ids", not `input_dim`.
        if (layer_id_count := layer.get_config().get("ids", layer.input_dim)) != id_count:
            raise Kw2vError(
                f"Expected a vocabulary of {layer_id_count:,} tokens for the layer {layer.name}, got {id_count:,}. "
                "Pass the vocabulary that the model was built for, with its special tokens."
            )
    matrices = [np.asarray(layer(np.arange(id_count, dtype=np.int32)), np.float32) for layer in layers]
    return matrices, np.asarray(layers[-1].embeddings[id_count:], np.float32)
