"""Ranking rows for a query by a weighted sum of BM25 scores and embedding cosines."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, IntArray
from kw2v.documents.bm25 import Bm25Index
from kw2v.documents.terms import NGRAMS, WORDS, extract_terms, fold_text
from kw2v.pretrained.sentence_models import SentenceModel
from kw2v.vectors.neighbours import Matches, find_top_columns, l2_normalize


class ScoreWeights(NamedTuple):
    """The weights of the two cosines in a score. The BM25 scores have the remainder."""

    word_vectors: float
    sentence_model: float


# Chosen on the even-numbered queries of the benchmark collections.
_DEFAULT_WEIGHTS = ScoreWeights(0.27, 0)
_STATIC_MODEL_WEIGHTS = ScoreWeights(0.15, 0.3)
_TRANSFORMER_WEIGHTS = ScoreWeights(0.12, 0.48)
_WORD_FRACTION = 0.4  # The word index's fraction of the BM25 weight. The n-gram index has the remainder.
# Embeddings do not distinguish order numbers, so a rare word with at least three digits gets a separate score.
# Its weight decreases quadratically for a query of more than `_MAX_LOOKUP_WORDS` words.
_IDENTIFIER_WEIGHT = 2
_MAX_IDENTIFIER_ROWS = 10  # An identifier's maximum document frequency, or 0.1% of the rows if that is more.
_MAX_LOOKUP_WORDS = 6
_IDENTIFIER = re.compile(r"(?<![a-z\d])(?!(?:1[5-9]|20)\d\ds?\b)(?:[a-z]*\d){3}[a-z\d]*")  # Years are excluded.
# Pseudo-relevance feedback moves the query's embeddings toward those of its best rows.
_FEEDBACK_ROW_COUNT = 3
_FEEDBACK_WEIGHT = 0.75
_MIN_ROWS_FOR_FEEDBACK = 30
_CANDIDATE_COUNT = 100  # The number of top rows that are rescored, after feedback or by a transformer.
_MEAN_PRIOR_COUNT = 10  # Added to the mean's denominator, so that centering a tiny corpus gives no zero vectors.
_SCORE_BATCH_SIZE = 2**23


def get_score_weights(sentence_model: SentenceModel | None) -> ScoreWeights:
    if sentence_model is None:
        return _DEFAULT_WEIGHTS
    return _TRANSFORMER_WEIGHTS if sentence_model.is_transformer else _STATIC_MODEL_WEIGHTS


def center_embeddings(embeddings: Float32Array, mean: Float32Array) -> Float32Array:
    """Subtract `mean` from each non-zero row of `embeddings`, and scale it to unit length."""
    return l2_normalize(embeddings - mean * embeddings.any(axis=-1, keepdims=True))


class CenteredEmbeddings:
    """Computes cosines of the unit or zero rows of `matrix` after subtracting their mean.

    Centering gives the cosines of different models a similar spread. The `matrix` is never copied.
    """

    def __init__(self, matrix: Float32Array) -> None:
        self._matrix = matrix
        squared_norms = np.einsum("ij,ij->i", matrix, matrix)
        self.mean = np.ones(len(matrix), np.float32) @ matrix / (np.count_nonzero(squared_norms) + _MEAN_PRIOR_COUNT)
        centered_norms = np.sqrt(np.maximum(1 - 2 * (matrix @ self.mean) + self.mean @ self.mean, 1e-6))
        self._inverse_norms = (squared_norms > 0) / centered_norms

    def get_rows(self, rows: IntArray | slice) -> Float32Array:
        return center_embeddings(self._matrix[rows], self.mean)

    def compute_cosines(self, directions: Float32Array) -> Float32Array:
        """Return the dot product of each of the centered `directions` with each centered row."""
        cosines = directions @ self._matrix.T
        cosines -= (directions @ self.mean)[:, None]
        cosines *= self._inverse_norms
        return cosines


class CosineTerm(NamedTuple):
    """A weighted cosine in the score. If `embeddings` is None, only candidate rows are scored, via `embed_rows`."""

    weight: float
    directions: Float32Array  # A unit or zero vector for each query.
    embed_rows: Callable[[IntArray], Float32Array]
    embeddings: CenteredEmbeddings | None = None

    @classmethod
    def from_embeddings(cls, weight: float, embeddings: CenteredEmbeddings, queries: Float32Array) -> CosineTerm:
        return cls(weight, center_embeddings(queries, embeddings.mean), embeddings.get_rows, embeddings)


class Query(NamedTuple):
    text: str
    row: int | None = None  # For a row query, the row index to exclude from the hits.


def _compute_lexical_scores(
    query: str, bm25_indexes: Sequence[Bm25Index], lexical_weight: float, row_count: int
) -> tuple[Float32Array, float]:
    """Return each row's score, and the score of a row that equals the `query`."""
    word_index, ngram_index = bm25_indexes
    words, ngrams = extract_terms(query, (WORDS, NGRAMS))
    scores = np.zeros(row_count, np.float32)
    max_score = word_index.add_scores(words.hashes, lexical_weight * _WORD_FRACTION, scores)
    max_score += ngram_index.add_scores(ngrams.hashes, lexical_weight * (1 - _WORD_FRACTION), scores)
    if identifiers := _IDENTIFIER.findall(fold_text(query)):
        terms = extract_terms(" ".join(identifiers), [WORDS])[0].hashes
        starts, stops = word_index.find_postings(terms)
        is_rare = (starts < stops) & (stops - starts <= max(_MAX_IDENTIFIER_ROWS, row_count // 1000))
        identifier_weight = _IDENTIFIER_WEIGHT * min(1, (_MAX_LOOKUP_WORDS / len(words.hashes)) ** 2)
        max_score += word_index.add_scores(terms[is_rare], identifier_weight, scores)
    return scores, max_score


def rank_rows(
    queries: Sequence[Query],
    bm25_indexes: Sequence[Bm25Index],
    cosine_terms: Sequence[CosineTerm],
    is_allowed: BoolArray,
    max_hit_count: int,
) -> Iterator[Matches]:
    """Yield the best rows for each query. Scores are in [0, 1], where 1 is that of a row equal to the query."""
    row_count = len(is_allowed)
    excluded_rows = np.flatnonzero(~is_allowed)
    lexical_weight = 1 - sum(term.weight for term in cosine_terms)
    indexed_terms = [(term.embeddings, term.weight * term.directions) for term in cosine_terms if term.embeddings]
    for batch in itertools.batched(range(len(queries)), max(1, _SCORE_BATCH_SIZE // row_count), strict=False):
        cosine_sums = sum(
            embeddings.compute_cosines(directions[list(batch)]) for embeddings, directions in indexed_terms
        )
        for query_index, scores in zip(batch, np.atleast_2d(cosine_sums), strict=True):
            query = queries[query_index]
            lexical_scores, max_score = _compute_lexical_scores(query.text, bm25_indexes, lexical_weight, row_count)
            scores += lexical_scores
            scores[excluded_rows] = -np.inf
            if query.row is not None:
                scores[query.row] = -np.inf
            rows = find_top_columns(scores[None], max(max_hit_count, _CANDIDATE_COUNT))[0]
            rows = rows[scores[rows] != 0]  # A score of 0 means that no lexical or cosine term contributes.
            active_terms = [(term, term.directions[query_index]) for term in cosine_terms]
            yield _rescore_candidates(rows, lexical_scores[rows], max_score, active_terms, max_hit_count)


def _rescore_candidates(
    rows: IntArray,
    lexical_scores: Float32Array,
    max_score: float,
    terms: list[tuple[CosineTerm, Float32Array]],
    max_hit_count: int,
) -> Matches:
    weighted_terms = [(term.weight, direction, term.embed_rows(rows)) for term, direction in terms if direction.any()]
    initial_scores = lexical_scores + sum(
        weight * (candidates @ direction) for weight, direction, candidates in weighted_terms
    )
    feedback_indices = np.argsort(-initial_scores)[: _FEEDBACK_ROW_COUNT * (len(rows) > _MIN_ROWS_FOR_FEEDBACK)]
    scores = lexical_scores
    for weight, direction, candidates in weighted_terms:
        expanded_query = l2_normalize(
            direction + _FEEDBACK_WEIGHT * l2_normalize(candidates[feedback_indices].sum(axis=0))
        )
        scores += weight * (candidates @ expanded_query)
        max_score += weight * float(direction @ expanded_query)
    order = np.lexsort((rows, -scores))[:max_hit_count]
    return Matches(rows[order], np.clip(scores[order] / (max_score or 1), 0, 1))
