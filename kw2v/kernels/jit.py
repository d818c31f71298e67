"""Numba compilation and caching of the CPU kernels."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from kw2v.arrays import Array
from kw2v.kernels.simd import LANES

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:8]


class _TolerantCache(FunctionCache):
    """A disk cache that treats a corrupt file, such as one truncated by a crash, as a miss."""

    def load_overload(self, signature: object, target_context: object) -> object:
        try:
            return super().load_overload(signature, target_context)
        except (EOFError, pickle.UnpicklingError):
            self.flush()
            return None


def compile_kernel[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba invalidates its cache only when the defining file changes, so the name includes a digest of all kernels.
    function.__qualname__ += f"_{SOURCE_DIGEST}_{LANES}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Neither the package nor the user's cache directory is writable.
        dispatcher._cache = _TolerantCache(function)
    return cast(Callable[Parameters, Result], dispatcher)


def compile_inline[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a function that only other kernels call. It cannot allocate arrays, and so counts no references."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
    return cast(Callable[Parameters, Result], compiler(function))


@compile_inline
def get_address(array: Array) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]
