"""Opens input paths as streams, handling directories, archives, compression, encodings and standard input."""

import codecs
import contextlib
import functools
import io
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from xopen import xopen

from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import (
    ARCHIVE_SUFFIXES,
    INPUT_SUFFIXES,
    METADATA_FILE,
    STANDARD_INPUT,
    PathLike,
    strip_compression_suffix,
)
from kw2v.files.reading.read_statistics import ReadStatistics, SkipReason

type StreamOpener = Callable[[], IO[bytes]]

_DETECTION_BYTE_COUNT = 2**24
# A word of another script, such as one Russian name in an English table, that was decoded as Western European.
_MISDECODED_WORD = re.compile(r"\b[À-ÿ]{3,}\b")
# Prefixes of hidden files, and of the metadata files that macOS, Office and Spark write beside data.
_HIDDEN_PREFIXES = (".", "__MACOSX", "~$", "_SUCCESS", "_metadata", "_common_metadata")
_STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
# The error types of the decompressors that xopen imports if they are installed.
_OPTIONAL_STREAM_ERRORS = {"isal.isal_zlib": "error", "zlib_ng.zlib_ng": "error", "compression.zstd": "ZstdError"}


@contextlib.contextmanager
def _wrap_read_errors(name: object) -> Iterator[None]:
    optional_errors = [
        getattr(sys.modules[module], error)
        for module, error in _OPTIONAL_STREAM_ERRORS.items()
        if module in sys.modules
    ]
    try:
        yield
    except (*_STREAM_ERRORS, *optional_errors, NotImplementedError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Kw2vError(f"Cannot read {name}: {reason}. Check that the file is complete and readable.") from None


def _copy_stream(stream: IO[bytes]) -> IO[bytes]:
    """Return a seekable copy of a pipe or of a tar member, which is slow to rewind."""
    copy = tempfile.SpooledTemporaryFile(_DETECTION_BYTE_COUNT)  # noqa: SIM115  The caller closes it.
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _detect_encoding(head: bytes, name: str) -> str:
    text = head.decode("utf-8", "replace")
    # UTF-8 with a few invalid bytes is UTF-8 too, so that decoding reports them. Many NULs indicate UTF-16 or binary.
    if 10 * text.count("\ufffd") <= len(head) - len(text) and 40 * text.count("\0") <= len(text):
        return "utf-8"
    import chardet

    encoding = chardet.detect(head, max_bytes=len(head))["encoding"]
    if encoding is None:
        raise Kw2vError(f"{name} does not look like text. If it is text, specify `encoding`.")
    if match := _MISDECODED_WORD.search(head.decode(encoding, "replace")):
        raise Kw2vError(
            f"{name} is not UTF-8, and as {encoding} it contains {format_value(match[0])}. "
            "Specify `encoding`, such as cp1251 for Cyrillic or cp1252 for Western text."
        )
    return encoding


@dataclass(frozen=True)
class InputFile:
    name: str
    open_raw: StreamOpener
    input_path: str  # The path that the user passed: this file, or the directory or archive that contains it.

    @property
    def suffix(self) -> str:
        return strip_compression_suffix(self.name).suffix.lower()

    @contextlib.contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        """Open the file as a seekable binary stream, decompressing it if necessary."""
        with _wrap_read_errors(self.name), self.open_raw() as raw, xopen(raw, "rb", threads=0) as stream:
            yield stream

    @contextlib.contextmanager
    def open_text(self, encoding: str | None = None, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
        """Open the file as a text stream. `encoding` is detected by default; `newline` is as in the built-in `open`."""
        # The buffer holds the detection sample, so that a rewind does not decompress it again.
        with self.open_binary() as binary, io.BufferedReader(binary, _DETECTION_BYTE_COUNT) as stream:  # type: ignore[type-var]
            head = stream.peek()
            encoding = (
                "utf-8-sig" if head.startswith(codecs.BOM_UTF8) else encoding or _detect_encoding(head, self.name)
            )
            try:
                text = io.TextIOWrapper(stream, encoding, newline=newline)
            except LookupError:
                raise Kw2vError(f"`encoding={encoding}` is not a text encoding. Try utf-8 or cp1252.") from None
            try:
                yield text
            except UnicodeDecodeError as error:
                context = error.object[max(error.start - 20, 0) : error.end + 5]
                raise Kw2vError(f"{self.name} is not {encoding} at {context!r}. Specify `encoding`.") from None


def _is_hidden(path: PurePath) -> bool:
    return any(part.startswith(_HIDDEN_PREFIXES) for part in path.parts)


def _open_tar_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    return _copy_stream(archive.extractfile(member) or io.BytesIO())


def _list_archive_members(path: Path, input_path: str) -> list[InputFile]:
    """List the files in the archive at `path`. The archive stays open while any returned file is referenced."""
    openers: dict[str, StreamOpener]
    with _wrap_read_errors(path):
        if path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(path)
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise Kw2vError(f"{path} requires a password. Extract it first.")
            members = (member for member in archive.infolist() if member.filename and not member.is_dir())
            openers = {member.filename: functools.partial(archive.open, member) for member in members}
        else:
            tar = tarfile.open(path)  # noqa: SIM115
            openers = {
                member.name: functools.partial(_open_tar_member, tar, member) for member in tar if member.isfile()
            }
    return [
        InputFile(f"{path}/{name}", opener, input_path)
        for name, opener in openers.items()
        if not _is_hidden(PurePath(name))
    ]


def _list_files(path: Path, input_path: str, statistics: ReadStatistics) -> list[InputFile]:
    if not path.is_dir():
        if strip_compression_suffix(path.name).suffix.lower() in ARCHIVE_SUFFIXES:
            return _list_archive_members(path, input_path)
        return [
            InputFile(
                str(path), lambda: path.open("rb") if path.is_file() else _copy_stream(path.open("rb")), input_path
            )
        ]
    if any((path / name).is_file() for name in (METADATA_FILE, "saved_model.pb")):
        statistics.record_skipped(1, SkipReason.MODEL_DIRECTORY)
        return []
    with _wrap_read_errors(path):
        entries = [entry for entry in sorted(path.iterdir()) if not _is_hidden(PurePath(entry.name))]
    # Skip symbolic links to directories, which could form a cycle.
    children = [entry for entry in entries if entry.is_file() or entry.is_dir(follow_symlinks=False)]
    statistics.record_skipped(len(entries) - len(children), SkipReason.UNFOLLOWED_LINK)
    return [file for child in children for file in _list_files(child, input_path, statistics)]


def list_input_files(path: PathLike, statistics: ReadStatistics | None = None) -> list[InputFile]:
    """List the file at `path`, or the files of supported formats in that directory or archive."""
    if os.fspath(path) == STANDARD_INPUT:
        return [InputFile("standard input", lambda: _copy_stream(sys.stdin.buffer), "standard input")]
    path = Path(path).expanduser()
    statistics = statistics or ReadStatistics()
    if not os.path.exists(path):
        raise Kw2vError(f"There is no file {format_value(path, 200)}. Check the path.")
    files = _list_files(path, str(path), statistics)
    supported_files = [file for file in files if file.suffix in ("", *INPUT_SUFFIXES) or len(files) == 1]
    if not supported_files:
        raise Kw2vError(f"{path} contains no text, CSV, JSON Lines, Parquet or Excel file. Pass the files themselves.")
    statistics.skipped_files += sorted({file.name for file in files} - {file.name for file in supported_files})
    statistics.record_skipped(len(files) - len(supported_files), SkipReason.UNSUPPORTED_FILE)
    return supported_files
