"""JSON and other nested records as tables, with dotted column names such as `data.text`."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeGuard

from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import build_column
from kw2v.files.cell_types import format_cell, is_free_text
from kw2v.files.reading.grid import RowBlock, fill_from_grid
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason
from kw2v.files.reading.tables import ROW_BATCH_SIZE, InputTable
from kw2v.files.reading.text_file import TextFile

type Record = Mapping[str, object]

MAX_RECORD_KEYS = 2000  # Each distinct key is a column, so the cost is proportional to keys × records.
MAX_JSON_LINE_LENGTH = 500_000_000  # A minified JSON file is a single line.
_SAMPLE_SIZE = 100


def build_table(
    name: str, input_path: str, records: Iterable[tuple[int, Record]], notes: Sequence[str] = ()
) -> InputTable:
    """Build a table from flat records and their line numbers. Each distinct key becomes a column."""
    table = InputTable(name, input_path, notes)
    for batch in itertools.batched(records, ROW_BATCH_SIZE, strict=False):
        line_numbers, rows = zip(*batch, strict=True)
        table.column_names = list(dict.fromkeys(itertools.chain(table.column_names, *rows)))
        if len(table.column_names) > MAX_RECORD_KEYS:
            raise Kw2vError(
                f"{name} exceeds the limit of {MAX_RECORD_KEYS:,} distinct keys at "
                f"{format_value(table.column_names[MAX_RECORD_KEYS])}. Remove the objects whose keys are data."
            )
        table.append_batch([build_column([row.get(key) for row in rows]) for key in table.column_names], line_numbers)
    return table


def _is_object_list(value: object) -> TypeGuard[list[dict[str, object]]]:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _flatten_record(value: object, name: str = "") -> Record:
    """Flatten `value` to a mapping from dotted keys to cells. A list of objects joins each key's values by newlines."""
    if _is_object_list(value):
        items = [_flatten_record(item, name) for item in value]
        keys = dict.fromkeys(itertools.chain(*items))
        return {key: "\n".join(format_cell(item[key]) for item in items if key in item) for key in keys}
    if not isinstance(value, dict):
        return {name or "text": value}
    record: dict[str, object] = {}
    for key, child in value.items():
        child_name = f"{name}.{key}" if name else key
        if isinstance(child, (dict, list)):
            record |= _flatten_record(child, child_name)
        else:
            record[child_name] = child
    return record


def _find_records(document: object, other_values: list[object]) -> list[object]:
    """Return the records in `document`, in the layouts of pandas and of web APIs. Extend `other_values` by the rest."""
    match document:
        case {"columns": list(names), "data": list(rows)} if not _is_object_list(rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case list(rows) | {"schema": _, "data": list(rows)}:
            return rows
    if not isinstance(document, dict):
        return []
    values = list(document.values())
    if _is_object_list(values) and all(key.isdigit() for column in values for key in column):  # {name: {index: cell}}
        indices = dict.fromkeys(itertools.chain(*values))
        return [{name: column.get(index) for name, column in document.items()} for index in indices]
    if len(values) > 1 and _is_object_list(values) and all(row.keys() & values[0].keys() for row in values):
        return [{"key": key, **record} for key, record in document.items()]
    if len(values) > 1 and all(isinstance(text, str) and re.search(r"\d", key) for key, text in document.items()):
        return [{"id": key, "text": text} for key, text in document.items()]
    if all(isinstance(value, list) and len(value) == len(values[0]) and not _is_object_list(value) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    # A wrapper's records are its lists of objects or texts, and those inside its largest value.
    largest_value = max(values, key=lambda value: len(str(value)))
    records = []
    for value in values:
        has_texts = isinstance(value, list) and is_free_text(map(str, value[:_SAMPLE_SIZE]))
        if has_texts or _is_object_list(value) or (isinstance(value, dict) and value is largest_value):
            records += _find_records(value, other_values)
        else:
            other_values.append(value)
    return records


def is_json_line(line: str) -> bool:
    """Return True if `line` is a complete JSON value."""
    try:
        return json.loads(line) is not None
    except ValueError, RecursionError:
        return False


def _iter_values(file: TextFile, statistics: ReadStatistics) -> Iterator[tuple[int, object]]:
    """Yield (line number, record) for JSON Lines, or (record number, record) for a single JSON value."""
    first_lines = list(itertools.islice(filter(str.strip, file.iter_lines(MAX_JSON_LINE_LENGTH)), 2))
    line_number = 1
    try:
        if len(first_lines) == 2 and is_json_line(first_lines[0]):
            for line_number, line in enumerate(file.iter_lines(MAX_JSON_LINE_LENGTH), 1):
                if not line.isspace():
                    yield line_number, json.loads(line)
        elif first_lines:
            document = json.loads("".join(file.iter_lines(MAX_JSON_LINE_LENGTH)))
            other_values: list[object] = []
            records = _find_records(document, other_values)
            is_one_record = bool(other_values) and len(str(records)) < len(str(other_values))
            statistics.record_skipped(0 if is_one_record else len(other_values), SkipReason.KEY_OUTSIDE_RECORDS)
            yield from enumerate([document] if is_one_record or isinstance(document, str) else records, 1)
    except json.JSONDecodeError as error:
        line_number += error.doc.count("\n", 0, min(error.pos, len(error.doc) - 1))
        raise Kw2vError(f"{file.name}, line {line_number}: bad JSON ({error.msg}). Correct or remove it.") from None
    except UnicodeError, Kw2vError:
        raise
    except (TypeError, ValueError) as error:
        raise Kw2vError(f"{file.name}, line {line_number}: bad JSON ({error}). Write one record per line.") from None


def _is_grid(values: Sequence[object], requires_table: bool) -> bool:
    """Return True if `values` are rows such as [text, label], and False if they are lists of tokens or sentences."""
    rows = [value for value in values if isinstance(value, list)]
    if len(rows) < len(values) or len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    return requires_table or len({is_free_text(map(format_cell, column)) for column in zip(*rows, strict=True)}) == 2


def read_json(
    file: TextFile, read_options: ReadOptions, statistics: ReadStatistics, requires_table: bool
) -> InputTable:
    """Read JSON Lines or a single JSON value."""
    try:
        values = _iter_values(file, statistics)
        sample = list(itertools.islice(values, _SAMPLE_SIZE))
        if _is_grid([value for _, value in sample], requires_table):
            rows = (
                (number, row if isinstance(row, list) else [row]) for number, row in itertools.chain(sample, values)
            )
            blocks = (
                RowBlock(*zip(*batch, strict=True)) for batch in itertools.batched(rows, ROW_BATCH_SIZE, strict=False)
            )
            return fill_from_grid(InputTable(file.name, file.input_path, file.notes), blocks, read_options, statistics)
        records = ((number, _flatten_record(value)) for number, value in itertools.chain(sample, values))
        return build_table(file.name, file.input_path, records, file.notes)
    except RecursionError:
        raise Kw2vError(f"{file.name}: the JSON is nested too deeply. Write flat records.") from None
