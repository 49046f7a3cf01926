"""The record of how a result was made."""

from typing import Any

import numpy as np

from varilens.core.notes import notes
from varilens.core.version import __version__

_LONGEST_TEXT = 200


def provenance(source: str, revision: str | None = None, **options: object) -> dict[str, Any]:
    recorded = {key: _as_json(value) for key, value in options.items()}
    return {
        "source": source,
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
    return value if isinstance(value, int | float | None) else str(value)[:_LONGEST_TEXT]
