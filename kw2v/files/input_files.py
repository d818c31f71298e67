"""Opens input paths as streams, handling directories, archives, compression, encodings and standard input."""

import contextlib
import functools
import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

from xopen import xopen

from kw2v.errors import Kw2vError, format_value
from kw2v.files.atomic_write import METADATA_FILE
from kw2v.files.paths import ARCHIVE_SUFFIXES, INPUT_SUFFIXES, STANDARD_INPUT, PathLike, strip_compression_suffix
from kw2v.files.read_statistics import ReadStatistics, SkipReason

type StreamOpener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]

_DETECTION_BYTE_COUNT = 2**24
# Prefixes of hidden files, and of the metadata files that macOS, Office and Spark write beside data.
_HIDDEN_PREFIXES = (".", "__MACOSX", "~$", "_SUCCESS", "_metadata", "_common_metadata")
_STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
# The error types of the decompressors that xopen imports if they are installed.
_OPTIONAL_STREAM_ERRORS = {"isal.isal_zlib": "error", "zlib_ng.zlib_ng": "error", "compression.zstd": "ZstdError"}


class _PrefixedStream(io.RawIOBase):
    """A stream of `prefix` followed by `stream`. It restores bytes already read from a pipe, which cannot seek."""

    def __init__(self, prefix: bytes, stream: IO[bytes]) -> None:
        self._prefix = io.BytesIO(prefix)
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        return self._prefix.readinto(buffer) or self._stream.readinto(buffer)  # type: ignore[attr-defined]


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


def _is_corrupt_utf8(content: bytes) -> bool:
    """Return True if `content` is UTF-8 with a few invalid bytes, which a single-byte encoding would misdecode."""
    text = content.decode("utf-8", "replace")
    return 0 < 10 * text.count("\ufffd") < len(text) - len(text.encode("ascii", "ignore"))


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
        """Open the file as a binary stream, decompressing it if necessary."""
        with _wrap_read_errors(self.name), self.open_raw() as raw, xopen(raw, "rb", threads=0) as stream:
            yield stream

    def _detect_encoding(self, head: bytes) -> str:
        import chardet

        encoding = chardet.detect(head, max_bytes=_DETECTION_BYTE_COUNT)["encoding"]
        if encoding is None:
            raise Kw2vError(f"{self.name} does not look like text. If it is text, specify `encoding`.")
        # Use UTF-8 for an ASCII `head`, since non-ASCII text may follow, and for corrupt UTF-8, so that decoding raises
        # an error that shows the invalid bytes.
        return "utf-8" if encoding in ("ascii", "utf-8") or _is_corrupt_utf8(head) else encoding

    @contextlib.contextmanager
    def open_text(self, encoding: str | None = None, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
        """Open the file as a text stream. `encoding` is detected by default; `newline` is as in the built-in `open`."""
        with self.open_binary() as stream:
            head = stream.read(_DETECTION_BYTE_COUNT)
            encoding = encoding or self._detect_encoding(head)
            try:
                text = io.TextIOWrapper(
                    io.BufferedReader(_PrefixedStream(head, stream), 2**20), encoding, newline=newline
                )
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
    stream: Any = archive.extractfile(member)
    stream.raw.name = member.name  # Otherwise xopen infers the compression from the archive's name.
    return stream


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
        return [InputFile(str(path), lambda: path.open("rb"), input_path)]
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
        return [InputFile("standard input", lambda: contextlib.nullcontext(sys.stdin.buffer), "standard input")]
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
