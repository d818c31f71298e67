"""Running a kernel on several threads, and a barrier that needs no GIL."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from numba import types

from kw2v.kernels.jit import compile_inline
from kw2v.kernels.simd import atomic_fetch_add, atomic_load

_yield_processor = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


class ThreadTeam:
    """The calling thread plus `size - 1` pooled threads."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size)

    def run[Result](self, action: Callable[[int], Result], thread_count: int) -> list[Result]:
        """Call `action(thread_index)` concurrently on `thread_count` threads."""
        futures = [self._pool.submit(action, thread_index) for thread_index in range(1, thread_count)]
        return [action(0), *(future.result() for future in futures)]

    def count_useful_threads(self, item_count: int, min_items_per_thread: int) -> int:
        return max(1, min(item_count // min_items_per_thread, self.size))


@compile_inline
def get_partition_bounds(item_count: int, partition_index: int, partition_count: int) -> tuple[int, int]:
    return item_count * partition_index // partition_count, item_count * (partition_index + 1) // partition_count


@compile_inline
def wait_at_barrier(counter_address: int, arrival_count: int) -> None:
    """Increment the counter, and spin until it reaches `arrival_count`. Barriers in sequence can share one counter."""
    atomic_fetch_add(counter_address, 1)
    while atomic_load(counter_address) < arrival_count:
        _yield_processor()
