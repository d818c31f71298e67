"""The tokenizer, phrases and subwords as TensorFlow operations, so that a SavedModel can contain them."""

import functools
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kw2v.errors import Kw2vError
from kw2v.text.phrases import PHRASE_PADDING, pack_phrase_key, select_non_overlapping
from kw2v.text.special_tokens import PAD_ID, UNKNOWN_ID
from kw2v.text.subwords import NGRAM_SIZES, WORD_END, WORD_START
from kw2v.text.tokenizer_config import RewriteStage
from kw2v.text.vocabulary import Vocabulary

_MAX_FOLDED_CODE_POINT = 0x2FFFF  # No higher code point has a case, a decomposition or a combining class.
_NO_REPLACEMENT = "AA"  # A sentinel: no character folds or decomposes to this string.
_SHAPE_ERROR = (
    "Expected one text per row, with shape (N,) or (N, 1). Join the texts of a row, or encode each column. Got"
)


class TokenTensors(NamedTuple):
    tokens: tf.Tensor  # (token_count,): the tokens of all texts, concatenated.
    row_ids: tf.Tensor  # (token_count,): the index of each token's text.
    text_count: tf.Tensor


def validate_text_shape(shape: Sequence[int | None]) -> None:
    if any(size not in (1, None) for size in shape[1:]):
        raise Kw2vError(f"{_SHAPE_ERROR} {tuple(shape)}.")


def _flatten_texts(texts: tf.Tensor) -> tf.Tensor:
    """Return `texts` as a vector. A shape that is unknown when the graph is traced is checked when it runs."""
    texts = tf.convert_to_tensor(texts, tf.string)
    if texts.shape.rank is not None:
        validate_text_shape(texts.shape.as_list())
    if texts.shape.rank == 1:
        return texts
    shape = tf.shape(texts)
    with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.equal(shape[1:], 1)), [_SHAPE_ERROR, shape])]):
        return tf.reshape(texts, [-1])


def _build_lookup_table[Key, Value](
    mapping: Mapping[Key, Value], default: Value, key_dtype: tf.DType = tf.string
) -> tf.lookup.StaticHashTable:
    """Return a table that is initialized from graph constants, and so depends on no asset file or locale."""
    # TensorFlow rejects an empty table.
    keys = tf.constant(list(mapping) if mapping else ["" if key_dtype == tf.string else -1], key_dtype)
    values = tf.constant(list(mapping.values()) or [default], tf.string if isinstance(default, str) else tf.int64)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def _is_foldable(text: str) -> bool:
    """Return whether case folding or NFKD can change or reorder a character of `text`."""
    return text.lower() != text or not unicodedata.is_normalized("NFKD", text) or any(map(unicodedata.combining, text))


@functools.cache
def _list_foldable_characters() -> list[str]:
    code_points = np.r_[:0xD800, 0xE000 : _MAX_FOLDED_CODE_POINT + 1].astype("<u4")  # Skips the surrogate range.
    characters = code_points.tobytes().decode("utf-32-le")
    blocks = (characters[start : start + 64] for start in range(0, len(characters), 64))
    return list(filter(_is_foldable, "".join(filter(_is_foldable, blocks))))


def _build_character_table(characters: Sequence[str], transform: Callable[[str], str]) -> tf.lookup.StaticHashTable:
    replacements = transform("\n".join(characters)).split("\n")
    return _build_lookup_table(dict(zip(characters, replacements, strict=True)), _NO_REPLACEMENT)


def _apply_stages(texts: tf.Tensor, stages: Iterable[RewriteStage]) -> tf.Tensor:
    for stage in stages:
        indices = tf.where(tf.strings.regex_full_match(texts, f"(?s:.*)(?:{stage.guard})(?s:.*)"))
        selected = tf.gather_nd(texts, indices)
        for pattern, replacement in stage.rewrites:
            selected = tf.strings.regex_replace(selected, pattern, replacement)
        texts = tf.tensor_scatter_nd_update(texts, indices, selected)
    return texts


def _filter_tensors(keep_mask: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
    indices = tf.where(keep_mask)[:, 0]
    return [tf.gather(tensor, indices) for tensor in tensors]


def _split_white_space(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the concatenated fields of all `texts`, and the index of each field's text."""
    fields = tf.raw_ops.StringSplitV2(input=texts, sep="")
    return fields.values, fields.indices[:, 0]


def extract_character_ngrams(tokens: tf.Tensor, sizes: Sequence[int]) -> tf.RaggedTensor:
    """Return a row of character n-grams for each of `tokens`."""
    characters = tf.strings.unicode_split(WORD_START + tokens + WORD_END, "UTF-8")
    return tf.strings.ngrams(characters, list(sizes), separator="")


class TfTokenizer(tf.Module):
    """The TensorFlow equivalent of `Vocabulary.tokenize_batch`."""

    def __init__(self, vocabulary: Vocabulary, ngrams: Sequence[str] = ()) -> None:
        super().__init__()
        config = vocabulary.tokenizer_config
        phrases = vocabulary.phrases
        self._get_config = lambda: config  # A closure, since `tf.Module` would wrap the dicts of `config` in trackers.
        characters = sorted(
            {*_list_foldable_characters(), *config.character_replacements, *config.lowercase_overrides, "ς"}
        )
        combining_classes = {
            ord(mark): unicodedata.combining(mark) for mark in filter(unicodedata.combining, characters)
        }
        self._normalized_characters = self._stop_words = self._ngram_indices = self._part_ids = None
        with tf.init_scope():
            self._token_ids = _build_lookup_table(vocabulary.token_to_id, UNKNOWN_ID)
            self._folded_characters = _build_character_table(characters, config.fold_case)
            self._combining_classes = _build_lookup_table(combining_classes, 0, tf.int64)
            if config.mode == "cased":
                self._normalized_characters = _build_character_table(characters, config.normalize_unicode)
            if config.stop_words:
                self._stop_words = _build_lookup_table(dict.fromkeys(config.stop_words, 1), 0)
            if ngrams:
                self._ngram_indices = _build_lookup_table({ngram: index for index, ngram in enumerate(ngrams)}, -1)
            if phrases:
                self._part_ids = _build_lookup_table(phrases.part_ids, 0)
                self._phrase_ranks = _build_lookup_table(phrases.key_to_rank, 0, tf.int64)
                self._phrase_names = _build_lookup_table(dict(enumerate(phrases.names, 1)), "", tf.int64)

    def clean_texts(self, texts: tf.Tensor) -> tf.Tensor:
        """Return `texts` as a vector of valid UTF-8, after the document stages."""
        valid_texts = tf.strings.unicode_transcode(_flatten_texts(texts), "UTF-8", "UTF-8")
        return _apply_stages(valid_texts, self._get_config().document_stages)

    def fold_case(self, tokens: tf.Tensor) -> tf.Tensor:
        """Equivalent to `TokenizerConfig.fold_case`. TensorFlow has no Unicode normalization operation."""
        if self._get_config().lowercase_overrides:
            return self._replace_characters(tokens, self._folded_characters)
        non_ascii_indices = tf.where(~tf.strings.regex_full_match(tokens, "[[:ascii:]]*"))
        non_ascii = self._replace_characters(tf.gather_nd(tokens, non_ascii_indices), self._folded_characters)
        return tf.tensor_scatter_nd_update(tf.strings.lower(tokens), non_ascii_indices, non_ascii)

    def _normalize_pre_tokens(self, pre_tokens: tf.Tensor) -> tf.Tensor:
        if self._normalized_characters is not None:
            return self._replace_characters(pre_tokens, self._normalized_characters)
        return pre_tokens if self._get_config().preserves_case else self.fold_case(pre_tokens)

    def _lookup_ids(self, tokens: tf.Tensor) -> tf.Tensor:
        ids = self._token_ids.lookup(tokens)
        if not self._get_config().preserves_case:
            return ids
        return tf.where(tf.equal(ids, UNKNOWN_ID), self._token_ids.lookup(self.fold_case(tokens)), ids)

    def _is_protected(self, pre_tokens: tf.Tensor) -> tf.Tensor:
        in_vocabulary = tf.not_equal(self._token_ids.lookup(pre_tokens), UNKNOWN_ID)
        return in_vocabulary if self._part_ids is None else in_vocabulary | (self._part_ids.lookup(pre_tokens) > 0)

    def _replace_characters(self, tokens: tf.Tensor, replacements: tf.lookup.StaticHashTable) -> tf.Tensor:
        row_splits, code_points = tf.raw_ops.UnicodeDecode(input=tokens, input_encoding="UTF-8")
        characters = tf.raw_ops.UnicodeEncode(
            input_values=code_points, input_splits=tf.range(tf.size(code_points, tf.int64) + 1), output_encoding="UTF-8"
        )
        replaced = replacements.lookup(characters)
        replaced = tf.where(tf.equal(replaced, _NO_REPLACEMENT), characters, replaced)
        joined = tf.strings.unsorted_segment_join(
            replaced, tf.ragged.row_splits_to_segment_ids(row_splits), tf.size(tokens)
        )
        # NFKD's canonical ordering: a stable sort of each run of combining marks by combining class.
        row_splits, code_points = tf.raw_ops.UnicodeDecode(input=joined, input_encoding="UTF-8")
        classes = self._combining_classes.lookup(tf.cast(code_points, tf.int64))
        run_ids = tf.cumsum(tf.cast(tf.equal(classes, 0), tf.int64)) + tf.ragged.row_splits_to_segment_ids(row_splits)
        order = tf.math.top_k(-(run_ids * 256 + classes), tf.size(code_points)).indices
        return tf.raw_ops.UnicodeEncode(
            input_values=tf.gather(code_points, order), input_splits=row_splits, output_encoding="UTF-8"
        )

    def _join_phrases(self, tokens: tf.Tensor, row_ids: tf.Tensor, first_ids: tf.Tensor) -> list[tf.Tensor]:
        """Equivalent to `Phrases.join_batch`. `first_ids` is the part id of each of `tokens`."""

        def pad_values(values: tf.Tensor) -> tf.Tensor:
            return tf.pad(values, [[PHRASE_PADDING, PHRASE_PADDING]])

        def shift_values(values: tf.Tensor, offset: int) -> tf.Tensor:
            return pad_values(values)[PHRASE_PADDING + offset :][: tf.size(values)]

        second_ids, third_ids = (
            shift_values(first_ids, offset) * tf.cast(tf.equal(shift_values(row_ids, offset), row_ids), tf.int64)
            for offset in (1, 2)
        )
        trigram_ranks = self._phrase_ranks.lookup(pack_phrase_key(first_ids, second_ids, third_ids)) * tf.sign(
            second_ids
        )
        ranks = tf.maximum(self._phrase_ranks.lookup(pack_phrase_key(first_ids, 0, second_ids)), trigram_ranks)
        is_trigram = trigram_ranks > 0
        is_start = select_non_overlapping(pad_values(ranks), pad_values(is_trigram))
        is_merged = shift_values(is_start, -1) | shift_values(is_start & is_trigram, -2)
        return _filter_tensors(~is_merged, tf.where(is_start, self._phrase_names.lookup(ranks), tokens), row_ids)

    def tokenize(self, texts: tf.Tensor) -> TokenTensors:
        config = self._get_config()
        texts = self.clean_texts(texts)
        pre_tokens, row_ids = _split_white_space(texts)
        unique_pre_tokens, inverse = tf.unique(pre_tokens)
        rewritten = _apply_stages(self._normalize_pre_tokens(unique_pre_tokens), config.pre_token_stages)
        if config.trim_stages:
            trimmed = _apply_stages(unique_pre_tokens, config.trim_stages)
            rewritten = tf.where(self._is_protected(trimmed), trimmed, rewritten)
        rewritten = tf.where(self._is_protected(unique_pre_tokens), unique_pre_tokens, rewritten)
        tokens, pre_token_indices = _split_white_space(tf.gather(rewritten, inverse))
        keep_mask = tf.strings.length(tokens, unit="UTF8_CHAR") <= config.max_token_length
        if self._stop_words is not None:
            keep_mask &= tf.equal(self._stop_words.lookup(self.fold_case(tokens)), 0)
        tokens, row_ids = _filter_tensors(keep_mask, tokens, tf.gather(row_ids, pre_token_indices))
        if self._part_ids is not None:
            tokens, row_ids = self._join_phrases(tokens, row_ids, self._part_ids.lookup(tokens))
        return TokenTensors(tokens, row_ids, tf.size(texts, tf.int64))

    def _embed_tokens(
        self, tokens: tf.Tensor, ids: tf.Tensor, embeddings: tf.Variable, ngram_embeddings: tf.Variable | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each token's vector, and whether it has one. An OOV token gets the mean of its n-grams' rows."""
        vectors = tf.gather(embeddings, ids)
        in_vocabulary = tf.not_equal(ids, UNKNOWN_ID)
        if self._ngram_indices is None:
            return vectors, in_vocabulary
        token_count = tf.size(tokens)
        oov_tokens, oov_indices = _filter_tensors(~in_vocabulary, tokens, tf.range(token_count))
        folded = self.fold_case(oov_tokens) if self._get_config().preserves_case else oov_tokens
        ngrams = extract_character_ngrams(folded, NGRAM_SIZES)
        rows = self._ngram_indices.lookup(ngrams.values)
        rows, segment_ids = _filter_tensors(rows >= 0, rows, tf.gather(oov_indices, ngrams.value_rowids()))
        has_ngrams = tf.math.unsorted_segment_sum(tf.ones_like(rows), segment_ids, token_count) > 0
        means = tf.math.unsorted_segment_mean(tf.gather(ngram_embeddings, rows), segment_ids, token_count)
        return tf.where(has_ngrams[:, None], means, vectors), in_vocabulary | has_ngrams

    def embed(
        self,
        token_tensors: TokenTensors,
        embeddings: tf.Variable,
        ngram_embeddings: tf.Variable | None = None,
        max_length: int | None = None,
    ) -> dict[str, tf.Tensor]:
        """Return "ids" (N, T), "embeddings" (N, T, D), "mask" (N, T) and "sentence" (N, D). T is at least 1."""
        tokens, row_ids, text_count = token_tensors
        positions = tf.range(tf.size(row_ids, tf.int64)) - tf.searchsorted(row_ids, row_ids, out_type=tf.int64)
        if max_length is not None:
            tokens, row_ids, positions = _filter_tensors(positions < max_length, tokens, row_ids, positions)
        unique_tokens, inverse = tf.unique(tokens)
        ids = tf.cast(self._lookup_ids(unique_tokens), tf.int32)
        vectors, has_vector = self._embed_tokens(unique_tokens, ids, embeddings, ngram_embeddings)
        shape = [text_count, tf.reduce_max(tf.pad(positions, [[0, 1]])) + 1]
        # (N, T): 1 + the index in `unique_tokens`, or 0 for padding.
        padded_indices = tf.ensure_shape(
            tf.scatter_nd(tf.stack([row_ids, positions], 1), inverse + 1, shape), [None, None]
        )
        pooled_indices, segment_ids = _filter_tensors(tf.gather(has_vector, inverse), inverse, row_ids)
        sentence = tf.math.unsorted_segment_mean(tf.gather(vectors, pooled_indices), segment_ids, text_count)
        dim = embeddings.shape[1]
        return {
            "ids": tf.gather(tf.pad(ids, [[1, 0]], constant_values=PAD_ID), padded_indices),
            "embeddings": tf.ensure_shape(
                tf.gather(tf.pad(vectors, [[1, 0], [0, 0]]), padded_indices), [None, None, dim]
            ),
            "mask": padded_indices > 0,
            "sentence": tf.ensure_shape(sentence, [None, dim]),
        }
