"""Reads paths and DataFrames as tables or plain text files. Every command reads its input through this module."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence

from kw2v.errors import Kw2vError
from kw2v.files.paths import JSON_SUFFIXES, SPREADSHEET_SUFFIXES, TABLE_SUFFIXES, InputData, find_input_paths
from kw2v.files.reading import delimited
from kw2v.files.reading.dataframes import is_dataframe, read_dataframe
from kw2v.files.reading.grid import fill_from_grid
from kw2v.files.reading.input_files import InputFile, list_input_files
from kw2v.files.reading.json_records import build_table, is_json_line, read_json
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.read_statistics import ReadStatistics
from kw2v.files.reading.tables import InputTable
from kw2v.files.reading.text_file import TextFile

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# Formats that are rejected, because reading them as plain text would turn their tags and timestamps into words. The
# name of each regex group is the format's name.
_UNSUPPORTED_FORMAT = re.compile(r"\s*(?:(?P<RIS>TY  - )|(?P<PubMed>PMID- )|(?P<subtitle>WEBVTT|\d+\s+[\d:,.]+ --> ))")


def _read_delimited(
    file: TextFile, dialect: delimited.Dialect, read_options: ReadOptions, statistics: ReadStatistics
) -> InputTable:
    blocks = delimited.iter_row_blocks(file, dialect, is_stated=bool(read_options.separator))
    skipped_counts = statistics.skipped_counts.copy()
    try:
        return fill_from_grid(InputTable(file.name, file.input_path, file.notes), blocks, read_options, statistics)
    except delimited.QuoteError:
        # TSV has two conventions: CSV's quoting, and none.
        if not dialect.quote or not delimited.is_valid_without_quoting(file, dialect.separator):
            raise
    statistics.skipped_counts = skipped_counts
    return _read_delimited(file, delimited.Dialect(dialect.separator, quote=None), read_options, statistics)


def _parse_text(
    file: TextFile, suffix: str, read_options: ReadOptions, statistics: ReadStatistics, requires_table: bool
) -> InputTable | TextFile:
    """Return the table that `file` contains, or `file` itself if it is plain text."""
    first_line = file.head.lstrip().partition("\n")[0]
    if suffix in JSON_SUFFIXES or (not read_options.separator and first_line[:1] == "{" and is_json_line(first_line)):
        return read_json(file, read_options, statistics, requires_table)
    if match := _UNSUPPORTED_FORMAT.match(file.head):
        raise Kw2vError(
            f"{file.name} is in {match.lastgroup} format, which is not supported. Export it as CSV or text."
        )
    if suffix not in TABLE_SUFFIXES and _FASTTEXT_LABEL.search(first_line):
        records = (
            {"label": ";".join(_FASTTEXT_LABEL.findall(line)), "text": _FASTTEXT_LABEL.sub("", line).strip()}
            for line in file.iter_lines()
        )
        return build_table(file.name, file.input_path, enumerate(records, 1), file.notes)
    if suffix in TABLE_SUFFIXES and not requires_table and (dialect := delimited.detect_basket_dialect(file.head)):
        blocks = delimited.iter_row_blocks(file, dialect, is_stated=True)
        baskets = (
            (line_number, {"items": list(filter(None, row))})
            for block in blocks
            for line_number, row in zip(*block, strict=True)
        )
        return build_table(file.name, file.input_path, baskets, [*file.notes, "a basket on each line"])
    dialect = delimited.detect_dialect(file, suffix, read_options.separator, requires_table)
    if not dialect and (read_options.columns or read_options.header):
        dialect = delimited.Dialect(quote=None)
    return _read_delimited(file, dialect, read_options, statistics) if dialect else file


@contextlib.contextmanager
def open_input(
    file: InputFile, read_options: ReadOptions, statistics: ReadStatistics, requires_table: bool = False
) -> Iterator[Sequence[InputTable | TextFile]]:
    """Open `file` as tables or as plain text. A `TextFile` is valid only inside the `with` block.

    With `requires_table`, content that could be either is parsed as a table.
    """
    if file.suffix == ".parquet":
        from kw2v.files.reading.parquet import read_parquet

        yield [read_parquet(file)]
    elif file.suffix in SPREADSHEET_SUFFIXES:
        from kw2v.files.reading.spreadsheets import read_spreadsheet

        yield read_spreadsheet(file, read_options, statistics)
    else:
        # Disable newline translation, to preserve line terminators inside quoted cells.
        newline = "" if file.suffix in TABLE_SUFFIXES or read_options.separator else None
        requires_table = requires_table or bool(read_options.columns or read_options.group_by or read_options.header)
        with file.open_text(read_options.encoding, newline) as stream:
            text_file = TextFile(file.name, file.input_path, stream)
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
