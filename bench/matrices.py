"""The matrices that several benchmarks rotate."""

import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

import varilens as vl
from bench import common
from varilens.core.arrays import Matrix, unit_rows
from varilens.corpus.windows import sample_windows

_LAYER, _WINDOW = 8, 128


def harman() -> Matrix:
    """Four factors of Harman's 24 tests."""
    return np.loadtxt(common.SHARED / "rotation-cases/inputs/harman24_ml4.csv", delimiter=",")


def stored(model: str, name: str) -> Matrix:
    """A model's matrix that has `name` in its own, with rows of unit length."""
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        (key,) = (key for key in file.keys() if name in key)  # noqa: SIM118 (it is not a dict)
        return unit_rows(file.get_tensor(key).astype(np.float32))


def components(rows: int, factors: int) -> Matrix:
    """The leading components of the first rows of GPT-2's table."""
    return vl.extract(common.unit_table("gpt2")[:rows], "q", factors).loadings


def noisy_clusters(rows: int, factors: int) -> Matrix:
    """The principal axes of rows that each load 0.5 to 0.9 on one factor, with noise of 0.08."""
    rng = np.random.default_rng(0)
    pattern = 0.08 * rng.normal(size=(rows, factors))
    pattern[np.arange(rows), np.arange(rows) % factors] += rng.uniform(0.5, 0.9, rows)
    left, sizes, _ = np.linalg.svd(pattern, full_matrices=False)
    return left * sizes


def gaussian(rows: int, columns: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((rows, columns))


def whitened_activations(rows: int = 65_536) -> Matrix:
    """GPT-2's stream over the books, without first positions. It is kept in the temp folder."""
    path = Path(tempfile.gettempdir(), f"varilens-whitened-gpt2-{_LAYER}-{rows}.npy")
    if not path.exists():
        model = vl.load_model(common.MODELS["gpt2"], "float32")
        spare = rows // 20  # for the first positions, and since the count is only approximate
        windows = sample_windows(
            common.SHARED / "text/books", model.encode, rows + spare, _WINDOW
        ).ids
        states = np.asarray(model.residuals(windows, _LAYER, "none", keep_first=False), float)
        if len(states) < rows:
            raise RuntimeError(f"the books gave only {len(states):,} of {rows:,} rows")
        states = states[np.arange(rows) * len(states) // rows]
        states -= states.mean(axis=0)
        # The symmetric whitening is unique, so a baseline's kept history holds on any machine.
        variances, axes = np.linalg.eigh(states.T @ states / rows)
        unfinished = path.with_suffix(".part.npy")
        np.save(unfinished, (states @ (axes / np.sqrt(variances) @ axes.T)).astype(np.float32))
        unfinished.replace(path)
    return np.load(path)
