"""The search of wide matrices, which models most loadings and computes few."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import varilens as vl
from bench.reference import rotation as reference
from tests.support import clusters, scrambled


def crowded(rows=6000, columns=128, seed=0):
    """Three clusters for each axis, of unequal sizes, about a common mean: like a token table."""
    rng = np.random.default_rng(seed)
    centres = reference.unit_rows(rng.normal(size=(3 * columns, columns)))
    members = centres[(rng.random(rows) ** 2 * len(centres)).astype(int)]
    return reference.unit_rows(members + 0.05 + rng.normal(size=(rows, columns)) * 0.06)


def test_the_figures_come_from_an_exact_pass_and_match_the_classic_method():
    table = crowded()
    fit = vl.rotate(table)
    value, gradient = reference.varimax(table @ fit.transform)
    cross = (table @ fit.transform).T @ gradient
    assert fit.converged
    assert fit.criterion == pytest.approx(value, rel=1e-12)
    assert fit.gradient_norm == pytest.approx(
        np.linalg.norm(cross - cross.T) / 2 / -np.trace(cross), rel=0.1
    )
    assert_allclose(fit.transform.T @ fit.transform, np.eye(128), atol=1e-12, rtol=0)
    classic = list(itertools.islice(reference.varimax_by_svd(table), 61))[-1]
    assert fit.criterion < classic.value


@pytest.mark.parametrize("method", ["quartimax", "equamax", "parsimax", "biquartimin"])
def test_every_orthogonal_quartic_recovers_planted_structure(method):
    planted = clusters(1500, 130, 0.01)
    fit = vl.rotate(scrambled(planted), method)
    assert fit.converged
    assert np.median(vl.match_columns(planted, fit.pattern).congruence) > 0.99


@pytest.mark.parametrize("flaw", ["gaussian", "zero columns", "repeated rows", "few rows", "zero"])
def test_tables_without_structure_or_rank_give_a_rotation_that_is_no_worse(rng, flaw):
    table = {
        "gaussian": rng.normal(size=(1400, 128)),
        "zero columns": clusters(1400, 128, 0.01) * (np.arange(128) < 50),
        "repeated rows": np.tile(rng.normal(size=(7, 128)), (200, 1)),
        "few rows": rng.normal(size=(230, 300)),
        "zero": np.zeros((1400, 128)),
    }[flaw]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vl.VarilensWarning)
        fit = vl.rotate(table, normalize=False, max_iter=80)
    assert_allclose(fit.transform.T @ fit.transform, np.eye(table.shape[1]), atol=1e-12, rtol=0)
    assert fit.criterion == pytest.approx(reference.varimax(fit.pattern)[0], rel=1e-10)
    assert fit.criterion <= reference.varimax(table)[0]


def test_going_on_from_a_result_loses_nothing():
    table = crowded(2000)
    fit = vl.rotate(table)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vl.VarilensWarning)
        again = vl.rotate(table, start=fit, max_iter=3)
    assert again.criterion < fit.criterion * (1 - 1e-4)
