"""Fitting, Jaeger's laws, and transport."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import varilens as vl
from bench.reference import conceptor as textbook

WIDTH = 24
seeds, ranks = st.integers(0, 999), st.integers(17, 30)  # three such ranges always overlap
pytestmark = pytest.mark.filterwarnings("ignore:this AND is empty")


def rows_of(seed, rank=20):
    return (
        np.random.default_rng(seed).normal(size=(rank + 1, WIDTH)) * np.linspace(0.5, 2, WIDTH) + 1
    )


def fit(seed, rank=20, **options):
    return vl.Conceptor.fit(rows_of(seed, rank), **options)


def same(first, second):
    assert_allclose(getattr(first, "matrix", first), getattr(second, "matrix", second), atol=1e-8)


@given(seeds, st.integers(1, 80), st.booleans(), st.none() | st.floats(0.1, 10))
def test_fit_is_equation_3(seed, rank, center, aperture):
    found = fit(seed, rank, center=center, aperture=aperture)
    wanted = textbook.fit(rows_of(seed, rank), aperture and aperture**-2, center)
    same(found, wanted)
    assert_allclose(found.gains, np.linalg.eigvalsh(wanted)[::-1], atol=1e-10)
    assert found.quota == pytest.approx(np.trace(wanted) / WIDTH)


def test_wide_rows_stay_in_low_rank(rng):
    first, second = (vl.Conceptor.fit(rng.normal(size=(96, 4096))) for _ in range(2))
    assert (~first & second).spectrum.directions.shape == (190, 4096)


def test_many_rows_keep_a_faint_direction_and_their_rank(rng):
    rows = rng.normal(size=(500, 3)) * [1, 1e-9, 0] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    assert_allclose(vl.Conceptor.fit(rows, aperture=1e9).gains, [1, 0.5, 0], atol=0.05)


def test_batches_merge_stably(rng):
    rows = rng.normal(size=(300, WIDTH))
    parts = [
        vl.ConceptorFitter().add(rows[n:200:2][:1] + 1e8).add(rows[n:200:2][1:] + 1e8)
        for n in (0, 1)
    ]
    merged = vl.ConceptorFitter().merge(parts[0]).merge(parts[1]).add(rows[200:] + 1e8).fit()
    assert_allclose(merged.matrix, textbook.fit(rows), atol=1e-7)


def merged_at_random(data, accumulator, batches):
    """Deal batches to four accumulators, some perhaps left empty, and merge these in any tree."""
    parts = [accumulator() for _ in range(4)]
    for batch in data.draw(st.permutations(batches)):
        part = parts[data.draw(st.integers(0, 3))]
        assert part.add(batch) is part
    while len(parts) > 1:
        other, *parts = data.draw(st.permutations(parts))
        assert parts[0].merge(other) is parts[0]
    return parts[0]


@given(st.data(), seeds, st.integers(1, 150), st.lists(st.integers(0, 151), max_size=8))
def test_any_split_and_order_of_merging_gives_the_same(data, seed, rank, cuts):
    rows = rows_of(seed, rank)
    batches = np.split(rows, sorted(cuts))
    fitter = merged_at_random(data, vl.ConceptorFitter, [one for one in batches if len(one)])
    for center in (True, False):
        same(fitter.fit(center=center), textbook.fit(rows, None, center))
    assert_allclose(fitter.fit().center, rows.mean(axis=0), atol=1e-12)


@given(seeds, ranks, ranks)
def test_and_is_jaegers(seed, first, second):
    c, b = fit(seed, first), fit(seed + 1, second)
    assert not (c & b).is_empty
    same(c & b, textbook.conjunction(c.matrix, b.matrix))


def test_a_plain_pseudo_inverse_is_not_and_but_the_ridge_comes_close():
    c, b = fit(0), fit(1)
    plain = np.linalg.pinv(
        np.linalg.pinv(c.matrix, 1e-10) + np.linalg.pinv(b.matrix, 1e-10) - np.eye(WIDTH)
    )
    assert np.abs((c & b).matrix - plain).max() > 0.1
    ridged = [np.linalg.inv(x.matrix + 1e-3 * np.eye(WIDTH)) for x in (c, b)]
    same(c.conjunction(b, ridge=1e-3), np.linalg.inv(sum(ridged) - np.eye(WIDTH)))


@given(seeds, st.integers(2, 30), st.integers(2, 30), ranks)
def test_the_laws(seed, first, second, third):
    a, b, c = fit(seed, first), fit(seed + 1, second), fit(seed + 2, third)
    same(~~a, a)
    same(~(a & b), ~a | ~b)
    same(a & b, b & a)
    same((a & b) & c, a & (b & c))
    same((a | b) | c, a | (b | c))
    assert_allclose(((a | b) | c).center, (a | (b | c)).center)
    total = sum(
        textbook.covariance(rows_of(s, r)) * x.aperture**2
        for s, r, x in [(seed, first, a), (seed + 1, second, b)]
    )
    same(a | b, np.linalg.solve(total + np.eye(WIDTH), total))


@given(seeds, st.floats(0.1, 10), st.floats(0.1, 10))
def test_apertures_compose(seed, first, second):
    c = fit(seed)
    same(
        c.scale_aperture(first).scale_aperture(second),
        fit(seed, aperture=c.aperture * first * second),
    )
    same(~c.scale_aperture(first), (~c).scale_aperture(1 / first))


def test_aperture_limits():
    assert fit(0).scale_aperture(0).is_empty
    assert fit(0).scale_aperture(np.inf).gains.tolist() == [1] * 20 + [0] * 4


@pytest.mark.filterwarnings("default")
def test_an_empty_and_says_so():
    with pytest.warns(vl.VarilensWarning, match="empty"):
        assert (fit(0, 5) & fit(1, 5)).is_empty


def test_readings(rng):
    c, b, axes = fit(0), ~fit(1), np.linalg.qr(rng.normal(size=(WIDTH, 5)))[0].T
    assert_allclose(b.gain_along(3 * axes), np.diag(axes @ b.matrix @ axes.T))
    assert c.trace_share(axes) == pytest.approx(
        np.trace(axes @ c.matrix @ axes.T) / np.trace(c.matrix)
    )
    wanted = np.trace(c.matrix @ b.matrix) / np.linalg.norm(c.matrix) / np.linalg.norm(b.matrix)
    assert (c.similarity(b), b.similarity(c)) == pytest.approx((wanted, wanted))


def test_transport_and_the_metric_fit(oblique):
    m, c, b = oblique.matrix, fit(0), fit(1)
    moved = vl.Conceptor.fit(rows_of(0) @ m, basis=oblique)
    same(moved, np.linalg.inv(m) @ c.matrix @ m)
    same(moved, textbook.fit_oblique(rows_of(0) @ m, m))
    same(moved, c.in_basis(oblique))
    assert_allclose(moved.filter(rows_of(2) @ m).values, c.filter(rows_of(2)) @ m, atol=1e-10)
    assert_allclose(moved.gains, c.gains, atol=1e-10)
    assert moved.similarity(b) == pytest.approx(c.similarity(b))
    same(moved & b, (c & b).in_basis(oblique))
    same(moved | ~b.in_basis(oblique), (c | ~b).in_basis(oblique))
    assert np.abs(vl.Conceptor.fit(rows_of(0) @ m).matrix - moved.matrix).max() > 0.1


def test_save_and_load(tmp_path, oblique):
    c, path = (~fit(0)).in_basis(oblique), tmp_path / "c.safetensors"
    c.save(path)
    same(vl.Conceptor.load(path), c)
    with pytest.raises(vl.InputError, match="exists"):
        c.save(path)


@pytest.mark.parametrize(
    ("rows", "message"), [(np.ones((1, 3)), "at least 2"), (np.full((7, 3), 0.1), "identical")]
)
def test_rows_that_cannot_be_fitted(rows, message):
    with pytest.raises(vl.InputError, match=message):
        vl.Conceptor.fit(rows)
