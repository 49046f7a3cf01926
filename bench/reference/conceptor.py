"""Conceptors as dense matrices, by the textbook formulas: the tests' oracle."""

import numpy as np
from scipy.linalg import null_space

from varilens.core.arrays import Matrix


def covariance(rows: Matrix, center: bool = True) -> Matrix:
    rows = rows - rows.mean(axis=0) if center else rows
    return rows.T @ rows / len(rows)


def fit(rows: Matrix, ridge: float | None = None, center: bool = True) -> Matrix:
    """Equation 3."""
    r = covariance(rows, center)
    ridge = np.trace(r) / len(r) if ridge is None else ridge
    return np.linalg.solve(r + ridge * np.eye(len(r)), r)


def fit_oblique(rows: Matrix, m: Matrix) -> Matrix:
    """Equation 7, for rows in coordinates h @ m."""
    r, inverse = covariance(rows), np.linalg.inv(m)
    ridge = np.trace(inverse @ inverse.T @ r) / len(r)
    return np.linalg.solve(r + ridge * m.T @ m, r)


def conjunction(c: Matrix, b: Matrix) -> Matrix:
    nulls = np.hstack([null_space(c, 1e-10), null_space(b, 1e-10), np.zeros((len(c), 1))])
    w = null_space(nulls.T, 1e-8)
    inner = np.linalg.pinv(c, 1e-10) + np.linalg.pinv(b, 1e-10) - np.eye(len(c))
    return w @ np.linalg.inv(w.T @ inner @ w) @ w.T
