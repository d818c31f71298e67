"""The tokenizer for batches, on Arrow compute functions, which release the GIL."""

import functools
import re
import unicodedata
from collections.abc import Callable, Container, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, to_arrow, to_numpy, to_string_array
from kw2v.text.token_batch import TokenBatch
from kw2v.text.tokenizer_config import DEFAULT_TOKENIZER_CONFIG, RewriteStage, TokenizerConfig, join_guards

_FINAL_SIGMA = re.compile(r"σ(?<=[^\W\d]σ)\b")
_WHITE_SPACE = re.compile(r"[ \t\n\v\f\r]+")


def _transform_where(texts: pa.Array, mask: pa.Array, transform: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.replace_with_mask(texts, mask, transform(texts.filter(mask))) if mask.true_count else texts


def _transform_non_ascii(tokens: pa.Array, transform: Callable[[str], str]) -> pa.Array:
    """Apply `transform` to the non-ASCII `tokens`, in one call on their newline-joined text."""

    def transform_joined(selected: pa.Array) -> pa.Array:
        return to_string_array(transform("\n".join(selected.to_pylist())).split("\n"))

    return _transform_where(tokens, pc.invert(pc.string_is_ascii(tokens)), transform_joined)


def _apply_rewrites(stage: RewriteStage, texts: pa.Array) -> pa.Array:
    for pattern, replacement in stage.rewrites:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def apply_stages(texts: pa.Array, stages: Sequence[RewriteStage]) -> pa.Array:
    def rewrite_candidates(candidates: pa.Array) -> pa.Array:
        for stage in stages:
            mask = pc.match_substring_regex(candidates, stage.guard)
            candidates = _transform_where(candidates, mask, functools.partial(_apply_rewrites, stage))
        return candidates

    if not stages:
        return texts
    # Prefilter with the union of the stages' `guard` patterns, so that a text that matches none is scanned only once.
    return _transform_where(texts, pc.match_substring_regex(texts, join_guards(stages)), rewrite_candidates)


def validate_tokenizer_config(config: TokenizerConfig) -> TokenizerConfig:
    """Return `config` after compiling its patterns. The default patterns are known to be valid and are skipped."""
    default_stages = DEFAULT_TOKENIZER_CONFIG.document_stages + DEFAULT_TOKENIZER_CONFIG.pre_token_stages
    for stage in config.document_stages + config.pre_token_stages + config.trim_stages:
        if stage not in default_stages:
            pc.match_substring_regex(_apply_rewrites(stage, to_string_array([""])), stage.guard)
    return config


def _split_white_space(texts: pa.Array) -> TokenBatch:
    batch = TokenBatch.from_lists(pc.ascii_split_whitespace(texts))
    return batch.drop_tokens(to_numpy(pc.binary_length(batch.unique_tokens)) == 0)


def _compute_mask(tokens: pa.Array, predicate: Callable[[str], bool]) -> BoolArray:
    return np.fromiter(map(predicate, tokens.to_pylist()), bool, len(tokens))


def tokenize_texts(texts: pa.Array, config: TokenizerConfig, protected_tokens: Container[str] = ()) -> TokenBatch:
    """Return the normalized tokens of `texts`. A pre-token in `protected_tokens`, even trimmed, is not split."""
    batch = _split_white_space(apply_stages(texts, config.document_stages))
    pre_tokens = batch.unique_tokens  # The remaining steps run once for each unique pre-token.
    if config.lowercase_overrides:
        normalized = to_string_array(list(map(config.normalize, pre_tokens.to_pylist())))
    else:
        lowercased = pre_tokens if config.preserves_case else pc.ascii_lower(pre_tokens)
        normalized = _transform_non_ascii(lowercased, config.normalize)
    rewritten = apply_stages(normalized, config.pre_token_stages)
    if protected_tokens:
        for forms in (
            (apply_stages(pre_tokens, config.trim_stages), pre_tokens) if config.trim_stages else (pre_tokens,)
        ):
            is_protected = _compute_mask(forms, protected_tokens.__contains__).view(np.uint8)
            rewritten = pc.if_else(to_arrow(is_protected).cast(pa.bool_()), forms, rewritten)
    return batch.expand_tokens(_split_white_space(rewritten))


def normalize_token(token: str) -> str:
    """Return an element of a token list in NFC, with `_` for white space, which vector files cannot represent."""
    return unicodedata.normalize("NFC", _WHITE_SPACE.sub("_", token.strip()))


def encode_token_lists(token_lists: pa.Array) -> TokenBatch:
    """Encode pre-tokenized documents, without their blank tokens."""
    batch = TokenBatch.from_lists(token_lists)
    tokens = to_string_array(list(map(normalize_token, batch.unique_tokens.to_pylist())))
    return batch._replace(unique_tokens=tokens).drop_tokens(to_numpy(pc.binary_length(tokens)) == 0)


def tokenize_for_training(documents: pa.Array, config: TokenizerConfig) -> TokenBatch:
    """Return the surface forms of the tokens of texts or token lists. Long tokens and stop words are included."""
    if not pa.types.is_large_string(documents.type):
        return encode_token_lists(documents)
    batch = tokenize_texts(documents, config)
    surface_forms = _transform_non_ascii(batch.unique_tokens, lambda text: get_surface_form(text, config))
    return batch._replace(unique_tokens=surface_forms)


def drop_long_tokens(batch: TokenBatch, config: TokenizerConfig) -> TokenBatch:
    return batch.drop_tokens(to_numpy(pc.utf8_length(batch.unique_tokens)) > config.max_token_length)


def drop_stop_words(batch: TokenBatch, config: TokenizerConfig) -> TokenBatch:
    if not config.stop_words:
        return batch
    stop_words = set(config.stop_words)
    return batch.drop_tokens(_compute_mask(batch.unique_tokens, lambda token: config.fold_case(token) in stop_words))


def get_surface_form(token: str, config: TokenizerConfig) -> str:
    """Return a normalized token in its display form: NFC, with the Greek final sigma restored."""
    composed = unicodedata.normalize("NFC", token)
    return composed if config.preserves_case else _FINAL_SIGMA.sub("ς", composed)


def build_token_lookup(words: Sequence[str], config: TokenizerConfig, first_id: int) -> dict[str, int]:
    """Map each word, and its normalized and case-folded forms, to consecutive ids from `first_id`.

    If forms collide, an exact spelling takes precedence, and then the lower id.
    """
    descending_ids = range(first_id + len(words) - 1, first_id - 1, -1)
    lookup = dict(zip(map(config.fold_case, reversed(words)), descending_ids, strict=True))
    if config.preserves_case:
        lookup.update(zip(map(config.normalize_unicode, reversed(words)), descending_ids, strict=True))
    lookup.update(zip(reversed(words), descending_ids, strict=True))
    return lookup
