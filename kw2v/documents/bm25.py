"""BM25 indexes of words and of character n-grams."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Float32Array, FloatArray, Int32Array, Int64Array, IntArray, compute_offsets, to_numpy
from kw2v.documents.terms import HashArray, TermShape, extract_terms
from kw2v.parallel import ordered_map
from kw2v.ragged import RaggedIndices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_K1 = 1.5
_B = 0.75
_BATCH_BYTES = 2**22
_POSTING_BATCH_SIZE = 2**18  # Bounds the size of the temporary arrays.


class TermCounts(NamedTuple):
    terms: HashArray  # Sorted.
    matrix: csr_array  # float32, of shape (texts, terms).


def iter_text_batches(texts: pa.Array) -> Iterator[pa.Array]:
    """Yield consecutive slices of `texts` of about `_BATCH_BYTES` each."""
    batch_ids = np.cumsum(to_numpy(pc.binary_length(texts))) // _BATCH_BYTES
    sizes = np.unique_counts(batch_ids).counts
    return map(texts.slice, compute_offsets(sizes)[:-1].tolist(), sizes.tolist(), strict=True)


def _build_count_matrix(column_indices: IntArray, offsets: IntArray, column_count: int) -> csr_array:
    from scipy.sparse import csr_array

    ones = np.ones(len(column_indices), np.float32)
    return csr_array(
        (ones, column_indices.astype(np.int32), offsets.astype(np.int32)), (len(offsets) - 1, column_count)
    )


def _count_batch_terms(texts: pa.Array, shapes: Sequence[TermShape]) -> list[TermCounts]:
    # Terms are extracted once for each distinct pre-token. A sparse product then sums them for each text.
    pre_token_lists = pc.ascii_split_whitespace(texts)
    encoded = pc.dictionary_encode(pre_token_lists.flatten())
    pre_token_count = len(encoded.dictionary)
    pre_token_matrix = _build_count_matrix(
        to_numpy(encoded.indices), to_numpy(pre_token_lists.offsets), pre_token_count
    )
    results = []
    for pre_token_indices, hashes in extract_terms("\n".join(encoded.dictionary.to_pylist()), shapes):
        terms, term_indices = np.unique(hashes, return_inverse=True)
        term_lists = RaggedIndices.from_pairs(pre_token_indices, term_indices, pre_token_count)
        results.append(TermCounts(terms, pre_token_matrix @ _build_count_matrix(*term_lists, len(terms))))
    return results


def _concatenate_counts(batches: list[TermCounts]) -> TermCounts:
    """Stack the rows of `batches`, and empty that list to release their memory."""
    from scipy.sparse import vstack

    terms = np.unique(np.concatenate([batch.terms for batch in batches]))
    for batch_terms, matrix in batches:
        matrix.resize(matrix.shape[0], len(terms))
        matrix.indices[:] = np.searchsorted(terms, batch_terms)[matrix.indices]
    stacked = vstack([batch.matrix for batch in batches])
    batches.clear()
    return TermCounts(terms, stacked)


def count_terms(texts: pa.Array, shapes: Sequence[TermShape]) -> Iterator[TermCounts]:
    """Yield the term frequencies of `texts` for each of the `shapes`."""
    counts_by_batch = ordered_map(lambda batch: _count_batch_terms(batch, shapes), iter_text_batches(texts))
    return map(_concatenate_counts, [list(batches) for batches in zip(*counts_by_batch, strict=True)])


def _compute_length_norms(lengths: FloatArray | int, mean_length: float) -> Float32Array:
    return np.asarray(_K1 * (1 - _B + _B * lengths / (mean_length or 1)), np.float32)


class Bm25Index(NamedTuple):
    """An inverted index. The postings of `terms[i]` are at `offsets[i] : offsets[i + 1]` of `rows` and `weights`."""

    terms: HashArray
    offsets: Int64Array
    rows: Int32Array
    weights: Float32Array  # Saturated term frequencies, in (0, 1).
    mean_length: Float32Array  # The mean term count of a row, of shape (1,).

    @classmethod
    def from_counts(cls, counts: TermCounts) -> Self:
        lengths = counts.matrix.sum(axis=1)
        mean_length = lengths.mean(keepdims=True)
        length_norms = _compute_length_norms(lengths, mean_length.item())
        postings = counts.matrix.tocsc()
        for start in range(0, postings.nnz, _POSTING_BATCH_SIZE):
            frequencies = postings.data[start : start + _POSTING_BATCH_SIZE]
            frequencies /= frequencies + length_norms[postings.indices[start : start + _POSTING_BATCH_SIZE]]
        return cls(counts.terms, postings.indptr.astype(np.int64), postings.indices, postings.data, mean_length)

    def find_postings(self, terms: HashArray) -> tuple[Int64Array, Int64Array]:
        """Return the start and the stop of each term's postings, which are equal for a term that no row has."""
        return self.offsets[np.searchsorted(self.terms, terms)], self.offsets[
            np.searchsorted(self.terms, terms, "right")
        ]

    def add_scores(self, query_terms: HashArray, weight: float, scores: Float32Array) -> float:
        """Add each row's BM25 score, divided by the query's total idf and multiplied by `weight`, to `scores`.

        Returns the score of a row that equals the query, for normalization.
        """
        if not len(query_terms):
            return 0
        terms, frequencies = np.unique_counts(query_terms)
        starts, stops = self.find_postings(terms)
        idf = np.log((len(scores) + 1) / (stops - starts + 0.5))
        term_weights = weight / (frequencies @ idf) * frequencies * idf
        for start, stop, term_weight in zip(starts.tolist(), stops.tolist(), term_weights.tolist(), strict=True):
            np.add.at(scores, self.rows[start:stop], term_weight * self.weights[start:stop])
        length_norm = _compute_length_norms(len(query_terms), self.mean_length.item())
        return float(term_weights @ (frequencies / (frequencies + length_norm)))
