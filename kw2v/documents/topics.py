"""Clustering rows into topics."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.analysis.clustering import assign_clusters
from kw2v.arrays import Array, Float32Array, IntArray, to_arrow, to_numpy
from kw2v.documents.bm25 import count_terms
from kw2v.documents.embeddings import WORD_VECTOR_WEIGHT
from kw2v.documents.indexed_corpus import CorpusRows, IndexedCorpus
from kw2v.documents.keywords import select_keywords
from kw2v.documents.periods import Periods, assign_periods
from kw2v.documents.ranking import CenteredEmbeddings
from kw2v.documents.terms import NGRAMS
from kw2v.errors import Kw2vError
from kw2v.files.dataframes import to_dataframe
from kw2v.files.table_writer import append_results
from kw2v.parallel import import_in_background
from kw2v.vectors.neighbours import l2_normalize

_MAX_DEFAULT_TOPIC_COUNT = 20
_MIN_ROWS_PER_DEFAULT_TOPIC = 20
_NEIGHBOUR_COUNT = 10
_SENTENCE_MODEL_SMOOTHING_ROUNDS = 3  # The neighbours of word vectors are too noisy for more than one round.
_TYPICAL_ROW_COUNT = 5
_NAME_KEYWORD_COUNT = 3
_LSA_DIMENSIONS = 64
_LSA_SAMPLE_SIZE = 4000
# A topic's keywords come from a sample of its rows.
_KEYWORD_SAMPLE_CHARACTERS = 150_000
_KEYWORD_TEXT_CHARACTERS = 3000


class Topics:
    """The topics of a `DocumentIndex`, numbered from the largest.

    `labels` has each row's topic, or -1 for a row without words. `typical_rows` lists rows near each topic's centroid.
    `summary` has each topic's `name`, `size`, keywords as `words`, and its most typical `text` and `row`.
    """

    def __init__(
        self,
        labels: IntArray,
        keywords: list[list[str]],
        typical_rows: list[list[int]],
        corpus_rows: CorpusRows,
        get_dates: Callable[[], Array | None],
    ) -> None:
        self.labels = labels
        self.typical_rows = typical_rows
        self.names = [
            ", ".join(words[:_NAME_KEYWORD_COUNT]) or f"topic {topic}" for topic, words in enumerate(keywords)
        ]
        self._table = corpus_rows.table
        self._get_dates = get_dates
        first_rows = [rows[0] for rows in typical_rows]
        columns = {
            "name": self.names,
            "size": np.bincount(labels[labels >= 0]),
            "words": keywords,
            "text": corpus_rows.raw_texts.take(first_rows).to_pylist(),
            "row": first_rows,
        }
        self.summary = pd.DataFrame(columns).rename_axis("topic")

    @functools.cached_property
    def table(self) -> pa.Table:
        """The input's rows and columns, with `topic` and `topic_name`."""
        labels = pa.array(self.labels, mask=self.labels < 0)
        return append_results(self._table, {"topic": labels, "topic_name": pa.array(self.names).take(labels)})

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """`table` as a DataFrame."""
        return to_dataframe(self.table)

    @functools.cached_property
    def periods(self) -> Periods | None:
        """The periods of the rows that have a topic, or None if the table has no dates."""
        dates = self._get_dates()
        return None if dates is None else assign_periods(np.where(self.labels >= 0, dates, np.datetime64("NaT", "s")))

    @functools.cached_property
    def counts_over_time(self) -> pd.DataFrame | None:
        """The number of rows of each topic in each period, indexed by the period's start."""
        if self.periods is None:
            return None
        row_periods = self.periods.row_periods
        counts = np.zeros((len(self.periods.starts), len(self.names)), int)
        np.add.at(counts, (row_periods[row_periods >= 0], self.labels[row_periods >= 0]), 1)
        return pd.DataFrame(counts, pd.DatetimeIndex(self.periods.starts, name="period"), self.summary.index)

    @functools.cached_property
    def over_time(self) -> pd.DataFrame | None:
        """`counts_over_time` as each topic's fraction of each period's rows."""
        counts = self.counts_over_time
        return None if counts is None else counts.div(counts.sum(axis=1), axis=0)

    @functools.cached_property
    def trends(self) -> pd.DataFrame | None:
        """A row for each `period` and `topic`, with the `topic_name`, the `count` of rows and their `share`."""
        if self.periods is None or self.counts_over_time is None or self.over_time is None:
            return None
        period_indices, topics = np.indices(self.over_time.shape).reshape(2, -1)
        columns = {
            "period": np.take(self.periods.names, period_indices),
            "topic": topics,
            "topic_name": np.take(self.names, topics),
            "count": self.counts_over_time.to_numpy().ravel(),
            "share": self.over_time.to_numpy().ravel(),
        }
        return pd.DataFrame(columns)


def _compute_lsa_embeddings(texts: pa.Array, seed: int) -> Float32Array:
    """Return unit rows from latent semantic analysis of character n-grams, which needs no trained model."""
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    counts = next(count_terms(texts, [NGRAMS])).matrix
    if not counts.nnz:
        return np.zeros((len(texts), 1), np.float32)
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    sample = tfidf[np.random.default_rng(seed).permutation(len(texts))[:_LSA_SAMPLE_SIZE]]
    row_counts = np.bincount(sample.indices, minlength=1)
    terms = np.flatnonzero(row_counts >= min(2, int(row_counts.max())))
    components = randomized_svd(sample[:, terms], _LSA_DIMENSIONS, n_iter=3, random_state=seed)[2]
    return l2_normalize(tfidf[:, terms] @ components.T)


def _build_points(corpus: IndexedCorpus, sentence_embeddings: Float32Array | None, seed: int) -> Float32Array:
    """Return the joined embeddings to cluster. Word vectors have the weight `reliability`, and LSA the remainder."""
    with import_in_background("sklearn.cluster"):
        matrix, _, reliability = corpus.word_embeddings
    parts = [(reliability.item(), matrix)]
    if reliability < 1:
        parts.append((1 - reliability.item(), _compute_lsa_embeddings(corpus.rows.texts, seed)))
    if sentence_embeddings is not None:
        parts.append((1 / WORD_VECTOR_WEIGHT, sentence_embeddings))
    return l2_normalize(
        np.hstack([weight * CenteredEmbeddings(embeddings).get_rows(slice(None)) for weight, embeddings in parts])
    )


def _select_typical_rows(points: Float32Array, rows: IntArray, texts: pa.Array) -> list[int]:
    topic_points = points[rows]
    nearest = rows[np.argsort(-(topic_points @ topic_points.mean(axis=0)), kind="stable")[: 20 * _TYPICAL_ROW_COUNT]]
    text_ids = to_numpy(pc.dictionary_encode(texts.take(to_arrow(nearest))).indices)
    return list(nearest[np.unique(text_ids, return_index=True)[1][:_TYPICAL_ROW_COUNT]].tolist())


def _sample_documents(corpus_rows: CorpusRows, rows: IntArray, seed: int) -> pa.Array:
    shuffled = to_arrow(np.random.default_rng(seed).permutation(rows)[: _KEYWORD_SAMPLE_CHARACTERS // 10])
    texts = pc.utf8_slice_codeunits(corpus_rows.texts.take(shuffled), 0, _KEYWORD_TEXT_CHARACTERS)
    sample_size = np.searchsorted(np.cumsum(to_numpy(pc.utf8_length(texts))), _KEYWORD_SAMPLE_CHARACTERS)
    if all(pa.types.is_large_list(batch.type) for batch in corpus_rows.documents):
        return pa.chunked_array(corpus_rows.documents).take(shuffled[:sample_size]).combine_chunks()
    return texts[:sample_size]


def find_topics(
    corpus: IndexedCorpus,
    sentence_embeddings: Float32Array | None,
    get_dates: Callable[[], Array | None],
    count: int | None,
    seed: int,
) -> Topics:
    points = _build_points(corpus, sentence_embeddings, seed)
    embedded_rows = np.flatnonzero(points.any(axis=1))
    count = count or int(np.clip(len(embedded_rows) // _MIN_ROWS_PER_DEFAULT_TOPIC, 2, _MAX_DEFAULT_TOPIC_COUNT))
    neighbour_count = min(_NEIGHBOUR_COUNT, len(embedded_rows) // (4 * count))  # At most 1/4 of the mean topic size.
    labels = np.full(len(points), -1)
    if len(embedded_rows):
        labels[embedded_rows] = assign_clusters(
            points[embedded_rows],
            count,
            seed,
            neighbour_count=neighbour_count,
            smoothing_round_count=1 if sentence_embeddings is None else _SENTENCE_MODEL_SMOOTHING_ROUNDS,
        )
    if labels.max() < 1:
        raise Kw2vError("Expected at least two different texts for topics, but these are all alike. Give more texts.")
    topic_rows = [np.flatnonzero(labels == topic) for topic in range(labels.max() + 1)]
    samples = [_sample_documents(corpus.rows, rows, seed) for rows in topic_rows]
    typical_rows = [_select_typical_rows(points, rows, corpus.rows.texts) for rows in topic_rows]
    return Topics(labels, select_keywords(samples, corpus.vectors.vocabulary), typical_rows, corpus.rows, get_dates)
