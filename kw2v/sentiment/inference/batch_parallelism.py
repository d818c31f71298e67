"""Running batches on several threads, each with a single-threaded BLAS."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator

from threadpoolctl import ThreadpoolController

from kw2v.parallel import ordered_map

# The limit is process-wide. Only the first of concurrent callers sets it, so the original value is always restored.
_LIMIT_LOCK = threading.Lock()


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. Its threads busy-wait, which slows small products tenfold when the cores are busy."""
    with contextlib.ExitStack() as stack:
        if _LIMIT_LOCK.acquire(blocking=False):
            stack.callback(_LIMIT_LOCK.release)
            stack.enter_context(ThreadpoolController().limit(limits=1, user_api="blas"))
        yield


def map_batches[Batch, Result](
    function: Callable[[Batch], Result], batches: Iterable[Batch], thread_count: int
) -> Iterator[Result]:
    """Map `function` over `batches` in order, on `thread_count` threads."""
    with limit_blas_threads() if thread_count > 1 else contextlib.nullcontext():
        yield from ordered_map(function, batches, thread_count)
