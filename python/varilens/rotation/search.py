"""The native solver's side of `rotate`: how much to search, and when to stop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from varilens.core.arrays import Matrix, Vector, reciprocal, row_lengths
from varilens.core.checks import real_number, valid_seed, whole_number
from varilens.core.errors import InputError
from varilens.core.memory import require_memory
from varilens.core.progress import progress_bar
from varilens.core.threads import thread_count
from varilens.native import kernels
from varilens.rotation.criteria import Criterion
from varilens.rotation.result import STOPS

LARGE = 2e7  # rows × columns², the cost of a step
_WIDE = 128  # columns, from which short steps from the identity find only poor optima
_TIGHT = 1e-10
_PLATEAU = 8e-7  # times columns², in median stiffnesses
_STEP_BUDGET = 2e6  # for all the default starts together
_EXPLORING_BUDGET = 4.5e12  # like starts, exploring steps are more where they are cheap


class Found(NamedTuple):
    transform: Matrix
    value: float
    gradient_norm: float
    stop: str
    history: Vector
    cubes: Vector


def is_large(loadings: Matrix) -> bool:
    return loadings.size * loadings.shape[1] > LARGE


def search(
    loadings: Matrix,
    criterion: Criterion,
    *,
    oblique: bool,
    keep_ones: bool,
    normalize: bool,
    starts: int | None,
    first: Matrix | None,
    seed: int,
    tol: float | None,
    max_iter: int | None,
    progress: bool,
) -> tuple[list[Found], BaseException | None]:
    """Return what each start found, and the exception, if any, that cut the search short."""
    rows, columns = loadings.shape
    large, threads = is_large(loadings), thread_count()
    if starts is None:
        most = 1 if first is not None else 50 if criterion._rugged else 3
        starts = max(1, min(most, int(_STEP_BUDGET / (rows * columns**2))))
    starts = whole_number(starts, "starts", 1, 100_000)
    if max_iter is None:
        max_iter = 2_000 if large else 20_000
    # An oblique criterion's stiffness is that of shearing the axes, far above that of turning them.
    plateau = _PLATEAU * columns**2 / (10 if oblique else 1)
    window = min(max(columns // 20, 10), 30)
    exploring = min(max(int(_EXPLORING_BUDGET / (rows * columns**2)), 5 * window), 10 * window)
    require_memory(
        8 * columns**2 * (28 + 2 * threads + 3 * starts), f"rotating {columns:,} columns"
    )

    stopped = None
    opening = criterion if keep_ones else criterion._opening(oblique)
    if large and columns >= _WIDE and first is None and opening:
        found, stopped = search(
            loadings,
            opening,
            oblique=False,
            keep_ones=False,
            normalize=normalize,
            starts=1,
            first=None,
            seed=seed,
            tol=None,
            max_iter=max_iter,
            progress=progress,
        )
        if not found:
            return found, stopped
        if stopped:  # go on only to evaluate this criterion where the opening got to
            starts, tol = 1, 1e300
        first = found[0].transform
        if keep_ones:  # with these signs, only one small turn is needed to fix the ones direction
            first = first * np.where(first.sum(axis=0) < 0, -1, 1)

    lengths = row_lengths(loadings)
    longest = float(lengths.max())
    if not 1e-30 < longest < 1e30 and loadings.any():
        raise InputError("the longest row's length must lie between 1e-30 and 1e30; rescale")
    # Rows no longer than one keep fourth powers in range; a power of two rounds nothing.
    scale = 1.0 if normalize else 2.0 ** -math.frexp(longest)[1]
    unit = scale**-criterion._degree

    with _reporter(str(criterion), starts, exploring + window, unit, progress) as report:
        raw, error = kernels.rotate(
            loadings,
            reciprocal(lengths) if normalize else np.full(rows, scale),
            criterion._spec(rows, columns, oblique, scale),
            2 if keep_ones else int(oblique),
            large,
            _TIGHT if tol is None else real_number(tol, "tol", 0),
            plateau if large and tol is None else 0,
            window,
            exploring,
            whole_number(max_iter, "max_iter", 1, 10**9),
            starts,
            valid_seed(seed),
            first,
            report,
            threads,
        )
    stops = list(STOPS)
    return [
        Found(transform, value * unit, norm, stops[stop], history * unit, cubes)
        for transform, value, norm, stop, history, cubes in raw
    ], stopped or error


@contextmanager
def _reporter(
    label: str, starts: int, typical_steps: int, unit: float, show: bool
) -> Iterator[Callable[[int, int, float, float], None] | None]:
    if not show:
        yield None
        return
    expected = float(typical_steps)

    def report(start: int, step: int, value: float, distance: float) -> None:
        nonlocal expected
        # Gains fall roughly as the cube of the step count, once exploring is over.
        if step > 0.9 * typical_steps and math.isfinite(distance):
            expected += 0.2 * (step * max(distance, 1) ** (1 / 3) - expected)
        bar.set_postfix_str(f"step {step}, criterion {value * unit:.6g}", refresh=False)
        bar.update(max(start + step / max(expected, step + 1) - bar.n, 0))

    with progress_bar(label, starts, show) as bar:
        bar.smoothing = 0
        yield report
