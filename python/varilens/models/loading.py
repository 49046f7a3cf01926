"""Models to and from folders.

A saved model has its family's tensor names, and its basis in a file beside them. If the stock
architecture would run it wrongly, its config has a model type that `transformers` refuses.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from varilens.core.arrays import Matrix
from varilens.core.basis import Basis, to_trained
from varilens.core.checks import one_of
from varilens.core.errors import InputError, warn
from varilens.core.memory import require_memory
from varilens.core.paths import PathLike
from varilens.models.architecture import architecture_of
from varilens.models.checkpoint import CONFIG, WEIGHTS, Checkpoint
from varilens.models.model import Model
from varilens.models.native.weights import (
    Affine,
    Linear,
    Weights,
    digest,
    read_weights,
    stored_tensors,
)
from varilens.models.tokenizer import Tokenizer, token_texts
from varilens.store.folders import new_folder
from varilens.store.records import load_record, save_record, write_tensors

PRECISIONS = ("float64", "float32", "float16", "bfloat16")
_RECORD = "coordinates.safetensors"
_OUR_TYPE = "varilens-rebased"
_TOKENIZER_CONFIG = "tokenizer_config.json"
_TABLES = ("wte", "embed_tokens", "embed_in", "word_embeddings", "shared")


@dataclass(frozen=True, eq=False)
class _Coordinates:
    basis: Basis | None
    fingerprint: str
    mean_free: bool
    config: Any


def _coordinates(checkpoint: Checkpoint) -> _Coordinates | None:
    if not checkpoint.config.get("varilens"):
        return None
    path = checkpoint.find(_RECORD)
    if path is None and checkpoint.config.get("model_type") != _OUR_TYPE:
        return None  # a stock export that was saved again elsewhere: a model in its own right
    return load_record(path or Path(checkpoint.name, _RECORD), "coordinates", _Coordinates)


def load_model(source: PathLike, dtype: str = "float64") -> Model:
    """Load a GPT-2 or Llama-layout model by its hub name, or from a folder.

    Args:
        dtype: "float64" or "float32": the precision of the weights and of the whole pass.
    """
    one_of(dtype, "dtype", PRECISIONS[:2])
    checkpoint = Checkpoint(source)
    saved = _coordinates(checkpoint)
    config = saved.config if saved else checkpoint.config
    architecture = architecture_of(config)
    require_memory(architecture.parameters * np.dtype(dtype).itemsize, f"{source} in {dtype}")
    weights = read_weights(checkpoint, architecture, dtype, folded=saved is not None)
    tokenizer = Tokenizer.load(checkpoint)
    settings = checkpoint.find(_TOKENIZER_CONFIG) if tokenizer else None
    return Model(
        checkpoint.name,
        checkpoint.revision,
        saved.fingerprint if saved else digest(weights, architecture),
        saved.basis if saved else None,
        architecture,
        weights,
        tokenizer,
        config,
        {_TOKENIZER_CONFIG: settings.read_bytes()} if settings else {},
        bool(saved and saved.mean_free),
    )


@dataclass(frozen=True, eq=False)
class TokenTable:
    values: Matrix
    tokens: tuple[str, ...]
    marks_spaces: bool
    revision: str | None = None


def load_table(source: PathLike) -> TokenTable:
    """A model's input table in its trained coordinates, without reading its other tensors."""
    checkpoint = Checkpoint(source)
    name = next(filter(None, (checkpoint.resolve(f"{table}.weight") for table in _TABLES)), None)
    if name is None:
        raise InputError(
            f"{source} has no token table under a name that varilens knows ({', '.join(_TABLES)})"
        )
    saved = _coordinates(checkpoint)
    values = checkpoint.tensor(name, np.float64 if saved else np.float32)
    tokenizer = Tokenizer.load(checkpoint)
    return _token_table(values, saved.basis if saved else None, tokenizer, checkpoint.revision)


def table_of(model: Model) -> TokenTable:
    values = model.embeddings if model.basis else model.embeddings.astype(np.float32)
    return _token_table(values, model.basis, model._tokenizer, model.revision)


def _token_table(
    values: Matrix, basis: Basis | None, tokenizer: Tokenizer | None, revision: str | None
) -> TokenTable:
    if tokenizer is None:
        warn("the model has no tokenizer, so its tokens are shown by row number")
    # An added token may have the same text as one in the vocabulary.
    first: dict[str, int] = {}
    texts = enumerate(token_texts(tokenizer, len(values)))
    return TokenTable(
        to_trained(values, basis).astype(np.float32, copy=False),
        tuple(text if first.setdefault(text, n) == n else f"{text}<row {n}>" for n, text in texts),
        bool(tokenizer and tokenizer.marks_spaces),
        revision,
    )


def save_model(model: Model, folder: PathLike, dtype: str | None, overwrite: bool) -> bool:
    with new_folder(folder, "model", {"model": model.name}, overwrite) as partial:
        return write_model(model, partial, dtype)


def write_model(model: Model, folder: Path, dtype: str | None) -> bool:
    """Put a model's files in a folder, and return whether it is a stock model."""
    if model._naive:
        raise InputError("a naive rewrite is a wrong model, and cannot be saved")
    dtype = one_of(dtype or model.embeddings.dtype.name, "dtype", PRECISIONS)
    stock = _stock_weights(model)
    weights = stock or model._weights
    views = stored_tensors(weights, model._architecture, unit_gains=stock is not None)
    with np.errstate(over="ignore"):
        tensors = {name: view.astype(dtype, "C", copy=False) for name, view in views.items()}
    if dtype == "float16" and not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError("the rewritten weights overflow float16; save them as float32")
    write_tensors(folder / WEIGHTS, tensors, {"format": "pt"})

    config = model._config | {"tie_word_embeddings": weights.tied, "dtype": dtype, "varilens": True}
    config.pop("torch_dtype", None)
    shown = config if stock else {"model_type": _OUR_TYPE, "varilens": True}
    (folder / CONFIG).write_text(json.dumps(shown, indent=2), encoding="utf-8")
    record = _Coordinates(model.basis, model.fingerprint, model._mean_free, config)
    save_record(folder / _RECORD, "coordinates", record)
    if model._tokenizer:
        (folder / "tokenizer.json").write_text(model._tokenizer.backend.to_str(), encoding="utf-8")
    for name, contents in model._files.items():
        (folder / name).write_bytes(contents)
    return stock is not None


def _stock_weights(model: Model) -> Weights | None:
    """The weights as the stock architecture would hold them, if it can."""
    weights, basis = model._weights, model.basis
    if basis is None:
        return weights
    # A mean-free stream suits LayerNorm too, as long as the mean is still taken along ones.
    suits_norm = basis.keeps_ones if model._architecture.is_gpt2 else basis.orthogonal
    if not suits_norm or weights.final_turn is not None:
        return None
    if weights.head.bias is None:
        return weights
    # The stock head has no bias, so the final norm must carry it: find the shift that gives it.
    head, bias = weights.head.weight.astype(np.float64, copy=False), weights.head.bias
    shift = np.linalg.lstsq(head @ head.T, head @ bias, rcond=None)[0]
    shift += np.linalg.lstsq(head @ head.T, head @ (bias - shift @ head), rcond=None)[0]
    rounding = 1e4 * np.finfo(weights.embeddings.dtype).eps * np.abs(bias).max()
    if np.abs(shift @ head - bias).max() > rounding:
        return None  # a gain of zero had hidden part of the bias
    final_norm = Affine(None, shift.astype(weights.embeddings.dtype))
    return weights._replace(final_norm=final_norm, head=Linear(weights.head.weight))
