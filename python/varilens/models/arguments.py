"""Checks of the texts and layers that a model is asked about."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from varilens.core.arrays import Indices
from varilens.core.checks import whole_number
from varilens.core.errors import InputError
from varilens.models.interface import Sizes

Ids = Sequence[int] | Indices
Text = str | Ids  # one sequence


def as_batch(texts: Any) -> tuple[list[Text], bool]:
    """The texts as a list, and whether they were one text and not a list of them."""
    if isinstance(texts, str):
        return [texts], True
    items = list(texts)
    if not items or isinstance(items[0], int | float | np.number):
        return [texts], True
    return items, False


def valid_ids(
    text: Text, what: str, sizes: Sizes, encode: Callable[[str], list[int]], room: int = 0
) -> Indices:
    """The ids of a text, which must leave `room` in the context. Errors call it `what`."""
    if isinstance(text, str):
        # Encoding an empty string could add a start token, and so hide that it was empty.
        ids = np.asarray(encode(text) if text else [])
    elif any(isinstance(item, str) for item in np.ravel(text)):
        raise InputError(f"{what} must be one string or one list of token ids")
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
