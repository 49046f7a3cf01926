"""Labels reach the results, and what cannot mean anything is not reported as if it did."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import varilens as vl
from tests.support import clusters, scrambled
from varilens.sklearn import RotatedPCA

SIMPLE = clusters(12, 3, 0.05)
ITEMS = [f"item {n}" for n in range(12)]


def exact_bifactor(groups, size, seed=0):
    rng = np.random.default_rng(seed)
    membership = np.repeat(np.eye(groups), size, axis=0)
    general, own = rng.uniform(0.5, 0.7, groups * size), rng.uniform(0.35, 0.6, (groups * size, 1))
    return np.column_stack([general, own * membership])


@pytest.mark.parametrize("index", [ITEMS, None])
def test_a_target_is_matched_by_label(index):
    loadings = pd.DataFrame(scrambled(SIMPLE), index)
    goal = pd.DataFrame(SIMPLE, index, ["warm", "calm", "open"]).sample(frac=1, random_state=0)
    fit = vl.study_matrix(loadings, vl.Target(goal)).rotation
    assert_allclose(fit.pattern, SIMPLE, atol=1e-7)
    assert (fit.method, fit.column_names) == ("target", ("warm", "calm", "open"))
    assert_allclose(vl.rotate(loadings, vl.Target(pd.DataFrame(SIMPLE))).pattern, SIMPLE, atol=1e-7)


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        (ITEMS, ["other", *ITEMS[1:]], "lack 'item 0' and have 'other'"),
        (["a", "a", *ITEMS[2:]], [*ITEMS[2:], "a", "a"], "repeated: 'a'"),
    ],
)
def test_labels_that_do_not_match_are_refused(ours, theirs, cause):
    with pytest.raises(vl.InputError, match=cause):
        vl.rotate(pd.DataFrame(SIMPLE, ours), vl.Target(pd.DataFrame(SIMPLE, theirs)))


@pytest.mark.parametrize("mode", ["r", "q", "full"])
def test_an_extraction_keeps_labels(rng, mode):
    table = pd.DataFrame(rng.laplace(size=(12, 5)), ITEMS, list("abcde"))
    parts, turned = vl.extract(table, mode), table[list("caebd")]
    fit = vl.rotate(parts.loadings)
    assert isinstance(parts.loadings, np.ndarray)
    assert fit.row_names == tuple("abcde" if mode == "r" else ITEMS)
    assert_allclose(parts.project(turned, fit), parts.project(table.to_numpy(), fit))
    first, second = (
        pd.DataFrame(x, x.index) for x in (parts.scores(t, fit) for t in (table, turned))
    )
    assert_allclose(second.loc[first.index], first)
    with pytest.raises(vl.InputError, match="lack 'a'"):
        parts.scores(table.rename(columns={"a": "z"}), fit)


def test_rotated_pca_never_takes_reordered_columns_by_position(rng):
    table = pd.DataFrame(rng.laplace(size=(40, 4)), columns=[10, 20, 30, 40])
    fitted = RotatedPCA(2).fit(table)
    assert_allclose(fitted.transform(table.iloc[:, ::-1]), fitted.transform(table))
    table.columns = list("abcd")
    with pytest.raises(ValueError, match="same order"):
        RotatedPCA(2).fit(table).transform(table.iloc[:, ::-1])


def test_whitening_recovers_mixed_sources(rng):
    sources = rng.laplace(size=(4000, 4))
    mixed = sources @ rng.normal(size=(4, 7))
    fitted = RotatedPCA(4, whiten=True).fit(mixed)
    scores = fitted.transform(mixed)
    assert vl.match_columns(sources, scores).congruence.min() > 0.99
    assert vl.match_columns(sources, RotatedPCA(4).fit_transform(mixed)).congruence.min() < 0.95
    assert_allclose(np.cov(scores.T), np.eye(4), atol=1e-9)
    assert_allclose(fitted.inverse_transform(scores), mixed, atol=1e-9)
    shares = (fitted.mixing_**2).sum(axis=0) / mixed.var(axis=0, ddof=1).sum()
    assert_allclose(fitted.explained_variance_ratio_, shares)


@pytest.mark.parametrize("method", ["varimax", "geomin", vl.Promax(variant="psych")], ids=str)
def test_rows_too_small_to_normalise_are_zero(method):
    small, zero = (scrambled(SIMPLE).astype(np.float32) for _ in range(2))
    small[3], zero[3] = small[3] * np.float32(1e-41), 0
    ours, theirs = (vl.study_matrix(x, method, normalize=True) for x in (small, zero))
    assert_allclose(ours.rotation.pattern, theirs.rotation.pattern, atol=1e-7)
    assert ours.after.top_share == pytest.approx(theirs.after.top_share)
    for mode in ("full", "q"):
        assert not vl.extract(small, mode).loadings[3].any()


@pytest.mark.parametrize(("groups", "size"), [(3, 4), (4, 5), (6, 4)])
def test_the_target_check_agrees_with_an_exact_bifactor(groups, size):
    found = vl.bifactor(vl.rotate(scrambled(exact_bifactor(groups, size)), "biquartimin"))
    assert min(found.target_general, found.target_groups) > 0.99


@pytest.mark.parametrize("seed", range(8))
def test_the_target_check_sees_through_a_strong_general_factor(seed):
    loadings = exact_bifactor(3, 4, seed)
    loadings[:, 0] = np.random.default_rng(seed + 100).uniform(0.5, 0.8, 12)
    found = vl.bifactor(vl.rotate(scrambled(loadings), "biquartimin"))
    assert min(found.target_general, found.target_groups) > 0.99


def test_the_target_check_disagrees_with_noise(rng):
    found = vl.bifactor(vl.rotate(rng.normal(size=(60, 6)) / 5, "biquartimin"))
    assert min(found.target_general, found.target_groups) < 0.95


def test_an_oblique_omega_is_a_squared_correlation():
    loadings = exact_bifactor(3, 4)
    fit = vl.rotate(scrambled(loadings), "biquartimin", oblique=True)
    keys = np.sign(fit.pattern[:, 0])
    correlations = loadings @ loadings.T
    np.fill_diagonal(correlations, 1)
    wanted = (keys @ fit.structure[:, 0]) ** 2 / (keys @ correlations @ keys)
    assert vl.bifactor(fit).omega_hierarchical == pytest.approx(wanted)
    assert wanted <= 1


def test_omega_keys_reversed_items():
    loadings, keys = exact_bifactor(3, 4), np.where(np.arange(12) % 3, 1, -1)
    correlations = loadings @ loadings.T
    np.fill_diagonal(correlations, 1)
    study = vl.study_matrix(keys[:, None] * loadings, "biquartimin")
    wanted = loadings[:, 0].sum() ** 2 / correlations.sum()
    assert study.bifactor.omega_hierarchical == pytest.approx(wanted)
    assert "4 of the rows reverse-keyed" in str(study)
    targeted = vl.rotate(scrambled(loadings), vl.Target(loadings))
    assert vl.bifactor(targeted).omega_hierarchical == pytest.approx(wanted)


@pytest.mark.parametrize("seed", range(3))
def test_an_oblique_general_factor_is_the_same_from_any_start(seed):
    loadings = exact_bifactor(3, 4)
    fit = vl.rotate(scrambled(loadings, seed), "biquartimin", oblique=True)
    np.testing.assert_allclose(fit.phi[0, 1:], 0, atol=1e-12)
    np.testing.assert_allclose(fit.pattern[:, 0], loadings[:, 0], atol=1e-4)


def test_what_is_no_bifactor_solution_has_no_omega():
    loadings = exact_bifactor(3, 4)
    with pytest.warns(vl.VarilensWarning, match="two factors means nothing") as caught:
        study = vl.study_matrix(loadings[:, :2], "biquartimin")
    assert len(caught) == 1
    assert "ω" not in str(study)
    assert "arbitrary" in str(study)
    for fit, why in ((study.rotation, "two factors"), (vl.rotate(loadings), "not a bifactor")):
        with pytest.warns(vl.VarilensWarning, match=why):
            assert vl.bifactor(fit).omega_hierarchical is None


@pytest.mark.parametrize("simple", ["samples", "features"])
@pytest.mark.parametrize("features", [40, 2100])
def test_sparse_input_gives_what_dense_input_does(simple, features):
    matrix = scipy.sparse.random(300, features, 0.05, "csr", random_state=0)
    sparse, dense = (RotatedPCA(3, simple=simple).fit(x) for x in (matrix, matrix.toarray()))
    assert_allclose(sparse.transform(matrix), dense.transform(matrix.toarray()), atol=1e-6)
    assert_allclose(sparse.explained_variance_ratio_, dense.explained_variance_ratio_, atol=1e-9)


def test_sparse_input_is_never_made_dense(rng):
    rows, columns = 30_000, 20_000
    places = np.arange(rows).repeat(5), rng.zipf(1.3, 5 * rows) % columns
    matrix = scipy.sparse.coo_array((np.ones(5 * rows), places), shape=(rows, columns))
    tracemalloc.start()
    assert RotatedPCA(4).fit_transform(matrix).shape == (rows, 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * columns**2 / 50


def test_the_estimator_keeps_feature_names(rng):
    table = pd.DataFrame(rng.laplace(size=(50, 4)), columns=list("wxyz"))
    for given in (table, table.astype(pd.SparseDtype(float, 0))):
        fitted = RotatedPCA(2, simple="features").fit(given)
        assert fitted.rotation_.row_names == tuple(fitted.feature_names_in_) == tuple("wxyz")
