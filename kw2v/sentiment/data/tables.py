"""Reading texts and their labels."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple, Unpack

import numpy as np

from kw2v.arrays import BoolArray, Float64Array
from kw2v.corpus.documents import join_text_columns
from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import is_list_type, to_token_lists
from kw2v.files.cell_types import (
    LABEL_NAMES,
    MISSING_VALUES,
    UNAMBIGUOUS_LABEL_NAMES,
    get_last_word,
    is_free_text,
    normalize_column_name,
)
from kw2v.files.columns import select_text_columns
from kw2v.files.input_files import list_input_files
from kw2v.files.json_records import build_table
from kw2v.files.numbers import parse_decimal, parse_numbers
from kw2v.files.paths import CLASS_SUFFIXES, InputData, PathLike, is_path, strip_compression_suffix
from kw2v.files.read_options import ReadKeywords, ReadOptions, to_column_name
from kw2v.files.read_statistics import ReadStatistics, SkipReason
from kw2v.files.readers import open_input
from kw2v.files.records import Records, collect_records, read_records
from kw2v.files.tables import InputTable
from kw2v.sentiment.data.labels import LABEL_SEPARATOR, normalize_label, unify_label_variants
from kw2v.sentiment.settings import MAX_CLASSES

type LabelCells = list[int] | list[str]

_MIN_NUMERIC_FRACTION = 0.95  # Above this fraction of numeric labels, any other label is an error.
_SPLIT_NAMES = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}
_NOTES_FILE_PREFIXES = ("readme", "license", "licence", "copying")
_TOTAL_ROW_NAMES = ("total", "totals", "sum", "grandtotal")


class LabelledTexts(NamedTuple):
    texts: list[str]
    labels: LabelCells
    source: str  # A summary of what was read and what was skipped.


class LabelledTable(NamedTuple):
    records: Records
    texts: list[str]  # One for each record.
    is_labelled: BoolArray  # Whether each record has a label.
    labels: LabelCells  # One for each labelled record.
    sample_weights: Float64Array  # One for each labelled record.
    text_columns: tuple[str, ...]  # Empty if the table has no header.


def _select_label_column(records: Records, name: str | None, excluded: Sequence[int]) -> int:
    table = records.table
    if name is not None:
        return table.get_column_index(name)
    names = {
        index: name
        for index, name in enumerate(table.column_names)
        if index not in excluded and table.get_non_empty_count(index)
    }
    value_counts = {
        index: len(set(records.get_strings(index))) for index in names if not is_free_text(table.get_sample(index))
    }
    max_value_count = min(MAX_CLASSES, max(2, len(records) // 2))
    categorical_indices = [index for index, count in value_counts.items() if count <= max_value_count]
    non_constant_indices = [index for index in categorical_indices if value_counts[index] > 1]
    label_names_by_index = {
        index: key for index, name in names.items() if (key := normalize_column_name(name)) in LABEL_NAMES
    }
    candidates = (
        [index for index, key in label_names_by_index.items() if key in UNAMBIGUOUS_LABEL_NAMES]
        or [index for index in categorical_indices if get_last_word(names[index]) in UNAMBIGUOUS_LABEL_NAMES]
        # A "category" column is often product metadata, so it has no priority over other categorical columns.
        or (
            list(label_names_by_index)
            if set(label_names_by_index.values()) - {"category"}
            else sorted({*label_names_by_index, *non_constant_indices})
        )
        or categorical_indices
    )
    if len(candidates) > 1:
        raise Kw2vError(
            f"{table.name} has several columns that could be the label: {table.format_columns(candidates)}. "
            "Choose with `label`."
        )
    if not candidates:
        raise Kw2vError(f"{table.name} has no column of labels among {table.format_columns()}. Name it with `label`.")
    return candidates[0]


def _read_class_files(path: PathLike, read_options: ReadOptions) -> Records | None:
    """Read a directory for each class with one text per file, or a file for each class with one text per line."""
    statistics = ReadStatistics()
    all_files = list_input_files(path, statistics)
    files = [file for file in all_files if not PurePath(file.name).name.lower().startswith(_NOTES_FILE_PREFIXES)]
    statistics.record_skipped(len(all_files) - len(files), SkipReason.NOTES_FILE)
    if len(files) < 2 or any(file.suffix not in ("", ".txt", ".text", ".md", *CLASS_SUFFIXES) for file in files):
        return None
    modal_depth = Counter(len(PurePath(file.name).parts) for file in files).most_common(1)[0][0]
    class_files = [file for file in files if len(PurePath(file.name).parts) >= modal_depth]
    statistics.record_skipped(len(files) - len(class_files), SkipReason.FILE_OUTSIDE_CLASS_DIRECTORIES)
    with open_input(class_files[0], read_options, ReadStatistics()) as parts:
        if isinstance(parts[0], InputTable):
            return None
    directory_names = {PurePath(file.name).parent.name.lower() for file in class_files}
    is_by_directory = len(directory_names) > 1 and not directory_names <= _SPLIT_NAMES
    rows = []
    for file in class_files:
        with file.open_text(read_options.encoding) as stream:
            content = stream.read()
        if is_by_directory:
            rows.append({"text": content.strip(), "label": PurePath(file.name).parent.name})
        else:
            label = file.suffix[1:] if file.suffix in CLASS_SUFFIXES else strip_compression_suffix(file.name).stem
            rows += [{"text": line, "label": label} for line in content.removesuffix("\n").split("\n")]
    if not is_by_directory and len(rows) < 2 * len(class_files):  # Each file is one text, without a class.
        return None
    note = f"{len(class_files):,} files, labelled by their {'directories' if is_by_directory else 'names'}"
    return collect_records([build_table(str(path), str(path), enumerate(rows, 1), [note])], statistics)


def _read_label_cells(records: Records, index: int) -> list[str]:
    column = records.rows.column(index)
    if is_list_type(column.type):
        return list(map(LABEL_SEPARATOR.join, to_token_lists(column).to_pylist()))
    return records.get_strings(index)


def _parse_labels(cells: list[str], format_location: Callable[[int], str]) -> LabelCells:
    """Return integers if all `cells` are integral numbers, such as "1.0", and otherwise normalized strings."""
    labels = unify_label_variants(list(map(normalize_label, cells)))
    label_to_number = {label: number for label in set(labels) if (number := parse_decimal(label, ",")) is not None}
    numbers = [label_to_number[label] for label in labels if label in label_to_number]
    if len(numbers) == len(labels) and all(number.is_integer() for number in numbers):
        return list(map(int, numbers))
    other_rows = [row for row, label in enumerate(labels) if label not in label_to_number and not label[0].isdigit()]
    if other_rows and len(numbers) > _MIN_NUMERIC_FRACTION * len(labels):
        raise Kw2vError(
            f"{format_location(other_rows[0])}: the label {format_value(labels[other_rows[0]])} is not a number like "
            "the others. Correct or remove the row."
        )
    return labels


def _read_sample_weights(records: Records, name: str | None, is_labelled: BoolArray) -> Float64Array:
    if name is None:
        return np.ones(is_labelled.sum())
    weights = parse_numbers([records.get_strings(records.table.get_column_index(name))], records.format_location)[0]
    if len(invalid_rows := np.flatnonzero(is_labelled & ~(weights >= 0))):
        raise Kw2vError(f"{records.format_location(invalid_rows[0])}: the weight is missing or negative. Correct it.")
    return np.asarray(weights[is_labelled], np.float64)


def read_labelled_table(
    input_data: InputData,
    read_options: ReadOptions,
    label: str | int | None = None,
    weights: str | int | None = None,
    *,
    keep_all_rows: bool = False,
) -> LabelledTable:
    """Read the columns `label` and `weights`, and the texts.

    With `keep_all_rows`, every row is kept. Otherwise a row without text is skipped, and a missing label is an error.
    """
    label_name = to_column_name(label)
    weights_name = to_column_name(weights)
    read_options = dataclasses.replace(read_options, other_columns=tuple(filter(None, (label_name, weights_name))))
    records = None
    if is_path(input_data) and not (read_options.column_names or read_options.separator):
        records = _read_class_files(input_data, read_options)
    if records is None:
        records = read_records(
            input_data, read_options, "a column of text and one of labels", keep_empty_rows=keep_all_rows
        )
    table = records.table
    named_indices = [table.get_column_index(name) for name in filter(None, (*read_options.columns, weights_name))]
    label_index = _select_label_column(records, label_name, named_indices)
    text_indices = select_text_columns(table, read_options, [label_index], allow_join=False)
    if label_index in text_indices:
        raise Kw2vError(
            f"{table.format_columns([label_index])} cannot be both `label` and `column`. Change one of them."
        )
    table.record_usage(records.statistics, text=text_indices, labels=[label_index])
    if not keep_all_rows:
        has_text = list(map(any, zip(*map(records.get_strings, text_indices), strict=True)))
        records = records.filter_rows(has_text, SkipReason.ROW_WITHOUT_TEXT)
        if records and normalize_column_name(records.get_strings(text_indices[0])[-1]) in _TOTAL_ROW_NAMES:
            records = records.filter_rows(np.arange(len(records)) < len(records) - 1, SkipReason.TOTAL_ROW)
    cells = _read_label_cells(records, label_index)
    is_labelled = np.array([cell.lower() not in MISSING_VALUES for cell in cells], bool)
    if not keep_all_rows and len(missing_rows := np.flatnonzero(~is_labelled)):
        count_suffix = f" and on {len(missing_rows) - 1:,} more" if len(missing_rows) > 1 else ""
        raise Kw2vError(
            f"{records.format_location(missing_rows[0])}: the label is missing here{count_suffix}. "
            "Label or remove those rows, or fill them in with kw2v classify."
        )
    rows = np.flatnonzero(is_labelled)
    return LabelledTable(
        records,
        join_text_columns(records.rows, text_indices).to_pylist(),
        is_labelled,
        _parse_labels([cells[row] for row in rows], lambda index: records.format_location(rows[index])),
        _read_sample_weights(records, weights_name, is_labelled),
        tuple(table.column_names[index] for index in text_indices if table.has_header),
    )


def read_labelled(
    source: InputData, label: str | int | None = None, **read_keywords: Unpack[ReadKeywords]
) -> LabelledTexts:
    """Return the texts of `source`, their labels, and a summary of what was read.

    `source`: a table, a DataFrame, a file of fastText's `__label__` lines, or a directory whose subdirectories or
    files are named by class.
    `label`: the column of labels, if it is ambiguous.
    `read_keywords`: `column`, `encoding` and `separator`.
    """
    table = read_labelled_table(source, ReadOptions.from_keywords(**read_keywords), label)
    return LabelledTexts(table.texts, table.labels, table.records.statistics.format_summary())
