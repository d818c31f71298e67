"""Aligns pretrained embeddings with a corpus's vocabulary, and reduces them to the model's dimensions."""

from typing import NamedTuple

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, IntArray, compute_offsets, to_string_array
from kw2v.errors import Kw2vError
from kw2v.pretrained.loading import PretrainedEmbeddings
from kw2v.ragged import RaggedIndices
from kw2v.storage.schema import JsonObject, to_stored_keys
from kw2v.text.batch_tokenizer import drop_stop_words, tokenize_for_training
from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.neighbours import l2_normalize

_LANGUAGE_SAMPLE_SIZE = 500  # The number of most frequent corpus words that the language check looks up.
# English embeddings contain over 80% of those words for an English corpus, and under 30% for other languages.
_MIN_COVERAGE = 0.4
_MIN_PCA_ROWS = 5000
_PRETRAINED_ONLY_PCA_WEIGHT = 0.03


class PretrainedAlignment(NamedTuple):
    vocabulary: Vocabulary  # The corpus's words, followed by the pretrained-only words.
    vectors: Float32Array  # A unit vector for each word, or zeros if the pretrained model cannot embed it.
    in_vocabulary: BoolArray  # True if the word itself, not only its subword tokens, is in the pretrained vocabulary.
    metadata: JsonObject  # `PretrainedMetadata` and the word counts, under their stored keys.


def _select_pretrained_only_words(
    pretrained: PretrainedEmbeddings, vocabulary: Vocabulary, max_count: int
) -> list[str]:
    """Return up to `max_count` frequent pretrained words that are not in `vocabulary`, normalized by its tokenizer."""
    config = vocabulary.tokenizer_config
    candidates = pretrained.vectors.words[: 3 * max_count]
    token_lists = drop_stop_words(tokenize_for_training(to_string_array(candidates), config), config).to_lists()
    words = dict.fromkeys(
        tokens[0]
        for candidate, tokens in zip(candidates, token_lists, strict=True)
        if len(tokens) == 1 and len(tokens[0]) == len(candidate) <= config.max_token_length
    )
    return [word for word in words if word not in vocabulary.token_to_id][:max_count]


def _look_up_words(pretrained: PretrainedEmbeddings, vocabulary: Vocabulary) -> tuple[Float32Array, BoolArray]:
    """Return each word's pretrained unit vector, summed over its case variants, and the in-vocabulary mask."""
    words = vocabulary.words
    fold_case = vocabulary.tokenizer_config.fold_case
    variant_rows: dict[str, list[int]] = {fold_case(word): [] for word in words}
    for row, word in enumerate(pretrained.vectors.words):
        if (rows := variant_rows.get(fold_case(word.replace(" ", "_")))) is not None:
            rows.append(row)
    rows_by_word = [variant_rows[fold_case(word)] for word in words]
    if vocabulary.tokenizer_config.preserves_case:
        rows_by_word = [
            [row for row in rows if pretrained.vectors.words[row] == word] or rows
            for word, rows in zip(words, rows_by_word, strict=True)
        ]
    flat_rows = np.array([row for rows in rows_by_word for row in rows], np.int64)
    variants = RaggedIndices(np.arange(len(flat_rows)), compute_offsets(np.array(list(map(len, rows_by_word)))))
    # Rows are in order of frequency, so the more frequent variant gets the larger weight.
    vectors = variants.compute_sums(l2_normalize(pretrained.vectors.matrix[flat_rows]), (flat_rows + 100.0) ** -0.5)
    in_vocabulary = np.asarray(vectors.any(axis=1))
    if len(oov_rows := np.flatnonzero(~in_vocabulary)):
        oov_words = [words[row].replace("_", " ") for row in oov_rows.tolist()]
        vectors[oov_rows], in_vocabulary[oov_rows] = pretrained.embed_oov_words(oov_words)
    return l2_normalize(vectors), in_vocabulary


def _validate_language(pretrained: PretrainedEmbeddings, corpus_words: list[str], in_vocabulary: BoolArray) -> None:
    sample = corpus_words[:_LANGUAGE_SAMPLE_SIZE]
    # Ignore short words, which occur in several languages, and phrases, which pretrained vocabularies lack.
    rows = [row for row, word in enumerate(sample) if len(word) > 3 and "_" not in word]
    coverage = in_vocabulary[rows if len(rows) > len(sample) / 5 else slice(len(sample))].mean()
    if max(coverage, in_vocabulary[: len(corpus_words)].sum() / len(pretrained.vectors)) < _MIN_COVERAGE:
        raise Kw2vError(
            f"Expected {pretrained.metadata['source']} to have {_MIN_COVERAGE:.0%} of the corpus's frequent words, got "
            f"{coverage:.0%}: it seems to be of another language. Set `pretrained` to vectors of the corpus's "
            "language, such as fastText's, or omit it."
        )


def _reduce_dimensions(vectors: Float32Array, fit_rows: IntArray, corpus_word_count: int, dim: int) -> Float32Array:
    """Project `vectors` onto the first `dim` principal components of the rows `fit_rows`.

    Rows from `corpus_word_count` on are pretrained-only words. They have a small weight, so they mainly affect the
    components that a small corpus leaves undetermined.
    """
    weights = np.where(fit_rows < corpus_word_count, 1, _PRETRAINED_ONLY_PCA_WEIGHT).astype(np.float32)
    # With at most `dim` rows, centering would remove one of their independent directions.
    mean = np.average(vectors[fit_rows], 0, weights) * (len(fit_rows) > dim)
    centered = vectors[fit_rows] - mean
    components = np.linalg.eigh(((centered.T * weights) @ centered).astype(np.float64))[1][:, ::-1][:, :dim]
    # An eigenvector's sign is arbitrary. Normalize it, so that every worker computes the same projection.
    components *= np.sign(components[np.abs(components).argmax(axis=0), np.arange(dim)])
    return l2_normalize((vectors - mean) @ components.astype(np.float32)) * vectors.any(axis=1, keepdims=True)


def align_pretrained(
    pretrained: PretrainedEmbeddings, corpus_vocabulary: Vocabulary, dim: int, max_pretrained_only_words: int
) -> PretrainedAlignment:
    """Return `dim`-dimensional vectors for the corpus's words and the most frequent pretrained-only words."""
    corpus_words = corpus_vocabulary.words
    pretrained_only_words = _select_pretrained_only_words(pretrained, corpus_vocabulary, max_pretrained_only_words)
    vocabulary = corpus_vocabulary.with_words(corpus_words + pretrained_only_words)
    vectors, in_vocabulary = _look_up_words(pretrained, vocabulary)
    _validate_language(pretrained, corpus_words, in_vocabulary)
    shared_word_count = int(in_vocabulary[: len(corpus_words)].sum())
    fit_rows = np.flatnonzero(in_vocabulary)[: max(shared_word_count, _MIN_PCA_ROWS)]
    word_counts = {"shared_word_count": shared_word_count, "pretrained_only_word_count": len(pretrained_only_words)}
    metadata = to_stored_keys("PretrainedMetadata", {**pretrained.metadata, **word_counts})
    reduced_vectors = _reduce_dimensions(vectors, fit_rows, len(corpus_words), dim)
    return PretrainedAlignment(vocabulary, reduced_vectors, in_vocabulary, metadata)
