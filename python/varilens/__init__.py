"""Factor rotation for language models.

Each name loads its module when first used, so that importing the package is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from varilens.analysis.wiring import read_weights as read_weights
    from varilens.analysis.words import word_intrusion as word_intrusion
    from varilens.api.concept import study_concept as study_concept
    from varilens.api.layer import study_layer as study_layer
    from varilens.api.rebase import rebase as rebase
    from varilens.api.results import load as load
    from varilens.api.steer import steer as steer
    from varilens.api.table import study_matrix as study_matrix
    from varilens.api.table import study_table as study_table
    from varilens.basis import Basis as Basis
    from varilens.basis import Rows as Rows
    from varilens.conceptor.conceptor import Conceptor as Conceptor
    from varilens.conceptor.conceptor import ConceptorFitter as ConceptorFitter
    from varilens.conceptor.steering import Steer as Steer
    from varilens.errors import InputError as InputError
    from varilens.errors import VarilensWarning as VarilensWarning
    from varilens.model.model import Model as Model
    from varilens.model.storage import load_model as load_model
    from varilens.native import using_threads as using_threads
    from varilens.paper.reproduce import reproduce as reproduce
    from varilens.rotation.bifactor import bifactor as bifactor
    from varilens.rotation.congruence import match_columns as match_columns
    from varilens.rotation.criteria import CrawfordFerguson as CrawfordFerguson
    from varilens.rotation.criteria import Geomin as Geomin
    from varilens.rotation.criteria import Oblimin as Oblimin
    from varilens.rotation.criteria import Promax as Promax
    from varilens.rotation.criteria import Target as Target
    from varilens.rotation.diagnostics import correlations as correlations
    from varilens.rotation.extraction import extract as extract
    from varilens.rotation.indices import simplicity as simplicity
    from varilens.rotation.result import Rotation as Rotation
    from varilens.rotation.rotate import Interrupted as Interrupted
    from varilens.rotation.rotate import rotate as rotate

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
    "conceptor.conceptor": ["Conceptor", "ConceptorFitter"],
    "conceptor.steering": ["Steer"],
    "model.model": ["Model"],
    "model.storage": ["load_model"],
    "analysis.wiring": ["read_weights"],
    "analysis.words": ["word_intrusion"],
    "api.table": ["study_matrix", "study_table"],
    "api.layer": ["study_layer"],
    "api.concept": ["study_concept"],
    "api.rebase": ["rebase"],
    "api.steer": ["steer"],
    "api.results": ["load"],
    "paper.reproduce": ["reproduce"],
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
