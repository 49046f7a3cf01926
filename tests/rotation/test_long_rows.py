"""A few long rows dominate the criterion, which is then flat for every other column."""

import warnings

import numpy as np
import pytest

import varilens as vl
from tests.support import clusters, scrambled


def planted_and_stretched(shape, factor, count):
    planted = clusters(*shape, 0.03)
    loadings = scrambled(planted)
    loadings[:count] *= factor
    return planted, loadings


def recovery(fit, planted):
    return np.median(vl.match_columns(planted[9:], fit.pattern[9:]).congruence)


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
@pytest.mark.parametrize("shape", [(1500, 130), (7000, 56), (150, 10)])
@pytest.mark.parametrize(("factor", "count"), [(40, 1), (400, 1), (200, 4)])
def test_the_other_columns_are_solved(method, shape, factor, count):
    planted, loadings = planted_and_stretched(shape, factor, count)
    fit = vl.rotate(loadings, method, normalize=False, starts=1)
    assert fit.converged
    assert recovery(fit, planted) > 0.95


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
@pytest.mark.parametrize("factor", [400, 4e4, 4e7])
def test_from_a_poor_start_they_are_solved_or_the_search_has_not_converged(method, factor):
    planted, loadings = planted_and_stretched((7000, 56), factor, 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = vl.rotate(loadings, method, normalize=False, start=np.eye(56), max_iter=300)
    if fit.converged:
        assert recovery(fit, planted) > 0.95
    else:
        assert any(warning.category is vl.VarilensWarning for warning in caught)
