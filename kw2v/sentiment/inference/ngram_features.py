"""Hashed n-gram features in NumPy. tf_ngram_features.py computes the same ones from this module's constants."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import farmhash
import numpy as np
import pyarrow.compute as pc

from kw2v.arrays import Float32Array, Int64Array, IntArray, compute_offsets, to_string_array
from kw2v.ragged import RaggedIndices
from kw2v.sentiment.config import ClassifierConfig
from kw2v.sentiment.inference.tokens import TokenizedTexts
from kw2v.text.batch_tokenizer import apply_stages
from kw2v.text.subwords import WORD_END, WORD_START
from kw2v.text.tokenizer_config import TokenizerConfig

CHARACTER_GROUP = 1
CHARACTER_NGRAM_SIZES = (2, 3, 4, 5, 6)
MAX_CHARACTERS = 2000
STEM_LENGTH = 5
STEM_PAIR_DISTANCES = (1, 2, 3, 4)
# Character n-grams keep punctuation, the presence of a URL and the shape of a number.
CHARACTER_REWRITES = ((r"https?://\S+", "http"), (r"\d+", "0"), (r"\s\s+|[\t\n\f\r]", " "))
HASH_RANGE = 2**62
HASH_MULTIPLIER = 6364136223846793005  # Knuth's LCG multiplier. Products wrap around, and their high bits mix well.
HASH_SHIFT = 36


class FeatureGroup(NamedTuple):
    """A sparse (texts, buckets) matrix of log-scaled counts, or of single occurrences for rolling-hash characters."""

    columns: IntArray
    offsets: IntArray
    values: Float32Array


class _Occurrences(NamedTuple):
    row_ids: IntArray
    columns: IntArray


def _hash_strings(strings: Iterable[str], modulus: int) -> Int64Array:
    """Return the same buckets as `tf.strings.to_hash_bucket_fast(strings, modulus)`."""
    fingerprints = np.fromiter(map(farmhash.Fingerprint64, map(str.encode, strings)), np.uint64)
    return (fingerprints % np.uint64(modulus)).astype(np.int64)


def _hash_pairs(
    words: Sequence[str], tokens: TokenizedTexts, distances: Sequence[int], config: ClassifierConfig
) -> list[_Occurrences]:
    """Hash the token pairs at each of `distances`. `words` has the string to hash for each unique token."""
    row_ids = tokens.row_ids
    hashes = _hash_strings(words, HASH_RANGE)[tokens.indices]
    occurrences = []
    for distance in distances:
        starts = np.flatnonzero(row_ids[:-distance] == row_ids[distance:])
        if config.uses_rolling_hash:
            pair_hashes = (hashes[starts] * HASH_MULTIPLIER + hashes[starts + distance]) * HASH_MULTIPLIER
            columns = (pair_hashes >> HASH_SHIFT) & (config.bucket_count - 1)
        else:
            pairs = zip(tokens.indices[starts], tokens.indices[starts + distance], strict=True)
            columns = _hash_strings((f"{words[left]} {words[right]}" for left, right in pairs), config.bucket_count)
        occurrences.append(_Occurrences(row_ids[starts], columns))
    return occurrences


def _count_occurrences(occurrences: Sequence[_Occurrences], text_count: int, bucket_count: int) -> FeatureGroup:
    all_keys = np.concatenate([row_ids * bucket_count + columns for row_ids, columns in occurrences])
    keys, counts = np.unique(all_keys, return_counts=True)
    offsets = np.searchsorted(keys, np.arange(text_count + 1) * bucket_count)
    columns = keys - keys // bucket_count * bucket_count  # NumPy vectorizes integer division, but not the remainder.
    return FeatureGroup(columns.astype(np.int32), offsets, 1 + np.log(counts.astype(np.float32)))


def _normalize_characters(texts: Sequence[str], tokenizer_config: TokenizerConfig) -> list[str]:
    cleaned = apply_stages(to_string_array(texts), tokenizer_config.document_stages).to_pylist()
    normalized = to_string_array([tokenizer_config.fold_case(text[:MAX_CHARACTERS]) for text in cleaned])
    for pattern, replacement in CHARACTER_REWRITES:
        normalized = pc.replace_substring_regex(normalized, pattern, replacement)
    return [text.strip(" ") for text in normalized.to_pylist()]


def _hash_character_ngrams(texts: Sequence[str], bucket_count: int) -> FeatureGroup:
    """Hash the character n-grams of each text, padded with spaces, by a rolling hash.

    Merging duplicate n-grams would be slow, so the result has one entry for each occurrence.
    """
    padding = " " * (CHARACTER_NGRAM_SIZES[-1] - 1)
    joined = "".join(f" {text}{padding}" for text in texts) + padding
    code_points = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.int64)
    position_count = len(code_points) - len(padding)
    columns = np.empty((position_count, len(CHARACTER_NGRAM_SIZES)), np.int32)
    hashes = code_points[:position_count] * HASH_MULTIPLIER
    for index, size in enumerate(CHARACTER_NGRAM_SIZES):
        hashes += code_points[size - 1 :][:position_count]
        hashes *= HASH_MULTIPLIER
        np.right_shift(hashes, HASH_SHIFT, out=columns[:, index], casting="unsafe")
    columns &= bucket_count - 1
    offsets = compute_offsets(np.fromiter(map(len, texts), int, len(texts)) + 1 + len(padding))
    values = np.ones(columns.shape, np.float32)
    values[offsets[1:, None] - 1 - np.arange(len(padding))] = 0  # No n-gram starts in the padding.
    return FeatureGroup(columns.ravel(), offsets * columns.shape[1], values.ravel())


def list_character_ngrams(text: str, sizes: Sequence[int]) -> list[str]:
    text = WORD_START + text + WORD_END
    return [text[start : start + size] for size in sizes for start in range(len(text) - size + 1)]


def extract_ngram_features(
    texts: Sequence[str], tokens: TokenizedTexts, tokenizer_config: TokenizerConfig, config: ClassifierConfig
) -> list[FeatureGroup]:
    """Return the words and bigrams of `texts` and, with three groups, also character n-grams and pairs of stems."""
    shape = len(texts), config.bucket_count
    unigrams = _Occurrences(tokens.row_ids, _hash_strings(tokens.unique_tokens, config.bucket_count)[tokens.indices])
    words = _count_occurrences([unigrams, *_hash_pairs(tokens.unique_tokens, tokens, [1], config)], *shape)
    if config.feature_group_count == 1:
        return [words]
    normalized = _normalize_characters(texts, tokenizer_config)
    if config.uses_rolling_hash:
        characters = _hash_character_ngrams(normalized, config.bucket_count)
    else:
        hashes = (_hash_strings(list_character_ngrams(text, CHARACTER_NGRAM_SIZES), shape[1]) for text in normalized)
        occurrences = [_Occurrences(np.full(len(columns), row), columns) for row, columns in enumerate(hashes)]
        characters = _count_occurrences(occurrences, *shape)
    stems = [token[:STEM_LENGTH] for token in tokens.unique_tokens]
    return [words, characters, _count_occurrences(_hash_pairs(stems, tokens, STEM_PAIR_DISTANCES, config), *shape)]


def compute_ngram_scores(
    groups: Sequence[FeatureGroup], feature_weights: Float32Array, kernel: Float32Array
) -> Float32Array:
    """Multiply the counts by `feature_weights` (groups, buckets), L2-normalize each group, and apply `kernel`."""
    scores = np.zeros((len(groups[0].offsets) - 1, kernel.shape[1]), np.float32)
    for group, weights, group_kernel in zip(groups, feature_weights, np.split(kernel, len(groups)), strict=True):
        values = weights.take(group.columns)
        values *= group.values
        sums = RaggedIndices(group.columns, group.offsets).compute_sums(group_kernel, values)
        rows = np.flatnonzero(np.diff(group.offsets))
        norms = np.sqrt(np.add.reduceat(np.square(values, out=values), group.offsets[rows]))
        scores[rows] += sums[rows] / np.maximum(norms, 1e-30)[:, None]
    return scores
