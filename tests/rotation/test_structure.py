"""Planted structure, extraction and diagnostics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import varilens as vl
from tests.support import aligned, clusters, python, scrambled
from varilens.rotation.diagnostics import general_factor_hint
from varilens.sklearn import RotatedPCA

SIMPLE = clusters(40, 4)
BIFACTOR = np.column_stack([np.linspace(0.55, 0.7, 40), 0.5 * SIMPLE])


@pytest.mark.parametrize("method", ["varimax", "quartimax", "promax", "oblimin"])
def test_simple_structure(method):
    assert_allclose(
        aligned(vl.rotate(scrambled(SIMPLE), method).pattern, SIMPLE), SIMPLE, atol=1e-7
    )


def test_correlated_factors_need_an_oblique_rotation():
    phi = 0.5 + 0.5 * np.eye(4)
    loadings = scrambled(SIMPLE @ np.linalg.cholesky(phi))
    fit = vl.rotate(loadings, "quartimin")
    assert_allclose(aligned(fit.pattern, SIMPLE), SIMPLE, atol=1e-7)
    assert_allclose(fit.phi, phi, atol=1e-7)
    assert_allclose(vl.correlations(fit).spectrum, [2.5, 0.5, 0.5, 0.5], atol=1e-6)
    assert np.abs(aligned(vl.rotate(loadings).pattern, SIMPLE) - SIMPLE).max() > 0.1


def test_bifactor_structure_and_its_diagnostics():
    fit = vl.rotate(scrambled(BIFACTOR), "biquartimin")
    found, general = vl.bifactor(fit), BIFACTOR[:, 0]
    assert_allclose(found.general, general, atol=1e-7)
    assert found.ecv == pytest.approx((general**2).sum() / (BIFACTOR**2).sum())
    correlations = BIFACTOR @ BIFACTOR.T
    np.fill_diagonal(correlations, 1)
    assert found.omega_hierarchical == pytest.approx(general.sum() ** 2 / correlations.sum())
    assert vl.bifactor(vl.rotate(3 * BIFACTOR, "biquartimin")).omega_hierarchical is None
    assert general_factor_hint(fit) is None
    assert "general factor" in general_factor_hint(vl.rotate(BIFACTOR))
    assert general_factor_hint(vl.rotate(SIMPLE)) is None


@pytest.mark.parametrize("shape", [(50, 5), (1500, 130)])
def test_keeping_the_ones_direction(shape):
    planted = clusters(*shape, 0.002)
    hidden = planted @ vl.Basis.random(shape[1], keep_ones=True).matrix
    fit = vl.rotate(hidden, keep_ones=True)
    assert fit.basis.keeps_ones
    assert fit.criterion == pytest.approx(vl.rotate(hidden).criterion, rel=0.02)
    assert not vl.rotate(scrambled(planted)).basis.keeps_ones


def test_stability_tells_real_axes_from_noise(rng):
    assert vl.rotate(scrambled(SIMPLE), starts=5).stability.min() > 0.999
    assert vl.rotate(rng.normal(size=(300, 20)), starts=5).stability.mean() < 0.9
    assert vl.rotate(SIMPLE, starts=1).stability is None


def test_the_shares_of_salient_loadings_are_told_apart():
    found = vl.simplicity([[0.1, 0.2]] + 2 * [[0, -0.9]] + 4 * [[0.5, -0.4]])
    assert_allclose(
        [found.no_salient, found.one_salient, found.cross_loading], [1 / 7, 2 / 7, 4 / 7]
    )
    assert (found.giant_axis, found.giant_share) == (0, pytest.approx(4 / 7))


def test_indices():
    found = vl.simplicity([[1, 0], [0.6, 0.6], [0.2, 0], [0, 0]])
    assert (found.rows, found.giant_share) == (3, 1)
    assert_allclose([found.top_share, found.complexity], [2.5 / 3, 4 / 3])
    assert_allclose([found.no_salient, found.one_salient, found.cross_loading], 1 / 3)


@pytest.mark.parametrize("mode", ["q", "r"])
def test_extraction_factors_the_correlations(rng, mode):
    table = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 12)) + rng.normal(size=(60, 12)) + 2
    variables = table if mode == "q" else table.T
    values, vectors = np.linalg.eigh(np.corrcoef(variables))
    found = vl.extract(table, mode, 3)
    assert_allclose(found.eigenvalues[:3], values[:-4:-1])
    assert_allclose(
        np.abs(found.loadings), np.abs(vectors * np.sqrt(np.abs(values)))[:, :-4:-1], atol=1e-10
    )
    fit = vl.rotate(found.loadings, "promax")
    scores = found.scores(table, fit)
    assert_allclose(np.cov(scores.T, bias=True), fit.phi, atol=1e-10)
    assert_allclose(np.corrcoef(variables, scores.T)[:-3, -3:], fit.structure, atol=1e-10)


@pytest.mark.parametrize("simple", ["samples", "features"])
def test_the_estimator_passes_scikit_learns_checks(simple):
    code = f"""
        from sklearn.utils.estimator_checks import check_estimator
        from varilens.sklearn import RotatedPCA
        print({{result["status"] for result in check_estimator(RotatedPCA(simple="{simple}"))}})
    """
    assert python(code, SCIPY_ARRAY_API="1") == "{'passed'}\n"


def test_the_estimator_unmixes_sparse_sources_where_pca_does_not(rng):
    sources = rng.normal(size=(3000, 4)) * (rng.random((3000, 4)) < 0.1)
    data = sources @ vl.Basis.random(9).matrix[:4]
    estimator = RotatedPCA(4, normalize=False).fit(data)
    assert vl.match_columns(sources, estimator.transform(data)).congruence.min() > 0.99
    assert vl.match_columns(sources, PCA(4).fit_transform(data)).congruence.min() < 0.95
    assert_allclose(estimator.inverse_transform(estimator.transform(data)), data, atol=1e-10)
