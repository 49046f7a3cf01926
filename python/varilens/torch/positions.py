"""Which tokens of a PyTorch pass begin their text, and which were generated."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from varilens.steering.steer import Change


class PositionTracker:
    """Watches a model's `generate` and its stack's `forward`.

    A column is a token's place in the padded batch, counting what is already in the cache.
    """

    def __init__(self, virtual_tokens: int) -> None:
        self._virtual_tokens = virtual_tokens  # what prompt tuning puts before every prompt
        self._prompt_columns: int | None = None  # known only inside `generate`
        self._past = 0
        self._mask: Any = None
        self._position_ids: Any = None

    def watching_generate(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(generate)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            outer = self._prompt_columns  # a model that drafts for itself calls `generate` again
            if outer is None:
                given = _by_name(generate, arguments, keywords)
                self._prompt_columns = self._virtual_tokens + _prompt_columns(given)
            try:
                return generate(*arguments, **keywords)
            finally:
                self._prompt_columns = outer

        return watched

    def watching_forward(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(forward)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            given = _by_name(forward, arguments, keywords)
            # The cache goes by different keywords in different releases of transformers.
            caches = [value for value in given.values() if hasattr(value, "get_seq_length")]
            # A static cache gives its own counter, which the pass then advances: so copy it.
            self._past = int(caches[0].get_seq_length()) if caches else 0
            self._mask, self._position_ids = given.get("attention_mask"), given.get("position_ids")
            return forward(*arguments, **keywords)

        return watched

    def chosen(self, change: Change, stream: Any) -> Any:
        """Where to apply a change to a stream of batch × tokens × width, as a mask for it."""
        columns = self._past + torch.arange(stream.shape[1], device=stream.device)
        positions = self._positions(columns)
        if self._prompt_columns is not None:
            prompt_lengths = self._prompt_columns - (columns - positions)  # less any padding
        elif self._past > self._virtual_tokens:
            prompt_lengths = 0  # in a loop of the caller's own, what follows a filled cache is new
        else:
            prompt_lengths = positions.amax(-1, keepdim=True) + 1
        return change.chosen(positions, prompt_lengths)[..., None]

    def _positions(self, columns: Any) -> Any:
        """Batch × tokens, or tokens alone: zero at the first real token of each text."""
        positions, mask = columns, self._mask
        if torch.is_tensor(mask) and mask.ndim == 2:
            positions = (mask.to(columns.device) != 0).cumsum(-1)[:, columns] - 1
        elif torch.is_tensor(mask) and mask.ndim == 4:  # batch × heads × queries × keys
            seen = mask[:, 0] == 0 if mask.is_floating_point() else mask[:, 0] != 0
            positions = seen.sum(-1).to(columns.device) - 1
        if self._position_ids is not None:  # these also mark the starts of packed texts
            positions = torch.minimum(positions, self._position_ids.to(columns.device))
        return positions


def _by_name(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(inspect.signature(function).parameters, arguments, strict=False)) | keywords


def _prompt_columns(given: dict[str, Any]) -> int:
    # The mask comes first, since it alone covers a prompt whose beginning is in a cache.
    for name in ("attention_mask", "inputs_embeds", "inputs", "input_ids"):
        if given.get(name) is not None:
            return int(given[name].shape[1])
    return 1  # `generate` begins with the start token
