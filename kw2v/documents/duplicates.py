"""The copies and the similar texts among a corpus's rows."""

import functools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, Float32Array, FloatArray, IntArray, to_arrow, to_numpy
from kw2v.documents.copies import assign_copy_ids, normalize_texts
from kw2v.documents.indexed_corpus import CorpusRows, strip_markup
from kw2v.documents.near_duplicates import EmbeddingSimilarity, find_near_duplicates
from kw2v.documents.ranking import CenteredEmbeddings
from kw2v.files.arrow_columns import to_strings
from kw2v.files.reading.dataframes import to_dataframe
from kw2v.files.writing.table_writer import append_results
from kw2v.pretrained.sentence_models import SentenceModel


class Duplicates:
    """The result of `DocumentIndex.find_duplicates`. Groups are numbered in order of first occurrence.

    Attributes:
        groups: Each row's group of copies, or -1. Dropping all but the first row of such a group loses no text.
        similar_groups: Each row's group of similar texts, copies included, or -1. These may differ in meaning.
        similarities: Each row's similarity to the first row of its similar group, or NaN.
    """

    def __init__(
        self, groups: IntArray, similar_groups: IntArray, similarities: FloatArray, corpus_rows: CorpusRows
    ) -> None:
        self.groups = groups
        self.similar_groups = similar_groups
        self.similarities = similarities
        self._corpus_rows = corpus_rows

    @functools.cached_property
    def table(self) -> pa.Table:
        """The input's rows and columns, with `duplicate_group`, `similar_group` and `similarity`."""
        results = {
            "duplicate_group": pa.array(self.groups, mask=self.groups < 0),
            "similar_group": pa.array(self.similar_groups, mask=self.similar_groups < 0),
            "similarity": pa.array(self.similarities, mask=self.similar_groups < 0),
        }
        return append_results(self._corpus_rows.table, results)

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """`table` as a DataFrame."""
        return to_dataframe(self.table)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """The `size`, first `text` and first `row` of each group of copies. The largest group comes first."""
        return self._summarize_groups(self.groups, "duplicate_group")

    @functools.cached_property
    def similar_summary(self) -> pd.DataFrame:
        """Like `summary`, for the similar groups that hold more than the copies of one text."""
        summary = self._summarize_groups(self.similar_groups, "similar_group")
        copy_counts = self.summary.set_index("row")["size"]
        return summary[summary["size"] != summary["row"].map(copy_counts)]

    def _summarize_groups(self, groups: IntArray, index_name: str) -> pd.DataFrame:
        rows = np.flatnonzero(groups >= 0)
        _, first_indices, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
        first_rows = rows[first_indices]
        summary = pd.DataFrame({"size": sizes, "text": self._corpus_rows.select_texts(first_rows), "row": first_rows})
        return summary.rename_axis(index_name).sort_values("size", ascending=False, kind="stable")


def _number_groups(text_ids: IntArray, has_text: BoolArray) -> IntArray:
    """Return consecutive numbers for the `text_ids` of several rows that have text, and -1 for the others."""
    is_group = np.bincount(text_ids, has_text) > 1
    return np.where(is_group, np.cumsum(is_group) - 1, -1)[text_ids]


def find_duplicate_groups(
    corpus_rows: CorpusRows,
    embeddings: Float32Array | None,
    embedding_weight: float,
    threshold: float,
    sentence_model: SentenceModel | None = None,
) -> Duplicates:
    """Group the copies and, given `embeddings`, the similar rows. `sentence_model` is the source of `embeddings`."""
    table = corpus_rows.table
    raw_columns = [corpus_rows.raw_texts]
    if len(corpus_rows.text_columns) > 1:
        raw_columns = [table.column(table.column_names.index(name)) for name in corpus_rows.text_columns]
    columns = [normalize_texts(to_strings(column)) for column in raw_columns]
    copy_ids = assign_copy_ids(columns)
    first_rows = np.unique(copy_ids, return_index=True)[1]
    representatives: IntArray = np.arange(len(first_rows))
    similarities: FloatArray = np.ones(len(first_rows))
    if embeddings is not None:
        centered = CenteredEmbeddings(embeddings)

        def compute_coverage(indices: IntArray) -> Float32Array:
            if sentence_model:
                return sentence_model.compute_coverage(corpus_rows.select_texts(first_rows[indices]))
            return np.asarray(embeddings.any(axis=1)[first_rows[indices]], np.float32)

        representatives, similarities = find_near_duplicates(
            [strip_markup(column.take(to_arrow(first_rows))) for column in columns],
            threshold,
            EmbeddingSimilarity(embedding_weight, lambda rows: centered.get_rows(first_rows[rows]), compute_coverage),
        )
    has_text = np.any([to_numpy(pc.binary_length(column)) for column in columns], axis=0)
    similar_groups = _number_groups(representatives[copy_ids], has_text)
    row_similarities = np.where(similar_groups < 0, np.nan, similarities.astype(np.float64).round(4)[copy_ids])
    return Duplicates(_number_groups(copy_ids, has_text), similar_groups, row_similarities, corpus_rows)
