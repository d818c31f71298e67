"""Parsing of numbers, in plain decimal notation and in the formats of spreadsheets."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from kw2v.arrays import Float64Array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import MISSING_VALUES

type LocationFormatter = Callable[[int], str]  # Maps a row index to its file and line.

_DECIMAL = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_UNITS = re.compile(r"[\s'’$€£¥₹₽%]|^[A-Z]{3}|[A-Z]{3}$")
_MULTIPLIERS = {"K": 1e3, "M": 1e6, "B": 1e9}
_DIGIT_GROUPS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{2,3}})*\{mark}\d{{3}}(?![\d{mark}])") for mark in ",."
}


def parse_decimal(text: str | bytes, decimal_mark: str = ".") -> float | None:
    """Parse digits with an optional sign, `decimal_mark` and exponent. Unlike `float`, reject "nan" and "1_0"."""
    text = (text if isinstance(text, str) else text.decode("latin-1")).replace(decimal_mark, ".")
    return float(text) if _DECIMAL.fullmatch(text) else None


def normalize_cell(cell: str) -> str:
    """Normalize Unicode digits and minus signs, and remove the apostrophe that marks text in a spreadsheet."""
    return unicodedata.normalize("NFKC", cell).strip().lstrip("'").replace("−", "-")


def _parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the value of `cell`, NaN if it denotes a missing value, or None if it is invalid."""
    if cell.lower() in (*MISSING_VALUES, "-", "--", ".", "none"):
        return np.nan
    text = _UNITS.sub("", cell)
    group_mark = "." if decimal_mark == "," else ","
    match = _DIGIT_GROUPS[group_mark].match(text)
    if group_mark in text[match.end() if match else 0 :]:
        return None
    multiplier = _MULTIPLIERS.get(text[-1:], 1)
    number = parse_decimal((text[:-1] if multiplier > 1 else text).replace(group_mark, ""), decimal_mark)
    return None if number is None else number * multiplier


def _count_jumps(columns: Float64Array) -> int:
    """Count the pairs of consecutive values in `columns` whose magnitudes differ by a factor of more than 100."""
    magnitudes = np.abs(columns)
    return int(np.sum((magnitudes[:, 1:] > 100 * magnitudes[:, :-1]) | (magnitudes[:, :-1] > 100 * magnitudes[:, 1:])))


def parse_numbers(columns: Sequence[Sequence[str]], format_location: LocationFormatter) -> list[Float64Array]:
    """Parse `columns` that share one decimal mark. A missing value becomes NaN."""
    cells = [list(map(normalize_cell, column)) for column in columns]
    parses = [np.array([[_parse_number(cell, mark) for cell in column] for column in cells], object) for mark in ".,"]
    valid_parses = [parse.astype(np.float64) for parse in parses if None not in parse]
    if not valid_parses:
        invalid_positions = (np.argwhere(np.equal(parse, np.array(None))) for parse in parses)
        column_index, row_index = min(invalid_positions, key=len)[0]
        cell = cells[column_index][row_index]
        raise Kw2vError(
            f"{format_location(row_index)}: {format_value(cell)} is not a number in the format of the other cells. "
            f"Correct or clear the cell{'' if cell.isascii() else ', or specify `encoding` if it is misdecoded'}."
        )
    # Both decimal marks can be valid, as for 999 and 1.001. The incorrect one scales some rows by 1,000, so choose the
    # parse with the fewest jumps. On a tie, they differ by a constant factor, which feature scaling removes.
    return list(min(valid_parses, key=_count_jumps))
