"""GPT-2 and Llama in plain NumPy, straight from a checkpoint's tensors: the tests' oracle."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from varilens.core.arrays import Matrix, Vector

Tensors = dict[str, Matrix]
Config = dict[str, Any]


def load(folder: Path) -> tuple[Tensors, Config]:
    tensors = {
        name.removeprefix("transformer.").removeprefix("model."): tensor.astype(np.float64)
        for name, tensor in load_file(Path(folder, "model.safetensors")).items()
    }
    return tensors, json.loads(Path(folder, "config.json").read_text())


def layer_norm(h: Matrix, gain: Vector, bias: Vector, epsilon: float) -> Matrix:
    centred = h - h.mean(axis=-1, keepdims=True)
    return rms_norm(centred, gain, epsilon) + bias


def rms_norm(h: Matrix, gain: Vector, epsilon: float) -> Matrix:
    return h / np.sqrt((h * h).mean(axis=-1, keepdims=True) + epsilon) * gain


def gelu(x: Matrix) -> Matrix:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x * x * x)))


def by_head(x: Matrix, heads: int) -> Matrix:
    return x.reshape(len(x), heads, -1).swapaxes(0, 1)


def attention(q: Matrix, k: Matrix, v: Matrix) -> Matrix:
    """Heads × positions × size in; positions × (heads · size) out."""
    positions, size = q.shape[1:]
    scores = q @ k.swapaxes(1, 2) / np.sqrt(size) + np.triu(np.full((positions,) * 2, -np.inf), 1)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return (weights @ v).swapaxes(0, 1).reshape(positions, -1)


def rotary(x: Matrix, theta: float) -> Matrix:
    positions, size = x.shape[1:]
    angles = np.outer(np.arange(positions), theta ** (-np.arange(0, size, 2) / size))
    a, b = np.split(x, 2, axis=-1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def gpt2(w: Tensors, config: Config, ids: list[int], unembed: bool = True) -> Matrix:
    def norm(h: Matrix, name: str) -> Matrix:
        return layer_norm(h, w[f"{name}.weight"], w[f"{name}.bias"], config["layer_norm_epsilon"])

    def linear(x: Matrix, name: str) -> Matrix:
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    h = w["wte.weight"][ids] + w["wpe.weight"][: len(ids)]
    for n in range(config["n_layer"]):
        qkv = np.split(linear(norm(h, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn"), 3, axis=-1)
        h = h + linear(
            attention(*(by_head(x, config["n_head"]) for x in qkv)), f"h.{n}.attn.c_proj"
        )
        hidden = gelu(linear(norm(h, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc"))
        h = h + linear(hidden, f"h.{n}.mlp.c_proj")
    return norm(h, "ln_f") @ w.get("lm_head.weight", w["wte.weight"]).T if unembed else h


def llama(w: Tensors, config: Config, ids: list[int]) -> Matrix:
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    theta = config.get("rope_parameters", config)["rope_theta"]

    def norm(h: Matrix, name: str) -> Matrix:
        return rms_norm(h, w[f"{name}.weight"], config["rms_norm_eps"])

    def linear(x: Matrix, name: str) -> Matrix:
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    h = w["embed_tokens.weight"][ids]
    for layer in (f"layers.{n}" for n in range(config["num_hidden_layers"])):
        x = norm(h, f"{layer}.input_layernorm")
        q = by_head(linear(x, f"{layer}.self_attn.q_proj"), heads)
        k, v = (
            by_head(linear(x, f"{layer}.self_attn.{name}_proj"), groups).repeat(heads // groups, 0)
            for name in "kv"
        )
        h = h + linear(
            attention(rotary(q, theta), rotary(k, theta), v), f"{layer}.self_attn.o_proj"
        )
        x = norm(h, f"{layer}.post_attention_layernorm")
        gate, up = linear(x, f"{layer}.mlp.gate_proj"), linear(x, f"{layer}.mlp.up_proj")
        h = h + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return norm(h, "norm") @ w.get("lm_head.weight", w["embed_tokens.weight"]).T


def logits(w: Tensors, config: Config, ids: list[int]) -> Matrix:
    return (gpt2 if config["model_type"] == "gpt2" else llama)(w, config, ids)
