"""The oblique step that promax takes after varimax."""

import numpy as np

from varilens.core.arrays import Matrix, row_blocks, row_lengths, unit_rows
from varilens.core.errors import InputError
from varilens.core.products import gram, matmul, polar_factor
from varilens.core.threads import thread_count
from varilens.native import kernels
from varilens.rotation.criteria import Promax, Varimax, native_criterion
from varilens.rotation.normalization import Normalization, search_scales

_REFINING_STEPS = 3
_ROUNDING = 1e-5  # of a criterion that is summed in float32


def refine_varimax(loadings: Matrix, varimax: Matrix, normalize: Normalization) -> Matrix:
    """Refine a large search's transform by a few steps of the classic SVD algorithm.

    Axes of almost no variance barely affect varimax, so that search stops before they converge.
    Promax divides by their variance and needs them right. An SVD step moves all axes alike.
    """
    scale, row_scale = search_scales(loadings, row_lengths(loadings), normalize)
    criterion = native_criterion(Varimax(), loadings, False, scale)

    def evaluated(transform: Matrix) -> tuple[float, Matrix]:
        return kernels.evaluate(loadings, row_scale, criterion, transform, 32, thread_count())

    value, cross = evaluated(varimax)
    for _ in range(_REFINING_STEPS):
        moved = varimax @ polar_factor(-cross.astype(np.float64))
        moved_value, cross = evaluated(moved)
        if moved_value > value + _ROUNDING * abs(value):  # such steps need not descend
            break
        varimax, value = moved, moved_value
    return varimax


def promax_step(loadings: Matrix, varimax: Matrix, promax: Promax) -> Matrix:
    """Return U such that loadings @ varimax @ U is the promax pattern."""
    scale = 1 / (max(float(loadings.max()), -float(loadings.min())) or 1)
    normal, right = np.zeros_like(varimax), np.zeros_like(varimax)
    for block in row_blocks(*loadings.shape):
        rotated = matmul(loadings[block], varimax * scale)
        rotated[row_lengths(loadings[block]) == 0] = 0
        base = rotated if promax.variant == "r" else unit_rows(rotated)
        predictors = base if promax.variant == "psych" else rotated
        normal += gram(predictors)
        right += matmul(predictors.T, base * np.abs(base) ** (promax.power - 1))
    spectrum = np.linalg.eigvalsh(normal)
    if not spectrum[0] > 1e-14 * spectrum[-1]:
        raise InputError(
            "promax needs independent columns, and these are linearly dependent; use fewer factors"
        )
    fit = np.linalg.solve(normal, right)
    return fit * np.linalg.norm(np.linalg.inv(fit), axis=1)
