"""Copies: texts that are equal after a normalization that keeps numbers, links, punctuation, tags and emoji."""

import codecs
import html
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import IntArray, to_arrow, to_numpy, to_string_array

_BYTE_LITERAL = re.compile(r"""b(['"])((?:[^\\]|\\[\\'"nrt]|\\x[0-9a-f]{2})*)\1""")
_ENTITY = re.compile(r"&#?\w+;")
_NOT_SUPERSCRIPT_OR_SUBSCRIPT = re.compile("[^²³¹\u2070-\u209f]+")  # NFKC would make 10² equal to 102.
_NEEDS_DECODING = r"""[^\x00-\x7f]|&#?\w+;|^\s*b['"]"""


def decode_text(text: str) -> str:
    """Return `text` with its byte literal and its HTML entities decoded."""
    if literal := _BYTE_LITERAL.fullmatch(text.strip()):
        text = codecs.decode(literal[2], "unicode_escape").encode("latin-1").decode(errors="backslashreplace")
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)


def _fold_text(text: str) -> str:
    text = _NOT_SUPERSCRIPT_OR_SUBSCRIPT.sub(lambda match: unicodedata.normalize("NFKC", match[0]), decode_text(text))
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def normalize_texts(texts: pa.Array) -> pa.Array:
    """Return `texts` decoded and case-folded, with single spaces and without a leading `RT @name:`."""
    needs_decoding = pc.match_substring_regex(texts, _NEEDS_DECODING)
    decoded = to_string_array(list(map(_fold_text, texts.filter(needs_decoding).to_pylist())))
    texts = pc.ascii_lower(pc.replace_with_mask(texts, needs_decoding, decoded))
    texts = pc.ascii_trim_whitespace(pc.replace_substring_regex(texts, r"\s\s+|[\t-\r]", " "))
    return pc.replace_substring_regex(texts, r"^(?:rt @[\pL\pN_]+: ?)+", "")


def assign_copy_ids(normalized_columns: Sequence[pa.Array]) -> IntArray:
    """Return ids, numbered in order of first occurrence, that are equal for rows that are equal in every column."""
    copy_ids = np.zeros(len(normalized_columns[0]), np.int64)
    for column in normalized_columns:
        keys = copy_ids * len(column) + to_numpy(pc.dictionary_encode(column).indices)
        copy_ids = to_numpy(pc.dictionary_encode(to_arrow(keys)).indices).astype(np.int64)
    return copy_ids
