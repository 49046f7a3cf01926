"""Each command's result, and loading one from its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varilens.core.arrays import Matrix
from varilens.core.basis import Basis
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.report.parts import Names, Report
from varilens.rotation.result import Rotation
from varilens.store.folders import new_folder, read_summary
from varilens.store.records import load_record, save_record
from varilens.studies.common.study import RECORD, Study
from varilens.studies.concept import report as concept
from varilens.studies.concept.analysis import ConceptFindings
from varilens.studies.layer import report as layer
from varilens.studies.layer.analysis import LayerFindings
from varilens.studies.matrix import report as matrix
from varilens.studies.matrix.analysis import MatrixFindings
from varilens.studies.rebase import report as rebase
from varilens.studies.rebase.verification import RebaseFindings
from varilens.studies.steer import report as steer
from varilens.studies.steer.analysis import SteerFindings
from varilens.studies.table import report as table
from varilens.studies.table.analysis import TableFindings

_UNFINISHED = "unfinished"


@dataclass(frozen=True, eq=False, repr=False)
class MatrixStudy(Study, MatrixFindings):
    _kind = "rotation"

    @property
    def basis(self) -> Basis:
        return self.rotation.basis

    def _report(self, names: Names | None = None) -> Report:
        return matrix.report(self, self.provenance["source"], self.provenance["cutoff"])


@dataclass(frozen=True, eq=False, repr=False)
class TableStudy(Study, TableFindings):
    _kind, _reporter = "table", table.report

    def _fingerprints(self) -> set[str]:
        return {self.fingerprint}


@dataclass(frozen=True, eq=False, repr=False)
class LayerStudy(Study, LayerFindings):
    _kind, _reporter = "layer", layer.report

    @property
    def basis(self) -> Basis:
        return self.axes.basis

    def _fingerprints(self) -> set[str]:
        return {self.axes.fingerprint}


@dataclass(frozen=True, eq=False, repr=False)
class ConceptStudy(Study, ConceptFindings):
    _kind, _reporter = "concept", concept.report

    def _fingerprints(self) -> set[str]:
        return {one.axes.fingerprint for one in (*self.layers.values(), self.subspace)}  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False, repr=False)
class SteerStudy(Study, SteerFindings):
    _kind, _reporter = "steer", steer.report


@dataclass(frozen=True, eq=False, repr=False)
class RebaseStudy(Study, RebaseFindings):
    _kind, _reporter = "rebase", rebase.report

    def _fingerprints(self) -> set[str]:
        return {self.fingerprint}


_STUDIES = {cls._kind: cls for cls in Study.__subclasses__()}


def load(folder: PathLike) -> Any:
    """The result in a command's folder. For the model that `rebase` saved, use `load_model`."""
    kind = read_summary(folder)[0]
    if kind not in _STUDIES:
        cures = {_UNFINISHED: "go on from it with --start", "model": "open it with load_model"}
        raise InputError(
            f"{folder} holds no finished study ({kind}); {cures.get(kind, 'see its report')}"
        )
    return load_record(Path(folder, RECORD), kind, _STUDIES[kind])


@dataclass(frozen=True, eq=False)
class _Unfinished:
    transform: Matrix


def save_unfinished(rotation: Rotation, folder: PathLike) -> None:
    with new_folder(
        folder, _UNFINISHED, matrix.search_summary(rotation) | {"optima": None}, False
    ) as partial:
        save_record(partial / RECORD, _UNFINISHED, _Unfinished(rotation.solutions[0]))


def with_start(options: dict[str, Any]) -> dict[str, Any]:
    """Options for `rotate`, in which `start` may also be a study, or the folder of one."""
    start = options.get("start")
    if isinstance(start, str | Path):
        if read_summary(start)[0] == _UNFINISHED:
            start = load_record(Path(start, RECORD), _UNFINISHED, _Unfinished).transform
        else:
            start = load(start)
    if isinstance(start, Study) and not hasattr(start, "rotation"):
        raise InputError(f"a {start._kind} result has no rotation to start from")
    return options | {"start": getattr(start, "rotation", start)}
