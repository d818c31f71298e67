"""Reads fastText's `.bin` models, which map character n-grams to matrix rows by a hash."""

import itertools
import os
import re
import struct
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from kw2v.arrays import Float32Array, IntArray, compute_offsets
from kw2v.errors import Kw2vError
from kw2v.ragged import RaggedIndices
from kw2v.text.subwords import WORD_END, WORD_START

MAGIC_NUMBER = b"\xba\x16\x4f\x2f"
_HEADER = struct.Struct("<4xii24xiiii4x8xii4x8xq")  # The fields of `_Header`; the padding skips the others.
_MATRIX_HEADER = struct.Struct("<?2q")  # The fields are is_quantised, row count and column count.
_DICTIONARY_ENTRY = re.compile(rb"([^\0]*+)\0(.{8}).", re.DOTALL)  # A word, its count and its entry type.
_ENTRY_SUFFIX_BYTES = 10  # The bytes of an entry after its word.
_END_OF_SENTENCE = b"</s>"  # fastText gives this token no n-grams.
_FNV_OFFSET_BASIS = np.uint32(2166136261)
_FNV_PRIME = np.uint32(16777619)
_SUPERVISED_MODEL_TYPE = 3
_WORD_BATCH_SIZE = 10_000


class _Header(NamedTuple):
    version: int
    dim: int
    model_type: int
    bucket_count: int
    min_ngram_size: int
    max_ngram_size: int
    entry_count: int  # The number of dictionary entries: words plus labels.
    word_count: int
    pruned_count: int


class HashedNgrams(NamedTuple):
    matrix: Float32Array  # (word count + bucket_count, dim)
    bucket_count: int
    ngram_sizes: range

    def _find_ngram_rows(self, words: Sequence[bytes]) -> tuple[IntArray, IntArray]:
        """Return the word index and the matrix row of each n-gram. Each iteration extends all hashes by one byte."""
        delimited_words = [
            b"" if word == _END_OF_SENTENCE else WORD_START.encode() + word + WORD_END.encode() for word in words
        ]
        offsets = compute_offsets(np.array(list(map(len, delimited_words))))
        word_bytes = np.frombuffer(b"".join(delimited_words) + b" ", np.int8)  # fastText hashes signed bytes.
        is_character_start = word_bytes & np.int8(-64) != np.int8(-128)
        starts = np.flatnonzero(is_character_start[:-1]) if self.bucket_count else offsets[:0]
        ends = starts.copy()
        word_indices = np.searchsorted(offsets, starts, "right") - 1
        hashes = np.full(len(starts), _FNV_OFFSET_BASIS)
        character_counts = np.zeros(len(starts), int)
        ngram_word_indices, buckets = [word_indices[:0]], [hashes[:0]]
        while len(ends):
            hashes = (hashes ^ word_bytes[ends].astype(np.uint32)) * _FNV_PRIME
            ends += 1
            character_counts += is_character_start[ends]
            is_word_end = ends == offsets[word_indices + 1]
            is_delimiter = (character_counts == 1) & ((starts == offsets[word_indices]) | is_word_end)
            has_valid_size = (character_counts >= self.ngram_sizes.start) & (character_counts < self.ngram_sizes.stop)
            is_ngram = is_character_start[ends] & has_valid_size & ~is_delimiter
            ngram_word_indices.append(word_indices[is_ngram])
            buckets.append(hashes[is_ngram] % np.uint32(self.bucket_count))
            is_active = ~is_word_end & (character_counts < self.ngram_sizes.stop - 1)
            starts, ends, word_indices, hashes, character_counts = (
                array[is_active] for array in (starts, ends, word_indices, hashes, character_counts)
            )
        first_bucket_row = len(self.matrix) - self.bucket_count
        return np.concatenate(ngram_word_indices), np.concatenate(buckets).astype(np.int64) + first_bucket_row

    def embed_words(self, words: Sequence[bytes], first_row: int | None = None) -> Float32Array:
        """Return the mean of each word's n-gram rows.

        If `first_row` is set, `words` are consecutive vocabulary words from that row, and each mean includes the word's
        row.
        """
        word_indices, rows = self._find_ngram_rows(words)
        if first_row is not None:
            word_indices = np.append(word_indices, np.arange(len(words)))
            rows = np.append(rows, first_row + np.arange(len(words)))
        # Index unique rows, so that only they are read from a memory-mapped matrix.
        unique_rows, inverse = np.unique(rows, return_inverse=True)
        return RaggedIndices.from_pairs(word_indices, inverse, len(words)).compute_means(self.matrix[unique_rows])


def read_fasttext_model(
    prefix: bytes, stream: IO[bytes], filename: str, limit: int | None
) -> tuple[list[bytes], Float32Array, HashedNgrams, IntArray]:
    """Return the first `limit` words, their vectors, the n-grams and the words' counts.

    `prefix` holds the bytes already read from `stream`.
    """
    can_map = os.path.isfile(filename) and filename.lower().endswith(".bin")
    content = np.memmap(filename, mode="r").data if can_map else prefix + stream.read()
    try:
        header = _Header(*_HEADER.unpack_from(content))
        matches = itertools.islice(_DICTIONARY_ENTRY.finditer(content, _HEADER.size), header.entry_count)
        entries = [match.groups() for match in matches]
        offset = _HEADER.size + sum(len(word) + _ENTRY_SUFFIX_BYTES for word, _ in entries)
        is_quantised, row_count, dim = _MATRIX_HEADER.unpack_from(content, offset)
        if is_quantised or header.pruned_count > 0:
            raise ValueError("it is quantised")
        if not (dim == header.dim > 0 and 0 < header.word_count <= min(len(entries), row_count)):
            raise ValueError("its header and its matrix have inconsistent sizes")
        values = np.frombuffer(content, "<f4", row_count * dim, offset + _MATRIX_HEADER.size)
        input_matrix = values.reshape(header.word_count + header.bucket_count, dim)
    except (ValueError, struct.error) as error:
        raise Kw2vError(
            f"{filename} is not a complete fastText model ({error}). Download an unquantised .bin, or a .vec."
        ) from None
    has_ngrams = not (header.version == 11 and header.model_type == _SUPERVISED_MODEL_TYPE)
    ngram_sizes = range(header.min_ngram_size, 1 + header.max_ngram_size * has_ngrams)
    ngrams = HashedNgrams(input_matrix, header.bucket_count, ngram_sizes)
    words, counts = map(list, zip(*entries[: header.word_count][:limit], strict=True))
    matrix = np.empty((len(words), dim), np.float32)
    for start in range(0, len(words), _WORD_BATCH_SIZE):
        matrix[start : start + _WORD_BATCH_SIZE] = ngrams.embed_words(words[start : start + _WORD_BATCH_SIZE], start)
    return words, matrix, ngrams, np.frombuffer(b"".join(counts), "<i8")
