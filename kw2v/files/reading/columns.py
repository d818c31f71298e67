"""Selection of a table's text columns."""

import re
from collections.abc import Collection

import pyarrow as pa

from kw2v.errors import Kw2vError, format_value
from kw2v.files.arrow_columns import is_list_type, to_array, to_strings
from kw2v.files.cell_types import is_free_text, is_mostly_numeric, is_text_name, normalize_column_name
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.tables import InputTable

_MAX_WORDS_PER_TOKEN = 4  # Lists whose items average more words than this contain sentences, not tokens.
_TOKEN_SAMPLE_SIZE = 2000


def is_token_column(table: InputTable, index: int) -> bool:
    """Return True if the column's cells are lists of tokens."""
    if not is_list_type(table.get_column_type(index)):
        return False
    samples = (to_array(rows.column(index)).flatten()[:_TOKEN_SAMPLE_SIZE] for rows in table.iter_batches())
    tokens: list[str] = next((to_strings(sample).to_pylist() for sample in samples if len(sample)), [])
    return bool(tokens) and len(" ".join(tokens).split()) <= _MAX_WORDS_PER_TOKEN * len(tokens)


def is_item_column(table: InputTable, index: int) -> bool:
    """Return True if each cell of the column is a single token, such as an id."""
    return not is_token_column(table, index) and all(
        re.fullmatch(r"[\w./:#-]+", cell.strip(), re.ASCII) for cell in table.get_sample(index)
    )


def _may_be_text(sample: list[str]) -> bool:
    return not is_mostly_numeric(sample) and any(map(str.isalpha, "".join(sample)))


def _select_candidates(table: InputTable, candidates: list[int], are_free_text: bool) -> list[int]:
    """Return the indices in `candidates` to read as text, or an empty list if the choice is ambiguous."""
    names = table.column_names
    name_stems = {normalize_column_name(names[index]).rstrip("0123456789") for index in candidates}
    # Numbered columns, such as Top1 to Top25, are all selected.
    if len(candidates) == 1 or (table.has_header and len(name_stems) == 1):
        return candidates
    # Estimate each column's character count from its sample. A repeated cell, such as a feed's name, counts once.
    character_counts = {
        index: sum(map(len, set(table.get_sample(index))))
        / len(table.get_sample(index))
        * table.get_non_empty_count(index)
        for index in candidates
    }
    largest_index = max(candidates, key=character_counts.__getitem__)
    text_name_indices = [index for index in candidates if is_text_name(names[index])]
    if any(normalize_column_name(names[index]) == "text" for index in text_name_indices):
        # If a column is named "text", exclude derived columns such as "selected_text".
        text_name_indices = [
            index for index in text_name_indices if not re.fullmatch(r"[^.]+text", names[index].lower())
        ]
    if text_name_indices and (not are_free_text or is_text_name(names[largest_index])):
        return text_name_indices
    return [largest_index] if character_counts[largest_index] > 0.9 * sum(character_counts.values()) else []


def select_text_columns(
    table: InputTable,
    read_options: ReadOptions,
    excluded: Collection[int] = (),
    *,
    allow_join: bool = True,
    parameter: str = "column",
) -> list[int]:
    """Return the indices of the requested columns, else of the trained columns, else of the detected text columns.

    Detection ignores the `excluded` indices. Without `allow_join`, it never selects two columns that are non-empty in
    the same row. `parameter` is the name of the option that an error message recommends.
    """
    trained_columns = read_options.trained_columns
    # A trained column matches by name only, since the "2" of a headerless table may be any column of a later one.
    table_names = set(map(normalize_column_name, table.column_names))
    has_trained_columns = table_names.issuperset(map(normalize_column_name, trained_columns))
    if names := read_options.columns or (has_trained_columns and trained_columns):
        return list(dict.fromkeys(map(table.get_column_index, names)))
    if len(table.column_names) == 1 and not excluded:
        return [0]
    indices = [
        index
        for index in table.visible_indices
        if index not in excluded and not pa.types.is_struct(table.get_column_type(index)) and table.get_sample(index)
    ]
    free_text_indices = [index for index in indices if is_free_text(table.get_sample(index))]
    candidates = (
        free_text_indices
        or [index for index in indices if is_token_column(table, index)]
        or [index for index in indices if _may_be_text(table.get_sample(index))]
    )
    if not candidates:
        raise Kw2vError(
            f"{table.name} has no column of text among {table.format_columns()}. "
            f"Specify `{parameter}`, with `group_by` if each row is a single item."
        )
    selected_indices = _select_candidates(table, candidates, bool(free_text_indices))
    # JSON records may use a different text key in each row. If the columns do not overlap, select all of them.
    if free_text_indices and sum(map(table.get_non_empty_count, free_text_indices)) <= table.row_count:
        return free_text_indices
    if trained_columns and len(candidates) > 1:
        raise Kw2vError(
            f"The model was trained on the column {', '.join(map(format_value, trained_columns))}, but the text "
            f"columns of {table.name} are {table.format_columns(candidates)}. Choose with `{parameter}`."
        )
    if not selected_indices or (len(selected_indices) > 1 and not allow_join):
        raise Kw2vError(
            f"{table.name} has several columns that could be the text: {table.format_columns(candidates)}. "
            f"Choose with `{parameter}`."
        )
    return selected_indices
