"""A fitted classifier as NumPy arrays. Inference imports neither TensorFlow nor scikit-learn."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kw2v.arrays import Array, BoolArray, Float32Array, FloatArray, IntArray
from kw2v.ragged import RaggedIndices
from kw2v.sentiment.config import ClassifierMetadata
from kw2v.sentiment.data.labels import Labels, compute_probabilities, select_classes
from kw2v.sentiment.inference.attribution import find_top_attributions
from kw2v.sentiment.inference.batch_parallelism import map_batches
from kw2v.sentiment.inference.ngram_features import compute_ngram_scores, extract_ngram_features, list_character_ngrams
from kw2v.sentiment.inference.numpy_network import compute_network_scores
from kw2v.sentiment.inference.sentence_encoder import SentenceEncoder
from kw2v.sentiment.inference.tokens import TokenizedTexts, slice_texts, tokenize_with_ids
from kw2v.settings import resolve_thread_count
from kw2v.text.special_tokens import FIRST_WORD_ID, UNKNOWN_ID
from kw2v.text.subwords import NGRAM_SIZES
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

_CHARACTERS_PER_BATCH = 2**19
_MAX_SERIAL_TOKENS = 100  # Up to this count, a loop is faster than Arrow's search of the subword n-grams.
_WORD_VECTOR_SCALE = 0.7  # The norm of the word vector part, when concatenated with a sentence embedding.


class Inference(NamedTuple):
    """Each field has a row for each text."""

    scores: Float32Array  # Logits (texts, classes).
    is_classifiable: BoolArray  # Whether the text has an in-vocabulary word.
    token_counts: IntArray
    training_token_counts: IntArray  # The number of tokens that occur in several training texts.


@dataclass
class Predictor:
    """A text's logits are the sum of the members' scores. `weights` holds:

    - `bias`, which includes any `class_offsets`;
    - for n-grams, `ngram_weights` and `ngram_kernel`;
    - for the embedding head, `word_weights`, `embedding_mean` and `embedding_kernel`;
    - for the network, `learned/indices`, `learned/embeddings`, and the weights of its stock layers.
    """

    classes: Array
    metadata: ClassifierMetadata
    vectors: WordVectors
    weights: dict[str, Array]
    sentence_encoder: SentenceEncoder | None = None

    @functools.cached_property
    def _subword_to_index(self) -> dict[str, int]:
        ngrams = self.vectors.subwords.ngrams.to_pylist() if self.vectors.subwords else []
        return {ngram: index for index, ngram in enumerate(ngrams)}

    def embed_tokens(self, tokens: TokenizedTexts) -> Float32Array:
        """Return the fixed vector of each of `tokens.unique_tokens`."""
        vectors = self.vectors
        is_oov = tokens.unique_ids == UNKNOWN_ID
        matrix = np.zeros((len(is_oov), vectors.dim), np.float32)
        matrix[~is_oov] = vectors.matrix[tokens.unique_ids[~is_oov] - FIRST_WORD_ID]
        if not vectors.subwords:
            return matrix
        oov_rows = np.flatnonzero(is_oov).tolist()
        words = [vectors.vocabulary.tokenizer_config.fold_case(tokens.unique_tokens[row]) for row in oov_rows]
        if len(words) > _MAX_SERIAL_TOKENS:
            matrix[is_oov] = vectors.subwords.embed_words(words).matrix
            return matrix
        for row, word in zip(oov_rows, words, strict=True):
            ngrams = list_character_ngrams(word, NGRAM_SIZES)
            if indices := [self._subword_to_index[ngram] for ngram in ngrams if ngram in self._subword_to_index]:
                matrix[row] = vectors.subwords.matrix[indices].mean(axis=0)
        return matrix

    def embed_texts(self, texts: Sequence[str], tokens: TokenizedTexts, token_vectors: Float32Array) -> Float32Array:
        """Return each text's L2-normalized weighted sum of `token_vectors`, followed by any sentence embedding."""
        token_weights = self.weights["word_weights"][tokens.unique_ids][tokens.indices]
        sums = RaggedIndices(tokens.indices, tokens.offsets).compute_sums(token_vectors, token_weights)
        if self.sentence_encoder:
            return np.hstack([_WORD_VECTOR_SCALE * l2_normalize(sums), self.sentence_encoder.encode(texts)])
        return l2_normalize(sums)

    def _infer_batch(self, texts: Sequence[str]) -> Inference:
        config = self.metadata.config
        vocabulary = self.vectors.vocabulary
        tokens = tokenize_with_ids(vocabulary, texts)
        scores = np.tile(self.weights["bias"], (len(texts), 1))
        if config.feature_group_count:
            groups = extract_ngram_features(texts, tokens, vocabulary.tokenizer_config, config)
            scores += compute_ngram_scores(groups, self.weights["ngram_weights"], self.weights["ngram_kernel"])
        truncated = tokens.truncate(config.max_tokens)
        token_vectors = self.embed_tokens(tokens)
        if config.has_network:
            scores += compute_network_scores(truncated, token_vectors, self.weights, config)
        if config.has_embedding_head:
            centered = self.embed_texts(texts, truncated, token_vectors) - self.weights["embedding_mean"]
            scores += l2_normalize(centered) @ self.weights["embedding_kernel"]
        # With a sentence model's subword tokenizer, no word is out of vocabulary.
        in_vocabulary_counts = (
            tokens.lengths if self.sentence_encoder else tokens.count_frequent_tokens(len(vocabulary.words))
        )
        training_vocabulary = self.metadata.training_vocabulary
        word_count = training_vocabulary.word_count if training_vocabulary else len(vocabulary.words)
        return Inference(scores, in_vocabulary_counts > 0, tokens.lengths, tokens.count_frequent_tokens(word_count))

    def infer(self, texts: Sequence[str], threads: int | None = None) -> Inference:
        if not texts:
            return Inference._make(field[:0] for field in self._infer_batch([""]))
        batches = [texts[batch] for batch in slice_texts(texts, _CHARACTERS_PER_BATCH)]
        # A sentence model runs its own thread pool.
        thread_count = 1 if len(batches) == 1 or self.sentence_encoder else resolve_thread_count(threads)
        results = map_batches(self._infer_batch, batches, thread_count)
        return Inference._make(map(np.concatenate, zip(*results, strict=True)))

    def compute_probabilities(self, scores: FloatArray) -> FloatArray:
        return compute_probabilities(scores, self.metadata.config.is_multi_label)

    def select_labels(self, probabilities: FloatArray) -> Labels:
        config = self.metadata.config
        targets = select_classes(probabilities, config.is_multi_label, config.allows_empty)
        return Labels(self.classes, targets, config.is_multi_label)

    def explain(self, texts: Sequence[str], word_count: int, threads: int | None = None) -> list[list[str]]:
        return find_top_attributions(lambda variants: self.infer(variants, threads).scores, texts, word_count)
