"""Word vectors as Keras layers."""

import json

import keras
import numpy as np
import tensorflow as tf

from kw2v.layers.initializers import MatrixInitializer
from kw2v.layers.keras_scope import require_tensorflow
from kw2v.layers.tensors import matrix_to_tensor
from kw2v.layers.tf_tokenizer import TfTokenizer, TokenTensors, validate_text_shape
from kw2v.settings import validate_choice, validate_number
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.storage.vocabulary import deserialize_vocabulary, serialize_vocabulary
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.vectors.word_vectors import WordVectors

type Shape = tuple[int | None, ...]
type InitializerLike = str | dict[str, object] | keras.initializers.Initializer

_MAX_CONSTANT_SIZE = 2**21  # Keras serializes a `Constant` as a JSON list, at seconds per million values.


def embedding_layer(vectors: VectorsLike, trainable: bool = False, name: str | None = None) -> keras.layers.Embedding:
    """Create a stock `Embedding` layer that holds word vectors.

    Args:
        vectors: `WordVectors`, a fitted model, or a path that `kw2v.load` opens.
        trainable: Whether training updates the vectors.
        name: The layer's name.

    Returns:
        A layer for the ids of `vectors.ids(texts)`. Padding is masked, and out-of-vocabulary words are zeros.

    Example:
        >>> vectors = WordVectors(["tea", "coffee"], [[1, 0], [0, 1]])
        >>> embedding_layer(vectors)(vectors.ids(["Coffee"], length=2)).numpy().tolist()
        [[[0.0, 1.0], [0.0, 0.0]]]
    """
    vectors = resolve_vectors(vectors)
    if vectors.matrix.size <= _MAX_CONSTANT_SIZE:
        initializer = keras.initializers.Constant(np.pad(vectors.matrix, [(FIRST_WORD_ID, 0), (0, 0)]))
    else:
        initializer = MatrixInitializer(vectors.matrix, FIRST_WORD_ID)
    layer = keras.layers.Embedding(
        vectors.vocabulary.size, vectors.dim, initializer, mask_zero=True, trainable=trainable, name=name
    )
    layer.build()
    return layer


@keras.saving.register_keras_serializable("kw2v")
class TextEncoder(keras.layers.Layer):
    """A layer that maps raw strings to word vectors. Create it with `kw2v.text_encoder`.

    Args:
        lexicon: The words, tokenizer config, phrases and n-grams, as JSON.
        dim: The number of dimensions, D.
        output: "embeddings" for masked sequences (N, T, D), or "sentence" for their means (N, D).
        length: The number of tokens to truncate each text to, or None.
        pad_to_length: Whether T is always `length`, instead of that of the batch's longest text.
        embeddings_initializer: The initializer of the words' matrix, which has a row for each id.
        ngram_initializer: The initializer of the n-grams' matrix.
        **layer_options: The arguments of `keras.layers.Layer`, such as `trainable` and `name`.
    """

    # The parameter and weight names are stored in .keras files.
    def __init__(
        self,
        lexicon: str,
        dim: int,
        output: str,
        length: int | None,
        pad_to_length: bool = False,
        embeddings_initializer: InitializerLike = "zeros",
        ngram_initializer: InitializerLike = "zeros",
        **layer_options: object,
    ) -> None:
        require_tensorflow()
        super().__init__(**layer_options)
        self._vocabulary_json = lexicon
        self._dim = dim
        self._output_name = validate_choice("output", output, ("embeddings", "sentence"))
        self._max_length = None if length is None else validate_number("length", length, int, 1, 2**31 - 1)
        self._padded_length = self._max_length if pad_to_length else None
        self._embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self._ngram_initializer = keras.initializers.get(ngram_initializer)
        serialized = json.loads(lexicon)
        vocabulary = deserialize_vocabulary(serialized)
        ngrams = serialized["ngrams"]
        self.tokenizer = TfTokenizer(vocabulary, ngrams)
        self.embeddings = self.add_weight((vocabulary.size, dim), self._embeddings_initializer, name="table")
        self.ngram_embeddings = (
            self.add_weight((len(ngrams), dim), self._ngram_initializer, name="ngram_table") if ngrams else None
        )
        self.supports_jit = False  # XLA does not support strings.
        self.built = True
        # As in `TextVectorization`, these let a list or a NumPy array of strings reach `call`.
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True

    @property
    def compute_dtype(self) -> str:
        """The input type, as in `TextVectorization`: a `Sequential` without an `Input` takes it from here."""
        return "string"

    variable_dtype = compute_dtype  # If it differed from `compute_dtype`, Keras would autocast the weights to string.

    def add_weight(
        self, shape: Shape, initializer: InitializerLike, dtype: str | None = None, **weight_options: object
    ) -> keras.Variable:
        """Create a weight whose default type is that of the dtype policy instead of `variable_dtype`."""
        return super().add_weight(shape, initializer, dtype or self.dtype_policy.variable_dtype, **weight_options)

    def set_vectors(self, vectors: WordVectors) -> None:
        """Assign the layer's weights.

        Args:
            vectors: Vectors with the layer's words, n-grams and number of dimensions.
        """
        self.embeddings.assign(matrix_to_tensor(vectors.matrix, FIRST_WORD_ID))
        if vectors.subwords and self.ngram_embeddings is not None:
            self.ngram_embeddings.assign(np.asarray(vectors.subwords.matrix))

    def embed(self, token_tensors: TokenTensors) -> dict[str, tf.Tensor]:
        """Embed texts that are already tokenized.

        Args:
            token_tensors: The result of `tokenizer.tokenize(texts)`.

        Returns:
            The tensors "ids" (N, T), "embeddings" (N, T, D), "mask" (N, T) and "sentence" (N, D).
        """
        ngram_embeddings = None if self.ngram_embeddings is None else self.ngram_embeddings.value
        return self.tokenizer.embed(token_tensors, self.embeddings.value, ngram_embeddings, self._max_length)

    def _pad_sequences(self, sequences: tf.Tensor) -> tf.Tensor:
        if self._padded_length is None or self._output_name != "embeddings":
            return sequences
        paddings = [[0, 0], [0, self._padded_length - tf.shape(sequences)[1]], [0, 0]][: sequences.shape.rank]
        return tf.ensure_shape(tf.pad(sequences, paddings), [None, self._padded_length, *sequences.shape[2:]])

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        outputs = self.embed(self.tokenizer.tokenize(texts))[self._output_name]
        return tf.cast(self._pad_sequences(outputs), self.dtype_policy.compute_dtype)

    def compute_mask(self, texts: tf.Tensor, previous_mask: tf.Tensor | None = None) -> tf.Tensor | None:
        if self._output_name != "embeddings":
            return None
        if keras.backend.is_keras_tensor(texts):
            return keras.KerasTensor((texts.shape[0], self._padded_length), "bool")
        return self._pad_sequences(self.embed(self.tokenizer.tokenize(texts))["mask"])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        validate_text_shape(input_shape)
        step_axis = (self._padded_length,) if self._output_name == "embeddings" else ()
        return input_shape[0], *step_axis, self._dim

    def compute_output_spec(self, texts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(texts.shape), self.dtype_policy.compute_dtype)

    def get_config(self) -> dict[str, object]:
        return {
            **super().get_config(),
            "lexicon": self._vocabulary_json,
            "dim": self._dim,
            "output": self._output_name,
            "length": self._max_length,
            "pad_to_length": self._padded_length is not None,
            "embeddings_initializer": keras.initializers.serialize(self._embeddings_initializer),
            "ngram_initializer": keras.initializers.serialize(self._ngram_initializer),
        }


def text_encoder(
    vectors: VectorsLike,
    trainable: bool = False,
    output: str = "embeddings",
    length: int | None = None,
    name: str | None = None,
) -> TextEncoder:
    """Create a layer that tokenizes raw strings as training did, and embeds them.

    Args:
        vectors: `WordVectors`, a fitted model, or a path that `kw2v.load` opens.
        trainable: Whether training updates the vectors.
        output: "embeddings" for masked sequences (N, T, D), or "sentence" for their means (N, D).
        length: The number of tokens to truncate or pad each text to. By default T is the batch's longest text.
        name: The layer's name.

    Returns:
        A `TextEncoder`, which takes strings of shape (N,) or (N, 1).

    Raises:
        Kw2vError: If `output` or `length` is invalid, or if Keras does not run on TensorFlow.

    Example:
        >>> encoder = text_encoder(WordVectors(["tea", "coffee"], [[1, 0], [0, 1]]), output="sentence")
        >>> encoder(["Tea or coffee?"]).numpy().tolist()
        [[0.5, 0.5]]
    """
    vectors = resolve_vectors(vectors)
    return TextEncoder(
        json.dumps(serialize_vocabulary(vectors)),
        vectors.dim,
        output,
        length,
        pad_to_length=True,
        embeddings_initializer=MatrixInitializer(vectors.matrix, FIRST_WORD_ID),
        ngram_initializer=MatrixInitializer(vectors.subwords.matrix) if vectors.subwords else "zeros",
        trainable=trainable,
        name=name,
    )
