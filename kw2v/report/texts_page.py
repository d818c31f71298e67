"""`texts.html`: an offline page with a corpus's topics, trends, breakdowns, duplicates, map and rows."""

import itertools
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kw2v.analysis.projection import project_vectors
from kw2v.arrays import Array, Float64Array, IntArray
from kw2v.documents.copies import decode_text
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.documents.topics import Topics
from kw2v.errors import Kw2vError, format_count, format_value
from kw2v.files.arrow_columns import to_strings
from kw2v.files.writing.table_writer import append_results, escape_formula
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
_COLUMN_SEPARATOR = "\x1f"  # Joins a row's text cells. `_clean_text` removes it from the cells.
# Tags are removed only from a text that is evidently HTML. Elsewhere, "<div>" is what the text is about.
_HTML_EVIDENCE = re.compile(r"<br\s*/?>|</(?:p|div|a|li|span)>", re.IGNORECASE)
_HTML_TAG = re.compile(r"</?[a-z][^<>]*>", re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f]")
_C1_CHARACTER = re.compile("[\x80-\x9f]")  # In text, these are Windows-1252 bytes that were decoded as Latin-1.


class TextsPage(NamedTuple):
    html: bytes
    embedded_row_count: int
    column_names: list[str]  # The input columns that are embedded in the page.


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


def _clean_text(text: str) -> str:
    """Return the text that the page shows, searches and downloads."""
    text = decode_text(decode_text(text))  # Exports often escape an entity twice.
    text = _HTML_TAG.sub(" ", text) if _HTML_EVIDENCE.search(text) else text
    text = _C1_CHARACTER.sub(lambda match: match[0].encode("latin-1").decode("cp1252", "ignore"), text)
    text = _CONTROL_CHARACTERS.sub(" ", text).strip()
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"


def _group_cells(topics: Topics, breakdowns: Sequence[Breakdown]) -> _Cells:
    """Group the rows into cells. Skip, with a warning, a breakdown that would exceed MAX_CELL_COUNT cells."""
    topic_ids = topics.group_ids
    period_ids = topics.periods.row_periods if topics.periods else np.full(len(topic_ids), -1)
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


def _sample_texts(corpus_rows: CorpusRows, required_rows: list[int], seed: int) -> dict[int, list[str]]:
    """Return the text cells by row: `required_rows`, and then others in random order until a size limit is reached."""
    table = corpus_rows.table
    random_rows = np.random.default_rng(seed).permutation(len(table))[:MAX_EMBEDDED_ROWS].tolist()
    rows = list(dict.fromkeys(required_rows + random_rows))
    names = corpus_rows.text_columns
    columns = [corpus_rows.raw_texts] if len(names) == 1 else [table[table.column_names.index(name)] for name in names]
    sampled_columns = [to_strings(column.take(rows)).to_pylist() for column in columns]
    texts: dict[int, list[str]] = {}
    total_bytes = 0
    for row, *cells in zip(rows, *sampled_columns, strict=True):
        cells = list(map(_clean_text, cells))
        # A text that needs formula escaping is embedded twice: also in `formulaCells`.
        formula_cells = [cell for cell in cells if escape_formula(cell) != cell]
        total_bytes += len(encode_json(_COLUMN_SEPARATOR.join(cells + formula_cells)).encode(errors="replace"))
        if (len(texts) >= MAX_EMBEDDED_ROWS or total_bytes > MAX_EMBEDDED_TEXT_BYTES) and row not in required_rows:
            break
        texts[row] = cells
    return texts


def _lay_out_rows(topics: Topics, duplicate_ids: IntArray, rows: IntArray) -> _Layout:
    """Compute the list order and map coordinates of `rows`.

    The list interleaves the topics, each sorted by decreasing typicality. Repeated duplicates and rows without words
    come last, and are omitted from the map.
    """
    topic_ids = topics.group_ids[rows]
    is_repeat = (duplicate_ids[rows] >= 0) & pd.MultiIndex.from_arrays([topic_ids, duplicate_ids[rows]]).duplicated()
    is_deferred = (topic_ids < 0) | is_repeat
    ranks = pd.Series(-topics.typicality[rows]).groupby([is_deferred, topic_ids]).rank(method="first")
    mapped_indices = np.flatnonzero(~is_deferred)[:_MAX_MAPPED_ROWS]
    directions = topics.points[rows[mapped_indices]]
    centroids = l2_normalize(pd.DataFrame(directions).groupby(topic_ids[mapped_indices]).transform("mean").to_numpy())
    points = scale_to_unit_square(project_vectors(directions + _CENTROID_WEIGHT * centroids, "tsne").points)
    return _Layout(np.lexsort((topic_ids, ranks, is_deferred)), mapped_indices, points)


def _build_csv_header(input_names: list[str]) -> list[str]:
    """Return the download's column names. An input column named `row` or `topic` is renamed as in any output table."""
    empty_table = pa.Table.from_arrays([pa.nulls(0)] * len(input_names), input_names)
    return ["row", *append_results(empty_table, {"topic": pa.nulls(0)}, ["row"]).column_names]


def _format_date_range(dates: Array) -> list[str]:
    """Return the first and last of `dates` in ISO format, with the coarsest unit that represents all of them."""
    units = "YMDs" if dates.min() < dates.max() else "Ds"
    unit = next(unit for unit in units if unit == "s" or (dates.astype(f"datetime64[{unit}]") == dates).all())
    return [str(date.astype(f"datetime64[{unit}]")) for date in (dates.min(), dates.max())]


def _format_overview(topics: Topics, input_row_count: int, date_range: list[str]) -> str:
    overview = f"{format_count(len(topics.labels), 'text')} in {format_count(len(topics.summary), 'topic')}"
    if date_range:
        overview += f", from {' to '.join(date.partition('T')[0] for date in date_range)}"
    if len(topics.labels) < input_row_count:
        overview += f". They were selected from {input_row_count:,} rows"
    if blank_count := int(np.sum(topics.group_ids < 0)):
        overview += f". No topic for {format_count(blank_count, 'text')} without words"
    return f"{overview}."


def render_texts_page(
    title: str,
    topics: Topics,
    input_row_count: int,
    duplicate_ids: IntArray,
    breakdowns: Sequence[Breakdown],
    seed: int,
) -> TextsPage:
    """Render the page of `topics`. `duplicate_ids` is each row's group or -1; `seed` seeds the row sampling."""
    corpus_rows = topics.corpus_rows
    if (topics.group_ids < 0).all():
        raise Kw2vError("Expected words in the texts, got none. Give a file or a `column` that holds text.")
    group_sizes = np.bincount(duplicate_ids[duplicate_ids >= 0])
    largest_groups = np.argsort(-group_sizes, kind="stable")[:_MAX_DUPLICATE_GROUPS]
    required_rows = pd.Series(topics.typicality).groupby(topics.group_ids).idxmax().tolist()
    required_rows += [int(np.argmax(duplicate_ids == group)) for group in largest_groups]
    texts = _sample_texts(corpus_rows, required_rows, seed)
    sampled_rows = np.array(list(texts))
    list_order, mapped_indices, points = _lay_out_rows(topics, duplicate_ids, sampled_rows)
    rows = sampled_rows[list_order]
    label_points = pd.DataFrame(points, columns=["x", "y"]).groupby(topics.group_ids[sampled_rows[mapped_indices]])
    labels = label_points.median().to_dict("index")
    dates = np.full(len(topics.labels), "NaT", "datetime64[s]") if topics.dates is None else topics.dates
    date_range = [] if np.isnat(dates).all() else _format_date_range(dates[~np.isnat(dates)])
    cells = _group_cells(topics, breakdowns)
    column_names = [*corpus_rows.text_columns, *([str(corpus_rows.date_column)] if date_range else [])]
    column_names += [breakdown.name for breakdown in cells.breakdowns]
    csv_header = _build_csv_header(column_names)
    csv_cells = itertools.chain(
        csv_header, topics.names, *texts.values(), *(column.values for column in cells.breakdowns)
    )
    groups = list(zip(topics.summary["name"], topics.summary["words"], strict=True))
    groups += [("Fit no topic", topics.unmatched_words)] * bool(topics.is_unmatched.any())
    periods = topics.periods
    content = {
        "introduction": _format_overview(topics, input_row_count, date_range),
        "isSample": len(rows) < len(dates),
        "sampleNote": f"This page holds a random sample of {len(rows):,} of the {len(dates):,} texts. Its counts cover "
        "all of them, except where it says “in the sample”.",
        "csvHeader": csv_header,
        "formulaCells": [cell for cell in csv_cells if escape_formula(cell) != cell],
        "dateLength": len(date_range[0]) if date_range else 0,
        "periods": [
            {"label": label, "start": str(start), "end": str(end)}
            for start, end, label in (zip(periods.starts, periods.ends, periods.names, strict=True) if periods else ())
        ],
        "topics": [
            {"name": name, "keywords": keywords, **labels.get(group, {})}
            for group, (name, keywords) in enumerate(groups)
        ],
        "unmatchedTopic": len(topics.summary),  # An index into `topics`, if any text fits no topic.
        "savedCounts": None if topics.saved_sizes is None else topics.saved_sizes.tolist(),
        "columns": [{"name": breakdown.name, "values": breakdown.values} for breakdown in cells.breakdowns],
        "cells": {
            "topics": cells.keys[0].tolist(),
            "periods": cells.keys[1].tolist(),
            "values": cells.keys[2:].tolist(),
            "counts": np.bincount(cells.cell_ids).tolist(),
        },
        "rows": {
            "numbers": topics.row_numbers[rows].tolist(),
            "texts": [_COLUMN_SEPARATOR.join(texts[row]) for row in rows.tolist()],
            "times": np.ma.array(dates[rows].astype("datetime64[s]").astype(int), mask=np.isnat(dates[rows])).tolist(),
            "cells": cells.cell_ids[rows].tolist(),
        },
        "map": {
            "rows": np.argsort(list_order)[mapped_indices].tolist(),
            "xs": points[:, 0].tolist(),
            "ys": points[:, 1].tolist(),
        },
        "duplicates": [
            {"size": int(group_sizes[group]), "rows": np.flatnonzero(duplicate_ids[rows] == group).tolist()}
            for group in largest_groups
        ],
        "duplicatesNote": f"{group_sizes.sum():,} texts are identical or similar to another, in "
        f"{format_count(len(group_sizes), 'group')}. Similar texts may differ in a number or a negation.",
    }
    html = render_page(title, "texts.html", ("text_filter.js", "trends.js", "texts.js"), content)
    return TextsPage(html, len(rows), column_names)
