"""Serializes a vocabulary as JSON data: its words, tokenizer config, phrases and n-grams.

This data is stored in layer configs, SavedModel variables and `lexicon.json`. A word2vec directory uses text files.
"""

from collections.abc import Callable

from kw2v.arrays import Float32Array, IntArray, to_string_array
from kw2v.storage.schema import JsonObject, deserialize, from_stored_keys, serialize, to_stored_keys
from kw2v.text.batch_tokenizer import validate_tokenizer_config
from kw2v.text.tokenizer_config import TokenizerConfig
from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.subwords import Subwords
from kw2v.vectors.word_vectors import WordVectors

type SerializedVocabulary = JsonObject


def serialize_vocabulary(vectors: WordVectors) -> SerializedVocabulary:
    """Return the words, tokenizer config, phrases and n-grams of `vectors`."""
    values = {
        "words": vectors.words,
        "tokenizer_config": serialize(vectors.vocabulary.tokenizer_config),
        "phrases": vectors.vocabulary.phrases.phrases,
        "ngrams": vectors.subwords.ngrams.to_pylist() if vectors.subwords else [],
    }
    return to_stored_keys("SerializedVocabulary", values)


def deserialize_vocabulary(serialized: SerializedVocabulary) -> Vocabulary:
    values = from_stored_keys("SerializedVocabulary", serialized)
    tokenizer_config = validate_tokenizer_config(deserialize(TokenizerConfig, values["tokenizer_config"]))
    return Vocabulary(values["words"], tokenizer_config, values["phrases"])


def build_word_vectors(
    serialized: SerializedVocabulary,
    matrix: Float32Array,
    read_ngram_matrix: Callable[[], Float32Array],
    counts: IntArray | None = None,
) -> WordVectors:
    """Combine a vocabulary with its matrices. `read_ngram_matrix` is called only if the vocabulary has n-grams."""
    subwords = Subwords(to_string_array(serialized["ngrams"]), read_ngram_matrix()) if serialized["ngrams"] else None
    return WordVectors(deserialize_vocabulary(serialized), matrix, subwords, counts)
