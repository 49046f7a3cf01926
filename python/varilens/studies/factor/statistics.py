"""Whether correlations (p × p) are worth factoring, into how many, and how well those fit."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr

from varilens.core.arrays import Matrix, Vector
from varilens.core.progress import progress_bar
from varilens.rotation.common_factors import (
    CommonFactors,
    common_factors,
    degrees_of_freedom,
    is_positive_definite,
)
from varilens.studies.factor.correlations import as_correlations, random_products, typical_count
from varilens.studies.factor.findings import Adequacy, Fit, Scale

_PERCENTILE = 95
_RMSEA_TAIL = 0.05


def adequacy(correlations: Matrix, eigenvalues: Vector, observations: int) -> Adequacy:
    items = len(correlations)
    off_diagonal = 1 - np.eye(items)
    plain = (correlations**2 * off_diagonal).sum(axis=0)
    partial = (as_correlations(np.linalg.inv(correlations)) ** 2 * off_diagonal).sum(axis=0)
    chi_square = -_bartlett_count(observations, items, 0) * float(np.log(eigenvalues).sum())
    freedom = items * (items - 1) // 2
    both = np.maximum(plain + partial, 1e-300)
    p_value = float(chdtrc(freedom, chi_square))
    return Adequacy(float(plain.sum() / both.sum()), plain / both, chi_square, freedom, p_value)


def chance_eigenvalues(precision: Matrix, seed: int, progress: bool) -> Vector:
    """Horn's parallel analysis: a high percentile of each eigenvalue, for independent items.

    Each simulated correlation has the variance 1 / `precision`, as missing or coarse answers give.
    """
    items, count = len(precision), max(round(typical_count(precision)), 3)
    rng, widening = np.random.default_rng(seed), np.sqrt(count / precision)
    np.fill_diagonal(widening, 1)
    spectra = []
    draws = int(np.clip(3e9 / items**3, 20, 500))
    with progress_bar("parallel analysis", draws, progress) as bar:
        for _ in range(draws):
            noise = as_correlations(random_products(rng, items, count))
            spectra.append(np.linalg.eigvalsh(noise * widening)[::-1])
            bar.update()
    return np.percentile(spectra, _PERCENTILE, axis=0)


def fit_of(
    correlations: Matrix, eigenvalues: Vector, found: CommonFactors, observations: int
) -> Fit | None:
    """None if the likelihood is not defined."""
    items, factors = found.loadings.shape
    model = found.loadings @ found.loadings.T + np.diag(found.uniquenesses)
    model_values, count = np.linalg.eigvalsh(model), _bartlett_count(observations, items, factors)
    if not (is_positive_definite(eigenvalues) and is_positive_definite(model_values) and count > 0):
        return None
    independence = -float(np.log(eigenvalues).sum())
    misfit = np.trace(np.linalg.solve(model, correlations)) + np.log(model_values).sum()
    misfit = max(float(misfit) + independence - items, 0)
    chi_square, freedom = count * misfit, degrees_of_freedom(items, factors)
    residuals = (correlations - model)[np.triu_indices(items, 1)]
    rmsr = float(np.sqrt(np.mean(residuals**2)))
    if freedom == 0:
        return Fit(chi_square, 0, None, None, None, None, None, rmsr)

    def rmsea(noncentrality: float) -> float:
        return math.sqrt(max(noncentrality, 0) / (freedom * (observations - 1)))

    ends = (_noncentrality(chi_square, freedom, below) for below in (1 - _RMSEA_TAIL, _RMSEA_TAIL))
    worst = independence / (items * (items - 1) / 2)
    return Fit(
        chi_square=chi_square,
        degrees_of_freedom=freedom,
        p_value=float(chdtrc(freedom, chi_square)),
        rmsea=rmsea(chi_square - freedom),
        rmsea_interval=tuple(map(rmsea, ends)),
        tli=(worst - misfit / freedom) / (worst - 1 / count),
        bic=chi_square - freedom * math.log(observations),
        rmsr=rmsr,
    )


def scales(
    pattern: Matrix, correlations: Matrix, spreads: Vector | None, cutoff: float
) -> tuple[Scale, ...]:
    """For each factor, the items that load most on it, and their reliability as a sum."""
    sizes = np.abs(pattern)
    primary = np.where(sizes.max(axis=1) >= cutoff, sizes.argmax(axis=1), -1)
    result = []
    for factor, column in enumerate(pattern.T):
        members = np.flatnonzero(primary == factor)
        members = members[np.argsort(-sizes[members, factor], kind="stable")]
        keys = np.where(column[members] < 0, -1, 1)
        keyed = correlations[np.ix_(members, members)] * np.outer(keys, keys)
        raw = None if spreads is None else keyed * np.outer(spreads[members], spreads[members])
        result.append(
            Scale(
                items=tuple(members.tolist()),
                reversed_items=tuple(members[keys < 0].tolist()),
                alpha=None if raw is None else _alpha(raw),
                standard_alpha=_alpha(keyed),
                omega=_omega(keyed),
            )
        )
    return tuple(result)


def _bartlett_count(observations: int, items: int, factors: int) -> float:
    return observations - 1 - (2 * items + 5) / 6 - 2 * factors / 3


def _noncentrality(chi_square: float, freedom: int, below: float) -> float:
    """The noncentrality that puts this share of χ² below `chi_square`, or else zero."""
    if chndtr(chi_square, freedom, 0) <= below:
        return 0.0
    most = chi_square + 10 * math.sqrt(chi_square) + 50
    least = max(chi_square - freedom - 10 * math.sqrt(chi_square) - 50, 0)
    return float(brentq(lambda value: chndtr(chi_square, freedom, value) - below, least, most))


def _alpha(covariances: Matrix) -> float | None:
    items = len(covariances)
    if items < 2 or covariances.sum() <= 0:
        return None
    return float(items / (items - 1) * (1 - np.trace(covariances) / covariances.sum()))


def _omega(correlations: Matrix) -> float | None:
    """ω total: one less the unique share of the sum's variance, under a single factor."""
    if len(correlations) < 3 or correlations.sum() <= 0:
        return None
    unique = common_factors(correlations, 1, "minres").uniquenesses
    return float(1 - unique.sum() / correlations.sum())
