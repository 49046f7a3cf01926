"""Long work is kept on disk, so that a run can be stopped, and nothing is computed twice."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(os.environ.get("LENS_EVIDENCE", Path(tempfile.gettempdir()) / "lens-evidence"))


def kept(name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Named arrays. They are found by `name` alone: delete the folder after changing the code."""
    path = FOLDER / f"{name}.npz"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(draft, **compute())
        draft.replace(path)
    with np.load(path) as arrays:
        return {key: array[()] for key, array in arrays.items()}
