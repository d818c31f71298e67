"""`texts.html`: an offline page with a corpus's topics, trends, breakdowns, duplicates, map and rows."""

import itertools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kw2v.analysis.projection import project_vectors
from kw2v.arrays import Array, Float64Array, IntArray
from kw2v.documents.index import DocumentIndex
from kw2v.documents.topics import Topics
from kw2v.errors import format_count, format_value
from kw2v.files.table_writer import append_results, escape_formula
from kw2v.report.breakdown import Breakdown
from kw2v.report.html_page import encode_json, render_page, scale_to_unit_square
from kw2v.vectors.neighbours import l2_normalize

MAX_EMBEDDED_ROWS = 100_000
MAX_EMBEDDED_TEXT_BYTES = 9_000_000
MAX_TEXT_LENGTH = 30_000  # A spreadsheet cell holds 32,767 characters.
MAX_CELL_COUNT = 100_000
_MAX_MAPPED_ROWS = 5000
_MAX_DUPLICATE_GROUPS = 10
# The topic's centroid is added to each text's direction with this weight, so that a topic forms one region of the map.
_CENTROID_WEIGHT = 0.6
# A year or month is parsed as its first day, and displayed as a prefix of the ISO date with this length.
_DATE_LENGTH_BY_UNIT = {"Y": len("2024"), "M": len("2024-01"), "D": len("2024-01-31")}


class TextsPage(NamedTuple):
    html: bytes
    embedded_row_count: int
    column_names: list[str]  # The input columns that are embedded in the page.


class _Timeline(NamedTuple):
    dates: Array  # Each row's date as datetime64[D], or NaT.
    period_ids: IntArray  # Each row's index into `periods`, or -1 if it has no date.
    periods: list[dict[str, object]]
    date_length: int  # 0 if no row has a date.


class _Cells(NamedTuple):
    """Rows grouped into cells. A cell is a distinct combination of topic, period and breakdown values."""

    keys: IntArray  # (2 + breakdown count, cell count): the topic id, period id and value ids of each cell.
    cell_ids: IntArray  # The index of each row's cell.
    breakdowns: list[Breakdown]


class _Layout(NamedTuple):
    """The order of the rows in the list, and the rows on the map, both as indices into the embedded rows."""

    list_order: IntArray
    mapped_indices: IntArray
    points: Float64Array  # The map coordinates of each row in `mapped_indices`.


def _build_timeline(index: DocumentIndex, topics: Topics) -> _Timeline:
    dates = np.full(len(index), "NaT", "datetime64[D]") if index.dates is None else index.dates.astype("datetime64[D]")
    valid_dates = dates[~np.isnat(dates)]
    units = [unit for unit in _DATE_LENGTH_BY_UNIT if (valid_dates.astype(f"datetime64[{unit}]") == valid_dates).all()]
    date_length = _DATE_LENGTH_BY_UNIT[units[0]] if len(valid_dates) else 0
    if not topics.periods:
        return _Timeline(dates, np.full(len(index), -1), [], date_length)
    starts = topics.periods.starts.astype("datetime64[D]")
    ends = np.append(starts[1:] - np.timedelta64(1, "D"), valid_dates.max())
    periods: list[dict[str, object]] = [
        {"label": label, "start": int(start), "end": int(end)}
        for label, start, end in zip(topics.periods.names, starts.astype(int), ends.astype(int), strict=True)
    ]
    # Unlike `topics.periods.row_periods`, this also assigns a period to rows without a topic.
    period_ids = np.where(np.isnat(dates), -1, np.searchsorted(starts, dates, "right") - 1)
    return _Timeline(dates, period_ids, periods, date_length)


def _group_cells(topic_ids: IntArray, period_ids: IntArray, breakdowns: Sequence[Breakdown]) -> _Cells:
    """Group the rows into cells. Skip, with a warning, a breakdown that would exceed MAX_CELL_COUNT cells."""
    cell_ids = pd.factorize((topic_ids + 1) * (period_ids.max() + 2) + period_ids + 1)[0]
    kept_breakdowns = []
    for breakdown in breakdowns:
        split_ids, split_keys = pd.factorize(cell_ids * len(breakdown.values) + breakdown.value_ids)
        if len(split_keys) <= MAX_CELL_COUNT:
            cell_ids = split_ids
            kept_breakdowns.append(breakdown)
        else:
            warnings.warn(
                f"The page omits the column {format_value(breakdown.name)}, which would exceed {MAX_CELL_COUNT:,} "
                "combinations of topic, period and values. Choose fewer columns with `by`.",
                stacklevel=4,
            )
    first_rows = np.unique(cell_ids, return_index=True)[1]
    key_columns = [topic_ids, period_ids, *(breakdown.value_ids for breakdown in kept_breakdowns)]
    return _Cells(np.array([column[first_rows] for column in key_columns]), cell_ids, kept_breakdowns)


def _sample_texts(index: DocumentIndex, required_rows: list[int], seed: int) -> dict[int, str]:
    """Return texts by row: `required_rows`, and then the others in random order until a size limit is reached."""
    texts: dict[int, str] = {}
    total_bytes = 0
    random_rows = np.random.default_rng(seed).permutation(len(index))[:MAX_EMBEDDED_ROWS].tolist()
    for row in dict.fromkeys(required_rows + random_rows):
        text = index.text(row)
        text = text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"
        # A text that needs formula escaping is embedded twice: also in `formulaCells`.
        copy_count = 1 if escape_formula(text) == text else 2
        total_bytes += copy_count * len(encode_json(text).encode(errors="replace"))
        if (len(texts) >= MAX_EMBEDDED_ROWS or total_bytes > MAX_EMBEDDED_TEXT_BYTES) and row not in required_rows:
            break
        texts[row] = text
    return texts


def _lay_out_rows(index: DocumentIndex, topics: Topics, group_ids: IntArray, rows: IntArray) -> _Layout:
    """Compute the list order and map coordinates of `rows`, which must start with a typical row of each topic.

    The list interleaves the topics, each sorted by decreasing cosine to its centroid. Repeated duplicates and rows
    without a topic come last, and are omitted from the map.
    """
    topic_count = len(topics.names)
    topic_ids = topics.labels[rows]
    directions = l2_normalize(index.embeddings[rows] - index.embeddings[rows].mean(axis=0))
    centroids = l2_normalize(np.array([directions[topic_ids == topic].sum(axis=0) for topic in range(topic_count)]))
    cosines = np.einsum("ij,ij->i", directions, centroids[topic_ids])
    cosines[:topic_count] = np.inf
    is_deferred = (topic_ids < 0) | ((group_ids[rows] >= 0) & pd.Index(group_ids[rows]).duplicated())
    is_deferred[:topic_count] = False
    ranks = pd.Series(-cosines).groupby([is_deferred, topic_ids]).rank(method="first")
    mapped_indices = np.flatnonzero(~is_deferred)[:_MAX_MAPPED_ROWS]
    map_vectors = directions[mapped_indices] + _CENTROID_WEIGHT * centroids[topic_ids[mapped_indices]]
    points = scale_to_unit_square(project_vectors(map_vectors, "tsne").points)
    return _Layout(np.lexsort((topic_ids, ranks, is_deferred)), mapped_indices, points)


def _build_csv_header(input_names: list[str]) -> list[str]:
    """Return the download's column names. An input column named `row` or `topic` is renamed as in any output table."""
    empty_table = pa.Table.from_arrays([pa.nulls(0)] * len(input_names), input_names)
    return ["row", *append_results(empty_table, {"topic": pa.nulls(0)}, ["row"]).column_names]


def _format_overview(topics: Topics) -> str:
    overview = f"{format_count(len(topics.labels), 'text')} in {format_count(len(topics.names), 'topic')}"
    if topics.periods:
        names = topics.periods.names
        overview += f", from {names[0].partition(' to ')[0]} to {names[-1].rpartition(' to ')[2]}"
    if unassigned_count := int(np.sum(topics.labels < 0)):
        overview += f". No topic for {format_count(unassigned_count, 'text')} without in-vocabulary words"
    return f"{overview}."


def render_texts_page(
    title: str, index: DocumentIndex, topics: Topics, group_ids: IntArray, breakdowns: Sequence[Breakdown], seed: int
) -> TextsPage:
    """Render the page for `index`. `group_ids` is each row's duplicate group or -1; `seed` seeds the row sampling."""
    group_sizes = np.bincount(group_ids[group_ids >= 0])
    largest_groups = np.argsort(-group_sizes, kind="stable")[:_MAX_DUPLICATE_GROUPS]
    # Use the shortest of each topic's typical texts as its excerpt.
    required_rows = [min(rows, key=lambda row: len(index.text(row))) for rows in topics.typical_rows]
    required_rows += [int(np.argmax(group_ids == group)) for group in largest_groups]
    texts = _sample_texts(index, required_rows, seed)
    sampled_rows = np.array(list(texts))
    list_order, mapped_indices, points = _lay_out_rows(index, topics, group_ids, sampled_rows)
    rows = sampled_rows[list_order]
    label_points = pd.DataFrame(points).groupby(topics.labels[sampled_rows[mapped_indices]]).median().to_numpy()
    timeline = _build_timeline(index, topics)
    cells = _group_cells(topics.labels, timeline.period_ids, breakdowns)
    other_columns = [index.date_column] if index.date_column and timeline.date_length else []
    other_columns += [breakdown.name for breakdown in cells.breakdowns]
    csv_header = _build_csv_header([" + ".join(index.text_columns), *other_columns])
    csv_cells = itertools.chain(
        csv_header, topics.names, texts.values(), *(column.values for column in cells.breakdowns)
    )
    content = {
        "introduction": _format_overview(topics),
        "isSample": len(rows) < len(index),
        "sampleNote": f"This page holds a random sample of {len(rows):,} of the {len(index):,} texts. Its counts cover "
        "all of them, except for a search or for dates within a period, when it says “in the sample”.",
        "csvHeader": csv_header,
        "formulaCells": [cell for cell in csv_cells if escape_formula(cell) != cell],
        "dateLength": timeline.date_length,
        "periods": timeline.periods,
        "topics": [
            {"name": name, "keywords": ", ".join(keywords), "x": x, "y": y}
            for name, keywords, (x, y) in zip(topics.names, topics.summary["words"], label_points.tolist(), strict=True)
        ],
        "columns": [{"name": breakdown.name, "values": breakdown.values} for breakdown in cells.breakdowns],
        "cells": {
            "topics": cells.keys[0].tolist(),
            "periods": cells.keys[1].tolist(),
            "values": cells.keys[2:].tolist(),
            "counts": np.bincount(cells.cell_ids).tolist(),
        },
        "rows": {
            "numbers": rows.tolist(),
            "texts": [texts[row] for row in rows.tolist()],
            "days": np.ma.array(timeline.dates[rows].astype(int), mask=np.isnat(timeline.dates[rows])).tolist(),
            "cells": cells.cell_ids[rows].tolist(),
        },
        "map": {
            "rows": np.argsort(list_order)[mapped_indices].tolist(),
            "xs": points[:, 0].tolist(),
            "ys": points[:, 1].tolist(),
        },
        "duplicates": [
            {"size": int(group_sizes[group]), "rows": np.flatnonzero(group_ids[rows] == group).tolist()}
            for group in largest_groups
        ],
        "duplicatesNote": f"{group_sizes.sum():,} texts are identical or nearly identical to another, in "
        f"{format_count(len(group_sizes), 'group')}. The largest groups come first.",
    }
    html = render_page(title, "texts.html", ("text_filter.js", "texts.js"), content)
    return TextsPage(html, len(rows), [*index.text_columns, *other_columns])
