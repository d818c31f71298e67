"""CRC-32 checksums of stored arrays. CRC-32 is fast enough to verify each array on every load."""

import mmap
import os
from pathlib import Path

import numpy as np
from zlib_ng import zlib_ng

from kw2v.arrays import Array
from kw2v.errors import Kw2vError

IS_WINDOWS = os.name == "nt"
_BLOCK_BYTES = 2**18  # Fits the L2 cache.


class ChecksumError(Kw2vError):
    """A file's content differs from what kw2v wrote."""


def compute_checksum(path: Path) -> str:
    """Return the CRC-32 of a file, in hexadecimal."""
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib_ng.crc32(block, checksum)
    return f"{checksum:08x}"


def verify_checksum(path: Path, expected: str | None, mapping: object = None) -> None:
    """Raise `ChecksumError` if the checksum of `path` differs from `expected`. None skips the check.

    If `mapping` is a memory map of the file, the checksum is computed from it instead of reading the file.
    """
    if expected is None:
        return
    actual = f"{zlib_ng.crc32(mapping):08x}" if isinstance(mapping, mmap.mmap) else compute_checksum(path)
    if actual != expected:
        raise ChecksumError(
            f"{path} is corrupt or was edited: expected the checksum {expected}, got {actual}. "
            "Restore it, or train again."
        )


def map_array(path: Path, checksum: str | None = None) -> Array:
    """Memory-map a `.npy` file and verify it. On Windows, which cannot replace a mapped file, read it instead."""
    try:
        array = np.load(path, mmap_mode=None if IS_WINDOWS else "r", allow_pickle=False)
    except Exception:  # If the header is corrupt, raise `ChecksumError` instead of NumPy's error.
        verify_checksum(path, checksum)
        raise
    verify_checksum(path, checksum, array.base)  # `array.base` maps the complete file, including the header.
    array.flags.writeable = False
    return np.asarray(array)
