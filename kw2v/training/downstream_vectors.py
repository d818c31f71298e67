"""The word vectors that the classifier and the forecaster start from."""

from collections.abc import Sequence

import numpy as np

import kw2v  # Its names load lazily, so TensorFlow is imported only to train.
from kw2v.arrays import to_string_array
from kw2v.corpus.builder import NoCouplesError
from kw2v.corpus.tokenize import StopWords, infer_tokenizer_config
from kw2v.errors import Kw2vError
from kw2v.pretrained.alignment import align_pretrained
from kw2v.pretrained.loading import PretrainedLike, load_pretrained
from kw2v.settings import SettingsOverrides
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.text.batch_tokenizer import get_surface_form
from kw2v.text.special_tokens import FIRST_WORD_ID, UNKNOWN_ID
from kw2v.text.token_batch import TokenBatch
from kw2v.text.vocabulary import Vocabulary
from kw2v.training.result import TrainingResult
from kw2v.vectors.word_vectors import WordVectors

RANDOM_VECTORS = "random"
_DIM = 100
_MAX_PRETRAINED_DIM = 256  # Principal components beyond the first 100 still contain sentiment information.
_MAX_PRETRAINED_ONLY_WORDS = 50_000
_MAX_SMALL_CORPUS_CHARACTERS = 5_000_000
_SMALL_CORPUS_SETTINGS: SettingsOverrides = {"subwords": True, "min_count": 2, "negatives": 5}
_LARGE_CORPUS_SETTINGS: SettingsOverrides = {"window": 5, "negatives": 5, "epochs": 3}


def select_words(vocabulary: Vocabulary, batch: TokenBatch, min_text_count: int = 2) -> list[str]:
    """Return the words that occur in at least `min_text_count` distinct texts of `batch`, most frequent first.

    The default excludes words that occur in only one text, which may be private.
    """
    tokens = batch.unique_tokens.to_pylist()
    words = [
        get_surface_form(token, vocabulary.tokenizer_config)
        if token_id == UNKNOWN_ID
        else vocabulary.words[token_id - FIRST_WORD_ID]
        for token, token_id in zip(tokens, vocabulary.get_id_list(tokens), strict=True)
    ]
    unique_words = list(dict.fromkeys(words))
    word_to_index = {word: index for index, word in enumerate(unique_words)}
    word_indices = np.array([word_to_index[word] for word in words], np.int32)[batch.indices]
    distinct_texts = {text.tobytes(): text for text in np.split(word_indices, batch.offsets[1:-1])}.values()
    text_counts = np.bincount(np.concatenate([np.unique(text) for text in distinct_texts]))
    order = np.argsort(-text_counts, kind="stable")
    return [unique_words[index] for index in order[text_counts[order] >= min_text_count]]


def create_empty_vectors(texts: Sequence[str], dim: int, tokens: str, stop_words: StopWords | None) -> WordVectors:
    """Return vectors that have no words, with the tokenizer configuration that `texts` need."""
    tokenizer_config = infer_tokenizer_config(to_string_array(texts), tokens, stop_words)
    return WordVectors(Vocabulary([], tokenizer_config), np.zeros((0, dim)))


def resolve_downstream_vectors(
    texts: Sequence[str],
    *,
    vectors: VectorsLike | None = None,
    pretrained: PretrainedLike | None = None,
    tokens: str = "words",
    stop_words: StopWords | None = None,
    seed: int = 1,
    threads: int | None = None,
    keep_all_words: bool = False,
) -> WordVectors:
    """Return `vectors`, empty vectors for "random", those of `pretrained`, or else vectors trained on `texts`.

    Unless `keep_all_words` is set, pretrained and trained vectors omit the words that occur in only one text.
    """
    if vectors is not None and not (isinstance(vectors, str) and vectors == RANDOM_VECTORS):
        if pretrained is not None or stop_words is not None or tokens != "words":
            raise Kw2vError(
                "`vectors` define the words and the tokenizer. Omit `pretrained`, `tokens` and `stop_words`."
            )
        loaded_vectors = resolve_vectors(vectors)
        # Copy only the attributes that a downstream model stores.
        return WordVectors(loaded_vectors.vocabulary, loaded_vectors.matrix, loaded_vectors.subwords)
    empty_vectors = create_empty_vectors(texts, _DIM, tokens, stop_words)
    if vectors is not None:
        return empty_vectors
    vocabulary = empty_vectors.vocabulary
    words = select_words(vocabulary, vocabulary.tokenize_batch(to_string_array(texts)), 1 if keep_all_words else 2)
    if pretrained is not None:
        embeddings = load_pretrained(pretrained)
        dim = min(_MAX_PRETRAINED_DIM, embeddings.vectors.dim)
        alignment = align_pretrained(embeddings, vocabulary.with_words(words), dim, _MAX_PRETRAINED_ONLY_WORDS)
        return WordVectors(alignment.vocabulary, alignment.vectors).subset(alignment.vectors.any(axis=1))
    is_small = sum(map(len, texts)) < _MAX_SMALL_CORPUS_CHARACTERS
    settings: SettingsOverrides = {
        **(_SMALL_CORPUS_SETTINGS if is_small else _LARGE_CORPUS_SETTINGS),
        "tokens": tokens,
        "repeatable": True,
        "seed": seed,
        "threads": threads,
    }
    try:
        couples = kw2v.make_couple_dataset(iter(texts), stop_words=stop_words, **settings)
    except NoCouplesError:  # One-word texts have no couples, but can still be classified.
        return empty_vectors
    model = kw2v.build_couple_model(couples=couples)
    trained_vectors = TrainingResult.from_keras(model, couples, kw2v.fit_couple_model(model, couples)).vectors
    return trained_vectors.subset(np.isin(trained_vectors.words, words))
