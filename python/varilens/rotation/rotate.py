"""`rotate`: from any matrix to a sorted, signed, checked solution."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varilens.core.arrays import Matrix, as_matrix, read_only
from varilens.core.basis import Basis
from varilens.core.errors import InputError, warn
from varilens.core.products import gram
from varilens.core.threads import using_threads
from varilens.rotation.criteria import Criterion, Promax, Target, criterion_of
from varilens.rotation.diagnostics import collapse
from varilens.rotation.promax import promax_step
from varilens.rotation.result import STOPS, Optimum, Rotation, variance_explained
from varilens.rotation.search import Found, is_large, search

_COPIED_ENTRIES = 1_000_000
_STATIONARY = 1e-6  # a gradient norm at which running out of precision counts as converging


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a rotation. Pass `rotation` as `start` to go on from where it was."""

    def __init__(self, rotation: Rotation) -> None:
        super().__init__(rotation)
        self.rotation = rotation


def rotate(
    loadings: ArrayLike,
    method: str | Criterion = "varimax",
    *,
    oblique: bool | None = None,
    normalize: bool | None = None,
    starts: int | None = None,
    seed: int = 0,
    tol: float | None = None,
    max_iter: int | None = None,
    start: Rotation | ArrayLike | None = None,
    keep_ones: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> Rotation:
    """Rotate a matrix of rows × factors to simple structure.

    Args:
        loadings: Any real array or DataFrame. It is never changed.
        method: "varimax", "quartimax", "equamax", "parsimax", "promax", "quartimin", "oblimin",
            "geomin" or "biquartimin", or a criterion such as `Geomin(delta=0.05)`.
        oblique: Let factors correlate. The default for promax, quartimin, oblimin and geomin.
        normalize: Kaiser's normalisation. The default for the methods whose names end in "max".
        starts: The identity, or `start`, and then random rotations: this many in all. By default,
            several if they are cheap.
        tol: Search until the scale-free gradient norm is this small. By default that is 1e-10,
            but a large problem stops once its criterion levels off.
        max_iter: The most steps for each start.
        start: An earlier result, or a transform, to go on from.
        keep_ones: Search only the rotations that leave the all-ones row fixed, as a stock
            LayerNorm needs. Columns then keep the signs that they were found with.

    Raises:
        Interrupted: On Ctrl-C, holding the best solution so far.
    """
    matrix = as_matrix(loadings, "the loading matrix")
    matrix = read_only(matrix.copy() if matrix.size <= _COPIED_ENTRIES else matrix)
    criterion = criterion_of(method)
    oblique = _is_oblique(criterion, oblique)
    if keep_ones and oblique:
        raise InputError("keep_ones needs an orthogonal rotation")
    normalize = criterion._normalize if normalize is None else bool(normalize)

    with using_threads(threads):
        found, error = search(
            matrix,
            criterion,
            oblique=oblique and not isinstance(criterion, Promax),
            keep_ones=keep_ones,
            normalize=normalize,
            starts=starts,
            first=_first_start(start, matrix.shape[1]),
            seed=seed,
            tol=tol,
            max_iter=max_iter,
            progress=progress,
        )
        if error and not (found and isinstance(error, KeyboardInterrupt)):
            raise error
        found.sort(key=lambda one: one.value)
        best = found[0]
        solutions = np.array([one.transform for one in found])
        transform = best.transform
        if isinstance(criterion, Promax):
            transform = transform @ promax_step(matrix, transform, criterion)
        order, signs = _arrangement(matrix, transform, best, criterion, oblique, keep_ones)

    solutions[0] = best.transform[:, order] * signs
    stop = "interrupted" if error else best.stop
    rotation = Rotation(
        loadings=matrix,
        transform=read_only(np.ascontiguousarray(transform[:, order] * signs)),
        method=str(criterion),
        oblique=oblique,
        normalize=normalize,
        criterion=best.value,
        converged=stop in ("gradient", "plateau")
        or (stop == "precision" and best.gradient_norm < _STATIONARY),
        stop=stop,
        gradient_norm=best.gradient_norm,
        history=best.history,
        optima=_optima(found, 1e-5 if is_large(matrix) else 1e-8),
        solutions=solutions,
        row_names=_labels(loadings, "index"),
        column_names=_labels(loadings, "columns"),
    )
    if error:
        raise Interrupted(rotation) from None
    if oblique and (problem := collapse(rotation)):
        warn(problem)
    elif not rotation.converged:
        warn(f"{criterion} did not converge in {rotation.iterations} steps: {STOPS[stop]}")
    return rotation


def _is_oblique(criterion: Criterion, asked: bool | None) -> bool:
    if asked is None or bool(asked) == criterion._oblique:
        return criterion._oblique
    if criterion._either_way:
        return bool(asked)
    if criterion._oblique:
        raise InputError("promax is always oblique; its orthogonal stage is varimax")
    raise InputError(
        f"{criterion} is always orthogonal; CrawfordFerguson with kappa 1/rows (varimax) "
        "or 0 (quartimax) is its oblique counterpart"
    )


def _first_start(start: Rotation | ArrayLike | None, columns: int) -> Matrix | None:
    if start is None:
        return None
    matrix = start.solutions[0] if isinstance(start, Rotation) else as_matrix(start, "start")
    if matrix.shape != (columns, columns):
        raise InputError(f"start has shape {matrix.shape}, but there are {columns} factors")
    matrix = Basis(matrix).matrix  # which refuses a singular one
    return matrix / np.linalg.norm(matrix, axis=0)


def _arrangement(
    loadings: Matrix,
    transform: Matrix,
    found: Found,
    criterion: Criterion,
    oblique: bool,
    keep_signs: bool,
) -> tuple[Matrix, Matrix]:
    """The order of the columns, and their signs once in that order."""
    if len(transform) == 1:
        return np.zeros(1, int), np.sign(transform[0])  # there is nothing to rotate
    flip = (found.cubes < 0) & (not keep_signs)
    if isinstance(criterion, Target):
        order = np.arange(len(transform))
        flip &= ~np.nan_to_num(criterion.matrix).any(axis=0)
    else:
        variance = variance_explained(gram(loadings), transform, oblique)
        if criterion._general:
            variance[0] = np.inf
        order = (-variance).argsort(kind="stable")
    return order, 1.0 - 2.0 * flip[order]


def _optima(found: list[Found], tolerance: float) -> tuple[Optimum, ...]:
    # A criterion may end near zero, so its distance from the start counts as a scale too.
    same = tolerance * max(abs(found[0].value), abs(found[0].history[0] - found[0].value))
    groups = [[found[0].value]]
    for one in found[1:]:
        if one.value - groups[-1][0] > same:
            groups.append([])
        groups[-1].append(one.value)
    return tuple(Optimum(group[0], len(group)) for group in groups)


def _labels(frame: Any, axis: str) -> tuple[str, ...] | None:
    """A DataFrame's row or column names."""
    labels = getattr(frame, axis, None) if hasattr(frame, "columns") else None
    return None if labels is None else tuple(map(str, labels))
