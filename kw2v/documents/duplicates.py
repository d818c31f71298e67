"""Exact and near duplicates, in time about linear in the number of rows.

Locality-sensitive signatures are sorted in several byte orders, and only rows that sort close together are compared.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from kw2v.arrays import BoolArray, Float32Array, Int64Array, IntArray, to_arrow, to_numpy
from kw2v.documents.bm25 import count_terms
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.documents.ranking import CenteredEmbeddings
from kw2v.documents.terms import NGRAMS, WORDS
from kw2v.files.dataframes import to_dataframe
from kw2v.files.table_writer import append_results
from kw2v.parallel import ordered_map

type Signatures = NDArray[np.uint8]  # (rows, _SIGNATURE_BYTES)

_SIGNATURE_BYTES = 48
_SORT_KEY_STRIDE = 2  # The byte offset between sort keys. A key is 8 consecutive bytes of the signature.
_NEIGHBOUR_DISTANCES = (1, 2)
_PAIR_BATCH_SIZE = 2**15


class Duplicates:
    """`groups` has each row's group, numbered in order of first occurrence, or -1 for a unique row."""

    def __init__(self, groups: IntArray, corpus_rows: CorpusRows) -> None:
        self.groups = groups
        self._corpus_rows = corpus_rows

    @functools.cached_property
    def table(self) -> pa.Table:
        """The input's rows and columns, with `duplicate_group`."""
        return append_results(self._corpus_rows.table, {"duplicate_group": pa.array(self.groups, mask=self.groups < 0)})

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """`table` as a DataFrame."""
        return to_dataframe(self.table)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """Each group's `size`, and its first `text` and `row`. The largest group comes first."""
        rows = np.flatnonzero(self.groups >= 0)
        _, first_indices, sizes = np.unique(self.groups[rows], return_index=True, return_counts=True)
        first_rows = rows[first_indices]
        texts = self._corpus_rows.texts.take(to_arrow(first_rows)).to_pylist()
        summary = pd.DataFrame({"size": sizes, "text": texts, "row": first_rows}).rename_axis("duplicate_group")
        return summary.sort_values("size", ascending=False, kind="stable")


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


def _compute_hyperplane_signatures(embeddings: CenteredEmbeddings, rows: IntArray) -> Signatures:
    """Return SimHash signatures: two rows' bits differ with a probability of their angle divided by π."""
    dim = embeddings.get_rows(rows[:1]).shape[1]
    normals = np.random.default_rng(0).standard_normal((dim, 8 * _SIGNATURE_BYTES), np.float32)
    batches = np.array_split(rows, math.ceil(len(rows) / _PAIR_BATCH_SIZE))
    return np.vstack([np.packbits(embeddings.get_rows(batch) @ normals > 0, axis=1) for batch in batches])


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


def _find_near_duplicates(
    texts: pa.Array, rows: IntArray, embeddings: CenteredEmbeddings, embedding_weight: float, threshold: float
) -> IntArray:
    """Return the index of the representative of each of the distinct `texts`, whose embeddings are at `rows`."""
    word_counts, ngram_counts = (counts.matrix for counts in count_terms(texts, (WORDS, NGRAMS)))
    if not word_counts.nnz:
        return np.arange(len(texts))
    ngram_counts.data[:] = 1
    ngram_counts.sort_indices()
    norms = np.sqrt(np.maximum(np.diff(ngram_counts.indptr), 1))

    def compute_similarities(batch: tuple[IntArray, IntArray]) -> Float32Array:
        first, second = batch
        lexical_similarities = (ngram_counts[first] * ngram_counts[second]).sum(axis=1) / (norms[first] * norms[second])
        first_embeddings, second_embeddings = embeddings.get_rows(rows[first]), embeddings.get_rows(rows[second])
        weights = embedding_weight * (first_embeddings.any(axis=1) & second_embeddings.any(axis=1))
        return np.asarray(
            (1 - weights) * lexical_similarities + weights * np.vecdot(first_embeddings, second_embeddings), np.float32
        )

    def select_similar(first: IntArray, second: IntArray) -> BoolArray:
        batch_count = len(first) // _PAIR_BATCH_SIZE + 1
        batches = zip(np.array_split(first, batch_count), np.array_split(second, batch_count), strict=True)
        return np.concatenate(list(ordered_map(compute_similarities, batches))) >= threshold

    # The byte and bit limits include a margin for the signatures' sampling error and for one-letter typos.
    max_differing_bytes = _SIGNATURE_BYTES * min(1 - threshold / (2 - threshold) + 0.35, 0.9)
    pairs = _find_candidate_pairs(
        _compute_minhash_signatures(word_counts), lambda xor: np.count_nonzero(xor, axis=1) <= max_differing_bytes
    )
    if embedding_weight > 0.5:  # MinHash misses pairs that reach `threshold` mainly by their embeddings.
        max_differing_bits = 8 * _SIGNATURE_BYTES * (math.acos(threshold) / math.pi + 0.05)
        signatures = _compute_hyperplane_signatures(embeddings, rows)
        pairs = np.union1d(
            pairs,
            _find_candidate_pairs(signatures, lambda xor: np.bitwise_count(xor).sum(axis=1) <= max_differing_bits),
        )
    return _assign_representatives(len(texts), pairs, select_similar)


def find_duplicate_groups(
    corpus_rows: CorpusRows, embeddings: Float32Array | None, embedding_weight: float, threshold: float
) -> Duplicates:
    """Group the texts that are equal apart from case and white space or, given `embeddings`, similar."""
    normalized = pc.utf8_trim_whitespace(pc.replace_substring_regex(corpus_rows.texts, r"\s\s+|[\t-\r]", " "))
    encoded = pc.dictionary_encode(pc.utf8_lower(normalized))
    text_ids = to_numpy(encoded.indices)  # Ids are numbered in order of first occurrence.
    if embeddings is not None:
        first_rows = np.unique(text_ids, return_index=True)[1]
        centered = CenteredEmbeddings(embeddings)
        text_ids = _find_near_duplicates(encoded.dictionary, first_rows, centered, embedding_weight, threshold)[
            text_ids
        ]
    is_group = np.bincount(text_ids, to_numpy(pc.binary_length(normalized)) > 0) > 1
    return Duplicates(np.where(is_group, np.cumsum(is_group) - 1, -1)[text_ids], corpus_rows)
