"""Running batches on several threads, each with a single-threaded BLAS."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator

from threadpoolctl import ThreadpoolController

from kw2v.parallel import ordered_map

_get_controller = functools.cache(ThreadpoolController)
# The limit is process-wide. Only the first of concurrent callers sets it, so the original value is always restored.
_LIMIT_LOCK = threading.Lock()


def map_batches[Batch, Result](
    function: Callable[[Batch], Result], batches: Iterable[Batch], thread_count: int
) -> Iterator[Result]:
    """Map `function` over `batches` in order. BLAS is limited to one thread, since its idle threads busy-wait."""
    with contextlib.ExitStack() as stack:
        if thread_count > 1 and _LIMIT_LOCK.acquire(blocking=False):
            stack.callback(_LIMIT_LOCK.release)
            stack.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        yield from ordered_map(function, batches, thread_count)
