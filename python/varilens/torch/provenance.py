"""Whether a PyTorch model is the one that an arrow or a conceptor was taken from."""

import re
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from varilens.core.errors import InputError, warn
from varilens.models.families.registry import known_families
from varilens.models.pytorch.hashing import (
    HeldTensors,
    cached_checkpoint,
    native_fingerprint,
    sampled_fingerprint,
)
from varilens.models.pytorch.parts import Parts
from varilens.steering.axis import Axis
from varilens.steering.steer import Steer, sources_of

_FINGERPRINT = re.compile(r"[0-9a-f]{16}(-.+)?")  # `Rows` may also bear a name of the user's own
_found: WeakKeyDictionary[Any, dict[str, str | None]] = WeakKeyDictionary()


def check_sources(parts: Parts, steers: Iterable[Steer]) -> None:
    """Warn of steering that is known to come from another model. An axis of one is refused."""
    model = parts.stock
    sources = ((one.model, isinstance(one, Axis)) for each in steers for one in sources_of(each))
    for source, is_axis in dict.fromkeys(sources):
        if source and _FINGERPRINT.fullmatch(source) and _differs(parts, source):
            problem = (
                f"the steering comes from a different model ({source}) than "
                f"{model.name_or_path or type(model).__name__}, so its directions may mean "
                "nothing here; fit it to this model"
            )
            if is_axis:
                raise InputError(problem)
            warn(problem)


def _differs(parts: Parts, source: str) -> bool:
    model = parts.stock
    if source == sampled_fingerprint(parts):
        return False
    if model.config.model_type not in known_families():
        return True
    found = _found.setdefault(model, {})
    for place, checkpoint_of in (("memory", HeldTensors), ("disk", cached_checkpoint)):
        if place not in found:
            checkpoint = checkpoint_of(model)
            found[place] = native_fingerprint(checkpoint) if checkpoint else None
        if found[place] == source:
            return False
    # Rounding or rebasing changes the weights in memory, so then only the checkpoint can tell.
    exact = model.dtype.itemsize >= 4 and not getattr(model.config, "varilens", False)
    return found["disk"] is not None or (exact and found["memory"] is not None)
