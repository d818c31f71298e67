"""The on-disk cache of indexes and sentence embeddings.

An entry is a directory that only its owner can read. It is valid until one of its input files changes or is deleted.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs

import kw2v
from kw2v.arrays import Array
from kw2v.files.paths import STANDARD_INPUT, PathLike
from kw2v.storage.checksums import compute_checksum, map_array

_FORMAT_VERSION = 2  # Increase it when the names or the meaning of the cached arrays change.
_MAX_ENTRY_COUNT = 10
_MIN_LARGE_BYTES = 2**20  # The minimum input size whose index is cached.
_MARKER_FILE = "kw2v-cache-entry.json"  # Lists the input files, and marks a directory as safe to delete.
_CHECKSUMS_FILE = "checksums.json"


def _get_cache_directory() -> Path:
    return Path(os.environ.get("KW2V_CACHE") or platformdirs.user_cache_path("kw2v"), "indexes").expanduser()


def _stat_files(paths: Sequence[PathLike]) -> dict[str, list[int]]:
    """Return the size and the modification times of each regular file at or under `paths`."""
    files = (file for path in map(Path, paths) for file in (path, *sorted(path.rglob("*"))) if file.is_file())
    return {str(file): [(status := file.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns] for file in files}


def _is_stale(directory: Path) -> bool:
    try:
        marker = json.loads((directory / _MARKER_FILE).read_bytes())
        return bool(_stat_files(marker["paths"]) != marker["files"])
    except ValueError, KeyError, TypeError:
        return True


def prune_cache() -> None:
    """Delete the entries whose input has changed or is missing, and all but the `_MAX_ENTRY_COUNT` most recent."""
    entries = []
    for directory in (marker.parent for marker in list(_get_cache_directory().glob(f"*/{_MARKER_FILE}"))):
        with contextlib.suppress(OSError):  # Another process may be deleting the same entry.
            if _is_stale(directory):
                shutil.rmtree(directory)
            else:
                entries.append((directory.stat().st_mtime_ns, directory))
    for _, directory in sorted(entries)[:-_MAX_ENTRY_COUNT]:
        shutil.rmtree(directory, ignore_errors=True)


class InputSnapshot:
    """The state of the files at `paths`, taken before they are read. Pipes and standard input are never cached."""

    def __init__(self, paths: Sequence[PathLike]) -> None:
        self._paths = [str(Path(path).expanduser().resolve()) for path in paths]
        self._files = _stat_files(self._paths)
        self.is_cacheable = bool(self._files) and all(
            str(path) != STANDARD_INPUT and _stat_files([resolved])
            for path, resolved in zip(paths, self._paths, strict=True)
        )
        self.is_large = self.is_cacheable and sum(size for size, *_ in self._files.values()) >= _MIN_LARGE_BYTES

    def has_changed(self) -> bool:
        return _stat_files(self._paths) != self._files

    def _get_entry_directory(self, key: object) -> Path:
        serialized = json.dumps([kw2v.__version__, _FORMAT_VERSION, self._files, key], default=repr)
        return _get_cache_directory() / hashlib.sha256(serialized.encode()).hexdigest()[:32]

    def read_entry(self, key: object) -> dict[str, Array] | None:
        """Return the memory-mapped arrays stored under `key`, or None if they are absent or corrupt."""
        directory = self._get_entry_directory(key)
        try:
            checksums = json.loads((directory / _CHECKSUMS_FILE).read_bytes())
            arrays = {name: map_array(directory / f"{name}.npy", checksum) for name, checksum in checksums.items()}
            os.utime(directory)
        except OSError, ValueError:
            return None
        return arrays

    def write_entry(self, key: object, arrays: Mapping[str, Array]) -> None:
        """Store `arrays` under `key`. An `OSError`, such as a full disk, is ignored, since the cache is optional."""
        if not self.is_cacheable:
            return
        directory = self._get_entry_directory(key)
        with contextlib.suppress(OSError):
            directory.parent.mkdir(parents=True, exist_ok=True)
            # Write the marker first, so that `prune_cache` can delete the staging directory of a killed process.
            with tempfile.TemporaryDirectory(dir=directory.parent) as staging_directory:
                staging = Path(staging_directory)
                (staging / _MARKER_FILE).write_text(json.dumps({"paths": self._paths, "files": self._files}))
                for name, array in arrays.items():
                    np.save(staging / f"{name}.npy", array)
                checksums = {name: compute_checksum(staging / f"{name}.npy") for name in arrays}
                (staging / _CHECKSUMS_FILE).write_text(json.dumps(checksums))
                shutil.rmtree(directory, ignore_errors=True)
                staging.rename(directory)
        prune_cache()
