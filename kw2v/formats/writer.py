"""Writes word2vec, GloVe and TensorBoard projector files."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from kw2v.arrays import Float32Array, get_string_bytes, to_arrow, to_string_array
from kw2v.files.writing.atomic_write import write_atomically
from kw2v.parallel import ordered_map

PROJECTOR_FILES = ("vectors.tsv", "metadata.tsv")
_VALUE_BATCH_SIZE = 2**18
_ASCII_WHITESPACE = re.compile(r"[ \t\n\v\f\r]")


def _escape_whitespace(word: str) -> str:
    return _ASCII_WHITESPACE.sub("_", word) or "_"


def _escape_projector_label(word: str) -> str:
    """Write an invisible `word` as U+XXXX code points. The projector skips blank labels, misaligning later ones."""
    is_visible = any(character.isprintable() and not character.isspace() for character in word)
    return _escape_whitespace(word if is_visible else "".join(f"U+{ord(character):04X}" for character in word))


def _escape_words(words: Sequence[str], escape: Callable[[str], str]) -> list[str]:
    """Apply `escape` to each word, and append underscores to a result that collides with another word."""
    used_names = set(words)
    names = []
    for word in words:
        name = escape(word)
        while name != word and name in used_names:
            name += "_"
        used_names.add(name)
        names.append(name)
    return names


def _format_rows(prefixes: list[str], matrix: Float32Array, separator: str) -> Iterator[memoryview]:
    """Yield blocks of lines, each a prefix and its `matrix` row, with the fewest digits that round-trip."""
    dim = matrix.shape[1]
    batch_size = max(1, _VALUE_BATCH_SIZE // dim)
    value_separator, newline, empty_string = to_string_array([separator, "\n", ""])

    def format_batch(start: int) -> memoryview:
        values = to_arrow(matrix[start : start + batch_size].ravel()).cast(pa.large_string())
        rows = pa.LargeListArray.from_arrays(to_arrow(np.arange(0, len(values) + 1, dim)), values)
        fields = to_string_array(prefixes[start : start + batch_size]), pc.binary_join(rows, value_separator), newline
        return get_string_bytes(pc.binary_join_element_wise(*fields, empty_string))

    return ordered_map(format_batch, range(0, len(matrix), batch_size))


def write_vector_file(
    words: Sequence[str], matrix: Float32Array, path: Path, *, binary: bool, write_header: bool, overwrite: bool
) -> None:
    """Write word2vec text or binary, or GloVe without `write_header`. The suffix of `path` selects the compression."""
    prefixes = [word + " " for word in _escape_words(words, _escape_whitespace)]
    with write_atomically(path, overwrite) as temporary_path, xopen(temporary_path, "wb", threads=0) as file:
        if write_header:
            file.write(f"{len(words)} {matrix.shape[1]}\n".encode())
        if binary:
            rows = zip(prefixes, matrix.astype("<f4", copy=False), strict=True)
            file.writelines(prefix.encode() + row.tobytes() + b"\n" for prefix, row in rows)
        else:
            file.writelines(_format_rows(prefixes, matrix, " "))


def write_projector_files(words: Sequence[str], matrix: Float32Array, directory: Path) -> None:
    """Write the two files that TensorBoard's embedding projector loads."""
    with (directory / PROJECTOR_FILES[0]).open("wb") as file:
        file.writelines(_format_rows([""] * len(words), matrix, "\t"))
    labels = _escape_words(words, _escape_projector_label)
    (directory / PROJECTOR_FILES[1]).write_bytes("".join(label + "\n" for label in labels).encode())
