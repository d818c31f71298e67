"""JSON and other nested records as tables, with dotted column names such as `data.text`."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeGuard

import pyarrow as pa

from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import build_column
from kw2v.files.cell_types import format_cell, is_free_text
from kw2v.files.grid import fill_from_grid
from kw2v.files.read_options import ReadOptions
from kw2v.files.read_statistics import ReadStatistics, SkipReason
from kw2v.files.tables import ROW_BATCH_SIZE, InputTable
from kw2v.files.text_file import TextFile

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
        keys = dict.fromkeys(itertools.chain.from_iterable(rows))
        table.column_names = list(dict.fromkeys([*table.column_names, *keys]))
        if len(table.column_names) > MAX_RECORD_KEYS:
            raise Kw2vError(
                f"{name} exceeds the limit of {MAX_RECORD_KEYS:,} distinct keys at "
                f"{format_value(table.column_names[MAX_RECORD_KEYS])}. Remove the objects whose keys are data."
            )
        columns = [
            build_column([row.get(key) for row in rows]) if key in keys else pa.nulls(len(rows))
            for key in table.column_names
        ]
        table.append_batch(columns, line_numbers)
    return table


def _is_object_list(value: object) -> TypeGuard[list[dict[str, object]]]:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _flatten_record(value: object, name: str = "") -> Record:
    """Flatten `value` to a mapping from dotted keys to cells. A list of objects joins each key's values by newlines."""
    if isinstance(value, dict):
        record: dict[str, object] = {}
        for key, child in value.items():
            child_name = f"{name}.{key}" if name else key
            if isinstance(child, dict | list):
                record |= _flatten_record(child, child_name)
            else:
                record[child_name] = child
        return record
    if _is_object_list(value):
        cells: dict[str, list[str]] = {}
        for key, cell in itertools.chain.from_iterable(_flatten_record(item, name).items() for item in value):
            cells.setdefault(key, []).append(format_cell(cell))
        return {key: "\n".join(texts) for key, texts in cells.items()}
    return {name or "text": value}


def _transpose_columns(columns: Mapping[str, Record]) -> list[object]:
    row_keys = dict.fromkeys(itertools.chain.from_iterable(columns.values()))
    return [{name: column.get(row_key) for name, column in columns.items()} for row_key in row_keys]


def _find_keyed_records(document: Record) -> list[object]:
    """Return the records of an object that maps ids or dates to records, with that key as the column `key`."""
    records = list(document.values())
    if len(records) < 2 or not _is_object_list(records) or not all(row.keys() & records[0].keys() for row in records):
        return []
    # Keys 0, 1, 2, ... are pandas's default index, which is not data.
    if list(document) == list(map(str, range(len(document)))):
        return list(records)
    return [{"key": key, **record} for key, record in zip(document, records, strict=True)]


def _unwrap_records(wrapper: Record, other_values: list[object]) -> list[object]:
    """Return the records nested at any depth in `wrapper`, and append all non-record values to `other_values`."""
    records: list[object] = []
    for value in wrapper.values():
        if isinstance(value, dict):
            records += _find_keyed_records(value) or _unwrap_records(value, other_values)
        elif isinstance(value, list) and (_is_object_list(value) or is_free_text(map(str, value[:_SAMPLE_SIZE]))):
            records += value
        else:
            other_values.append(value)
    return records


def _extract_records(document: object, statistics: ReadStatistics) -> list[object]:
    """Return the records of a file that is a single JSON value, in the layouts of pandas and of web APIs."""
    match document:
        case {"columns": list(names), "data": list(rows)} if not _is_object_list(rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case {"schema": _, "data": list(rows)}:
            return rows
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if _is_object_list(values) and all(key.isdigit() for column in values for key in column):
        return _transpose_columns(document)
    if len(document) > 1 and all(isinstance(text, str) and re.search(r"\d", key) for key, text in document.items()):
        return [{"id": key, "text": text} for key, text in document.items()]
    if records := _find_keyed_records(document):
        return records
    if all(isinstance(value, list) and len(value) == len(values[0]) and not _is_object_list(value) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]
    other_values: list[object] = []
    records = _unwrap_records(document, other_values)
    if len(str(records)) < len(str(other_values)):  # The document is itself one record that contains lists.
        return [document]
    statistics.record_skipped(len(other_values), SkipReason.KEY_OUTSIDE_RECORDS)
    return records


def _is_complete_json_value(line: str) -> bool:
    try:
        return json.loads(line) is not None
    except ValueError, RecursionError:
        return False


def is_json_lines(head: str) -> bool:
    first_line = head.lstrip().partition("\n")[0]
    return first_line.startswith("{") and _is_complete_json_value(first_line)


def _iter_values(file: TextFile, statistics: ReadStatistics) -> Iterator[tuple[int, object]]:
    """Yield (line number, record) for JSON Lines, or (record number, record) for a single JSON value."""
    lines, lookahead = itertools.tee(file.iter_lines(MAX_JSON_LINE_LENGTH))
    first_lines = list(itertools.islice(itertools.filterfalse(str.isspace, lookahead), 2))
    del lookahead  # Otherwise `tee` would buffer every line for it.
    line_number = 1
    try:
        if len(first_lines) == 2 and _is_complete_json_value(first_lines[0]):
            for line_number, line in enumerate(lines, 1):
                if not line.isspace():
                    yield line_number, json.loads(line)
        elif first_lines:
            yield from enumerate(_extract_records(json.loads("".join(lines)), statistics), 1)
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
    free_text_flags = {is_free_text(map(format_cell, column)) for column in zip(*rows, strict=True)}
    return requires_table or free_text_flags == {True, False}


def read_json(
    file: TextFile, read_options: ReadOptions, statistics: ReadStatistics, requires_table: bool
) -> InputTable:
    """Read JSON Lines or a single JSON value."""
    try:
        values = _iter_values(file, statistics)
        sample = list(itertools.islice(values, _SAMPLE_SIZE))
        values = itertools.chain(sample, values)
        if not _is_grid([value for _, value in sample], requires_table):
            records = ((line_number, _flatten_record(value)) for line_number, value in values)
            return build_table(file.name, file.input_path, records, file.notes)
        rows = ((line_number, value if isinstance(value, list) else [value]) for line_number, value in values)
        return fill_from_grid(InputTable(file.name, file.input_path, file.notes), rows, read_options, statistics)
    except RecursionError:
        raise Kw2vError(f"{file.name}: the JSON is nested too deeply. Write flat records.") from None
