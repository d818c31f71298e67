"""Formatting of results as terminal lines."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypedDict

from kw2v.files.writing.table_writer import escape_formula


class NeighbourRecord(TypedDict):
    word: str
    similarity: float


def strip_control_characters(value: object) -> str:
    """Convert `value` to text, with a space for each character that a terminal could interpret as a command."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def align_columns(rows: Iterable[Sequence[object]], indent: str = "") -> Iterator[str]:
    text_rows = [list(map(strip_control_characters, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    return (indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in text_rows)


def format_tsv_cell(value: object) -> str:
    """Format `value` as an unquoted TSV cell. Prefix an apostrophe if a spreadsheet could run it as a formula."""
    text = strip_control_characters(value)
    unquoted = text.lstrip(' "')
    return f"'{text}" if isinstance(value, str) and escape_formula(unquoted) != unquoted else text


def shorten_text(text: str, width: int = 110) -> str:
    if " " not in text[:width]:
        return strip_control_characters(text[:width])
    return textwrap.shorten(strip_control_characters(text), width, placeholder="…")


def format_interval(bounds: Sequence[float]) -> str:
    return f"{bounds[0]:.3f} to {bounds[1]:.3f}"


def to_neighbour_records(neighbours: Iterable[tuple[str, float]]) -> list[NeighbourRecord]:
    return [{"word": word, "similarity": similarity} for word, similarity in neighbours]


def format_neighbours(result: Iterable[NeighbourRecord]) -> Iterator[str]:
    return align_columns((record["word"], f"{record['similarity']:.3f}") for record in result)


def format_output_path(result: Mapping[str, object]) -> list[str]:
    return [f"Wrote {result['output']}"]
