"""Steering for a stock `transformers` model, for those too large for our own pass."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from varilens.conceptor.steering import Change, Steer, edits_of
from varilens.core.basis import Basis
from varilens.core.errors import InputError

__all__ = ["steering"]


@contextmanager
def steering(
    model: Any, steer: Steer | Sequence[Steer], basis: Basis | None = None
) -> Iterator[None]:
    """Steer every forward pass and `generate` of a PyTorch model inside the `with` block.

    Positions are the model's own position ids, so left padding is allowed for. "New" positions
    are those that follow a filled key-value cache, which `generate` uses by default.

    Args:
        model: A `transformers` language model, on any device and of any precision.
        steer: One `Steer`, or several, of the model's width.
        basis: The model's basis, if it is a stock export of a rebased model.

    Yields:
        Nothing. The hooks are removed when the block ends.
    """
    base, config = model.base_model, model.config
    blocks = getattr(base, "h", None) or getattr(base, "layers", None)
    if blocks is None:
        raise InputError(f"cannot find the blocks of {type(model).__name__}")
    if getattr(config, "varilens", False) and basis is None:
        raise InputError("this model was rebased: pass its basis, load_model(folder).basis")
    steers = [steer] if isinstance(steer, Steer) else steer
    changes = edits_of(steers, basis, None, config.hidden_size, np.float64)
    if max(changes, default=0) > len(blocks):
        raise InputError(f"layer must be from 0 to {len(blocks)}, not {max(changes)}")
    call: dict[str, Any] = {}

    def note_positions(_: Any, __: Any, keywords: dict[str, Any]) -> None:
        # The cache goes by different keywords in different releases of transformers.
        cache = next((v for v in keywords.values() if hasattr(v, "get_seq_length")), None)
        call.update(past=cache.get_seq_length() if cache else 0, ids=keywords.get("position_ids"))

    def steered(stream: Any, layer_changes: list[Change]) -> Any:
        positions = call["ids"]
        if positions is None:
            positions = call["past"] + torch.arange(stream.shape[1])
        positions = positions.to(stream.device)[..., None]
        wide = torch.promote_types(stream.dtype, torch.float32)
        for change in layer_changes:
            read, write, shift = (
                torch.as_tensor(part, dtype=wide, device=stream.device)
                for part in (change.read, change.write, change.shift)
            )
            rows = stream.to(wide)
            changed = (change.keep * rows + rows @ read @ write + shift).to(stream.dtype)
            # With a filled cache every token of this call is new; without, all are the prompt's.
            prompt_length = 0 if call["past"] else np.iinfo(np.int32).max
            first = change.first_position(prompt_length)
            stream = torch.where(positions >= first, changed, stream)
        return stream

    def before(layer: int, _: Any, arguments: Any) -> Any:
        return (steered(arguments[0], changes[layer]), *arguments[1:])

    def after(layer: int, _: Any, __: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return (steered(output[0], changes[layer]), *output[1:])
        return steered(output, changes[layer])

    with ExitStack() as hooks:
        hooks.enter_context(base.register_forward_pre_hook(note_positions, with_kwargs=True))
        for layer in changes:
            if layer == 0:
                hook = blocks[0].register_forward_pre_hook(partial(before, layer))
            else:
                hook = blocks[layer - 1].register_forward_hook(partial(after, layer))
            hooks.enter_context(hook)
        yield
