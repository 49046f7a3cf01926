"""Writes a model under its family's tensor names, as a stock checkpoint wherever that is exact."""

import json
from pathlib import Path

import numpy as np

from varilens.core.checks import one_of
from varilens.core.errors import InputError
from varilens.models.checkpoint import CONFIG, WEIGHTS
from varilens.models.coordinates import REBASED_TYPE, Coordinates, write_coordinates
from varilens.models.families.description import Norm
from varilens.models.interface import PRECISIONS
from varilens.models.native.backend import NativeBackend
from varilens.models.native.tensors import stored_tensors
from varilens.models.native.weights import Affine, Linear, Weights
from varilens.store.records import write_tensors


def write_backend(
    backend: NativeBackend, fingerprint: str, folder: Path, dtype: str | None
) -> bool:
    """Write the weights, config and coordinates. Returns whether transformers can load them."""
    if backend.naive:
        raise InputError("a naive rewrite is a wrong model, and cannot be saved")
    dtype = one_of(dtype or backend.dtype.name, "dtype", PRECISIONS)
    if dtype == "bfloat16":
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, and is slow to import)
    stock_weights = _stock_weights(backend)
    stock = stock_weights is not None
    weights = stock_weights or backend.weights
    views = stored_tensors(weights, backend.family, backend.architecture, stock)
    with np.errstate(over="ignore"):
        tensors = {name: view.astype(dtype, "C", copy=False) for name, view in views}
    if dtype == "float16" and not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError("the rewritten weights overflow float16; save them as float32")
    write_tensors(folder / WEIGHTS, tensors, {"format": "pt"})

    config = backend.config | {
        "tie_word_embeddings": weights.tied,
        "dtype": dtype,
        "varilens": True,
    }
    config.pop("torch_dtype", None)
    shown = config if stock else {"model_type": REBASED_TYPE, "varilens": True}
    (folder / CONFIG).write_text(json.dumps(shown, indent=2), encoding="utf-8")
    write_coordinates(folder, Coordinates(backend.basis, fingerprint, backend.mean_free, config))
    for name, contents in backend.side_files.items():
        (folder / name).write_bytes(contents)
    return stock


def _stock_weights(backend: NativeBackend) -> Weights | None:
    """The weights as the stock architecture would hold them, or None if it cannot."""
    weights, basis = backend.weights, backend.basis
    if basis is None:
        return weights
    # RMSNorm needs lengths to be kept. LayerNorm also needs the direction of all ones, along which
    # it takes the mean, even if the stream is mean-free.
    suits_norm = basis.keeps_ones if backend.family.norm is Norm.LAYER else basis.orthogonal
    if not suits_norm or weights.final_turn is not None or weights.after_turn is not None:
        return None
    if weights.head.bias is None:
        return weights
    # The stock head has no bias, so the final norm must carry it: solve shift @ head = bias, and
    # solve again for what rounding left over.
    head, bias = weights.head.weight.astype(np.float64, copy=False), weights.head.bias
    shift = np.linalg.lstsq(head @ head.T, head @ bias, rcond=None)[0]
    shift += np.linalg.lstsq(head @ head.T, head @ (bias - shift @ head), rcond=None)[0]
    rounding = 1e4 * np.finfo(weights.dtype).eps * np.abs(bias).max()
    if np.abs(shift @ head - bias).max() > rounding:
        return None  # no shift gives this bias, as when one of the final norm's gains was zero
    final_norm = Affine(None, shift.astype(weights.dtype))
    return weights._replace(final_norm=final_norm, head=Linear(weights.head.weight))
