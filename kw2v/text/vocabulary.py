"""A model's words, and the mapping from texts to their ids."""

import functools
from collections import ChainMap
from collections.abc import Container, Iterator, Sequence
from typing import overload

import numpy as np
import pyarrow as pa

from kw2v.arrays import Int32Array, IntArray
from kw2v.errors import UnknownWordError, format_value
from kw2v.text.batch_tokenizer import (
    build_token_lookup,
    drop_long_tokens,
    drop_stop_words,
    encode_token_lists,
    normalize_token,
    tokenize_texts,
)
from kw2v.text.phrases import Phrases
from kw2v.text.special_tokens import FIRST_WORD_ID, SPECIAL_TOKENS, UNKNOWN_ID
from kw2v.text.string_tokenizer import StringTokenizer
from kw2v.text.token_batch import TokenBatch
from kw2v.text.tokenizer_config import DEFAULT_TOKENIZER_CONFIG, TokenizerConfig


class Vocabulary:
    """Tokens by id (`vocabulary[4]`) and ids by token (`vocabulary["bank"]`).

    The special tokens have the ids 0 to 3, and `words[i]` has the id `i + 4`. `len` counts both.
    """

    counts: IntArray | None = None  # The occurrences of each id. Only `make_couple_dataset` sets it.
    ngrams: Sequence[str] = ()  # The n-grams of a subword model. Only `make_couple_dataset` sets it.

    def __init__(
        self,
        words: list[str],
        tokenizer_config: TokenizerConfig = DEFAULT_TOKENIZER_CONFIG,
        phrases: Sequence[Sequence[str]] = (),
    ) -> None:
        self.words = words
        self.tokenizer_config = tokenizer_config
        self.phrases = Phrases(phrases, tokenizer_config)

    def with_words(self, words: list[str]) -> Vocabulary:
        """Return a vocabulary of `words` with the same tokenizer config and phrases."""
        vocabulary = Vocabulary(words, self.tokenizer_config)
        vocabulary.phrases = self.phrases
        return vocabulary

    def __len__(self) -> int:
        return FIRST_WORD_ID + len(self.words)

    @property
    def size(self) -> int:
        return len(self)

    @functools.cached_property
    def tokens(self) -> list[str]:
        """The token of each id."""
        return [*SPECIAL_TOKENS, *self.words]

    @functools.cached_property
    def token_to_id(self) -> dict[str, int]:
        """The id of each word, also under its normalized and case-folded forms."""
        return build_token_lookup(self.words, self.tokenizer_config, FIRST_WORD_ID)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    @overload
    def __getitem__(self, key: str) -> int: ...
    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: str | int | slice) -> int | str | list[str]:
        if not isinstance(key, str):
            return self.tokens[key]
        if key in SPECIAL_TOKENS and key not in self.token_to_id:
            return SPECIAL_TOKENS.index(key)
        if key not in self:
            raise UnknownWordError(f"{format_value(key)} is not in the vocabulary.")
        return self.get_id_list(self.tokenize_query(key))[0]

    def __contains__(self, text: str) -> bool:
        """Return whether `text` is exactly one in-vocabulary word."""
        if text in self.token_to_id:
            return True
        if text.isalpha() and text.isascii():  # No tokenizer config splits a string of ASCII letters.
            return self.tokenizer_config.fold_case(text) in self.token_to_id
        ids = self.get_id_list(self.tokenize_query(text))
        return len(ids) == 1 and ids[0] != UNKNOWN_ID

    def __repr__(self) -> str:
        return f"<Vocabulary: {FIRST_WORD_ID} special tokens and {len(self.words):,} words>"

    def __getstate__(self) -> dict[str, object]:
        """Omit the string tokenizer, whose compiled patterns cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_string_tokenizer"}

    @property
    def _protected_tokens(self) -> Container[str]:
        """In-vocabulary tokens are never split, so words from token lists and vector files can be looked up."""
        return ChainMap(self.token_to_id, self.phrases.part_ids) if self.phrases else self.token_to_id

    @functools.cached_property
    def _string_tokenizer(self) -> StringTokenizer:
        return StringTokenizer(self.tokenizer_config, self._protected_tokens)

    def tokenize_batch(self, documents: pa.Array) -> TokenBatch:
        """Tokenize an array of texts or of token lists."""
        config = self.tokenizer_config
        if pa.types.is_large_string(documents.type):
            batch = tokenize_texts(documents, config, self._protected_tokens)
        else:
            batch = encode_token_lists(documents)
        return self.phrases.join_batch(drop_stop_words(drop_long_tokens(batch, config), config))

    def tokenize(self, text: str) -> list[str]:
        """Equivalent to `tokenize_batch` for one text, with lower latency."""
        return self.phrases.join_tokens(self._string_tokenizer(text))

    def tokenize_query(self, text: str) -> list[str]:
        """Like `tokenize`, but a text that names one word is not split: "whole milk" gives `whole_milk`."""
        if text in self.token_to_id:
            return [text]
        token = normalize_token(text)
        return [token] if "_" in token and self.get_id_list([token]) != [UNKNOWN_ID] else self.tokenize(text)

    def get_id_list(self, tokens: Sequence[str]) -> list[int]:
        """Return the id of each of `tokens`, or `UNKNOWN_ID`."""
        token_to_id = self.token_to_id
        fold_case = self.tokenizer_config.fold_case
        return [token_to_id.get(token) or token_to_id.get(fold_case(token), UNKNOWN_ID) for token in tokens]

    def get_ids(self, tokens: Sequence[str]) -> Int32Array:
        return np.array(self.get_id_list(tokens), np.int32)
