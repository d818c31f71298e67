"""Thread-based parallelism for work that releases the GIL."""

import contextlib
import importlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

READER_THREAD_COUNT = min(os.cpu_count() or 1, 8)  # Each holds a batch in memory, and one producer feeds them all.


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int = READER_THREAD_COUNT
) -> Iterator[Result]:
    """Like `map`, on `thread_count` threads, with at most that many items of lookahead."""
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextlib.contextmanager
def import_in_background(module_name: str) -> Iterator[None]:
    """Import `module_name` on another thread while the `with` body runs. The body should mostly release the GIL."""

    def import_module() -> None:
        with contextlib.suppress(Exception):  # The caller's own import raises the error again.
            importlib.import_module(module_name)

    thread = threading.Thread(target=import_module)
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # With the default, each short native call of the body would wait 5 ms for the GIL.
    thread.start()
    try:
        yield
    finally:
        sys.setswitchinterval(switch_interval)
        thread.join()  # Also after an error: the caller's next import could otherwise see half-initialized modules.
