"""Character n-grams, and the embedding rows that compose each word."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import IntArray, find_indices, to_arrow, to_numpy, to_string_array
from kw2v.ragged import RaggedIndices
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.text.tokenizer_config import TokenizerConfig

NGRAM_SIZES = (4, 5)  # As accurate as sizes 3 to 6, and a third faster. Stored models depend on these sizes.
WORD_START, WORD_END = "<", ">"  # Boundary symbols, which distinguish prefixes and suffixes from infixes.
_MIN_WORDS_PER_NGRAM = 3
_MAX_NGRAMS = 1_000_000


def _extract_ngrams(words: Sequence[str]) -> tuple[IntArray, pa.Array]:
    """Return two parallel arrays: the index of a word, and one of its n-grams."""
    delimited = to_string_array([WORD_START + word + WORD_END for word in words])
    lengths = to_numpy(pc.utf8_length(delimited))
    word_indices = np.arange(len(words))
    index_chunks = [word_indices[:0]]
    ngram_chunks = [delimited[:0]]
    for stop in range(NGRAM_SIZES[0], lengths.max(initial=0) + 1):
        remaining_indices = np.flatnonzero(lengths[word_indices] >= stop)
        word_indices, delimited = word_indices[remaining_indices], delimited.take(to_arrow(remaining_indices))
        for size in NGRAM_SIZES[: stop - NGRAM_SIZES[0] + 1]:
            index_chunks.append(word_indices)
            ngram_chunks.append(pc.utf8_slice_codeunits(delimited, stop - size, stop))
    return np.concatenate(index_chunks), pa.concat_arrays(ngram_chunks)


def select_shared_ngrams(words: Sequence[str], config: TokenizerConfig) -> list[str]:
    """Return the n-grams that occur in at least `_MIN_WORDS_PER_NGRAM` of `words`, most frequent first."""
    encoded = pc.dictionary_encode(_extract_ngrams([config.fold_case(word) for word in words])[1])
    counts = np.bincount(to_numpy(encoded.indices))
    ngram_count = min(np.count_nonzero(counts >= _MIN_WORDS_PER_NGRAM), _MAX_NGRAMS)
    return list(encoded.dictionary.take(to_arrow(np.argsort(-counts, kind="stable")[:ngram_count])).to_pylist())


def _match_ngrams(folded_words: Sequence[str], ngrams: pa.Array) -> tuple[IntArray, IntArray]:
    word_indices, word_ngrams = _extract_ngrams(folded_words)
    ngram_indices = find_indices(word_ngrams, ngrams)
    return word_indices[ngram_indices >= 0], ngram_indices[ngram_indices >= 0]


def find_ngram_indices(folded_words: Sequence[str], ngrams: pa.Array) -> RaggedIndices:
    """Return, for each of `folded_words`, the indices of its n-grams in `ngrams`."""
    return RaggedIndices.from_pairs(*_match_ngrams(folded_words, ngrams), len(folded_words))


def build_subword_indices(words: Sequence[str], ngrams: Sequence[str], config: TokenizerConfig) -> RaggedIndices:
    """Return each id's rows in a context matrix that has a row for each id, followed by a row for each n-gram."""
    ids = np.arange(FIRST_WORD_ID + len(words))
    word_indices, ngram_indices = _match_ngrams([config.fold_case(word) for word in words], to_string_array(ngrams))
    segment_ids = np.append(ids, word_indices + FIRST_WORD_ID)
    return RaggedIndices.from_pairs(segment_ids, np.append(ids, ngram_indices + len(ids)), len(ids))
