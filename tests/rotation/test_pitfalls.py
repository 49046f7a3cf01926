"""Faults known from other rotation tools."""

import tracemalloc
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import varilens as vl
from bench.reference import rotation as reference
from tests.support import aligned, case_input, clusters, scrambled
from varilens.rotation.methods import BY_NAME, MethodName
from varilens.rotation.promax import promax_step

METHODS = list(BY_NAME)
LOADINGS = scrambled(clusters(20, 4, 0.1))
SADDLE = np.array([[0.7, 0.5], [0.7, 0.5], [0.7, -0.5], [0.7, -0.5]])


@pytest.mark.parametrize("start", [None, np.eye(2)])
def test_a_stationary_start_is_left(start):
    pattern = vl.rotate(SADDLE, starts=1, start=start).pattern
    assert_allclose(np.sort(np.abs(pattern)), [[0.1414, 0.8485]] * 4, atol=1e-4)


@pytest.mark.parametrize("copies", [1, 3_000_000])
def test_a_rotation_of_30_degrees_is_undone(copies):
    rotation = np.array([[np.sqrt(3), 1], [-1, np.sqrt(3)]]) / 2
    fit = vl.rotate(np.tile(rotation, (copies, 1)))
    assert_allclose(
        np.sort(np.abs(rotation @ fit.transform)), [[0, 1]] * 2, atol=1e-8 if copies == 1 else 1e-3
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_zero_row_stays_zero(method):
    fit = vl.rotate(np.vstack([LOADINGS, np.zeros(4)]), method, normalize=True)
    assert np.isfinite(fit.pattern).all()
    assert not fit.pattern[-1].any()


def test_an_all_zero_matrix():
    assert not vl.rotate(np.zeros((5, 3))).pattern.any()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_entry_is_named(bad):
    loadings = LOADINGS.copy()
    loadings[7, 2] = bad
    with pytest.raises(vl.InputError, match="row 7, column 2"):
        vl.rotate(loadings)


@pytest.mark.parametrize("method", METHODS)
def test_one_column_is_returned_as_it_is(method):
    column = -np.abs(LOADINGS[:, :1])
    assert_allclose(vl.rotate(column, method).pattern, column, rtol=1e-14)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scale_changes_nothing(scale):
    def methods(size):
        # Tandem II weighs terms of the fourth and eighth degree, so its units matter.
        return [m for m in METHODS if m not in ("geomin", "bigeomin", "lp", "tandem2")] + [
            vl.BiGeomin(0.01 * size**2),
            vl.Lp(epsilon=1e-5 * size**2),
            vl.Geomin(0.01 * size**2),
            vl.Target(clusters(20, 4) * size),
        ]

    for plain, scaled in zip(methods(1), methods(scale), strict=True):
        wanted = vl.rotate(LOADINGS, plain, normalize=False).transform
        assert_allclose(
            vl.rotate(LOADINGS * scale, scaled, normalize=False).transform, wanted, atol=1e-7
        )


def test_many_rows_need_no_copy_and_no_square():
    loadings = clusters(200_000, 12, 0.1)
    tracemalloc.start()
    vl.rotate(loadings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < loadings.nbytes / 2


def test_the_iteration_limit_is_reported():
    with pytest.warns(vl.VarilensWarning, match="did not converge in 2 steps"):
        fit = vl.rotate(LOADINGS, max_iter=2)
    assert (fit.converged, fit.stop, len(fit.history)) == (False, "limit", 3)
    assert vl.rotate(LOADINGS, start=fit).criterion == pytest.approx(vl.rotate(LOADINGS).criterion)


@pytest.mark.filterwarnings("ignore:.*collinear", "ignore:bi-.* with two factors")
@given(st.sampled_from(METHODS), st.integers(2, 6), st.booleans(), st.integers(0, 99))
def test_sorting_and_signs_keep_every_identity(method, columns, normalize, seed):
    loadings = scrambled(clusters(30, columns, 0.2, seed), seed)
    fit = vl.rotate(loadings, method, normalize=normalize, starts=2)
    assert_allclose(fit.pattern, loadings @ fit.transform, atol=1e-12)
    assert_allclose(fit.structure, fit.pattern @ fit.phi, atol=1e-10)
    assert_allclose(fit.pattern @ fit.phi @ fit.pattern.T, loadings @ loadings.T, atol=1e-10)
    assert_allclose(np.diag(fit.phi), 1, atol=1e-12)
    assert fit.variance.sum() == pytest.approx(fit.communalities.sum())
    assert (np.diff(fit.variance[method in ("biquartimin", "bigeomin") :]) <= 1e-12).all()
    if not fit.oblique:
        assert_allclose(fit.transform.T @ fit.transform, np.eye(columns), atol=1e-12, rtol=0)
    if method != "promax":
        assert (
            (reference.unit_rows(fit.loadings) @ fit.transform if normalize else fit.pattern) ** 3
        ).sum(axis=0).min() >= 0


def test_promax_variants_differ():
    r, psych, spss = (
        vl.rotate(LOADINGS, vl.Promax(variant=v)).pattern for v in ("r", "psych", "spss")
    )
    assert_array_equal(vl.rotate(LOADINGS, "promax").pattern, r)
    assert min(np.abs(a - b).max() for a, b in [(r, psych), (r, spss), (psych, spss)]) > 1e-4


@pytest.mark.parametrize("normalize", [True, False])
def test_promax_does_not_depend_on_where_a_large_search_left_the_faint_axes(normalize):
    table = np.random.default_rng(0).standard_t(4, (14_000, 40))
    table[:, 0] += 6
    table[:, -2:] *= [3e-2, 3e-3]
    varimax = vl.rotate(table, normalize=normalize, tol=1e-9)
    wanted = vl.rotate(table, "promax", normalize=normalize, start=varimax, tol=1e-9)

    # Varimax cannot tell that the two faint axes are mixed, and so nearly collinear.
    rotation = np.eye(40)
    rotation[-2:, -2:] = [[0.8, 0.6], [-0.6, 0.8]]
    rough = varimax.transform @ rotation
    found = vl.rotate(table, "promax", normalize=normalize, start=rough, tol=1.0)
    assert found.criterion == pytest.approx(varimax.criterion, rel=1e-4)

    def least_congruence(transform):
        return vl.match_columns(wanted.pattern, table @ transform).congruence.min()

    assert least_congruence(found.transform) > 0.999
    assert least_congruence(rough @ promax_step(table, rough, vl.Promax())) < 0.95


@pytest.mark.parametrize("method", [*METHODS, vl.Target(clusters(20, 4))], ids=str)
def test_normalize_is_honoured_and_recorded(method):
    uneven = LOADINGS * np.linspace(0.2, 2, 20)[:, None]
    on, off = (vl.rotate(uneven, method, normalize=flag) for flag in (True, False))
    assert np.abs(aligned(on.pattern, off.pattern) - off.pattern).max() > 1e-3
    assert on.criterion == pytest.approx(
        vl.rotate(reference.unit_rows(uneven), method, normalize=False).criterion
    )
    assert "with Kaiser" in str(on)
    assert "without Kaiser" in str(off)


def test_default_starts_escape_a_poor_minimum():
    loadings = case_input("jennrich_bentler_2011")
    fit = vl.rotate(loadings, "biquartimin")
    assert len(fit.optima) > 1
    assert sum(optimum.count for optimum in fit.optima) == len(fit.solutions) == 50
    assert fit.criterion < vl.rotate(loadings, "biquartimin", starts=1).criterion - 1e-3


def test_collapse_names_the_factors():
    with pytest.warns(vl.VarilensWarning, match=r"F\d.*collinear|collinear.*F\d"):
        vl.rotate(LOADINGS, vl.Oblimin(gamma=5))


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.int16),
        lambda a: a.astype(np.float16),
        lambda a: a.repeat(2, 1)[:, ::2],
    ],
)
def test_any_layout_or_type(convert):
    whole = np.round(10 * LOADINGS)
    given = convert(whole.copy())
    assert_allclose(vl.rotate(given).pattern, vl.rotate(whole).pattern, atol=1e-12)
    assert_array_equal(given, whole)


def test_a_data_frame_keeps_its_names():
    frame = pd.DataFrame(SADDLE, index=["a", "b", "c", "\x1b[2J"], columns=["one", "two"])
    printed = str(vl.rotate(frame))
    assert "two" in printed
    assert r"\x1b[2J" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "varimux"}, "method must be one of"),
        ({"oblique": True}, "always orthogonal"),
        ({"method": "promax", "oblique": False}, "always oblique"),
        ({"starts": 0}, "starts"),
        ({"tol": -1}, "tol"),
        ({"threads": 0}, "threads"),
        ({"start": np.ones((4, 4))}, "singular"),
        ({"method": vl.Target(np.ones((2, 2)))}, "target's shape"),
        ({"loadings": [1, 2]}, "shape is"),
        ({"loadings": [["a"]]}, "real numbers"),
        ({"loadings": np.ones((2, 20_000))}, "transposed"),
        ({"loadings": np.ones((5, 2)), "method": "promax"}, "linearly dependent"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(vl.InputError, match=message):
        vl.rotate(**{"loadings": LOADINGS} | arguments)


def test_a_job_too_big_for_memory_is_refused_with_its_size():
    with pytest.raises(vl.InputError, match=r"needs about [\d.]+ GB"):
        vl.rotate(np.ones((2, 16_000)), starts=10_000)


def test_each_name_gives_its_own_criterion_and_other_spellings_work():
    assert [str(BY_NAME[name]()).split()[0] for name in get_args(MethodName)] == METHODS
    assert vl.rotate(clusters(12, 3, 0.1), "Bi-Quartimin").method == "biquartimin"
