"""File suffixes, and the rules that decide whether a string is a path or a text."""

import os
from pathlib import PurePath
from typing import TypeIs

type PathLike = str | os.PathLike[str]
type InputData = object  # A path, a list of paths, a DataFrame of any library, or an iterable of documents.

METADATA_FILE = "kw2v.json"  # Identifies a directory that kw2v wrote.

STANDARD_INPUT = "-"
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
TABLE_SUFFIXES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}  # The value is the default separator.
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")
CLASS_SUFFIXES = (".pos", ".neg", ".neu")  # Text files whose suffix is the class label.
INPUT_SUFFIXES = (
    *(".txt", ".text", ".md", ".parquet"),
    *(*TABLE_SUFFIXES, *SPREADSHEET_SUFFIXES, *JSON_SUFFIXES, *ARCHIVE_SUFFIXES, *CLASS_SUFFIXES),
)


def strip_compression_suffix(name: str) -> PurePath:
    """Return the last component of `name`, without a suffix such as .gz."""
    path = PurePath(name)
    return PurePath(path.stem if path.suffix.lower() in COMPRESSION_SUFFIXES else path.name)


def is_path(value: object) -> TypeIs[PathLike]:
    """Return True if `value` is a string or a path object. Use it only for parameters that never accept a text."""
    return isinstance(value, str | os.PathLike)


def _path_exists(path: PathLike) -> bool:
    return os.path.exists(os.path.expanduser(path))


def _resembles_path(text: str) -> bool:
    """Return True if `text` ends in a supported file suffix, or contains a slash and is an existing path."""
    has_slash = ("/" in text or os.sep in text) and text.strip("./\\") != ""
    return text.lower().endswith((*INPUT_SUFFIXES, *COMPRESSION_SUFFIXES)) or (has_slash and _path_exists(text))


def is_path_argument(argument: str) -> bool:
    """Return True if a command-line argument is a path, possibly a misspelled one, and False if it is a text."""
    return argument == STANDARD_INPUT or (_resembles_path(argument) and (" " not in argument or _path_exists(argument)))


def find_input_paths(input_data: InputData, strings_are_texts: bool = False) -> list[PathLike]:
    """Return the paths in `input_data`, or an empty list if it is not a path or a list of paths.

    A path object is always a path. By default, a single string is a path, and a list of strings is a list of paths if
    all resemble paths and at least one exists. With `strings_are_texts`, a single string is a path only if it resembles
    one and exists, and a string in a list is never a path.
    """
    if is_path(input_data):
        is_text = strings_are_texts and isinstance(input_data, str)
        return [] if is_text and not (_resembles_path(str(input_data)) and _path_exists(input_data)) else [input_data]
    items = input_data if isinstance(input_data, list | tuple) else ()
    may_be_paths = all(
        isinstance(item, os.PathLike) or (not strings_are_texts and isinstance(item, str) and _resembles_path(item))
        for item in items
    )
    are_paths = may_be_paths and any(isinstance(item, os.PathLike) or _path_exists(item) for item in items)
    return list(items) if are_paths else []
