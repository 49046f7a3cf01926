"""Any split of the rows, merged in any order, gives the result of all the rows at once."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from varilens.core import accumulators
from varilens.core.accumulators import Moments, Poles
from varilens.studies.table.survey import survey_of

WIDTH = 7
seeds = st.integers(0, 10**6)


def accumulated(new, rows, seed, takes_ids):
    """Deal shuffled batches, some empty, to several accumulators, and merge those as a tree."""
    rng = np.random.default_rng(seed)
    cuts = np.sort(rng.integers(len(rows) + 1, size=rng.integers(8)))
    parts = [new() for _ in range(rng.integers(1, 6))]
    for ids in np.split(rng.permutation(len(rows)), cuts):
        parts[rng.integers(len(parts))].add(*([rows[ids], ids] if takes_ids else [rows[ids]]))
    while len(parts) > 1:
        taken = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(taken)
    return parts[0].finish()


@given(st.integers(1, 90), seeds, st.booleans())
def test_moments(count, seed, factored):
    rows = np.random.default_rng(seed).normal(size=(count, WIDTH)) + 5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accumulators, "PRODUCT_ROWS", 20)
        moments = accumulated(partial(Moments, factored), rows, seed, False)
    assert moments.count == count
    assert_allclose(moments.mean, rows.mean(0), 1e-13)
    assert_allclose(moments.covariance, np.cov(rows.T, bias=True), atol=1e-12)
    assert_allclose(moments.second_moment, rows.T @ rows / count, 1e-13)
    if factored:
        assert_allclose(moments.factor.T @ moments.factor, moments.covariance, atol=1e-12)


@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e3), (np.float64, 1e8)])
def test_a_large_mean_costs_moments_no_accuracy(rng, dtype, mean):
    rows = (rng.normal(size=(300, WIDTH)) + mean).astype(dtype)
    wanted = np.cov(rows.T, bias=True)
    assert_allclose(accumulated(Moments, rows, 1, False).covariance, wanted, atol=1e-6)
    uncentred = rows.T @ rows / len(rows) - np.outer(rows.mean(0), rows.mean(0))
    assert np.abs(uncentred - wanted).max() > 0.01


@given(st.integers(1, 90), seeds)
def test_poles_break_ties_by_id(count, seed):
    rows = np.random.default_rng(seed).integers(-4, 5, (count, WIDTH)).astype(float)
    top, bottom = accumulated(partial(Poles, WIDTH, 5, 3), rows, seed, True)
    assert_array_equal(top.ids, np.argsort(-rows.T, kind="stable")[:, :5])
    assert_array_equal(bottom.ids, np.argsort(rows.T, kind="stable")[:, :3])
    assert_array_equal(top.values, -np.sort(-rows.T)[:, :5])
    assert_array_equal(bottom.values, np.sort(rows.T)[:, :3])


@given(st.integers(30, 90), seeds)
def test_a_tables_survey(count, seed):
    rows = np.random.default_rng(seed).normal(size=(count, WIDTH)).astype(np.float32)
    words = np.arange(0, count, 3)
    survey = survey_of(np.array_split(rows, 1 + seed % 7), WIDTH, words)
    assert_array_equal(survey.word_scores, rows[words])
    assert_array_equal(survey.top.ids, np.argsort(-rows.T)[:, :20])
    assert_array_equal(survey.token_axes.ids, np.argsort(-np.abs(rows))[:, :6])
    others = np.sort(np.corrcoef(rows.T**2))[:, -2::-1]
    assert_allclose(survey.related.values, others[:, :5], atol=1e-6)
