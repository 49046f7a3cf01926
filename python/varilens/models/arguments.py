"""Checks of the texts and layers that a model is asked about."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from varilens.core.arrays import Indices
from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.models.chat import Chat
from varilens.models.interface import Sizes

Ids = Sequence[int] | Indices
Text = str | Chat | Ids  # one sequence


def as_batch(texts: Any) -> tuple[list[Text], bool]:
    """The texts as a list, and whether they were one text and not a list of them."""
    if isinstance(texts, str):
        return [texts], True
    items = list(_not_a_message(texts, "the text"))
    if not items or isinstance(items[0], int | float | np.number):
        return [texts], True
    if isinstance(items[0], Mapping):
        return [items], True
    return items, False


def valid_ids(
    text: Text, what: str, sizes: Sizes, encode: Callable[[str], list[int]], room: int = 0
) -> Indices:
    """The ids of a text, which must leave `room` in the context. Errors call it `what`."""
    if isinstance(text, str):
        # Encoding an empty string could add a start token, and so hide that it was empty.
        ids = np.asarray(encode(text) if text else [])
    elif any(isinstance(item, str) for item in np.ravel(_not_a_message(text, what))):
        raise InputError(f"{what} must be one string or one list of token ids or of messages")
    else:
        ids = np.asarray(list(text))
    if ids.size == 0:
        raise InputError(f"{what} is empty")
    highest = sizes.vocabulary - 1
    if ids.ndim != 1 or ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() > highest:
        raise InputError(f"{what} must be text, or token ids from 0 to {highest:,}")
    if len(ids) + room > sizes.context:
        to_follow = f", with {room:,} to follow" if room else ""
        raise InputError(
            f"{what} has {len(ids):,} tokens{to_follow}, and the model's limit is {sizes.context:,}"
        )
    return ids.astype(np.int64)


def valid_layers(layers: Collection[Any], sizes: Sizes) -> list[int]:
    """The layers in rising order, each once."""
    if len(layers) == 0:
        raise InputError("no layer was asked for")
    return sorted({whole_number(layer, "layer", 0, sizes.layers) for layer in layers})


def _not_a_message(text: Any, what: str) -> Any:
    """A dict would be read as its keys."""
    if isinstance(text, Mapping):
        raise InputError(f"{what} is a dict; give a chat as a list of messages, even of one")
    return text
