"""Grouping similar texts, in time about linear in their number.

Locality-sensitive signatures are sorted in several byte orders, and only rows that sort close together are compared.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, hstack
from scipy.sparse.csgraph import connected_components

from kw2v.arrays import BoolArray, Float32Array, Int64Array, IntArray
from kw2v.documents.bm25 import count_terms
from kw2v.documents.terms import NGRAMS, WORDS
from kw2v.parallel import ordered_map

type Signatures = NDArray[np.uint8]  # (rows, _SIGNATURE_BYTES)

_SIGNATURE_BYTES = 48
_SORT_KEY_STRIDE = 2  # The byte offset between sort keys. A key is 8 consecutive bytes of the signature.
_NEIGHBOUR_DISTANCES = (1, 2)
_PAIR_BATCH_SIZE = 2**15


class EmbeddingSimilarity(NamedTuple):
    """The embeddings' part of the similarity. Both functions take an array of rows."""

    weight: float
    get_embeddings: Callable[[IntArray], Float32Array]  # Returns unit or zero vectors.
    compute_coverage: Callable[[IntArray], Float32Array]  # Returns the fraction of each text that its vector encodes.


def _compute_minhash_signatures(counts: csr_array) -> Signatures:
    """Return MinHash signatures: two rows' bytes are equal with a probability of about their Jaccard similarity."""
    has_terms = np.diff(counts.indptr) > 0
    starts = counts.indptr[:-1][has_terms]

    def compute_column(seed: int) -> Signatures:
        ranks = np.random.default_rng(seed).integers(2**32, size=counts.shape[1], dtype=np.uint32)
        column = np.zeros(len(has_terms), np.uint8)
        column[has_terms] = np.minimum.reduceat(ranks.take(counts.indices), starts).astype(np.uint8)
        return column

    return np.column_stack(list(ordered_map(compute_column, range(_SIGNATURE_BYTES))))


def _compute_hyperplane_signatures(get_embeddings: Callable[[IntArray], Float32Array], rows: IntArray) -> Signatures:
    """Return SimHash signatures: two rows' bits differ with a probability of their angle divided by π."""
    dim = get_embeddings(rows[:1]).shape[1]
    normals = np.random.default_rng(0).standard_normal((dim, 8 * _SIGNATURE_BYTES), np.float32)
    batches = np.array_split(rows, math.ceil(len(rows) / _PAIR_BATCH_SIZE))
    return np.vstack([np.packbits(get_embeddings(batch) @ normals > 0, axis=1) for batch in batches])


def _find_candidate_pairs(signatures: Signatures, is_close: Callable[[Signatures], BoolArray]) -> Int64Array:
    """Return `first * row_count + second` for each pair of sort neighbours whose XOR of signatures `is_close`."""

    def find_pairs(key_start: int) -> Int64Array:
        key_bytes = signatures.take(range(key_start, key_start + 8), axis=1, mode="wrap")
        order = np.argsort(key_bytes.view(">u8").ravel().astype(np.uint64))
        ordered = signatures.take(order, axis=0)
        pairs = []
        for distance in _NEIGHBOUR_DISTANCES:
            indices = np.flatnonzero(is_close(ordered[distance:] ^ ordered[:-distance]))
            first, second = np.sort([order[indices], order[indices + distance]], axis=0)
            pairs.append(first * len(order) + second)
        return np.concatenate(pairs)

    return np.unique(np.concatenate(list(ordered_map(find_pairs, range(0, _SIGNATURE_BYTES, _SORT_KEY_STRIDE)))))


def _assign_representatives(
    row_count: int, pairs: Int64Array, select_similar: Callable[[IntArray, IntArray], BoolArray]
) -> IntArray:
    """Return each row's representative: its group's first row, to which `select_similar` must match it."""
    edges = np.array(np.divmod(pairs, row_count))
    edges = edges[:, select_similar(*edges)]
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (row_count, row_count))
    components = connected_components(graph, directed=False)[1]
    representatives = np.unique(components, return_index=True)[1][components]
    non_representative_rows = np.flatnonzero(representatives != np.arange(row_count))
    chained_rows = non_representative_rows[
        ~select_similar(representatives[non_representative_rows], non_representative_rows)
    ]
    representatives[chained_rows] = chained_rows
    # Group the remaining rows greedily. Edges are sorted by `first`, so `representatives[first]` is already final.
    for first, second in edges[:, np.isin(edges, chained_rows).all(axis=0)].T.tolist():
        if representatives[first] == first and representatives[second] == second:
            representatives[second] = first
    return representatives


def _extract_features(columns: Sequence[pa.Array]) -> tuple[csr_array, list[csr_array]]:
    """Return the word counts of all `columns`, and each column's binary matrix of character n-grams."""
    counts = [[term_counts.matrix for term_counts in count_terms(column, (WORDS, NGRAMS))] for column in columns]
    word_matrices, ngram_matrices = zip(*counts, strict=True)
    for matrix in ngram_matrices:
        matrix.data[:] = 1
        matrix.sort_indices()
    return hstack(word_matrices, "csr"), list(ngram_matrices)


def _compute_ngram_cosines(ngram_matrices: Sequence[csr_array], first: IntArray, second: IntArray) -> Float32Array:
    """Return each pair's mean cosine over the columns in which it has text, so that a long column cannot dominate."""
    sums, column_counts = np.zeros((2, len(first)), np.float32)
    for matrix in ngram_matrices:
        first_rows, second_rows = matrix[first], matrix[second]
        first_sizes, second_sizes = np.diff(first_rows.indptr), np.diff(second_rows.indptr)
        sums += (first_rows * second_rows).sum(axis=1) / np.maximum(np.sqrt(first_sizes) * np.sqrt(second_sizes), 1)
        column_counts += first_sizes + second_sizes > 0
    return np.asarray(sums / np.maximum(column_counts, 1))


def find_near_duplicates(
    columns: Sequence[pa.Array], threshold: float, embeddings: EmbeddingSimilarity | None = None
) -> tuple[IntArray, Float32Array]:
    """Return the first row of each row's group, and their similarity. `columns` hold the texts of distinct rows."""
    rows = np.arange(len(columns[0]))
    word_counts, ngram_matrices = _extract_features(columns)
    similarities = np.ones(len(rows), np.float32)
    if not word_counts.nnz:
        return rows, similarities
    # The byte and bit limits include a margin for the signatures' sampling error and for one-letter typos.
    max_differing_bytes = _SIGNATURE_BYTES * min(1 - threshold / (2 - threshold) + 0.35, 0.9)
    pairs = _find_candidate_pairs(
        _compute_minhash_signatures(word_counts), lambda xor: np.count_nonzero(xor, axis=1) <= max_differing_bytes
    )
    if embeddings and embeddings.weight > 0.5:  # MinHash misses pairs that reach `threshold` mainly by embeddings.
        max_differing_bits = 8 * _SIGNATURE_BYTES * (math.acos(threshold) / math.pi + 0.05)
        signatures = _compute_hyperplane_signatures(embeddings.get_embeddings, rows)
        pairs = np.union1d(
            pairs,
            _find_candidate_pairs(signatures, lambda xor: np.bitwise_count(xor).sum(axis=1) <= max_differing_bits),
        )
    coverage = np.zeros(len(rows), np.float32)
    if embeddings:
        candidate_rows = np.unique(np.divmod(pairs, len(rows)))
        coverage[candidate_rows] = embeddings.compute_coverage(candidate_rows)

    def compute_batch(batch: tuple[IntArray, IntArray]) -> Float32Array:
        first, second = batch
        ngram_cosines = _compute_ngram_cosines(ngram_matrices, first, second)
        if not embeddings:
            return ngram_cosines
        # The embeddings replace the n-gram cosine only for the covered fraction of the texts. The shared n-grams are
        # attributed to that fraction first, so that a shared opening is not counted twice.
        covered = np.minimum(coverage[first], coverage[second])
        cosines = np.vecdot(embeddings.get_embeddings(first), embeddings.get_embeddings(second))
        return np.asarray(ngram_cosines + embeddings.weight * (covered * cosines - np.minimum(covered, ngram_cosines)))

    def compute_similarities(first: IntArray, second: IntArray) -> Float32Array:
        batch_count = len(first) // _PAIR_BATCH_SIZE + 1
        batches = zip(np.array_split(first, batch_count), np.array_split(second, batch_count), strict=True)
        return np.concatenate(list(ordered_map(compute_batch, batches)))

    representatives = _assign_representatives(
        len(rows), pairs, lambda first, second: compute_similarities(first, second) >= threshold
    )
    grouped_rows = rows[representatives != rows]
    similarities[grouped_rows] = compute_similarities(representatives[grouped_rows], grouped_rows)
    return representatives, similarities
