"""GPT-2's forward pass and generation, against the NumPy reference and PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

import varilens as vl
from bench import common
from bench.reference import transformer as reference
from varilens.models.checkpoint import WEIGHTS, Checkpoint

NAME = common.MODELS["gpt2"]
WINDOWS = np.random.default_rng(0).integers(50_000, size=(8, 128))
PROMPT, NEW = WINDOWS[0, :8].tolist(), 64
_ROUNDS = 4


def race(tokens: int, *contestants: Callable[[], Any]) -> list[float]:
    """Each one's best rate. They take turns, so that the machine's drift falls on all alike."""
    times = [[common.timed(work)[0] for work in contestants] for _ in range(_ROUNDS)]
    return list(tokens / np.min(times, axis=0))


def windows(model: vl.Model) -> Callable[[], Any]:
    return lambda: model.residuals(WINDOWS, model.layers)


def torch_windows(peer: Any, size: int) -> Callable[[], Any]:
    return lambda: [peer.transformer(b, use_cache=False) for b in torch.tensor(WINDOWS).split(size)]


def generation(model: vl.Model, steer: Any = None) -> Callable[[], Any]:
    def work() -> None:
        assert len(model.generate(PROMPT, NEW, steer=steer)) == NEW

    return work


@torch.inference_mode()
def comparisons() -> Iterator[list[Any]]:
    """Rates are in tokens a second. Windows stop before the unembedding."""
    oblique = vl.Basis(np.eye(768) + np.random.default_rng(0).normal(size=(768, 768)) / 60)
    for dtype in ("float64", "float32"):
        model = vl.load_model(NAME, dtype)
        peer = AutoModelForCausalLM.from_pretrained(NAME, dtype=getattr(torch, dtype))
        rebased = model.in_basis(oblique)
        ours, slanted, *theirs = race(
            WINDOWS.size,
            windows(model),
            windows(rebased),
            torch_windows(peer, 1),
            torch_windows(peer, 8),
        )
        yield [f"PyTorch, {dtype} windows, at its better batch size", max(theirs), ours]
        yield [f"Our plain model, {dtype} windows, when oblique", ours, slanted]
        if dtype == "float64":
            plain = partial(
                reference.gpt2,
                *reference.load(Checkpoint(NAME).find(WEIGHTS).parent),
                unembed=False,
            )
            yield [
                "NumPy reference, float64 windows",
                *race(WINDOWS.size, lambda p=plain: list(map(p, WINDOWS)), windows(model)),
            ]

    options = {"max_new_tokens": NEW, "min_new_tokens": NEW, "do_sample": False, "pad_token_id": 0}
    steer = vl.Steer("amplify", vl.Conceptor.fit(model.residuals(WINDOWS[0, :97], 8, "none")), 0.2)
    theirs, ours, slanted, steered = race(
        NEW,
        partial(peer.generate, torch.tensor([PROMPT]), **options),
        generation(model),
        generation(rebased),
        generation(model, steer),
    )
    yield ["PyTorch, float32 generation", theirs, ours]
    yield ["Our plain model, generation, when oblique", ours, slanted]
    yield ["Our plain model, generation, when steered", ours, steered]


if __name__ == "__main__":
    chosen = common.command_line(__doc__, ["rates", "memory"]).jobs
    common.announce()
    if "rates" in chosen:
        common.print_table(
            ["Against", "Its tokens/s", "Ours", "Ratio"], ([*r, r[2] / r[1]] for r in comparisons())
        )
    if "memory" in chosen:
        run = f"import varilens as vl; vl.load_model({NAME!r}).logits([1] * 128)"
        row = ["Load and run in float64", *common.in_process("-c", run)]
        common.print_table(["Job", "Seconds", "Peak GB"], [row])
