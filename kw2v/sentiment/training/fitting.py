"""Fitting a classifier: its vocabulary, the ensemble's members, and the member weights."""

import dataclasses
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from kw2v.arrays import Float32Array, FloatArray, IntArray, to_string_array
from kw2v.sentiment.config import ClassifierConfig, ClassifierMetadata, TrainingVocabulary
from kw2v.sentiment.data.splits import assign_folds
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.batch_parallelism import limit_blas_threads
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.sentence_encoder import SentenceEncoder
from kw2v.sentiment.members.linear import LinearFit
from kw2v.sentiment.members.ngrams import NgramMember
from kw2v.sentiment.settings import MIN_LONG_TEXT_TOKENS, SentimentSettings
from kw2v.sentiment.training.class_weights import ClassWeight, compute_class_offsets, fit_size_offsets
from kw2v.sentiment.training.ensemble import (
    EMBEDDINGS,
    NETWORK,
    PROPAGATION,
    assign_linear_weights,
    compute_out_of_fold_scores,
    create_linear_members,
    fit_member_weights,
)
from kw2v.settings import resolve_thread_count
from kw2v.text.special_tokens import FIRST_WORD_ID, UNKNOWN_ID
from kw2v.training.downstream_vectors import select_words
from kw2v.training.keras_types import Callbacks
from kw2v.vectors.subwords import Subwords
from kw2v.vectors.word_vectors import WordVectors

# These were chosen by validation inside the training texts of the data sets in docs/benchmarks.md.
_FILTER_COUNTS = (96, 96)
_LONG_TEXT_FILTER_COUNTS = (64,)
_VECTOR_RMS = 0.5  # The root mean square of the fixed vectors' components, whatever their source.

_MIN_NETWORK_TEXTS = 1000  # With fewer, "combined" has no network, and every text is cross-validated.
_MIN_TEXTS_PER_CLASS = 20  # With fewer, a network has too few texts for a validation split.
_FOLD_COUNT = 5
_NETWORK_FOLD_COUNT = 10  # The network is trained once, without fold 0.
_CROSS_VALIDATION_TEXTS = 2000  # With a network, only enough folds to cover this many texts are evaluated.
_MAX_UNLABELLED_TEXTS = 20_000  # The linear members use a sample of this size. Word vectors use all texts.
_MAX_SOURCE_WORDS = 200_000  # The maximum number of words of `source_vectors` stored besides the training words.
_MIN_BUCKETS = 2**15
_MAX_NGRAM_WEIGHTS = 2**23


class Validation(NamedTuple):
    """The out-of-fold class probabilities of the labelled texts at `rows`."""

    rows: IntArray
    probabilities: FloatArray
    fold_count: int


class _StoredVocabulary(NamedTuple):
    vectors: WordVectors  # Words that occur in several training texts come first.
    training_vocabulary: TrainingVocabulary
    word_weights: Float32Array  # The square root of each id's IDF.
    token_count: int


def _build_stored_vocabulary(source_vectors: WordVectors, texts: Sequence[str], rescale: bool) -> _StoredVocabulary:
    batch = source_vectors.vocabulary.tokenize_batch(to_string_array(texts))
    training_words = select_words(source_vectors.vocabulary, batch)
    words = list(dict.fromkeys(training_words + source_vectors.words[:_MAX_SOURCE_WORDS]))
    vocabulary = source_vectors.vocabulary.with_words(words)
    matrix, has_vector = source_vectors.embed_tokens(words)
    used_vectors = matrix[: len(training_words)][has_vector[: len(training_words)]]
    scale = np.float32(_VECTOR_RMS / np.sqrt(np.mean(used_vectors**2)) if rescale and used_vectors.any() else 1)
    subwords = source_vectors.subwords and Subwords(
        source_vectors.subwords.ngrams, scale * source_vectors.subwords.matrix
    )
    token_ids = vocabulary.get_ids(batch.unique_tokens.to_pylist())[batch.indices]
    is_training_word = (token_ids >= FIRST_WORD_ID) & (token_ids < FIRST_WORD_ID + len(training_words))
    # Token counts approximate document frequencies. Words of a single text may be private, so they are not counted.
    counts = np.bincount(token_ids[is_training_word], minlength=vocabulary.size)
    word_weights = np.sqrt(np.log1p(len(texts) / (1 + counts))).astype(np.float32)
    training_vocabulary = TrainingVocabulary(
        len(training_words), float(is_training_word.sum() / max(len(token_ids), 1))
    )
    vectors = WordVectors(vocabulary, scale * matrix, subwords)
    return _StoredVocabulary(vectors, training_vocabulary, word_weights, len(token_ids))


def _choose_config(
    settings: SentimentSettings, data: TrainingData, stored: _StoredVocabulary, has_sentence_model: bool
) -> ClassifierConfig:
    class_count = len(data.labels.classes)
    sizes = class_count, stored.vectors.vocabulary.size, stored.vectors.dim
    config = ClassifierConfig(
        settings.architecture,
        *sizes,
        learned_row_count=0,
        max_tokens=settings.max_tokens,
        feature_group_count=0,
        bucket_count=1,
        uses_rolling_hash=True,
        is_multi_label=data.labels.is_multi_label,
        allows_empty=data.labels.has_empty_rows,
    )
    if settings.architecture != "combined":
        return config
    is_long = stored.token_count > MIN_LONG_TEXT_TOKENS * len(data.all_texts)
    group_count = 1 if is_long else 3
    max_buckets = min(max(4 * stored.token_count, _MIN_BUCKETS), _MAX_NGRAM_WEIGHTS // (group_count * class_count))
    return dataclasses.replace(
        config,
        feature_group_count=group_count,
        bucket_count=2 ** (max_buckets.bit_length() - 1),
        filter_counts=_LONG_TEXT_FILTER_COUNTS if is_long else _FILTER_COUNTS,
        dense_sizes=(),  # Narrow Dense layers would be a bottleneck for many classes.
        has_network=len(data.texts) >= max(_MIN_NETWORK_TEXTS, _MIN_TEXTS_PER_CLASS * class_count),
        has_embedding_head=has_sentence_model or bool(stored.vectors.matrix.any()),
    )


def _sample_unlabelled_texts(data: TrainingData, seed: int) -> TrainingData:
    texts = [text for text in dict.fromkeys(data.unlabelled_texts) if text.strip()]
    indices = np.sort(np.random.default_rng(seed).permutation(len(texts))[:_MAX_UNLABELLED_TEXTS])
    return data._replace(unlabelled_texts=[texts[index] for index in indices])


def _assign_validation_folds(config: ClassifierConfig, data: TrainingData, cross_validate: bool, seed: int) -> IntArray:
    """Return the fold of each labelled text, or -1 if it is never held out."""
    fold_count = _NETWORK_FOLD_COUNT if config.has_network else _FOLD_COUNT
    folds = assign_folds(data.group_ids, data.labels.class_ids, fold_count, seed)
    if config.has_network:
        used_fold_count = 1
        if len(folds) < _MIN_TEXTS_PER_CLASS * config.class_count:
            used_fold_count = 0
        elif cross_validate and config.feature_group_count:
            used_fold_count = max(2, math.ceil(fold_count * _CROSS_VALIDATION_TEXTS / len(folds)))
        folds[folds >= used_fold_count] = -1
    return folds


def _skip_unweighted_members(predictor: Predictor) -> None:
    metadata = predictor.metadata
    if not metadata.member_weights.get(NETWORK):
        metadata.config = dataclasses.replace(metadata.config, has_network=False)
        predictor.weights = {name: array for name, array in predictor.weights.items() if "/" not in name}
    if not (metadata.member_weights.get(EMBEDDINGS) or metadata.member_weights.get(PROPAGATION)):
        metadata.config = dataclasses.replace(metadata.config, has_embedding_head=False)
        metadata.sentence_model = None
        predictor.sentence_encoder = None


@limit_blas_threads()
def fit_predictor(
    data: TrainingData,
    source_vectors: WordVectors,
    settings: SentimentSettings,
    *,
    class_weight: ClassWeight,
    fine_tune: bool,
    sentence_encoder: SentenceEncoder | None,
    cross_validate: bool,
    callbacks: Callbacks,
    verbose: bool,
) -> tuple[Predictor, Validation]:
    """Fit every ensemble member, and fit the member weights to their scores on held-out folds."""
    class_offsets = compute_class_offsets(class_weight, data.labels)
    stored = _build_stored_vocabulary(source_vectors, data.all_texts, rescale=True)
    config = _choose_config(settings, data, stored, sentence_encoder is not None)
    metadata = ClassifierMetadata(
        config, stored.training_vocabulary, text_columns=data.text_columns, label_column=data.label_column
    )
    weights = {"word_weights": stored.word_weights}
    predictor = Predictor(data.labels.classes, metadata, stored.vectors, weights, sentence_encoder)
    data = _sample_unlabelled_texts(data, settings.seed)
    if sentence_encoder:
        metadata.sentence_model = sentence_encoder.reference
        sentence_encoder.encode(data.all_texts, verbose, cache=True)
    folds = _assign_validation_folds(config, data, cross_validate, settings.seed)
    member_scores: dict[str, Float32Array] = {}

    def fit_linear_members() -> dict[str, LinearFit]:
        members = create_linear_members(predictor, data)
        for name, member in members.items():
            member_scores[name] = compute_out_of_fold_scores(member, data.labels, folds)
        return {name: member(np.ones(len(folds), bool)) for name, member in members.items()}

    with ThreadPoolExecutor(1) as executor:  # The linear members use the core that network training leaves idle.
        linear_fits = executor.submit(fit_linear_members)
        if resolve_thread_count(settings.threads) == 1:
            linear_fits.result()
        if config.has_network:
            from kw2v.sentiment.members.network import fit_network

            training_words = stored.vectors.words[: stored.training_vocabulary.word_count]
            oov_mask = source_vectors.vocabulary.get_ids(training_words) == UNKNOWN_ID
            network_scores = fit_network(predictor, data, folds == 0, oov_mask, fine_tune, settings, callbacks, verbose)
    fits = linear_fits.result()
    if config.has_network:
        member_scores[NETWORK] = network_scores
    rows = np.flatnonzero(folds >= 0)
    validation_scores = {name: scores[rows] for name, scores in member_scores.items()}
    metadata.member_weights = {NETWORK: 1.0}
    if fits:
        labels = data.labels.select_rows(rows)
        metadata.member_weights = fit_member_weights(validation_scores, labels, sentence_encoder is not None)
    if config.has_network:
        predictor.weights["blend/0"] *= metadata.member_weights[NETWORK]
    scores = np.sum([metadata.member_weights[name] * scores for name, scores in validation_scores.items()], axis=0)
    if class_weight == "auto" and len(rows) and not config.is_multi_label:
        class_offsets = np.maximum(class_offsets, fit_size_offsets(scores, data.sample_weights @ data.labels.targets))
    predictor.weights["class_offsets"] = class_offsets.astype(np.float32)
    assign_linear_weights(predictor, fits)
    _skip_unweighted_members(predictor)
    return predictor, Validation(rows, predictor.compute_probabilities(scores + class_offsets), int(folds.max() + 1))


@limit_blas_threads()
def refit_linear_members(predictor: Predictor, data: TrainingData) -> Predictor:
    """Return a copy of `predictor` in which only the vocabulary and the linear members are refitted on `data`."""
    stored = _build_stored_vocabulary(predictor.vectors, data.all_texts, rescale=False)
    vocabulary = stored.vectors.vocabulary
    config = dataclasses.replace(predictor.metadata.config, vocabulary_size=vocabulary.size)
    metadata = dataclasses.replace(predictor.metadata, config=config, training_vocabulary=stored.training_vocabulary)
    weights = {**predictor.weights, "word_weights": stored.word_weights}
    if config.has_network:
        previous_ids = predictor.vectors.vocabulary.get_ids(vocabulary.tokens)
        weights["learned/indices"] = weights["learned/indices"][previous_ids]
    refitted = dataclasses.replace(predictor, metadata=metadata, vectors=stored.vectors, weights=weights)
    members = create_linear_members(refitted, data)
    fits = {name: member(np.ones(len(data.texts), bool)) for name, member in members.items()}
    assign_linear_weights(refitted, fits)
    return refitted


@limit_blas_threads()
def cross_validate_ngrams(predictor: Predictor, data: TrainingData, seed: int) -> FloatArray:
    """Return the n-gram member's out-of-fold class probabilities for each labelled text."""
    folds = assign_folds(data.group_ids, data.labels.class_ids, _NETWORK_FOLD_COUNT, seed)
    scores = compute_out_of_fold_scores(NgramMember(predictor, data).fit, data.labels, folds)
    return np.where(folds[:, None] >= 0, predictor.compute_probabilities(scores), data.labels.targets)
