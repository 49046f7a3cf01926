"""Rows keep their basis through what means the same in every basis, and refuse to forget it."""

import copy
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import varilens as vl
from varilens.core.rows import as_rows

# Square, so that a shape cannot tell rows from columns.
TRAINED = np.random.default_rng(1).normal(size=(4, 4))
BASIS = vl.Basis(np.eye(4) + np.random.default_rng(2).normal(size=(4, 4)) / 3)
WEIGHTS = np.array([1.0, 2.0, -0.5, 3.0])

KEEPING = {
    "difference": lambda a: a[0] - a[1],
    "mean": lambda a: np.mean(a, 0),
    "means by method": lambda a: a[:2].mean(axis=0) - a[2:].mean(0),
    "builtin sum": lambda a: sum(a) / len(a),
    "scaling": lambda a: -(np.float64(2) * a) / 3,
    "column of weights": lambda a: a * WEIGHTS[:, None],
    "copies": lambda a: pickle.loads(pickle.dumps(copy.deepcopy(a))),
    "mask": lambda a: a[WEIGHTS > 0],
    "list of places": lambda a: a[[2, 0]],
    "in place": lambda a: operator.imul(operator.isub(a, a.mean(0)), 2),
    "iteration": lambda a: next(iter(a * 2)),
}
FORGETTING = {
    "asarray": np.asarray,
    "array of a list": lambda a: np.array([a[0], a[1]]),
    "vstack": lambda a: np.vstack([a, a]),
    "columns reversed": lambda a: a[:, ::-1],
    "entries by mask": lambda a: a[TRAINED > 0],
    "one entry": lambda a: a[0][1],
    "transpose": lambda a: a.T,
    "mean of each row": lambda a: a.mean(axis=1),
    "mean of one row": lambda a: a[0].mean(axis=0),
    "@ matrix": lambda a: a @ TRAINED,
    "weights @": lambda a: WEIGHTS @ a,
    "row of weights": lambda a: a * WEIGHTS,
    "plus a number": lambda a: a + 1,
    "less an array": lambda a: a - WEIGHTS,
    "an array less": lambda a: WEIGHTS - a,
    "product": lambda a: a * a,
    "equality": lambda a: a == TRAINED[0, 0],
    "comparison": lambda a: a > 0,
    "power": lambda a: a**2,
    "abs": abs,
    "a number less": lambda a: 1 - a,
    "a number over": lambda a: 1 / a,
    "tanh": np.tanh,
    "median": lambda a: np.median(a, axis=0),
    "clip": lambda a: a.clip(0),
}


@pytest.fixture
def rows():
    return vl.Rows(TRAINED, model="mine", layer=2).in_basis(BASIS)


@pytest.mark.parametrize("operation", KEEPING.values(), ids=list(KEEPING))
def test_what_is_linear_in_whole_rows_keeps_its_meaning(rows, operation):
    result = operation(rows)
    assert (result.basis.fingerprint, result.model, result.layer) == (BASIS.fingerprint, "mine", 2)
    assert_allclose(result.trained(), operation(TRAINED.copy()), atol=1e-12)


@pytest.mark.parametrize("operation", FORGETTING.values(), ids=list(FORGETTING))
def test_anything_else_is_refused_unless_there_is_no_basis_to_forget(rows, operation):
    with pytest.raises(vl.InputError, match=r"forget their basis; use \.trained\(\)"):
        operation(rows)
    assert_array_equal(operation(vl.Rows(TRAINED)), operation(TRAINED))


def test_other_bases_are_carried_and_other_models_refused(rows):
    other = vl.Rows(TRAINED[::-1], layer=3)
    for result in (rows - other, -(other - rows)):
        assert_allclose(result.trained(), TRAINED - TRAINED[::-1], atol=1e-12)
        assert (result.model, result.layer) == ("mine", None)
    with pytest.raises(vl.InputError, match="different models"):
        rows - vl.Rows(TRAINED, model="yours")


def test_a_list_of_rows_is_joined(rows):
    joined = as_rows([rows[0], vl.Rows(TRAINED[1:3], layer=2), rows[3]])
    assert (joined.basis, joined.model, joined.layer) == (BASIS, "mine", 2)
    assert_allclose(joined.trained(), TRAINED, atol=1e-12)
    assert_allclose(as_rows([rows[:3], list(TRAINED[3])]).trained(), TRAINED, atol=1e-12)
    with pytest.raises(vl.InputError, match="different models"):
        as_rows([vl.Rows(TRAINED), rows, vl.Rows(TRAINED, model="yours")])


def test_arrows_and_fits_from_a_rebased_model(gpt2, oblique):
    logits, ids = [], [5, 77, 300]
    for model in (gpt2, gpt2.in_basis(oblique)):
        rows = model.residuals(np.arange(1, 12) * 31, 2, "none")
        steers = [
            vl.Steer("add", np.mean(rows[:5], 0) - rows[5:].mean(axis=0)),
            vl.Steer("add", np.median(rows.trained(), axis=0), layer=2),
            vl.Steer("add", vl.Conceptor.fit(rows).center, 0.1),
            vl.Steer("amplify", vl.Conceptor.fit(list(rows - rows[0]))),
        ]
        logits.append(model.logits(ids, steer=steers))
    assert_allclose(*logits, atol=1e-9)

    forgotten = vl.Steer("add", rows.values[:5].mean(0) - rows.values[5:].mean(0), layer=2)
    assert np.abs(model.logits(ids, steer=[forgotten, *steers[1:]]) - logits[0]).max() > 0.01
