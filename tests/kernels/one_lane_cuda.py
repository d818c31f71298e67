"""A stand-in for `numba_cuda_mlir.cuda` whose warps have one lane. It runs each thread in turn, in plain Python."""

from types import SimpleNamespace

import numpy as np

warpsize = 1
free_bytes = 10**9
_thread_index = 0


class DeviceArray(np.ndarray):
    def copy_to_host(self):
        return np.array(self)


class Kernel:
    def __init__(self, function):
        self.function = function

    def __getitem__(self, launch_shape):
        def launch_kernel(*arguments):
            global _thread_index
            with np.errstate(over="ignore"):  # SplitMix64 relies on wraparound.
                for _thread_index in range(launch_shape[0] * launch_shape[1]):
                    self.function(*arguments)

        return launch_kernel


def jit(function, device, **options):
    return function if device else Kernel(function)


def grid(dimension_count):
    return _thread_index


def to_device(values):
    return values.copy().view(DeviceArray)


def device_array(shape, dtype):
    """Return memory whose use before initialization gives NaN or an index out of range."""
    return to_device(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 2**30, dtype))


def get_current_device():
    return SimpleNamespace(MULTIPROCESSOR_COUNT=1, name="One-lane GPU")


def current_context():
    return SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=free_bytes))


local = shared = SimpleNamespace(array=device_array)
libdevice = SimpleNamespace(fast_expf=np.exp, fast_logf=np.log, fast_fdividef=np.divide)
atomic = SimpleNamespace(add=np.add.at)
