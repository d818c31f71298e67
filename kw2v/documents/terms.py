"""Lexical terms of texts: words and character n-grams, as 64-bit hashes.

They depend on no model, so numbers and rare words are terms too. Case, accents and punctuation are ignored.
Saved topics store these hashes, so changing them changes the model format.
"""

import enum
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kw2v.arrays import Int64Array, IntArray, concatenate_ranges

type HashArray = NDArray[np.uint64]


class Script(enum.IntEnum):
    """A class of characters, by how its text divides into words."""

    SEPARATOR = 0
    SPACED = 1
    IDEOGRAPHIC = 2  # Han, kana and emoji.
    SOUTHEAST_ASIAN = 3  # Thai, Lao, Burmese and Khmer: alphabetic, without spaces between words.
    HANGUL = 4


class TermShape(NamedTuple):
    """How a run of one script's characters divides into terms. Each field has a value for each `Script`."""

    sizes: tuple[int, ...]  # Characters in a term. A shorter run is one term.
    paddings: tuple[int, ...]  # 1 includes the space at each end of the run in its terms, and 0 excludes it.


_WHOLE_RUN = 2**31
WORDS = TermShape((0, _WHOLE_RUN, 1, 3, _WHOLE_RUN), (0, 0, 0, 0, 0))
NGRAMS = TermShape((0, 4, 2, 4, 2), (0, 1, 0, 0, 0))

IDEOGRAPHIC_RANGES = "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\U00020000-\U0003ffff"
SOUTHEAST_ASIAN_RANGES = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_SCRIPT_PATTERNS = {
    Script.IDEOGRAPHIC: re.compile(f"[{IDEOGRAPHIC_RANGES}\u2600-\u27bf\U0001f300-\U0001faff]"),
    Script.SOUTHEAST_ASIAN: re.compile(f"[{SOUTHEAST_ASIAN_RANGES}]"),
    Script.HANGUL: re.compile("[\uac00-\ud7a3]"),
}
# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel points, and invisible characters. The combining marks of
# other scripts distinguish words, and are kept.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\u00ad\u200c\u200d\u2060\ufeff\ufe0f]"
)
# Letters that have no Unicode decomposition, but are typed as the ASCII letters.
_BASE_LETTERS = {"ı": "i", "ø": "o", "đ": "d", "ł": "l", "ħ": "h", "æ": "ae", "œ": "oe"}
_SPACE, _NEWLINE = ord(" "), ord("\n")
_HASH_BASE = 0x9E3779B97F4A7C15  # Odd, so it has an inverse modulo 2**64.
_HASH_BASE_INVERSE = pow(_HASH_BASE, -1, 2**64)


def fold_text(text: str, keep_accents: bool = False) -> str:
    """Return `text` without case, compatibility variants and, by default, accents."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", text).casefold()
    if not keep_accents:
        text = _IGNORED.sub("", text)
        for letter, base_letters in _BASE_LETTERS.items():
            text = text.replace(letter, base_letters)
    return unicodedata.normalize("NFC", text)


@functools.cache
def _get_script(code_point: int) -> Script:
    character = chr(code_point)
    default = Script.SPACED if unicodedata.category(character)[0] in "LNM" else Script.SEPARATOR
    return next((script for script, pattern in _SCRIPT_PATTERNS.items() if pattern.match(character)), default)


class Terms(NamedTuple):
    """Each occurrence of a term in a text."""

    line_indices: IntArray
    hashes: HashArray


class _ScriptRuns:
    """The maximal substrings of one script in a `text`."""

    def __init__(self, text: str) -> None:
        code_points = np.frombuffer(f" {text} ".encode("utf-32-le", "replace"), np.uint32)
        distinct_code_points = np.unique(code_points)
        script_table = np.zeros(distinct_code_points[-1] + 1, np.int8)
        script_table[distinct_code_points] = list(map(_get_script, distinct_code_points.tolist()))
        scripts = script_table[code_points]
        # Insert a separator between adjacent runs, so that each run has one at both ends.
        script_boundaries = np.flatnonzero((scripts[1:] != scripts[:-1]) & (scripts[1:] * scripts[:-1] > 0)) + 1
        code_points = np.insert(code_points, script_boundaries, _SPACE)
        scripts = np.insert(scripts, script_boundaries, Script.SEPARATOR)

        boundaries = np.flatnonzero(scripts[1:] != scripts[:-1]) + 1
        self._starts = boundaries[::2]
        self._stops = boundaries[1::2]
        self._scripts = scripts[self._starts]
        self._line_indices = np.searchsorted(np.flatnonzero(code_points == _NEWLINE), self._starts)

        # A polynomial rolling hash: that of a substring is a difference of two prefix sums, shifted to position 0.
        powers = np.cumprod(np.full(len(scripts), _HASH_BASE, np.uint64))
        self._inverse_powers = np.cumprod(np.full(len(scripts), _HASH_BASE_INVERSE, np.uint64))
        self._prefix_sums = np.cumulative_sum(np.where(scripts, code_points, _SPACE) * powers, include_initial=True)

    def extract_terms(self, shape: TermShape) -> Terms:
        paddings = np.take(shape.paddings, self._scripts)
        lengths = self._stops - self._starts + 2 * paddings
        sizes = np.minimum(np.take(shape.sizes, self._scripts), lengths)
        term_counts = lengths - sizes + 1
        starts: Int64Array = concatenate_ranges(self._starts - paddings, term_counts)
        stops = starts + np.repeat(sizes, term_counts)
        hashes = (self._prefix_sums[stops] - self._prefix_sums[starts]) * self._inverse_powers[starts]
        return Terms(np.repeat(self._line_indices, term_counts), hashes)


def extract_terms(text: str, shapes: Sequence[TermShape]) -> list[Terms]:
    """Return the terms of `text` for each of the `shapes`.

    A word with accents is a term both with and without them, so an exact match ranks first.
    """
    folded = fold_text(text)
    runs = _ScriptRuns(folded)
    terms = {shape: runs.extract_terms(shape) for shape in shapes}
    if WORDS in terms and (accented_text := fold_text(text, keep_accents=True)) != folded:
        accented = _ScriptRuns(accented_text).extract_terms(WORDS)
        is_new = ~np.isin(accented.hashes, terms[WORDS].hashes)
        terms[WORDS] = Terms(
            *(
                np.append(values, accented_values[is_new])
                for values, accented_values in zip(terms[WORDS], accented, strict=True)
            )
        )
    return list(terms.values())
