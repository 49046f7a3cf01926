"""The oblique step that promax takes after varimax."""

import numpy as np

from varilens.core.arrays import Matrix, row_blocks, row_lengths, unit_rows
from varilens.core.errors import InputError
from varilens.core.products import gram, matmul
from varilens.rotation.criteria import Promax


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
