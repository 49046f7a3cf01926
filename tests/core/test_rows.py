"""Rows keep their basis through what is linear in whole rows, and claim none otherwise."""

import copy
import operator
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import varilens as vl

# Square, so that a shape cannot tell rows from columns.
TRAINED = np.random.default_rng(1).normal(size=(4, 4))
BASIS = vl.Basis(np.eye(4) + np.random.default_rng(2).normal(size=(4, 4)) / 3)
WEIGHTS = np.array([1.0, 2.0, -0.5, 3.0])

LINEAR = {
    "difference": lambda a: a[0] - a[1],
    "mean": lambda a: np.mean(a, 0),
    "means by method": lambda a: a[:2].mean(axis=0) - a[2:].mean(0),
    "sum": lambda a: a.sum(axis=-2, keepdims=True),
    "builtin sum": lambda a: sum(a) / len(a),
    "average": lambda a: np.average(a, axis=0, weights=WEIGHTS),
    "scaling": lambda a: -(np.float64(2) * a) / 3,
    "column of weights": lambda a: WEIGHTS[:, None] * a,
    "weights @ rows": lambda a: WEIGHTS @ a,
    "einsum": lambda a: np.einsum("n,nd->d", WEIGHTS, a),
    "stack": lambda a: np.stack([a[0], a[1] * 2]),
    "concatenate": lambda a: np.concatenate([a, a * 2]),
    "split": lambda a: np.split(a, 2)[1],
    "diff": lambda a: np.diff(a, axis=0),
    "copies": lambda a: copy.deepcopy(copy.copy(a.copy())).astype(float),
    "pickle": lambda a: pickle.loads(pickle.dumps(a * 2, protocol=5)),
    "mask": lambda a: (a * 2)[WEIGHTS > 0, :],
    "reshape": lambda a: a[0].reshape(1, -1).squeeze()[None],
    "in place": lambda a: operator.imul(operator.isub(a, a.mean(0)), 2),
    "into a plain array": lambda a: operator.iadd(np.zeros(4), a[0]),
    "iteration": lambda a: next(iter(a * 2)),
}
NOT_LINEAR = {
    "columns reversed": lambda a: a[:, ::-1],
    "columns permuted": lambda a: (a * 2)[..., [1, 0, 2, 3]],
    "one column": lambda a: a[:, 0],
    "transpose": lambda a: (a * 2).T,
    "mean of each row": lambda a: (a * 2).mean(axis=1),
    "@ matrix": lambda a: a @ TRAINED,
    "row of weights": lambda a: a * WEIGHTS,
    "plus a number": lambda a: a + 1,
    "product": lambda a: a * a,
    "tanh": lambda a: np.tanh(a) * 2 - a,
    "median": lambda a: np.median(a, axis=0),
    "clip": lambda a: (a * 2).clip(0),
    "in place": lambda a: operator.ipow(a * 2, 2),
}


@pytest.fixture
def rows():
    return vl.Rows(TRAINED, model="mine", layer=2).in_basis(BASIS)


@pytest.mark.parametrize("operation", LINEAR.values(), ids=list(LINEAR))
def test_what_is_linear_keeps_its_meaning(rows, operation):
    result = operation(rows)
    assert (result.basis.fingerprint, result.model, result.layer) == (BASIS.fingerprint, "mine", 2)
    assert_allclose(result.trained(), operation(TRAINED.copy()), atol=1e-12)


@pytest.mark.parametrize("operation", NOT_LINEAR.values(), ids=list(NOT_LINEAR))
def test_anything_else_claims_no_basis_and_is_reported(rows, operation):
    result = operation(rows)
    assert not isinstance(result, vl.Rows)
    assert_array_equal(result, operation(rows.values))
    with pytest.warns(vl.VarilensWarning, match="lost their basis"):
        vl.Conceptor.fit(result, center=False)
    assert vl.Conceptor.fit(result, center=False, basis=BASIS).basis is BASIS
    # Rows that were never rebased have no basis to lose: a warning here would fail the test.
    assert vl.Conceptor.fit(operation(vl.Rows(TRAINED)), center=False).basis is None


def test_sorting_in_place_loses_the_basis(rows):
    arrow = rows[0] * 2
    np.sort(arrow)
    assert arrow.basis is BASIS
    arrow.sort()
    with pytest.warns(vl.VarilensWarning, match="lost their basis"):
        vl.Steer("add", arrow, layer=1)


def test_a_result_works_as_an_array(rows, tmp_path):
    result, plain = rows * 2, rows.values * 2
    assert isinstance(result, np.ndarray)
    assert (result.dtype, result.tolist(), repr(result)) == (float, plain.tolist(), repr(plain))
    assert {type(x) for x in (result.sum(), abs(result).max(), result[0, 0])} == {np.float64}
    result[1, 2] = plain[1, 2] = 7
    np.save(tmp_path / "rows.npy", result)
    assert_array_equal(np.load(tmp_path / "rows.npy"), plain)
    assert_array_equal(torch.as_tensor(result), plain)


def test_other_bases_are_carried_and_other_models_reported(rows):
    other = vl.Rows(TRAINED[::-1], model="mine", layer=3)
    for result in (rows - other, -(other - rows)):
        assert_allclose(result.trained(), TRAINED - TRAINED[::-1], atol=1e-12)
        assert (result.model, result.layer) == ("mine", None)
    changed = rows.copy()
    changed[0] = other[0]
    assert_allclose(changed.trained()[0], TRAINED[-1])
    with pytest.warns(vl.VarilensWarning, match="different models"):
        assert not isinstance(rows - vl.Rows(TRAINED, model="yours"), vl.Rows)


def test_arrows_and_fits_from_a_rebased_model(gpt2, oblique):
    logits = []
    for model in (gpt2, gpt2.in_basis(oblique)):
        rows = model.residuals(np.arange(1, 12) * 31, 2, "none")
        steers = [
            vl.Steer("add", np.mean(rows[:5], 0) - rows[5:].mean(axis=0)),
            vl.Steer("add", vl.Conceptor.fit(rows).center, 0.1),
            vl.Steer("amplify", vl.Conceptor.fit(list(rows - rows[0]))),
        ]
        logits.append(model.logits([5, 77, 300], steer=steers))
    assert_allclose(*logits, atol=1e-9)
