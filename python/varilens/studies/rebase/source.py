"""The axes to rebase to, from whatever a user gives as the basis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from varilens.core.basis import Basis, to_trained
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.access import native_backend
from varilens.models.model import Model
from varilens.readers.matrix import read_matrix
from varilens.rotation.result import Rotation
from varilens.studies.common.study import Study, load_study
from varilens.studies.concept.findings import ConceptFindings
from varilens.studies.layer.findings import Axes, LayerFindings, context_label
from varilens.studies.rebase.findings import RebaseFindings
from varilens.studies.table.findings import TableFindings
from varilens.studies.table.identity import is_of_table

BasisSource = Basis | Rotation | Study | PathLike

RANDOM = ("random", "random-keep-ones")


@dataclass(frozen=True, eq=False)
class ChosenAxes:
    """A basis, the fingerprint that users' names are tied to, and labels for its leading axes.

    `belongs_to` says whether they were found in a model. It is None if they tell of no model.
    """

    basis: Basis
    fingerprint: str
    labels: list[str] | None = None
    belongs_to: Callable[[Model], bool] | None = None


def random_axes(name: object, width: int, seed: int) -> ChosenAxes:
    basis = Basis.random(width, keep_ones=name == "random-keep-ones", seed=seed)
    return ChosenAxes(basis, basis.fingerprint)


def chosen_axes(source: object, studies: Sequence[type[Study]]) -> ChosenAxes:
    """`studies` are the kinds of result that a folder may hold."""
    if isinstance(source, str | Path):
        source = _read(source, studies)
    if isinstance(source, TableFindings):
        return ChosenAxes(
            source.basis, source.fingerprint, source.labels, partial(_has_table, source)
        )
    if isinstance(source, RebaseFindings):
        labels = list(source.wiring.labels)
        found_in = source.provenance.get("axes_model") if isinstance(source, Study) else None
        return ChosenAxes(source.basis, source.fingerprint, labels, _is_model(found_in))
    if isinstance(source, LayerFindings):
        return _labelled_by_contexts(source.axes)
    if isinstance(source, ConceptFindings) and source.overlap is None:
        return _labelled_by_contexts(source.layers[source.focus].axes)
    if isinstance(source, ConceptFindings):
        found_in = source.layers[source.focus].axes.model
        return ChosenAxes(source.basis, source.basis.fingerprint, None, _is_model(found_in))
    basis = getattr(source, "basis", source)
    if not isinstance(basis, Basis):
        raise InputError(f"a {type(source).__name__} holds no basis")
    return ChosenAxes(basis, basis.fingerprint)


def _read(path: str | Path, studies: Sequence[type[Study]]) -> Basis | Study:
    if not Path(path).exists():
        raise InputError(
            f"the basis {path} is not a result's folder, a matrix file or one of "
            f"{', '.join(RANDOM)}"
        )
    if not Path(path).is_dir():
        return Basis.from_projection(read_matrix(path).values)
    study = load_study(path, studies)
    if study is None:
        raise InputError(f"{path} holds no basis; give a finished table, layer or concept")
    return study


def _labelled_by_contexts(axes: Axes) -> ChosenAxes:
    labels = [context_label(axes, index) for index in range(len(axes.top))]
    return ChosenAxes(axes.basis, axes.fingerprint, labels, _is_model(axes.model))


def _is_model(fingerprint: str | None) -> Callable[[Model], bool] | None:
    return (lambda model: model.fingerprint == fingerprint) if fingerprint else None


def _has_table(findings: TableFindings, model: Model) -> bool:
    stored = native_backend(model, "be rebased").weights.embeddings  # which spares a wider copy
    return is_of_table(findings, to_trained(stored, model.basis))
