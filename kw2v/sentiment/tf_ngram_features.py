"""The features of ngram_features.py as TensorFlow operations, for the Keras model and the SavedModel."""

from collections.abc import Sequence

import tensorflow as tf

from kw2v.layers.tf_tokenizer import TfTokenizer, TokenTensors, extract_character_ngrams
from kw2v.sentiment.inference.ngram_features import (
    CHARACTER_NGRAM_SIZES,
    CHARACTER_REWRITES,
    HASH_MULTIPLIER,
    HASH_RANGE,
    HASH_SHIFT,
    MAX_CHARACTERS,
    STEM_LENGTH,
    STEM_PAIR_DISTANCES,
)

type _Occurrences = tuple[tf.Tensor, tf.Tensor]  # Row ids and columns.
type _FeatureGroup = tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # Row ids, columns and values.


def _to_columns(hashes: tf.Tensor, bucket_count: int) -> tf.Tensor:
    return tf.bitwise.bitwise_and(tf.bitwise.right_shift(hashes * HASH_MULTIPLIER, HASH_SHIFT), bucket_count - 1)


def _hash_pairs(
    words: tf.Tensor, row_ids: tf.Tensor, distances: Sequence[int], bucket_count: int, uses_rolling_hash: bool
) -> list[_Occurrences]:
    values = tf.strings.to_hash_bucket_fast(words, HASH_RANGE) if uses_rolling_hash else words
    occurrences = []
    for distance in distances:
        starts = tf.where(tf.equal(row_ids[:-distance], row_ids[distance:]))[:, 0]
        left = tf.gather(values, starts)
        right = tf.gather(values, starts + distance)
        if uses_rolling_hash:
            columns = _to_columns(left * HASH_MULTIPLIER + right, bucket_count)
        else:
            columns = tf.strings.to_hash_bucket_fast(left + " " + right, bucket_count)
        occurrences.append((tf.gather(row_ids, starts), columns))
    return occurrences


def _count_occurrences(occurrences: Sequence[_Occurrences], bucket_count: int) -> _FeatureGroup:
    all_keys = tf.concat([row_ids * bucket_count + columns for row_ids, columns in occurrences], 0)
    keys, _, counts = tf.unique_with_counts(all_keys)
    return (keys // bucket_count, keys % bucket_count, 1 + tf.math.log(tf.cast(counts, tf.float32)))


def _hash_character_ngrams(texts: tf.Tensor, bucket_count: int) -> _FeatureGroup:
    padding = CHARACTER_NGRAM_SIZES[-1] - 1
    offsets, code_points = tf.raw_ops.UnicodeDecode(input=" " + texts + " " * padding, input_encoding="UTF-8")
    code_points = tf.cast(code_points, tf.int64)
    row_ids = tf.ragged.row_splits_to_segment_ids(offsets)
    starts = tf.where(tf.equal(row_ids[:-padding], row_ids[padding:]))[:, 0]
    hashes = tf.gather(code_points, starts)
    columns_by_size = []
    for size in CHARACTER_NGRAM_SIZES:
        hashes = hashes * HASH_MULTIPLIER + tf.gather(code_points, starts + (size - 1))
        columns_by_size.append(_to_columns(hashes, bucket_count))
    columns = tf.concat(columns_by_size, 0)
    row_ids = tf.tile(tf.gather(row_ids, starts), [len(columns_by_size)])
    return (row_ids, columns, tf.ones_like(columns, tf.float32))


def _extract_character_group(
    tokenizer: TfTokenizer, texts: tf.Tensor, bucket_count: int, uses_rolling_hash: bool
) -> _FeatureGroup:
    texts = tokenizer.fold_case(tf.strings.substr(tokenizer.clean_texts(texts), 0, MAX_CHARACTERS, unit="UTF8_CHAR"))
    for pattern, replacement in (*CHARACTER_REWRITES, (r"^ | $", "")):
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    if uses_rolling_hash:
        return _hash_character_ngrams(texts, bucket_count)
    ngrams = extract_character_ngrams(texts, CHARACTER_NGRAM_SIZES)
    columns = tf.strings.to_hash_bucket_fast(ngrams.values, bucket_count)
    return _count_occurrences([(ngrams.value_rowids(), columns)], bucket_count)


def compute_ngram_scores(
    tokenizer: TfTokenizer,
    texts: tf.Tensor,
    token_tensors: TokenTensors,
    feature_weights: tf.Variable,
    kernel: tf.Variable,
    uses_rolling_hash: bool,
) -> tf.Tensor:
    tokens, token_row_ids, text_count = token_tensors
    group_count, bucket_count = feature_weights.shape
    unigrams = (token_row_ids, tf.strings.to_hash_bucket_fast(tokens, bucket_count))
    bigrams = _hash_pairs(tokens, token_row_ids, [1], bucket_count, uses_rolling_hash)
    groups = [_count_occurrences([unigrams, *bigrams], bucket_count)]
    if group_count > 1:
        groups.append(_extract_character_group(tokenizer, texts, bucket_count, uses_rolling_hash))
        stems = tf.strings.substr(tokens, 0, STEM_LENGTH, unit="UTF8_CHAR")
        stem_pairs = _hash_pairs(stems, token_row_ids, STEM_PAIR_DISTANCES, bucket_count, uses_rolling_hash)
        groups.append(_count_occurrences(stem_pairs, bucket_count))
    flat_weights = tf.reshape(feature_weights, [-1])
    scores = []
    for group_index, (row_ids, columns, values) in enumerate(groups):
        columns += group_index * bucket_count
        values *= tf.gather(flat_weights, columns)
        norms = tf.sqrt(tf.math.unsorted_segment_sum(values**2, row_ids, text_count))
        sums = tf.math.unsorted_segment_sum(values[:, None] * tf.gather(kernel, columns), row_ids, text_count)
        scores.append(tf.math.divide_no_nan(sums, norms[:, None]))
    return tf.add_n(scores)
