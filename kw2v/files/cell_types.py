"""Classification of cells and column names."""

import datetime
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

TEXT_NAMES = set(
    """text texts news headline headlines title titles review reviews sentence sentences tweet tweets content body
    comment comments message summary description article document abstract post phrase paragraph
    question answer tokens feedback""".split()
)
UNAMBIGUOUS_LABEL_NAMES = "label labels sentiment".split()
LABEL_NAMES = [*UNAMBIGUOUS_LABEL_NAMES, *"class target polarity category y rating stars score overall".split()]
DATE_NAMES = """date datetime timestamp publishedat timepublished published publishdate pubdate seendate
    createdat created opentime time day datum""".split()
CLOSE_NAMES = "close closelast closeprice closingprice last price adjclose adjustedclose".split()
RECOGNIZED_COLUMN_NAMES = {
    *TEXT_NAMES,
    *LABEL_NAMES,
    *DATE_NAMES,
    *CLOSE_NAMES,
    *"id open high low volume url link source author".split(),
}
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null")  # Applies only to label and numeric columns.
MAX_CELL_LENGTH = 50_000_000  # Bounds the memory needed to tokenize one cell or line.

_NUMERIC = re.compile(r"[^\w]*\d[\d\W_]*(?:[eET][\d\W]+)?[KMBZ%]?")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_MIN_MEAN_WORDS_PER_CELL = 3


def normalize_column_name(name: str) -> str:
    """Remove case, white space and punctuation from `name`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name))).casefold()


def get_last_word(name: str) -> str:
    """Return the normalized last word of `name`: "text" for `review_text`, `reviewText` or `data.text`."""
    return normalize_column_name(re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name.strip())[-1])


def is_text_name(name: str) -> bool:
    return get_last_word(name) in TEXT_NAMES


def is_numeric(cell: str) -> bool:
    """Return True if `cell` is a number, or a date written in digits."""
    return len(cell) < 40 and _NUMERIC.fullmatch(cell) is not None


def count_words(text: str) -> int:
    """Count the strings between spaces in `text`. Two Han or kana characters count as one."""
    return len(_WORD.findall(text))


def is_free_text(cells: Iterable[str]) -> bool:
    """Return True if the non-blank `cells` average at least three words and are mostly letters."""
    prefixes = [cell[:200] for cell in cells if cell.strip()]
    text = " ".join(prefixes)
    has_words = bool(prefixes) and count_words(text) >= _MIN_MEAN_WORDS_PER_CELL * len(prefixes)
    return has_words and sum(map(str.isalpha, text)) > 2 * sum(map(str.isdigit, text))


def is_mostly_numeric(cells: Iterable[str]) -> bool:
    numeric_flags = [is_numeric(cell) for cell in cells if cell.strip()]
    return sum(numeric_flags) > 0.8 * len(numeric_flags)


def is_missing(value: object) -> bool:
    """Return True for None, NaN, and pandas's NA and NaT, without importing pandas."""
    return (
        value is None or type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    )


def format_cell(value: object) -> str:
    """Convert a cell of any type to text. A list's items are joined by spaces, and a missing value is empty."""
    match value:
        case str():
            return str(value)  # Converts `np.str_` to `str`.
        case bytes():
            return value.decode("utf-8", "replace")
        case list() | tuple() | np.ndarray():
            return " ".join(map(format_cell, value))
        case _ if is_missing(value):
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case datetime.date():
            return value.isoformat()
    return str(value)
