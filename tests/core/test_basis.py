import numpy as np
import pytest
from numpy.testing import assert_allclose

import varilens as vl


def test_random_bases():
    free, fixed = vl.Basis.random(9), vl.Basis.random(9, keep_ones=True)
    assert (free.orthogonal, free.keeps_ones, fixed.keeps_ones) == (True, False, True)
    assert np.abs(fixed.matrix - np.eye(9)).max() > 0.5
    assert_allclose(fixed.matrix.T @ fixed.matrix, np.eye(9), atol=1e-12)
    assert_allclose(np.ones(9) @ fixed.matrix, 1)


def test_a_projection_is_completed(rng):
    projection = rng.normal(size=(7, 3))
    basis = vl.Basis.from_projection(projection)
    assert_allclose(basis.matrix[:, :3], projection)
    assert vl.Basis.from_projection(np.linalg.qr(projection)[0]).orthogonal


def test_named_directions_become_axes():
    basis = vl.Basis.from_directions({"a": [2, 0, 0], "b": [0.6, 0.8, 0]})
    assert_allclose(basis.carry_rows(np.array([0.6, 0.8, 0])), [0, 1, 0], atol=1e-15)
    assert basis.phi[0, 1] == pytest.approx(0.6)
    assert basis.names == ("a", "b")


@pytest.mark.parametrize("matrix", [np.ones((3, 3)), np.ones((3, 2)), np.zeros((2, 2))])
def test_a_singular_matrix_is_refused(matrix):
    with pytest.raises(vl.InputError, match=r"singular|square"):
        vl.Basis(matrix)
