"""What several test modules need: reference data, planted structure, skipping with a reason."""

import os
from pathlib import Path

import numpy as np
import pytest

import varilens as vl

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def unavailable(reason):
    """Skip for want of something outside the project, except in CI, which must have it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(name):
    if not (SHARED / name).exists():
        unavailable(f"the reference data ../shared/{name} is absent")
    return SHARED / name


def case_input(name):
    return np.loadtxt(shared(f"rotation-cases/inputs/{name}.csv"), delimiter=",")


def clusters(rows, columns, noise=0.0, seed=0):
    """Perfect cluster structure, with loadings from 0.5 to 0.9, plus noise."""
    rng = np.random.default_rng(seed)
    pattern = noise * rng.normal(size=(rows, columns))
    pattern[np.arange(rows), np.arange(rows) % columns] += rng.uniform(0.5, 0.9, rows)
    return pattern


def scrambled(pattern, seed=1):
    return pattern @ vl.Basis.random(pattern.shape[1], seed=seed).matrix


def aligned(pattern, like):
    match = vl.match_columns(like, pattern)
    return pattern[:, match.order] * match.signs
