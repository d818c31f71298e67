"""Reads vector files: word2vec text and binary, GloVe, fastText's `.vec` and `.bin`, and delimited tables."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Float32Array, IntArray, to_arrow, to_numpy
from kw2v.errors import Kw2vError, format_value
from kw2v.files.reading.input_files import InputFile
from kw2v.files.reading.numbers import parse_decimal
from kw2v.formats.fasttext import MAGIC_NUMBER, HashedNgrams, read_fasttext_model
from kw2v.parallel import ordered_map
from kw2v.settings import MAX_DIMENSIONS

type Chunk = tuple[list[bytes], Float32Array]  # Consecutive undecoded words, and their vectors.

_BLOCK_BYTES = 2**21
_MAX_LINE_BYTES = 2**20
_MAX_UNDECODABLE_FRACTION = 0.05  # As a fraction of the non-ASCII words.
# Matches the first line of a table from pandas or R: it ends in a quoted column name, in comma- or semicolon-separated
# fields, or in pandas's default column numbers.
_TABLE_FIRST_LINE = re.compile(rb'.*(?:"\w+"|[,;][-+.\w]+[,;][-+.\w]+|^\w*\t0\t1\t2\t3\t4\t[\d\t]*)\s*$')
_PRINTABLE_ASCII = re.compile(rb"[ -~\t\r\n]*")


class VectorFile(NamedTuple):
    words: list[str]
    matrix: Float32Array
    hashed_ngrams: HashedNgrams | None = None  # Only a fastText model has n-grams and counts.
    counts: IntArray | None = None


def _is_number(field: str | bytes) -> bool:
    return parse_decimal(field) is not None


def _has_extra_value(line: bytes, dim: int) -> bool:
    """Return True if the field before the last `dim` is a value, and not the end of a word such as "windows 10"."""
    fields = line.split()[1:]
    if len(fields) <= dim or line.count(b"\t") == 1:  # A single tab marks the end of the word.
        return False
    has_decimals = [len(field.partition(b".")[2]) > 2 for field in fields[-dim - 1 :]]
    return _is_number(fields[-dim - 1]) and (has_decimals[0] or not any(has_decimals))


def _infer_dim(line: bytes) -> int:
    """Return the number of values after the word on the first line of a file without a header."""
    if line.count(b"\t") == 1:
        return len(line.partition(b"\t")[2].split())
    values = list(itertools.takewhile(_is_number, reversed(line.split()[1:])))[::-1]
    starts_with_integer = len(values) > 1 and values[0].isdigit() and int(values[0]) > 1
    return len(values) - (starts_with_integer and not _has_extra_value(line, len(values) - 1))


def _make_line_error(filename: str, first_line_number: int, lines: list[bytes], dim: int) -> Kw2vError:
    """Describe the first invalid line of a block that failed to parse."""
    for line_number, line in enumerate(lines, first_line_number):
        location = f"{filename}, line {line_number}"
        fields = line.split()
        for field in fields[1:][-dim:]:
            if not _is_number(field) or abs(float(field)) > 3e38:
                value = format_value(field.decode(errors="replace"))
                return Kw2vError(f"{location}: expected a finite number, got {value}. Is it a vector file?")
        if 0 < len(fields) <= dim or _has_extra_value(line, dim):
            return Kw2vError(f"{location}: expected {dim} numbers, got {len(fields) - 1}. Correct the line.")
    return Kw2vError(f"{filename}, after line {first_line_number}: expected a word and {dim} numbers on each line.")


def _parse_lines(block: bytes, dim: int) -> Chunk:
    """Parse a block of complete lines. Raise `ValueError` unless each has a word and `dim` finite numbers."""
    text = pa.LargeStringArray.from_buffers(1, pa.py_buffer(np.array([0, len(block)])), pa.py_buffer(block))
    lines = pc.ascii_rtrim_whitespace(pc.split_pattern(text, "\n").flatten())
    lines = lines.take(pc.indices_nonzero(pc.binary_length(lines)))
    # Split from the right, because some GloVe words contain spaces.
    fields = pc.ascii_split_whitespace(lines, max_splits=dim, reverse=True).flatten()
    indices = np.arange(len(fields)).reshape(len(lines), dim + 1)
    words = fields.take(to_arrow(indices[:, 0])).view(pa.large_binary()).to_pylist()
    values = to_numpy(fields.take(to_arrow(indices[:, 1:].ravel())).cast(pa.float64()).cast(pa.float32()))
    multiword_lines = (lines[row].as_buffer().to_pybytes() for row, word in enumerate(words) if len(word.split()) > 1)
    if not np.isfinite(values).all() or any(_has_extra_value(line, dim) for line in multiword_lines):
        raise ValueError("A line has a non-finite or an extra value.")
    return words, values.reshape(-1, dim)


def _read_text_chunks(prefix: bytes, stream: IO[bytes], filename: str, dim: int, first_line: int) -> Iterator[Chunk]:
    def read_blocks(block: bytes, line_number: int) -> Iterator[tuple[bytes, int]]:
        while block := block + stream.read(_BLOCK_BYTES) + stream.readline(_MAX_LINE_BYTES):
            yield block, line_number
            line_number += block.count(b"\n")
            block = b""

    def parse_block(numbered_block: tuple[bytes, int]) -> Chunk:
        block, line_number = numbered_block
        try:
            return _parse_lines(block, dim)
        except ValueError:
            raise _make_line_error(filename, line_number, block.split(b"\n"), dim) from None

    return ordered_map(parse_block, read_blocks(prefix, first_line))


def _read_binary_chunks(block: bytes, stream: IO[bytes], dim: int) -> Iterator[Chunk]:
    """Yield the complete records. A truncated file therefore has fewer words than its header declares."""
    record_pattern = re.compile(rb"\n?([^ ]{0,%d}) (.{%d})" % (_MAX_LINE_BYTES, 4 * dim), re.DOTALL)
    while record_pattern.match(block := block + stream.read(_BLOCK_BYTES)):
        words, rows = [], []
        position = 0
        while match := record_pattern.match(block, position):
            words.append(match[1])
            rows.append(match[2])
            position = match.end()
        yield words, np.frombuffer(b"".join(rows), "<f4").reshape(-1, dim)
        block = block[position:]


def _is_text_format(prefix: bytes, dim: int) -> bool:
    after_word = re.split(rb"[ \t]", prefix, maxsplit=1)[-1]
    fields = after_word.partition(b"\n")[0].split()
    is_complete_line = len(fields) >= dim and all(map(_is_number, fields[-dim:]))
    return is_complete_line or _PRINTABLE_ASCII.fullmatch(after_word[: 4 * dim]) is not None


def _read_table(first_line: bytes, stream: IO[bytes], filename: str) -> Chunk:
    """Read a table from pandas or R: an optional header and row numbers, a word column, and the value columns."""
    import pandas as pd

    separator = max(",;\t ", key=lambda candidate: first_line.count(candidate.encode()))
    names = [name.strip(b'"') for name in first_line.strip().split(separator.encode())]
    has_header = not _is_number(names[-1]) or names[-2:] in (
        [b"%d" % (len(names) - offset), b"%d" % (len(names) - offset + 1)] for offset in (2, 3, 4)
    )
    try:
        # Column 0 or 1 has the words. As strings, ids keep their leading zeros, and Latin-1 preserves the bytes.
        frame = pd.read_csv(
            io.BytesIO(first_line + stream.read()),
            sep=separator,
            header=None,
            skiprows=int(has_header),
            na_filter=False,
            encoding="latin-1",
            dtype={0: str, 1: str},
        )
        # Row numbers may precede the words. Before integer ids, they are recognized by their empty column name.
        second_fields = frame[1].str.strip()
        second_is_word = not all(map(_is_number, second_fields)) or (not names[0] and second_fields.str.isdigit().all())
        word_column = int(second_is_word and frame[0].str.isdigit().all())
        if all(_is_number(word) and "." in word for word in frame[word_column]):
            raise ValueError("it has only numbers")
        matrix = frame.iloc[:, word_column + 1 :].to_numpy(np.float32)
    except (ValueError, KeyError) as error:
        raise Kw2vError(
            f"{filename}: expected a word and numbers in each row ({format_value(error, 80)}). Is it a vector file?"
        ) from None
    return [word.encode("latin-1") for word in frame[word_column]], matrix


def _read_chunks(first_line: bytes, stream: IO[bytes], filename: str) -> tuple[int | None, Iterator[Chunk]]:
    """Detect the file format. Return the header's word count (None without a header) and an iterator of chunks."""
    if _TABLE_FIRST_LINE.match(first_line) and not re.match(rb"\S+ [-+.\d]", first_line):
        return None, iter([_read_table(first_line, stream, filename)])
    if re.match(rb"\x80[\x02-\x05]", first_line):
        raise Kw2vError(
            f"{filename} is a pickle, such as a gensim model, which could run code. "
            "Open it in gensim, and convert it with wv.save_word2vec_format."
        )
    header = re.fullmatch(rb"\s*(-?\d{1,100})\s+(-?\d{1,100})\s*", first_line)
    dim = int(header[2]) if header else _infer_dim(first_line)
    if not 1 <= dim <= MAX_DIMENSIONS:
        raise Kw2vError(
            f"{filename}, line 1: expected a header or a word, with 1 to {MAX_DIMENSIONS:,} dimensions, got {dim}. "
            "Pass a model directory or a vector file."
        )
    if not header:
        return None, _read_text_chunks(first_line, stream, filename, dim, 1)
    prefix = stream.read(_MAX_LINE_BYTES)
    if _is_text_format(prefix, dim):
        return int(header[1]), _read_text_chunks(prefix, stream, filename, dim, 2)
    return int(header[1]), _read_binary_chunks(prefix, stream, dim)


def _decode_words(raw_words: list[bytes], filename: str, encoding: str | None) -> list[str]:
    try:
        words = [word.decode(encoding or "utf-8", "replace").replace("\n", "") for word in raw_words]
    except LookupError:
        raise Kw2vError(f"`encoding={encoding}` is not a text encoding. Try utf-8 or gbk.") from None
    invalid_rows = [row for row, word in enumerate(words) if "\ufffd" in word and word.encode() != raw_words[row]]
    # An invalid last character does not indicate another encoding: the original word2vec truncates long words.
    undecodable_rows = [row for row in invalid_rows if "\ufffd" in words[row][:-1]]
    non_ascii_count = sum(not word.isascii() for word in words) if invalid_rows else 0
    if len(undecodable_rows) > _MAX_UNDECODABLE_FRACTION * non_ascii_count:
        raise Kw2vError(
            f"{filename}: word {undecodable_rows[0] + 1} is not {encoding or 'UTF-8'}. Specify its `encoding`."
        )
    if invalid_rows:
        warnings.warn(
            f"{filename}: word {invalid_rows[0] + 1} has invalid bytes and is loaded as "
            f"{format_value(words[invalid_rows[0]])} (affected words: {len(invalid_rows):,}).",
            stacklevel=2,
        )
    return words


def read_vector_file(file: InputFile, limit: int | None = None, encoding: str | None = None) -> VectorFile:
    """Read the first `limit` words of `file`. The header's word count is untrusted, so nothing is preallocated."""
    raw_words: list[bytes] = []
    matrix_bytes = bytearray()
    with file.open_binary() as stream:
        first_line = stream.readline(_MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf")
        if first_line.startswith(MAGIC_NUMBER):
            raw_words, matrix, ngrams, counts = read_fasttext_model(first_line, stream, file.name, limit)
            return VectorFile(_decode_words(raw_words, file.name, encoding), matrix, ngrams, counts)
        expected_count, chunks = _read_chunks(first_line, stream, file.name)
        for chunk_words, chunk_vectors in chunks:
            raw_words += chunk_words
            matrix_bytes += chunk_vectors.tobytes()
            if limit is not None and len(raw_words) >= limit:
                break
        else:
            if expected_count not in (None, len(raw_words)):
                raise Kw2vError(
                    f"{file.name} ends after word {len(raw_words):,}, but line 1 declares {expected_count:,} words. "
                    "Download it again."
                )
    if not matrix_bytes:
        raise Kw2vError(f"{file.name} contains no vectors. Pass a model directory or a vector file.")
    matrix = np.frombuffer(matrix_bytes, np.float32).reshape(len(raw_words), -1)[:limit]
    if not (is_finite := np.isfinite(matrix).all(axis=1)).all():
        raise Kw2vError(f"{file.name}, word {is_finite.argmin() + 1}: its vector is not finite. Correct the file.")
    words = _decode_words(raw_words[:limit], file.name, encoding)
    first_rows = dict(zip(reversed(words), range(len(words) - 1, -1, -1), strict=True))
    if duplicate_count := len(words) - len(first_rows):
        warnings.warn(f"{file.name}: {duplicate_count} duplicate words keep their first vector.", stacklevel=2)
        rows = sorted(first_rows.values())
        return VectorFile([words[row] for row in rows], matrix[rows])
    return VectorFile(words, matrix)
