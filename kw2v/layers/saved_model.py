"""Exporting word vectors as a SavedModel that takes raw strings and requires only TensorFlow."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from kw2v.layers.keras_scope import isolate_keras
from kw2v.layers.tensors import matrix_to_tensor
from kw2v.layers.tf_tokenizer import TfTokenizer
from kw2v.storage.saved_model import open_tensorflow_directory
from kw2v.storage.vocabulary import serialize_vocabulary
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.vectors.word_vectors import WordVectors

type ServingFunction = Callable[[tf.Tensor], dict[str, tf.Tensor]]


class _SerializableModule(tf.Module):
    """Overrides the variable-list properties of `tf.Module` with plain attributes, which a SavedModel stores."""

    __call__: tf.types.experimental.PolymorphicFunction
    variables: Sequence[tf.Variable] | None = None
    trainable_variables: Sequence[tf.Variable] | None = None


@isolate_keras()
def save_serving_function(
    serve: ServingFunction, tokenizer: TfTokenizer, variables: dict[str, tf.Variable], directory: Path
) -> None:
    """Save `serve`, a function of raw strings, as the endpoint "serve" and as the default signature."""
    # The endpoint is a callable module, because a bare function would not keep its variables alive in
    # `tf.saved_model.load(...).serve(...)`. TFSMLayer also reads the variable lists from it.
    endpoint = _SerializableModule()
    signature = [tf.TensorSpec(None, tf.string, "texts")]
    concrete_function = tf.function(serve, autograph=False).get_concrete_function(*signature)
    # `tf.saved_model.save` retraces the endpoint. Wrapping `concrete_function` avoids tracing `serve` a second time.
    endpoint.__call__ = tf.function(lambda texts: concrete_function(texts), signature, autograph=False)
    endpoint.tokenizer = tokenizer
    endpoint.variables = list(concrete_function.variables)
    endpoint.trainable_variables = list(concrete_function.trainable_variables)
    root = _SerializableModule()
    for name, attribute in {"serve": endpoint, **variables}.items():
        setattr(root, name, attribute)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        with open_tensorflow_directory(directory, is_output=True) as path:
            tf.saved_model.save(root, path, {"serving_default": concrete_function}, options)
    except tf.errors.OpError as error:
        raise OSError(error.message) from None


def write_saved_model(vectors: WordVectors, directory: Path) -> None:
    serialized = serialize_vocabulary(vectors)
    tokenizer = TfTokenizer(vectors.vocabulary, serialized["ngrams"])
    variables = {  # `kw2v.load` reads the variables by these names.
        "table": tf.Variable(matrix_to_tensor(vectors.matrix, FIRST_WORD_ID), name="table"),
        "lexicon": tf.Variable(json.dumps(serialized), trainable=False, name="lexicon"),
    }
    if vectors.subwords:
        variables["ngram_table"] = tf.Variable(vectors.subwords.matrix, name="ngram_table")

    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        return tokenizer.embed(tokenizer.tokenize(texts), variables["table"], variables.get("ngram_table"))

    save_serving_function(serve, tokenizer, variables, directory)
