"""Factor rotation in plain NumPy: the benchmarks' baseline and the tests' oracle.

A criterion maps loadings to (value, gradient). A solver yields one `Step` per iteration, for as
long as the caller keeps asking. Solvers reuse their rows × columns arrays, since page faults on
fresh ones would slow the baseline; so the criteria that they use can put the gradient in `out`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Evaluation = tuple[float, Matrix]
Criterion = Callable[..., Evaluation]


class Step(NamedTuple):
    value: float
    transform: Matrix
    evaluations: int  # of the criterion, so far
    gradient_norm: float


def unit_rows(matrix: Matrix) -> Matrix:
    matrix = np.asarray(matrix, dtype=np.float64)
    return matrix / np.sqrt((matrix * matrix).sum(axis=1, keepdims=True))


def varimax(loadings: Matrix) -> Evaluation:
    centred = loadings * loadings
    centred -= centred.mean(axis=0)
    return -float(np.vdot(centred, centred)) / 4, -loadings * centred


def quartimax(loadings: Matrix) -> Evaluation:
    squares = loadings * loadings
    return -float(np.vdot(squares, squares)) / 4, -loadings * squares


def crawford_ferguson(loadings: Matrix, kappa: float) -> Evaluation:
    squares = loadings * loadings
    others = (1 - kappa) * squares.sum(axis=1, keepdims=True) + kappa * squares.sum(axis=0)
    others -= squares
    return float(np.vdot(squares, others)) / 4, loadings * others


def oblimin(loadings: Matrix, gamma: float = 0.0, out: Matrix | None = None) -> Evaluation:
    squares = np.multiply(loadings, loadings, out=out)
    others = np.subtract(squares.sum(axis=1, keepdims=True), squares, out=squares)
    if gamma:
        others -= gamma * others.mean(axis=0)
    gradient = np.multiply(loadings, others, out=others)
    return float(np.vdot(loadings, gradient)) / 4, gradient


def biquartimin(loadings: Matrix, out: Matrix | None = None) -> Evaluation:
    squares = np.multiply(loadings, loadings, out=out)
    squares[:, 0] = 0
    others = np.subtract(squares.sum(axis=1, keepdims=True), squares, out=squares)
    others[:, 0] = 0
    gradient = np.multiply(loadings, others, out=others)
    gradient *= 4
    return float(np.vdot(loadings, gradient)) / 4, gradient


def geomin(loadings: Matrix, delta: float = 0.01) -> Evaluation:
    squares = loadings * loadings + delta
    means = np.exp(np.log(squares).mean(axis=1, keepdims=True))
    return float(means.sum()), 2 / loadings.shape[1] * loadings / squares * means


def bigeomin(loadings: Matrix, delta: float = 0.01) -> Evaluation:
    value, gradient = geomin(loadings[:, 1:], delta)
    return value, np.column_stack([np.zeros(len(loadings)), gradient])


def entropy(loadings: Matrix) -> Evaluation:
    squares = loadings * loadings
    logs = np.log(np.where(squares > 0, squares, 1))
    return -float(np.vdot(squares, logs)) / 2, -loadings * (logs + 1)


def lp(loadings: Matrix, power: float = 1, epsilon: float = 1e-5) -> Evaluation:
    squares = loadings * loadings + epsilon
    gradient = power * loadings * squares ** (power / 2 - 1)
    return float((squares ** (power / 2)).sum()) / len(loadings), gradient / len(loadings)


def varimin(loadings: Matrix) -> Evaluation:
    value, gradient = varimax(loadings)
    return -value, -gradient


def target(loadings: Matrix, goal: Matrix, weights: Matrix | float = 1) -> Evaluation:
    residual = weights * np.nan_to_num(loadings - goal)
    return float(np.vdot(residual, residual)), 2 * weights * residual


def varimax_by_svd(matrix: Matrix) -> Iterator[Step]:
    """The paper's method. Each step reports the point it started from."""
    transform = np.eye(matrix.shape[1])
    loadings, work = np.empty_like(matrix), np.empty_like(matrix)
    evaluations = 0
    while True:
        np.matmul(matrix, transform, out=loadings)
        np.multiply(loadings, loadings, out=work)
        work -= work.mean(axis=0)
        value = -float(np.vdot(work, work)) / 4
        work *= loadings
        left, _, right = np.linalg.svd(matrix.T @ work)
        evaluations += 1
        yield Step(value, transform, evaluations, np.nan)
        transform = left @ right


def gradient_projection(matrix: Matrix, criterion: Criterion, oblique: bool) -> Iterator[Step]:
    """Jennrich's (2001, 2002) algorithm from the identity, with step halving."""

    def pattern_transform(axes: Matrix) -> Matrix:
        return np.linalg.inv(axes).T if oblique else axes

    def onto_manifold(axes: Matrix) -> Matrix:
        if oblique:
            return unit_rows(axes.T).T
        left, _, right = np.linalg.svd(axes)
        return left @ right

    axes = transform = np.eye(matrix.shape[1])
    loadings, slope = np.empty_like(matrix), np.empty_like(matrix)
    value, slope = criterion(matrix, out=slope)
    length, evaluations = 1.0, 1
    while True:
        gradient = matrix.T @ slope
        if oblique:
            gradient = -transform @ gradient.T @ transform
            gradient -= axes * (axes * gradient).sum(axis=0)
        else:
            inner = axes.T @ gradient
            gradient -= axes @ (inner + inner.T) / 2
        norm = float(np.linalg.norm(gradient))
        yield Step(value, transform, evaluations, norm)
        length *= 2
        for _ in range(60):
            trial = onto_manifold(axes - length * gradient)
            transform = pattern_transform(trial)
            np.matmul(matrix, transform, out=loadings)
            trial_value, slope = criterion(loadings, out=slope)
            evaluations += 1
            if value - trial_value > 0.5 * norm**2 * length:
                break
            length /= 2
        axes, value = trial, trial_value
