"""Published solutions, and those computed by R."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import varilens as vl
from bench.reference import rotation as reference
from tests.support import SHARED, case_input, shared

NAMES = ("published", "computed_by_r", "more_criteria")
FILES = [SHARED / "rotation-cases" / f"{name}.json" for name in NAMES]
CASES = [case for path in FILES if path.exists() for case in json.loads(path.read_text())]


def goal_of(case):
    return np.where(np.array(case.get("weights", 1)) == 0, np.nan, case["target"])


def method_of(case):
    match case["method"]:
        case "crawford_ferguson":
            return vl.CrawfordFerguson(case["kappa"])
        case "oblimin":
            return vl.Oblimin(case["gamma"])
        case "geomin":
            return vl.Geomin(case["delta"])
        case "promax":
            return vl.Promax(case["power"], case["variant"])
        case "target" | "partial_target":
            return vl.Target(case["target"], case.get("weights"))
        case "simplimax":
            return vl.Simplimax(case["zeros"])
        case "bigeomin":
            return vl.BiGeomin(case["delta"])
        case "lp":
            return vl.Lp(case["power"], case["epsilon"])
    return case["method"]


def stored_criterion(case):
    loadings = np.array(case["loadings"])
    if "target" in case:
        return reference.target(loadings, goal_of(case))[0]
    if case["method"] == "equamax":
        return reference.crawford_ferguson(loadings, loadings.shape[1] / (2 * len(loadings)))[0]
    return reference.biquartimin(loadings)[0]


def test_every_case_is_here():
    shared("rotation-cases")
    assert len(CASES) == 225


@pytest.mark.filterwarnings("ignore:.*nearly collinear")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    loadings = case_input(case["input"])
    normalize = case.get("normalization", case["normalize"])
    fit = vl.rotate(loadings, method_of(case), oblique=not case["orthogonal"], normalize=normalize)
    assert fit.converged
    assert_allclose(fit.pattern @ fit.phi @ fit.pattern.T, loadings @ loadings.T, atol=1e-9)
    if "criterion" in case:
        assert fit.criterion == pytest.approx(case["criterion"], abs=1e-9)
    if case.get("local_optimum"):
        assert fit.criterion <= stored_criterion(case)
    elif not case.get("non_unique"):
        match = vl.match_columns(case["loadings"], fit.pattern)
        close = {"atol": case["atol"], "rtol": 0}
        assert_allclose(fit.pattern[:, match.order] * match.signs, case["loadings"], **close)
        if "phi" in case:
            phi = fit.phi[np.ix_(match.order, match.order)] * np.outer(match.signs, match.signs)
            assert_allclose(phi, case["phi"], **close)
        if case["method"] in ("biquartimin", "bigeomin"):
            assert match.order[0] == 0
        if "target" in case:
            assert (match.order == np.arange(loadings.shape[1])).all()
            assert (match.signs[np.nan_to_num(goal_of(case)).any(axis=0)] == 1).all()
