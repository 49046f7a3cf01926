"""Arrays as text, for a page's script; `unpacked` in assets/page.js reads them."""

import base64
from typing import Any

import numpy as np

_FLOAT16_LIMIT = 60_000


def packed(values: Any, *, rounded: bool = True) -> list[str]:
    """The narrowest type that will do, and the bytes in base 64. `rounded` keeps three digits."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        narrow = rounded and not (np.abs(array) > _FLOAT16_LIMIT).any()
        dtype = np.dtype(np.float16 if narrow else np.float32)
    else:
        dtype = np.min_scalar_type(int(array.max(initial=0)))
    return [dtype.name, base64.b64encode(array.astype(dtype.newbyteorder("<")).tobytes()).decode()]
