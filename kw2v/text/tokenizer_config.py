"""The tokenizer's rules, as data that the Arrow, RE2 and TensorFlow tokenizers all apply.

1. `document_stages` rewrite each text.
2. The text is split at ASCII white space into pre-tokens, and each pre-token is normalized.
3. `pre_token_stages` rewrite each pre-token into its tokens, separated by white space.

Patterns use RE2 syntax. A model stores its config, so a change to the defaults affects only new models.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class RewriteStage(NamedTuple):
    guard: str  # The rewrites apply only to strings that contain a match of this pattern.
    rewrites: tuple[tuple[str, str], ...]  # (pattern, replacement)


@dataclass(frozen=True)
class TokenizerConfig:
    document_stages: tuple[RewriteStage, ...]
    character_replacements: dict[str, str]  # Applied before Unicode normalization.
    pre_token_stages: tuple[RewriteStage, ...]
    max_token_length: int
    mode: str = "words"  # "words" folds case, "cased" preserves it, and "spaces" leaves pre-tokens unchanged.
    lowercase_overrides: dict[str, str] = field(default_factory=dict)  # Language-specific, such as Turkish I to ı.
    trim_stages: tuple[RewriteStage, ...] = ()  # Strip punctuation from a pre-token before its vocabulary lookup.
    stop_words: tuple[str, ...] = ()  # Already passed through `fold_case`.

    @property
    def preserves_case(self) -> bool:
        return self.mode != "words"

    @functools.cached_property
    def _replacement_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.character_replacements)) or "(?!)")

    def normalize_unicode(self, text: str) -> str:
        """Apply `character_replacements` and NFKD."""
        if text.isascii():
            return text
        replaced = self._replacement_pattern.sub(lambda match: self.character_replacements[match[0]], text)
        return unicodedata.normalize("NFKD", replaced)

    def fold_case(self, text: str) -> str:
        """Return `text` normalized and in lower case, for case-insensitive comparison."""
        if text.isascii() and not self.lowercase_overrides:
            return text.lower()
        for upper, lower in self.lowercase_overrides.items():
            text = text.replace(upper, lower)
        # Map the Greek final sigma to σ, to match `TfTokenizer`, which folds each character separately.
        return self.normalize_unicode(text).lower().replace("ς", "σ")

    def normalize(self, pre_token: str) -> str:
        """Apply the normalization that `mode` selects."""
        if self.mode == "spaces":
            return pre_token
        return self.normalize_unicode(pre_token) if self.preserves_case else self.fold_case(pre_token)


def join_guards(stages: Sequence[RewriteStage]) -> str:
    """Return a pattern that matches every string that any of `stages` could rewrite."""
    return "|".join(f"(?:{stage.guard})" for stage in stages)


def _make_stage(pattern: str, replacement: str) -> RewriteStage:
    return RewriteStage(pattern, ((pattern, replacement),))


_BYTE_LITERAL_STAGE = RewriteStage(
    r"""(?s)^\s*b(?:'.*'|".*")\s*$""",
    ((r"^\s*b", ""), (r"\\\\", " "), (r"\\'|\\xe2\\x80\\x99", "'"), (r"\\[nrt]|\\x[0-9a-f]{2}", " ")),
)
_HTML_TAG = r"(?:<|&lt;)/?[a-zA-Z][a-zA-Z0-9]*(?:\s+[a-zA-Z:-]+=[^<>]*?)?\s*/?(?:>|&gt;)"
_TAG_STAGE = RewriteStage(
    r"<|&lt;|\x1b", ((r"\x1b\[[0-9;]*m", ""), (rf"{_HTML_TAG}|<!(?:--[^<>]*--|(?i:doctype)[^<>]*)>", " "))
)
# The UTF-8 bytes of ’, decoded as Windows-1252 or as Latin-1.
_MOJIBAKE_STAGE = _make_stage(r"â€™|â\x{80}\x{99}", "'")
MARKUP_STAGES = (_BYTE_LITERAL_STAGE, _TAG_STAGE, _MOJIBAKE_STAGE)

_COMBINING_MARKS = {
    "grave": "\u0300",
    "acute": "\u0301",
    "circ": "\u0302",
    "tilde": "\u0303",
    "uml": "\u0308",
    "cedil": "\u0327",
}
_ENTITY_STAGE = RewriteStage(
    r"&#?\w+;",
    (
        (r"&(?:amp;|#0*38;)+", "&"),
        (r"&(?:#0*39|#x27|#146|#8217|#x2019|apos|rsquo);", "'"),
        *((f"&([a-z]){name};", rf"\1{mark}") for name, mark in _COMBINING_MARKS.items()),
        (r"&(?:#\w+|[a-z]{2,8});", " "),
    ),
)

_MAX_TOKEN_LENGTH = 100
# Personal data is replaced by a token above `max_token_length`, which the length filter then drops and counts.
_REDACTED_TOKEN = "0" * (_MAX_TOKEN_LENGTH + 1)
_EMAIL_ADDRESS = r"[\pL\pN\pM_.%+-]+@[\pL\pN\pM-]+(?:\.[\pL\pM]{2,})+"
_UNSPACED_NUMBER = r"\d(?:\.?\d){8,}|\d{4}(?:-\d{4}){3}|\d{3}[-.)]\d{2,3}[-.]\d{4}"
_PERSONAL_DATA_STAGE = _make_stage(f"{_UNSPACED_NUMBER}|{_EMAIL_ADDRESS}", _REDACTED_TOKEN)
_GROUP_SEPARATOR = r"(?:[ \x{A0}\x{2009}\x{202F}-]| ?\(|\) ?)"
_GROUPED_DIGITS = rf"\d(?:{_GROUP_SEPARATOR}?\d){{8,}}"  # Nine or more digits, like `_UNSPACED_NUMBER`.
_PAYMENT_CARD = rf"\b(?:[3-6]\d|2[2-7])\d\d(?:{_GROUP_SEPARATOR}\d{{4}}){{3}}\b"
# A number with spaces spans several pre-tokens, so this is a document stage.
_GROUPED_NUMBER_STAGE = RewriteStage(
    _GROUPED_DIGITS,
    (
        (rf"{_PAYMENT_CARD}|\+{_GROUPED_DIGITS}|\b0\d{{1,4}} \d(?: ?\d){{6,}}", _REDACTED_TOKEN),
        # Insert a tab after a year, date, decimal or single digit, so that the next pattern skips "2010 2011 2012".
        (r"\b(?:(?:1[5-9]|20)\d\d(?:-\d\d-\d\d|\))?|\d+[.,:]\d+|\d) ", "\\0\t"),
        (rf"(^|[^\pL\pN-]){_GROUPED_DIGITS}", rf"\1 {_REDACTED_TOKEN}"),
    ),
)

# The hyphens of an identifier such as SKU-1042-A become U+00AD, at which the token stage does not split, and are
# restored afterwards. `character_replacements` has already removed every U+00AD of the input.
_PROTECT_HYPHENS_STAGE = RewriteStage(
    r"^[^\pL\pN]*(?:[a-zA-Z][a-zA-Z-]*\d[a-zA-Z\d-]*|[\da-fA-F]{8}-[\da-fA-F-]{27})(?:'s)?[^\pL\pN]*$",
    ((r"\b-\b", "\u00ad"),),
)
_RESTORE_HYPHENS_STAGE = _make_stage(r"\x{AD}", "-")
_TRIM_STAGE = _make_stage(r"""^["'(\[“‘]+|["'.,;:!?)\]”’]+$""", "")

_CJK_LETTERS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_NUMBER = r"\d+(?:[.,]\d+)*%?"
# In unsegmented Chinese and Japanese, each Han character and each run of one kana script is a token.
_CJK_TOKEN = r"\p{Han}|\p{Hiragana}[\p{Hiragana}\pMー]*|\p{Katakana}[\p{Katakana}\pMー]*"
_EMOJI = r"[\x{2600}-\x{27BF}\x{1F300}-\x{1F3FA}\x{1F400}-\x{1FAFF}]"
_SYMBOL_TOKEN = r"\b[a-zA-Z]+\+\+|\b[cfCF]#\B|[:;]-?[()]|^[:;]-?[dpDP]$|^<3$"  # C++, C# and emoticons.


def _make_token_stage(is_segmented: bool) -> RewriteStage:
    letter = r"\pL" if is_segmented else rf"[^\PL{_CJK_LETTERS}]"
    word_start = rf"[-+]?\p{{Sc}}?{_NUMBER}|{letter}(?:\.{letter})*|\pN"
    word = rf"(?:{word_start})(?:(?:_*|\x{{AD}}){_NUMBER}|(?:['&\x{{AD}}]|_*){letter}|[\pN\pM])*"
    return RewriteStage(
        r"[^a-zA-Z0-9]",
        (
            (r"(?i)\b(?:https?://|www\.)[!-~\x{AD}]+", " "),
            (r"[iı]\x{307}", "i"),  # İ folds to i and a combining dot.
            (r"[\pL\pN\pM%.][-+]+|--+", r"\0 "),  # A hyphen that follows a word is not a minus sign.
            # Delimit each token, then delete the text between tokens. Capture groups would disable RE2's DFA.
            (f"{_SYMBOL_TOKEN}|{word}|{_CJK_TOKEN}|{_EMOJI}", "\t\\0\n"),
            (r"(?:^|\n)[^\t]*", ""),
        ),
    )


_CHARACTER_REPLACEMENTS = {
    # C1 control characters in text are Windows-1252 bytes that were decoded as Latin-1.
    **{chr(byte): bytes([byte]).decode("cp1252", "ignore") for byte in range(0x80, 0xA0)},
    **dict.fromkeys("’ʼ´\x92", "'"),
    **dict.fromkeys("™℠\x99", " "),
    **dict.fromkeys("\u00ad\u200c\u200d\u2060\ufeff\ufe0f", ""),  # Zero-width characters that are not word boundaries.
    "−": "-",
}

_CJK_RUN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]+")
_MAX_MEAN_CJK_WORD_LENGTH = 3.2  # Chinese and Japanese words average about 2 characters, and clauses over 5.
_NUMBER_SEQUENCE = re.compile(r"[\d\s,;]+")
_MIN_NUMBER_SEQUENCES = 5
_MIN_DOTLESS_I_FRACTION = 0.01  # About 4% of the characters of Turkish text are ı.


class LanguageTraits(NamedTuple):
    """The properties of a corpus that change its tokenizer config."""

    is_segmented: bool = False  # Chinese or Japanese that has spaces between words.
    is_turkish: bool = False
    is_numeric: bool = False  # Sequences of numeric ids, for which `_GROUPED_NUMBER_STAGE` is disabled.


def _is_segmented(texts: Sequence[str]) -> bool:
    cjk_texts = [text for text in texts if _CJK_RUN.search(text)]
    words = ["".join(runs) for text in cjk_texts for pre_token in text.split() if (runs := _CJK_RUN.findall(pre_token))]
    return 0 < 2 * len(cjk_texts) <= len(words) and sum(map(len, words)) <= _MAX_MEAN_CJK_WORD_LENGTH * len(words)


def detect_language_traits(texts: Sequence[str]) -> LanguageTraits:
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    dotless_i_count = sum(text.count("ı") for text in texts)
    sequence_count = sum(bool(_NUMBER_SEQUENCE.fullmatch(text)) for text in texts if text.strip())
    return LanguageTraits(
        is_segmented=_is_segmented(texts),
        is_turkish=dotless_i_count > _MIN_DOTLESS_I_FRACTION * sum(map(len, texts)),
        is_numeric=sequence_count >= max(_MIN_NUMBER_SEQUENCES, sum(map(bool, texts)) / 2),
    )


def build_tokenizer_config(mode: str, language: LanguageTraits = LanguageTraits()) -> TokenizerConfig:  # noqa: B008
    document_stages = MARKUP_STAGES if language.is_numeric else (*MARKUP_STAGES, _GROUPED_NUMBER_STAGE)
    token_stage = _make_token_stage(language.is_segmented)
    pre_token_stages = (
        _ENTITY_STAGE,
        _PERSONAL_DATA_STAGE,
        _PROTECT_HYPHENS_STAGE,
        token_stage,
        _RESTORE_HYPHENS_STAGE,
    )
    return TokenizerConfig(
        document_stages=() if mode == "spaces" else document_stages,
        character_replacements=_CHARACTER_REPLACEMENTS,
        pre_token_stages=() if mode == "spaces" else pre_token_stages,
        max_token_length=_MAX_TOKEN_LENGTH,
        mode=mode,
        lowercase_overrides={"I": "ı", "İ": "i"} if language.is_turkish else {},
        trim_stages=() if mode == "words" else (_TRIM_STAGE,),
    )


DEFAULT_TOKENIZER_CONFIG = build_tokenizer_config("words")
