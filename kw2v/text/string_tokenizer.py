"""The tokenizer for one string, on RE2. Arrow compiles its patterns at each call, which dominates a query's time."""

import functools
import re
from collections.abc import Callable, Container

import re2

from kw2v.text.tokenizer_config import RewriteStage, TokenizerConfig, join_guards

_PRE_TOKEN_CACHE_SIZE = 2**18


@functools.cache
def _make_replacer(replacement: str) -> Callable[[re.Match[bytes]], bytes]:
    parts = re.split(rb"\\(\d)", replacement.encode())  # Literal bytes alternate with backreference numbers.
    return lambda match: b"".join(match.group(int(part)) if index % 2 else part for index, part in enumerate(parts))


@functools.lru_cache(maxsize=32)
def _make_rewriter(stages: tuple[RewriteStage, ...]) -> Callable[[bytes], bytes]:
    """Return a function that applies `stages`. Each pattern is compiled on first use."""
    compile_pattern = functools.cache(lambda pattern: re2.compile(pattern.encode()))
    any_guard = compile_pattern(join_guards(stages))

    def rewrite_text(text: bytes) -> bytes:
        if text.isalpha() or not any_guard.search(text):  # No stage changes a string of ASCII letters.
            return text
        for stage in stages:
            if compile_pattern(stage.guard).search(text):
                for pattern, replacement in stage.rewrites:
                    text = compile_pattern(pattern).sub(_make_replacer(replacement), text)
        return text

    return rewrite_text


class StringTokenizer:
    """Equivalent to `tokenize_texts`, `drop_long_tokens` and `drop_stop_words`, then `postprocess` on each token."""

    def __init__(
        self, config: TokenizerConfig, protected_tokens: Container[str] = (), postprocess: Callable[[str], str] = str
    ) -> None:
        self._config = config
        self._protected_tokens = protected_tokens
        self._postprocess = postprocess
        self._stop_words = set(config.stop_words)
        self._rewrite_document, self._rewrite_pre_token, self._trim_pre_token = map(
            _make_rewriter, (config.document_stages, config.pre_token_stages, config.trim_stages)
        )
        self._split_cached = functools.lru_cache(_PRE_TOKEN_CACHE_SIZE)(self._split_pre_token)

    def _split_pre_token(self, pre_token: bytes) -> list[str]:
        config = self._config
        if pre_token.decode() in self._protected_tokens:
            rewritten = pre_token
        elif config.trim_stages and (trimmed := self._trim_pre_token(pre_token)).decode() in self._protected_tokens:
            rewritten = trimmed
        else:
            rewritten = self._rewrite_pre_token(config.normalize(pre_token.decode()).encode())
        return [
            self._postprocess(token)
            for token in map(bytes.decode, rewritten.split())
            if len(token) <= config.max_token_length
            and not (self._stop_words and config.fold_case(token) in self._stop_words)
        ]

    def __call__(self, text: str) -> list[str]:
        pre_tokens = self._rewrite_document(text.encode("utf-8", "replace")).split()
        return [token for tokens in map(self._split_cached, pre_tokens) for token in tokens]
