"""The record of how a result was made."""

import os
from typing import Any

import numpy as np

from varilens.core.notes import notes, without_places
from varilens.core.paths import name_of
from varilens.core.version import __version__

_LONGEST_TEXT = 200


def provenance(source: str, revision: str | None = None, **options: object) -> dict[str, Any]:
    recorded = {key: _as_json(value) for key, value in options.items()}
    return {
        "source": name_of(source),
        "revision": revision,
        **recorded,
        "read": notes(),
        "version": __version__,
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return list(map(_as_json, value))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float | None):
        return value
    # A study is recorded as its kind, since its text tells of its own inputs.
    text = name_of(value) if isinstance(value, os.PathLike) else getattr(value, "_kind", value)
    return without_places(str(text))[:_LONGEST_TEXT]
