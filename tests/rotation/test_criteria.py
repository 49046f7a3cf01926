"""Each criterion's gradient, what it is for, and functions of the user's own."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from sklearn.decomposition import FastICA

import varilens as vl
from bench.reference import rotation as reference
from tests.support import aligned, case_input, clusters, run, scrambled
from varilens.native import kernels
from varilens.rotation.criteria import native_criterion
from varilens.rotation.methods import BY_NAME, criterion_of, is_oblique
from varilens.rotation.numpy_criteria import NumPyCriterion
from varilens.rotation.numpy_objective import NumPyObjective

NEW = [*BY_NAME][[*BY_NAME].index("bigeomin") :]
NOT_FOR_CLUSTERS = ("varimin", "bigeomin", "ica")
ROWS, COLUMNS = 23, 4
WEIGHTED = vl.Target(clusters(ROWS, COLUMNS), np.random.default_rng(1).random((ROWS, COLUMNS)))


def evaluator(method, table, oblique):
    """From a transform to the value and LᵀG."""
    criterion, ones = criterion_of(method), np.ones(len(table))
    if isinstance(criterion, NumPyCriterion):
        return lambda rotation: NumPyObjective(table, ones, criterion)(rotation)[:2]
    native = native_criterion(criterion, table, oblique)
    return lambda rotation: kernels.evaluate(table, ones, native, rotation, 64, 1)


@pytest.mark.parametrize("method", [*BY_NAME, vl.Lp(0.5), vl.Simplimax(30), WEIGHTED], ids=str)
def test_the_gradient_is_the_slope_of_the_value(rng, method):
    oblique = criterion_of(method)._caller_chooses_oblique
    evaluate = evaluator(method, scrambled(clusters(ROWS, COLUMNS, 0.2)), oblique)
    cross = evaluate(np.eye(COLUMNS))[1]
    for direction in rng.normal(size=(5, COLUMNS, COLUMNS)):
        direction = direction if oblique else direction - direction.T
        rise = evaluate(expm(1e-6 * direction))[0] - evaluate(expm(-1e-6 * direction))[0]
        assert rise / 2e-6 == pytest.approx((cross * direction).sum(), rel=1e-5)
        assert rise / 2e-6 != pytest.approx((cross * direction.T).sum(), rel=1e-5)


@pytest.mark.parametrize("method", [name for name in NEW if name not in NOT_FOR_CLUSTERS])
def test_planted_clusters_are_found_in_little_memory(method):
    planted = clusters(12_000, 3, 0.03)
    tracemalloc.start()
    fit = vl.rotate(scrambled(planted), method, starts=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged
    assert_allclose(aligned(fit.pattern, planted), planted, atol=0.02)
    assert peak < len(planted) ** 2 * 8 / 20


@pytest.mark.parametrize("method", ["infomax", "mccammon", "bentler", "binormamin", "simplimax"])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_of_the_loadings_do_not_matter(method, scale):
    loadings = scrambled(clusters(20, 3, 0.1))
    plain, scaled = (vl.rotate(unit * loadings, method, starts=3) for unit in (1, scale))
    assert_allclose(scaled.pattern / scale, plain.pattern, atol=1e-7)


@pytest.mark.parametrize(
    ("method", "oracle"), [("entropy", reference.entropy), ("lp", reference.lp)]
)
def test_the_value_is_that_of_the_loadings_as_given(method, oracle):
    fit = vl.rotate(37 * scrambled(clusters(20, 3, 0.1)), method, starts=2)
    assert fit.criterion == pytest.approx(oracle(fit.pattern)[0], rel=1e-12)


def test_ica_is_fastica_and_finds_light_tails_too(rng):
    sources = np.column_stack([rng.laplace(size=(4000, 2)), rng.uniform(-1, 1, (4000, 2))])
    mixed = sources @ rng.normal(size=(4, 4))
    white = np.linalg.svd(mixed - mixed.mean(axis=0), full_matrices=False)[0] * np.sqrt(4000)
    theirs = FastICA(whiten=False, tol=1e-14, random_state=0).fit_transform(white)
    assert_allclose(aligned(vl.rotate(white, "ica", starts=3).pattern, theirs), theirs, atol=1e-5)
    assert vl.match_columns(sources, theirs).congruence.min() > 0.99
    assert vl.match_columns(sources, vl.rotate(white).pattern).congruence.min() < 0.9


def test_hops_reach_an_optimum_that_the_starts_miss(monkeypatch):
    loadings, method = case_input("spss_dospert"), vl.Lp(0.5)
    hopped = vl.rotate(loadings, method, starts=100)
    assert hopped.criterion == pytest.approx(reference.lp(hopped.pattern, 0.5)[0])
    assert (np.diff(hopped.history) <= 1e-12).all()
    monkeypatch.setattr(vl.Lp, "_needs_basin_hopping", False)
    assert hopped.criterion < vl.rotate(loadings, method, starts=100).criterion - 1e-5


@pytest.mark.parametrize("method", ["infomax", "bentler", "binormamin"])
def test_a_collapse_is_reported_and_does_not_crawl(rng, method):
    one_cluster = np.column_stack([np.full(60, 0.7), rng.normal(size=(60, 5)) / 30])
    with pytest.warns(vl.VarilensWarning, match="collapsed"):
        fit = vl.rotate(one_cluster, method, starts=5)
    assert fit.iterations < 5000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: vl.rotate(a, "oblimax"), "makes factors collinear"),
        (lambda a: vl.rotate(a, "entropy", oblique=True), "always orthogonal"),
        (lambda a: vl.rotate(a, vl.Simplimax(36)), "zeros must be .* to 35"),
        (lambda a: vl.rotate(a, normalize="cureton"), "kaiser, cureton-mulaik"),
        (lambda a: vl.rotate(np.eye(129), "tandem1"), "at most 128 factors"),
        (lambda a: vl.rotate(a, reference.varimax), "Custom"),
        (lambda a: vl.Lp(2), "power"),
        (lambda a: vl.Target(a, -a * a), "least weight"),
        (lambda a: vl.Target(a, a[1:]), "weights' shape"),
        (lambda a: vl.Custom("varimax"), "takes a function"),
        (lambda a: vl.rotate(a, vl.Custom(lambda x: x.sum())), "must return a real number and"),
        (lambda a: vl.rotate(a, vl.Custom(lambda x: (x.sum(), x.T))), r"shape \(3, 12\)"),
        (lambda a: vl.rotate(a, vl.Custom(lambda x: (np.nan, x))), "not finite"),
        (lambda a: vl.rotate(a, vl.Custom(lambda x: ((x**4).sum(), x**3))), "does not match"),
        (lambda a: vl.rotate(a, vl.Custom(lambda x: ((x**4).sum(), 0 * x))), "does not match"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(vl.InputError, match=message):
        call(scrambled(clusters(12, 3, 0.1)))


@pytest.mark.parametrize("oblique", [False, True])
def test_a_custom_criterion_equals_the_native_one(oblique):
    loadings = scrambled(clusters(30, 4, 0.15))
    ours = vl.rotate(loadings, "geomin", oblique=oblique, normalize=True)
    custom = vl.rotate(loadings, vl.Custom(reference.geomin), oblique=oblique, normalize=True)
    assert custom.method == "custom (geomin)"
    assert custom.criterion == pytest.approx(ours.criterion, rel=1e-12)
    assert_allclose(aligned(custom.pattern, ours.pattern), ours.pattern, atol=1e-7)


def test_a_custom_criterion_keeps_its_order_and_signs():
    goal = clusters(12, 3) * [0.2, -1, 0.6]
    fit = vl.rotate(scrambled(goal), vl.Custom(lambda x: reference.target(x, goal)))
    assert fit.converged
    assert_allclose(fit.pattern, goal, atol=1e-8)


def test_a_value_with_much_rounding_does_not_search_for_ever():
    def rounded(loadings):
        value, gradient = reference.varimax(loadings)
        return (value + 1e5) - 1e5, gradient

    fit = vl.rotate(scrambled(clusters(30, 4, 0.15)), vl.Custom(rounded), starts=20, tol=0)
    assert fit.iterations < 2000


@pytest.mark.parametrize("calls", [0, 30])
def test_a_custom_criterions_exception_reaches_the_user(calls):
    left, error = [None] * calls, LookupError("mine")

    def failing(loadings):
        if not left:
            raise error
        left.pop()
        return reference.varimax(loadings)

    with pytest.raises(LookupError) as raised:
        vl.rotate(scrambled(clusters(12, 3, 0.1)), vl.Custom(failing))
    assert raised.value is error
    assert raised.traceback[-1].name == "failing"


def test_ctrl_c_in_a_numpy_criterion_keeps_the_solution_so_far():
    values = []

    def interrupted(loadings):
        values.append(reference.varimax(loadings))
        if len(values) == 14:
            raise KeyboardInterrupt
        return values[-1]

    with pytest.raises(vl.Interrupted) as raised:
        vl.rotate(scrambled(clusters(40, 8, 0.2)), vl.Custom(interrupted))
    fit = raised.value.rotation
    assert fit.criterion == pytest.approx(reference.varimax(fit.pattern)[0])
    assert fit.criterion < fit.history[0]


@pytest.mark.filterwarnings("ignore:.*(collinear|did not converge)")
@pytest.mark.parametrize("method", [*NEW, vl.Custom(reference.quartimax)], ids=str)
def test_each_works_in_every_study_and_is_stored(gpt2_folder, gpt2, corpus, tmp_path, method):
    options = {"method": method, "starts": 1, "normalize": "cureton-mulaik"}
    studies = [
        vl.study_matrix(scrambled(clusters(12, 3, 0.1)), **options),
        vl.study_table(gpt2_folder, factors=4, **options),
        vl.study_layer(gpt2, 1, corpus=corpus, tokens=300, factors=3, **options),
    ]
    for number, study in enumerate(studies):
        study.save(tmp_path / str(number))
        again = vl.load(tmp_path / str(number)).rotation
        assert (again.method, again.normalize) == (str(criterion_of(method)), "cureton-mulaik")
        assert again.oblique == is_oblique(criterion_of(method))
        assert (again.transform == study.rotation.transform).all()


def test_the_command_line_has_their_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a": scrambled(clusters(ROWS, COLUMNS, 0.1)), "t": WEIGHTED.matrix}
    for name, matrix in (files | {"w": WEIGHTED.weights}).items():
        np.savetxt(f"{name}.csv", matrix, delimiter=",")
    for flags, method, normalize in [
        ("--method lp --power 0.8", vl.Lp(0.8), None),
        ("--method simplimax --zeros 60 --starts 1", vl.Simplimax(60), None),
        ("--method bi-geomin --delta 0.02 --cureton-mulaik", vl.BiGeomin(0.02), "cureton-mulaik"),
        ("--target t.csv --weights w.csv", WEIGHTED, None),
    ]:
        fit = vl.rotate(
            files["a"], method, normalize=normalize, starts=1 if "starts" in flags else None
        )
        assert fit.describe() in run("rotate", "a.csv", *flags.split()).output
