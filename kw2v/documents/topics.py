"""`Topics`: the result of applying a topic model to a corpus's rows."""

import functools
import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Array, IntArray
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.documents.periods import Periods, assign_periods
from kw2v.documents.topic_model import TopicModel, find_keywords
from kw2v.documents.topic_space import TopicTexts
from kw2v.files.reading.dataframes import to_dataframe
from kw2v.files.writing.table_writer import append_results
from kw2v.vectors.neighbours import l2_normalize

_MERGED_KEYWORD_COUNT = 8


class Topics:
    """The result of `DocumentIndex.topics`. Topics are numbered by their size when they were fitted.

    Saved topics that have one name are merged, under the lowest of their numbers. A share is a fraction of the rows
    that have words.

    Attributes:
        labels: Each row's topic, or -1 if it has no words or fits no topic.
        row_numbers: Each row's number in the input, which differs from its index only after a filter.
        names: The name of each topic number.
        summary: For each topic, its `name`, `size`, `share`, keywords as `words`, and most typical `text` and `row`.
            Saved topics also have `saved_share`, their share of the corpus with which they were saved.
        is_unmatched: Whether each row has words, but fits no topic.
        unmatched_words: The keywords of those rows.
    """

    def __init__(
        self,
        model: TopicModel,
        texts: TopicTexts,
        corpus_rows: CorpusRows,
        row_numbers: IntArray,
        dates: Array | None,
        period: str | None,
    ) -> None:
        self.model = model
        self.corpus_rows = corpus_rows
        self.row_numbers = row_numbers
        self.dates = dates
        self._period = period
        self.points = model.space.embed_texts(texts)
        self.unmerged_ids = model.assign_topics(texts.words, self.points)

        folded_names = list(map(str.casefold, model.names))
        merged_numbers = list(map(folded_names.index, folded_names))
        self.names = [model.names[number] for number in merged_numbers]
        numbers, group_ids = np.unique(merged_numbers, return_inverse=True)
        # A group is a row of `summary` or, after those, the unmatched rows. A row without words has the group -1.
        group_ids = np.append(group_ids, len(numbers))
        self.group_ids = np.append(group_ids, -1)[self.unmerged_ids]
        self.labels = np.append(numbers, [-1, -1])[self.group_ids]
        self.is_unmatched = self.group_ids == len(numbers)
        self.unmatched_words = find_keywords(texts, [self.is_unmatched, self.labels >= 0], model.vectors)[0]
        masks = [self.group_ids == group for group in range(len(numbers) + 1)]

        # A row's typicality is its cosine with its topic's mean or, if it is unmatched, its number of keywords.
        means = l2_normalize(np.array([self.points[mask].sum(axis=0) for mask in masks]))
        has_words = [pc.match_substring(texts.texts, word, ignore_case=True) for word in self.unmatched_words]
        cosines = np.einsum("ij,ij->i", self.points, means[self.group_ids])
        self.typicality = np.where(self.is_unmatched, np.sum(has_words, axis=0), cosines)

        sizes = np.sum(masks, axis=1)
        first_rows = [np.where(mask, self.typicality, -np.inf).argmax() for mask in masks[:-1]]
        typical_rows = pa.array(first_rows, pa.int64(), mask=sizes[:-1] == 0)
        columns = {
            "name": np.take(self.names, numbers),
            "size": sizes[:-1],
            "share": sizes[:-1] / max(sizes.sum(), 1),
            "words": [self._merge_keywords(self.names[number]) for number in numbers],
            "text": corpus_rows.raw_texts.take(typical_rows).to_pylist(),
            "row": pd.array(pa.array(row_numbers).take(typical_rows).to_pylist(), "Int64"),
        }
        self.saved_sizes = None if model.saved_sizes is None else np.bincount(group_ids, model.saved_sizes)
        if self.saved_sizes is not None:
            columns["saved_share"] = self.saved_sizes[:-1] / max(self.saved_sizes.sum(), 1)
        self.summary = pd.DataFrame(columns, pd.Index(numbers, name="topic"))

    def _merge_keywords(self, name: str) -> list[str]:
        keyword_lists = itertools.compress(self.model.keywords, map(name.__eq__, self.names))
        keywords = filter(None, itertools.chain(*itertools.zip_longest(*keyword_lists)))
        return list(dict.fromkeys(keywords))[:_MERGED_KEYWORD_COUNT]

    @functools.cached_property
    def table(self) -> pa.Table:
        """The input's rows and columns, with `topic` and `topic_name`."""
        labels = pa.array(self.labels, mask=self.labels < 0)
        names = pa.array(self.names).take(labels)
        return append_results(self.corpus_rows.table, {"topic": labels, "topic_name": names})

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """`table` as a DataFrame, indexed by `row_numbers`."""
        return to_dataframe(self.table).set_axis(self.row_numbers)

    @functools.cached_property
    def periods(self) -> Periods | None:
        """The calendar periods that the rows span, or None if the table has no dates."""
        return None if self.dates is None else assign_periods(self.dates, self._period)

    @functools.cached_property
    def _group_counts(self) -> pd.DataFrame | None:
        if self.periods is None:
            return None
        counts = np.zeros((len(self.periods.names) + 1, len(self.summary) + 2), int)
        np.add.at(
            counts, (self.periods.row_periods, self.group_ids), 1
        )  # An id of -1 counts in the last row or column.
        period_starts = pd.DatetimeIndex(self.periods.starts, name="period")
        return pd.DataFrame(counts[:-1, :-1], period_starts, self.summary.index.insert(len(self.summary), -1))

    @functools.cached_property
    def counts_over_time(self) -> pd.DataFrame | None:
        """The number of rows of each topic in each period, indexed by the period's start."""
        return None if self._group_counts is None else self._group_counts.drop(columns=-1)

    @functools.cached_property
    def over_time(self) -> pd.DataFrame | None:
        """`counts_over_time` as each topic's share of each period. An empty period has NaN."""
        counts = self._group_counts
        return None if counts is None else counts.div(counts.sum(axis=1), axis=0).drop(columns=-1)

    @functools.cached_property
    def trends(self) -> pd.DataFrame | None:
        """A row for each `period` and `topic`, with the `topic_name`, the `count` of rows and their `share`."""
        if self.periods is None or self.counts_over_time is None or self.over_time is None:
            return None
        period_indices, topic_indices = np.indices(self.over_time.shape).reshape(2, -1)
        columns = {
            "period": np.take(self.periods.names, period_indices),
            "topic": self.summary.index[topic_indices],
            "topic_name": self.summary["name"].to_numpy()[topic_indices],
            "count": self.counts_over_time.to_numpy().ravel(),
            "share": self.over_time.to_numpy().ravel(),
        }
        return pd.DataFrame(columns)
