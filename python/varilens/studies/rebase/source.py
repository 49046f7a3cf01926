"""The axes to rebase to, from whatever a user gives as the basis."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from varilens.core.basis import Basis
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.matrix import read_matrix
from varilens.rotation.result import Rotation
from varilens.studies.common.study import Study, load_study
from varilens.studies.concept.findings import ConceptFindings
from varilens.studies.layer.findings import Axes, LayerFindings, context_label
from varilens.studies.rebase.findings import RebaseFindings
from varilens.studies.table.findings import TableFindings

BasisSource = Basis | Rotation | Study | PathLike

RANDOM = ("random", "random-keep-ones")


@dataclass(frozen=True, eq=False)
class ChosenAxes:
    """A basis, the fingerprint that users' names are tied to, and labels for its leading axes."""

    basis: Basis
    fingerprint: str
    labels: list[str] | None = None


def random_axes(name: object, width: int, seed: int) -> ChosenAxes:
    basis = Basis.random(width, keep_ones=name == "random-keep-ones", seed=seed)
    return ChosenAxes(basis, basis.fingerprint)


def chosen_axes(source: object, studies: Sequence[type[Study]]) -> ChosenAxes:
    """`studies` are the kinds of result that a folder may hold."""
    if isinstance(source, str | Path):
        source = _read(source, studies)
    if isinstance(source, TableFindings):
        return ChosenAxes(source.basis, source.fingerprint, source.labels)
    if isinstance(source, RebaseFindings):
        return ChosenAxes(source.basis, source.fingerprint, list(source.wiring.labels))
    if isinstance(source, LayerFindings):
        return _labelled_by_contexts(source.axes)
    if isinstance(source, ConceptFindings) and source.overlap is None:
        return _labelled_by_contexts(source.layers[source.focus].axes)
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
    return ChosenAxes(axes.basis, axes.fingerprint, labels)
