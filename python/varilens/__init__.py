"""Factor rotation for language models.

Each name loads its module when first used, so that importing the package is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_PUBLIC = {
    "errors": ["InputError", "VarilensWarning"],
    "native": ["using_threads"],
    "basis": ["Basis", "Rows"],
    "rotation.rotate": ["Interrupted", "rotate"],
    "rotation.result": ["Rotation"],
    "rotation.criteria": ["CrawfordFerguson", "Geomin", "Oblimin", "Promax", "Target"],
    "rotation.extraction": ["extract"],
    "rotation.indices": ["simplicity"],
    "rotation.congruence": ["match_columns"],
    "rotation.diagnostics": ["correlations"],
    "rotation.bifactor": ["bifactor"],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'varilens' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"varilens.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
