"""The one setting for threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from varilens.core.checks import whole_number
from varilens.native import kernels

_MAX_THREADS = 1024


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = int(asked) if asked.isdecimal() else cores
    return min(count or 1, _MAX_THREADS)


_threads = ContextVar("threads", default=_default_threads())  # noqa: B039


def thread_count(threads: int | None = None) -> int:
    count = _threads.get() if threads is None else whole_number(threads, "threads", 1, _MAX_THREADS)
    return count if kernels.threaded else 1


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run the work inside a `with` block, NumPy's included, on this many threads.

    Args:
        threads: From 1 to 1,024. None changes nothing.

    Yields:
        Nothing. The earlier setting is restored when the block ends.
    """
    if threads is None:
        yield
        return
    from threadpoolctl import threadpool_limits

    token = _threads.set(thread_count(threads))
    try:
        with threadpool_limits(threads, user_api="blas"):
            yield
    finally:
        _threads.reset(token)
