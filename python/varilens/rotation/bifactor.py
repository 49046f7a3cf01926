"""The general factor of a bifactor solution."""

from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.errors import InputError
from varilens.core.products import matmul
from varilens.rotation.congruence import match_columns
from varilens.rotation.criteria import Target
from varilens.rotation.result import Rotation
from varilens.rotation.rotate import rotate
from varilens.store import schemas
from varilens.store.layout import stored_as

_CHECKED_FACTORS = 100
_NEAR_ZERO = 0.2


@stored_as(schemas.BIFACTOR)
@dataclass(frozen=True, eq=False)
class Bifactor:
    """The first column of a solution, read as its general factor.

    Attributes:
        general: The column itself, with one loading for each row.
        ecv: Its share of the common variance.
        omega_hierarchical: Its share of the variance of the rows' sum. None unless the rows can
            be standardised variables, with communalities of at most one.
        target_general: Its correlation with the general column of a partial-target rotation.
        target_groups: The group columns' mean absolute correlation with their matches there.
            Both are None if that check did not run.
    """

    general: Vector
    ecv: float
    omega_hierarchical: float | None
    target_general: float | None
    target_groups: float | None


def bifactor(rotation: Rotation, *, check: bool | None = None) -> Bifactor:
    """Summarise a bi-quartimin solution.

    Args:
        rotation: A solution of two or more factors, the first of them general.
        check: Compare it with a second rotation, to a target with the general column free and
            zeros wherever a varimax loading is under 0.2. By default, for up to 100 factors.

    Returns:
        The general factor's loadings (one for each row), its share of the variance, and the check.

    Example:
        >>> groups = 0.4 * np.repeat(np.eye(3), 3, axis=0)
        >>> loadings = np.column_stack([np.full(9, 0.6), groups])
        >>> loadings[::3, 0] = 0.8
        >>> round(vl.bifactor(vl.rotate(loadings, "biquartimin")).ecv, 2)
        0.74
    """
    loadings, factors = rotation.loadings, len(rotation.transform)
    if factors < 2 or not loadings.any():
        raise InputError("a bifactor solution needs a general factor and at least one group")
    general = np.concatenate(
        [block[:, 0] for _, block in rotation._product_blocks(rotation.transform[:, :1])]
    )
    total = (loadings.sum(axis=0, dtype=np.float64) ** 2).sum() + (1 - rotation.communalities).sum()
    standardised = rotation.communalities.max() <= 1 + 1e-5 and total > 0
    checked = factors <= _CHECKED_FACTORS if check is None else check
    return Bifactor(
        general,
        float(rotation.variance[0] / rotation.variance.sum()),
        float(general.sum() ** 2 / total) if standardised else None,
        *(_target_check(rotation) if checked else (None, None)),
    )


def _target_check(rotation: Rotation) -> tuple[float | None, float | None]:
    varimax = rotate(rotation.loadings, "varimax")
    goal = np.where(np.abs(varimax.pattern) < _NEAR_ZERO, 0.0, np.nan)
    goal[:, 0] = np.nan
    if np.isnan(goal).all():
        return None, None
    other = rotate(rotation.loadings, Target(goal), start=varimax)
    centred = rotation.loadings - rotation.loadings.mean(axis=0)
    ours, theirs = matmul(centred, rotation.transform), matmul(centred, other.transform)
    return (
        float(match_columns(ours[:, :1], theirs[:, :1]).congruence[0]),
        float(match_columns(ours[:, 1:], theirs[:, 1:]).congruence.mean()),
    )
