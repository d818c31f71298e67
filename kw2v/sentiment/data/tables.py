"""Reading texts and their labels."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, Unpack

import numpy as np

from kw2v.arrays import Float64Array
from kw2v.corpus.documents import join_text_columns
from kw2v.errors import Kw2vError, format_count, format_value
from kw2v.files.arrow_columns import is_list_type, to_python
from kw2v.files.cell_types import (
    LABEL_NAMES,
    MISSING_VALUES,
    UNAMBIGUOUS_LABEL_NAMES,
    format_cell,
    get_last_word,
    is_free_text,
    normalize_column_name,
)
from kw2v.files.paths import CLASS_SUFFIXES, InputData, PathLike, is_path, strip_compression_suffix
from kw2v.files.reading.columns import select_text_columns
from kw2v.files.reading.input_files import list_input_files
from kw2v.files.reading.json_records import build_table
from kw2v.files.reading.numbers import parse_numbers
from kw2v.files.reading.read_options import ReadKeywords, ReadOptions, to_column_name
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.readers import open_input
from kw2v.files.reading.records import Records, collect_records, read_records
from kw2v.files.reading.tables import InputTable
from kw2v.sentiment.data.labels import (
    LABEL_SEPARATOR,
    get_label_key,
    is_indicator_matrix,
    parse_list_literal,
    unify_label_variants,
)
from kw2v.sentiment.settings import MAX_CLASSES

type LabelCell = int | str | list[str] | None  # None if the row has no label.

_INTEGER = re.compile(r"(0|-?[1-9]\d{0,17})(?:[.,]00?)?")  # pandas writes 1 as 1.0. A code such as 010 is no integer.
_MIN_INTEGER_FRACTION = 0.95  # Above this fraction of integer labels, a label without a digit is an error.
_SPLIT_NAMES = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}
_NOTES_FILE_PREFIXES = ("readme", "license", "licence", "copying")
_TOTAL_ROW_NAMES = ("total", "totals", "sum", "grandtotal")


class LabelledTexts(NamedTuple):
    texts: list[str]
    labels: list[int | str]
    source: str  # A summary of what was read and what was skipped.


class LabelledTable(NamedTuple):
    records: Records
    texts: list[str]  # One for each record, like `labels` and `sample_weights`.
    labels: list[LabelCell]
    sample_weights: Float64Array
    text_columns: tuple[str, ...]  # Empty, like `label_column`, if the table has no header.
    label_column: str


def _detect_label_column(records: Records, excluded: Sequence[int]) -> int:
    table = records.table
    names = {
        index: table.column_names[index]
        for index in table.visible_indices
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


def _read_labels(records: Records, index: int, is_partly_labelled: bool) -> list[LabelCell]:
    """Return each row's label as written, apart from the spelling variants of one class. An empty cell is None."""
    column = records.rows.column(index)
    cells: list[Any] = to_python(column) if is_list_type(column.type) else records.get_strings(index)
    if is_partly_labelled and "" not in cells and None not in cells:
        cells = _replace_missing_markers(records, cells)
    cells_by_row = {row: parse_list_literal(cell) for row, cell in enumerate(cells) if cell not in ("", None)}
    if is_indicator_matrix(list(cells_by_row.values())):
        cells_by_row = {row: np.flatnonzero(cell).tolist() for row, cell in cells_by_row.items()}  # type: ignore[arg-type]
    labels: dict[int, LabelCell]
    if any(isinstance(cell, list) and len(cell) != 1 for cell in cells_by_row.values()):
        labels = {
            row: list(map(format_cell, cell)) if isinstance(cell, list) else str(cell)
            for row, cell in cells_by_row.items()
        }
    else:
        labels = _parse_single_labels(records, {row: format_cell(cell) for row, cell in cells_by_row.items()})
    return list(map(labels.get, range(len(cells))))


def _replace_missing_markers(records: Records, cells: list[str]) -> list[str]:
    """Empty the `cells` that are markers such as R's NA, in a column that has no other rows to predict."""
    marked_rows = [row for row, cell in enumerate(cells) if str(cell).lower() in MISSING_VALUES]
    if 0 < len(marked_rows) <= len(cells) / 2:
        raise Kw2vError(
            f"{records.format_location(marked_rows[0])}: {format_value(cells[marked_rows[0]])} may be a class or a "
            "missing label, and no label is empty. Leave the labels to predict empty."
        )
    return ["" if str(cell).lower() in MISSING_VALUES else cell for cell in cells]


def _parse_single_labels(records: Records, cells_by_row: dict[int, str]) -> dict[int, LabelCell]:
    """Return integers if all cells are integers, and otherwise the most frequent spelling of each class."""
    matches = {cell: _INTEGER.fullmatch(get_label_key(cell)) for cell in set(cells_by_row.values())}
    integers: dict[int, LabelCell] = {
        row: int(match[1]) for row, cell in cells_by_row.items() if (match := matches[cell])
    }
    if len(integers) == len(cells_by_row):
        return integers
    other_rows = [row for row, cell in cells_by_row.items() if not (row in integers or cell[:1].isdigit())]
    if other_rows and len(integers) > _MIN_INTEGER_FRACTION * len(cells_by_row):
        raise Kw2vError(
            f"{records.format_location(other_rows[0])}: the label {format_value(cells_by_row[other_rows[0]])} is not "
            "a number like the others. Correct or remove the row."
        )
    return dict(zip(cells_by_row, unify_label_variants(list(cells_by_row.values())), strict=True))


def format_label_cell[Label](cell: Label | list[str]) -> Label | str:
    """Join a list of classes as a multi-label model's predictions are joined."""
    return LABEL_SEPARATOR.join(cell) if isinstance(cell, list) else cell


def _read_sample_weights(records: Records, name: str | None) -> Float64Array:
    if name is None:
        return np.ones(len(records))
    weights = parse_numbers([records.get_strings(records.table.get_column_index(name))], records.format_location)[0]
    if len(invalid_rows := np.flatnonzero(~(weights >= 0))):
        raise Kw2vError(f"{records.format_location(invalid_rows[0])}: the weight is missing or negative. Correct it.")
    return np.asarray(weights, np.float64)


def read_labelled_table(
    input_data: InputData,
    read_options: ReadOptions,
    label: str | int | None = None,
    weights: str | int | None = None,
    *,
    is_partly_labelled: bool = False,
    trained_label: str | None = None,
) -> LabelledTable:
    """Read the columns `label` and `weights`, and the texts.

    If `is_partly_labelled`, every row is kept. Otherwise a row without text is skipped, and a missing label is refused.
    A model's `trained_label` replaces the detection of `label`. If the table lacks that column, no row has a label.
    """
    label_name = to_column_name(label)
    weights_name = to_column_name(weights)
    read_options = dataclasses.replace(read_options, other_columns=tuple(filter(None, (label_name, weights_name))))
    records = None
    if is_path(input_data) and not (read_options.column_names or read_options.separator):
        records = _read_class_files(input_data, read_options)
    if records is None:
        records = read_records(
            input_data, read_options, "a column of text and one of labels", keep_empty_rows=is_partly_labelled
        )
    table = records.table
    if label_name is None and trained_label is None:
        named_indices = list(map(table.get_column_index, filter(None, (*read_options.columns, weights_name))))
        label_indices = [_detect_label_column(records, named_indices)]
    else:
        label_name = label_name or (trained_label if trained_label in table.column_names else None)
        label_indices = [table.get_column_index(label_name)] if label_name else []
    text_indices = select_text_columns(table, read_options, label_indices, allow_join=False)
    if set(label_indices) & set(text_indices):
        raise Kw2vError(
            f"{table.format_columns(label_indices)} cannot be both `label` and `column`. Change one of them."
        )
    table.record_usage(records.statistics, text=text_indices, labels=label_indices)
    if not is_partly_labelled:
        has_text = list(map(any, zip(*map(records.get_strings, text_indices), strict=True)))
        records = records.filter_rows(has_text, SkipReason.ROW_WITHOUT_TEXT)
        if records and normalize_column_name(records.get_strings(text_indices[0])[-1]) in _TOTAL_ROW_NAMES:
            records = records.filter_rows(np.arange(len(records)) < len(records) - 1, SkipReason.TOTAL_ROW)
    labels: list[LabelCell] = (
        _read_labels(records, label_indices[0], is_partly_labelled) if label_indices else [None] * len(records)
    )
    if not is_partly_labelled and None in labels:
        raise Kw2vError(
            f"{records.format_location(labels.index(None))}: the label is missing, in "
            f"{format_count(labels.count(None), 'row')} in all. Label or remove them, or use kw2v classify."
        )
    return LabelledTable(
        records,
        join_text_columns(records.rows, text_indices).to_pylist(),
        labels,
        _read_sample_weights(records, weights_name),
        tuple(table.column_names[index] for index in text_indices if table.has_header),
        "".join(table.column_names[index] for index in label_indices if table.has_header),
    )


def read_labelled(
    source: InputData, label: str | int | None = None, **read_keywords: Unpack[ReadKeywords]
) -> LabelledTexts:
    """Read texts and their labels.

    Args:
        source: A table, a DataFrame, a file of fastText's `__label__` lines, or a directory whose subdirectories or
            files are named by class.
        label: The column of labels, if it is ambiguous.
        **read_keywords: `column`, `encoding`, `separator` and `header`. By default they are detected.

    Returns:
        The `texts`, their `labels`, and `source`, a summary of what was read. A list of classes is joined by ";".

    Raises:
        Kw2vError: If a column is ambiguous, or a label is missing.
    """
    table = read_labelled_table(source, ReadOptions.from_keywords(**read_keywords), label)
    labels = ["[]" if cell == [] else format_label_cell(cell) for cell in table.labels if cell is not None]
    return LabelledTexts(table.texts, labels, table.records.statistics.format_summary())
