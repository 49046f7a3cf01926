"""The compiled kernels that suit this CPU."""

import importlib
import os
from typing import TYPE_CHECKING

from varilens.native import _baseline

AVAILABLE = _baseline.instruction_sets()
INSTRUCTION_SET = os.environ.get("VARILENS_KERNELS", "").strip().lower() or AVAILABLE[0]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"VARILENS_KERNELS is {INSTRUCTION_SET!r}, but this CPU runs {', '.join(AVAILABLE)}; "
        "choose one of those, or unset it",
        name=__name__,
    )
if TYPE_CHECKING:
    kernels = _baseline
else:
    kernels = importlib.import_module(f"{__name__}._{INSTRUCTION_SET}")
