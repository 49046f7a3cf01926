"""The compiled kernels that suit this CPU, and the one setting for threads."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from varilens.arrays import Matrix, Vector, whole_number
from varilens.native import _baseline

AVAILABLE = _baseline.instruction_sets()
INSTRUCTION_SET = os.environ.get("VARILENS_KERNELS", "").lower() or AVAILABLE[0]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"VARILENS_KERNELS is {INSTRUCTION_SET!r}, but this CPU runs {', '.join(AVAILABLE)}"
    )
if TYPE_CHECKING:
    kernels = _baseline
else:
    kernels = importlib.import_module(f"{__name__}._{INSTRUCTION_SET}")

_MAX_THREADS = 1024


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((int(asked) if asked.isdecimal() else cores) or 1, _MAX_THREADS)


_threads = ContextVar("threads", default=_default_threads())  # noqa: B039


def thread_count(threads: int | None = None) -> int:
    count = _threads.get() if threads is None else whole_number(threads, "threads", 1, _MAX_THREADS)
    return count if kernels.threaded else 1


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run the enclosed work, NumPy's included, on this many threads. None changes nothing."""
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


def matmul(a: Matrix, b: Matrix) -> Matrix:
    """Return a @ b on our own threads, so that BLAS's do not spin beside them."""
    dtype = np.result_type(a, b, np.float32)
    return kernels.matmul(np.require(a, dtype, "A"), np.require(b, dtype, "A"), thread_count())


def gram(matrix: Matrix, row_scale: Vector | None = None) -> Matrix:
    """Return AᵀA in float64, for A the matrix with its rows scaled, without forming A."""
    scale = np.ones(len(matrix)) if row_scale is None else row_scale
    return kernels.gram(np.require(matrix, None, ["C", "A"]), scale, thread_count())
