"""Reads paths and DataFrames as tables or plain text files. Every command reads its input through this module."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence

from kw2v.errors import Kw2vError
from kw2v.files.dataframes import is_dataframe, read_dataframe
from kw2v.files.delimited import Dialect, detect_basket_dialect, detect_dialect, iter_row_blocks
from kw2v.files.grid import fill_from_grid
from kw2v.files.input_files import InputFile, list_input_files
from kw2v.files.json_records import build_table, is_json_lines, read_json
from kw2v.files.paths import JSON_SUFFIXES, SPREADSHEET_SUFFIXES, TABLE_SUFFIXES, InputData, find_input_paths
from kw2v.files.read_options import ReadOptions
from kw2v.files.read_statistics import ReadStatistics
from kw2v.files.tables import InputTable
from kw2v.files.text_file import TextFile

_HEAD_LENGTH = 2**16
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# Formats that are rejected, because reading them as plain text would turn their tags and timestamps into words. The
# name of each regex group is the format's name.
_UNSUPPORTED_FORMAT = re.compile(r"\s*(?:(?P<RIS>TY  - )|(?P<PubMed>PMID- )|(?P<subtitle>WEBVTT|\d+\s+[\d:,.]+ --> ))")


def _read_fasttext(file: TextFile) -> InputTable:
    records = (
        {"label": ";".join(_FASTTEXT_LABEL.findall(line)), "text": _FASTTEXT_LABEL.sub("", line).strip()}
        for line in file.iter_lines()
    )
    return build_table(file.name, file.input_path, enumerate(records, 1), file.notes)


def _read_baskets(file: TextFile, dialect: Dialect) -> InputTable:
    records = (
        (line_number, {"items": list(filter(None, row))})
        for block in iter_row_blocks(file.iter_lines(), file.name, dialect)
        for line_number, row in zip(*block, strict=True)
    )
    return build_table(file.name, file.input_path, records, [*file.notes, "a basket on each line"])


def _parse_text(
    file: TextFile, suffix: str, read_options: ReadOptions, statistics: ReadStatistics, requires_table: bool
) -> InputTable | TextFile:
    """Return the table that `file` contains, or `file` itself if it is plain text."""
    if suffix in JSON_SUFFIXES or is_json_lines(file.head):
        return read_json(file, read_options.column_names, statistics, requires_table)
    if match := _UNSUPPORTED_FORMAT.match(file.head):
        raise Kw2vError(
            f"{file.name} is in {match.lastgroup} format, which is not supported. Export it as CSV or text."
        )
    if _FASTTEXT_LABEL.search(file.head.lstrip().partition("\n")[0]):
        return _read_fasttext(file)
    if suffix in TABLE_SUFFIXES and not requires_table and (dialect := detect_basket_dialect(file.head)):
        return _read_baskets(file, dialect)
    dialect = detect_dialect(file.head, suffix, read_options, requires_table)
    if dialect is None and read_options.columns and file.head.strip():
        dialect = Dialect("\t", quote=None, is_single_column=True)
    if dialect is None:
        return file
    return fill_from_grid(
        InputTable(file.name, file.input_path, file.notes),
        iter_row_blocks(file.iter_lines(), file.name, dialect),
        read_options.column_names,
        statistics,
        dialect.separator + " " * dialect.has_space_after_separator,
    )


@contextlib.contextmanager
def open_input(
    file: InputFile, read_options: ReadOptions, statistics: ReadStatistics, requires_table: bool = False
) -> Iterator[Sequence[InputTable | TextFile]]:
    """Open `file` as tables or as plain text. A `TextFile` is valid only inside the `with` block.

    With `requires_table`, content that could be either is parsed as a table.
    """
    if file.suffix == ".parquet":
        from kw2v.files.parquet import read_parquet

        yield [read_parquet(file)]
    elif file.suffix in SPREADSHEET_SUFFIXES:
        from kw2v.files.spreadsheets import read_spreadsheet

        yield read_spreadsheet(file, read_options.column_names, statistics)
    else:
        # Disable newline translation, to preserve line terminators inside quoted cells.
        newline = "" if file.suffix in TABLE_SUFFIXES else None
        with file.open_text(read_options.encoding, newline) as stream:
            notes = [] if stream.encoding.lower().startswith("utf-8") else [stream.encoding]
            head = (stream.read(_HEAD_LENGTH) + stream.readline(_HEAD_LENGTH)).removeprefix("\ufeff")
            text_file = TextFile(file.name, file.input_path, head, stream, notes)
            requires_table = requires_table or bool(read_options.columns or read_options.group_by)
            yield [_parse_text(text_file, file.suffix, read_options, statistics, requires_table)]


class InputReader:
    """Iterates over the tables and plain text files of paths or of a DataFrame.

    `is_file_or_dataframe` is False for any other input, which the caller iterates itself. `strings_are_texts` is
    described in `find_input_paths`, and `requires_table` in `open_input`. A `TextFile` is valid until the iterator
    advances.
    """

    def __init__(
        self,
        input_data: InputData,
        read_options: ReadOptions | None = None,
        *,
        strings_are_texts: bool = False,
        requires_table: bool = False,
    ) -> None:
        self._input_data = input_data
        self._read_options = read_options or ReadOptions()
        self._requires_table = requires_table
        self.paths = find_input_paths(input_data, strings_are_texts)
        self.is_file_or_dataframe = bool(self.paths) or is_dataframe(input_data)
        self.name = ", ".join(map(str, self.paths)) or ("the DataFrame" if self.is_file_or_dataframe else "the texts")
        self.statistics = ReadStatistics()

    def __iter__(self) -> Iterator[InputTable | TextFile]:
        if not self.paths:
            yield read_dataframe(self._input_data)
        # All paths are listed first, so that a missing one is reported before any file is read.
        for file in itertools.chain(*(list_input_files(path, self.statistics) for path in self.paths)):
            with open_input(file, self._read_options, self.statistics, self._requires_table) as tables_or_text_files:
                yield from tables_or_text_files
