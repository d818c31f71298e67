"""The public `tokenize`, and the inference of a corpus's tokenizer config."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import overload

import pyarrow as pa

from kw2v.corpus.documents import batch_documents
from kw2v.files.cell_types import format_cell
from kw2v.files.paths import PathLike, is_path
from kw2v.files.reading.input_files import list_input_files
from kw2v.settings import validate_setting
from kw2v.text.batch_tokenizer import drop_long_tokens, get_surface_form, tokenize_for_training
from kw2v.text.string_tokenizer import StringTokenizer
from kw2v.text.tokenizer_config import LanguageTraits, TokenizerConfig, build_tokenizer_config, detect_language_traits

type StopWords = Iterable[str] | PathLike | None

_SAMPLE_DOCUMENT_COUNT = 1000
_SAMPLE_DOCUMENT_LENGTH = 500


def _read_stop_words(stop_words: StopWords) -> list[str]:
    if not is_path(stop_words):
        return [] if stop_words is None else list(map(str, stop_words))
    words: list[str] = []
    for file in list_input_files(stop_words):
        with file.open_text() as lines:
            words += (word for line in lines if not line.startswith("# ") for word in line.replace(",", " ").split())
    return words


def infer_tokenizer_config(documents: pa.Array, mode: str, stop_words: StopWords = None) -> TokenizerConfig:
    """Return the config for a corpus that begins with `documents`, which are texts or token lists."""
    if not pa.types.is_large_string(documents.type) and mode == "words":
        mode = "cased"  # Token lists preserve case, so texts that are looked up later must preserve it too.
    sample = documents[:: 1 + len(documents) // _SAMPLE_DOCUMENT_COUNT].to_pylist()
    language = detect_language_traits([format_cell(document[:_SAMPLE_DOCUMENT_LENGTH]) for document in sample])
    config = build_tokenizer_config(mode, language)
    return dataclasses.replace(
        config, stop_words=tuple(sorted(set(map(config.fold_case, _read_stop_words(stop_words)))))
    )


@functools.cache
def _get_string_tokenizer(mode: str, language: LanguageTraits) -> StringTokenizer:
    config = build_tokenizer_config(validate_setting("tokens", mode), language)
    return StringTokenizer(config, postprocess=lambda token: get_surface_form(token, config))


@overload
def tokenize(text: str, tokens: str = ...) -> list[str]: ...  # type: ignore[overload-overlap]
@overload
def tokenize(text: Iterable[object], tokens: str = ...) -> list[list[str]]: ...
def tokenize(text: Iterable[object], tokens: str = "words") -> list[str] | list[list[str]]:
    """Split texts into the tokens that training extracts from them.

    Args:
        text: A string, or an iterable of strings.
        tokens: "words" to fold case, "cased" to preserve it, or "spaces" to split only at white space.

    Returns:
        A list of tokens or, for an iterable, a list for each text.

    Raises:
        Kw2vError: If `tokens` has another value, or if a text is neither a string nor a list of tokens.

    Example:

    >>> import kw2v
    >>> kw2v.tokenize("The S&P didn't rise 3.5% in the U.S.")
    ['the', 's&p', "didn't", 'rise', '3.5%', 'in', 'the', 'u.s']
    """
    if isinstance(text, str):
        return _get_string_tokenizer(tokens, LanguageTraits() if text.isascii() else detect_language_traits([text]))(
            text
        )
    arrays = [batch.documents for batch in batch_documents(text)]
    if not arrays:
        return []
    config = infer_tokenizer_config(arrays[0], validate_setting("tokens", tokens))
    batches = (drop_long_tokens(tokenize_for_training(documents, config), config) for documents in arrays)
    return [token_list for batch in batches for token_list in batch.to_lists()]
