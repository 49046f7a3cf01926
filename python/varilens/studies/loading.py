"""Opening any command's folder."""

from typing import get_args

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.folders import read_summary
from varilens.studies.common.search import UNFINISHED
from varilens.studies.common.study import load_study
from varilens.studies.compare.study import CompareStudy
from varilens.studies.concept.study import ConceptStudy
from varilens.studies.explain.study import Explanation
from varilens.studies.factor.study import FactorStudy
from varilens.studies.layer.study import LayerStudy
from varilens.studies.lens.study import LensStudy
from varilens.studies.matrix.study import MatrixStudy
from varilens.studies.rebase.study import RebaseStudy
from varilens.studies.steer.study import SteerStudy
from varilens.studies.table.study import TableStudy
from varilens.studies.vector.study import VectorStudy

AnyStudy = (
    MatrixStudy
    | TableStudy
    | LayerStudy
    | LensStudy
    | ConceptStudy
    | SteerStudy
    | RebaseStudy
    | Explanation
    | CompareStudy
    | VectorStudy
    | FactorStudy
)


def load(folder: PathLike) -> AnyStudy:
    """Open a command's result, written by this release or an earlier one.

    For the model that `rebase` saved, use `load_model`.

    Args:
        folder: What a command or `Study.save` wrote.

    Returns:
        The study that was saved, whole.

    Example:
        >>> vl.study_matrix("loadings.csv").save("rotated")
        >>> vl.load("rotated").rotation.method
        'varimax'
    """
    study = load_study(folder, get_args(AnyStudy))
    if study is None:
        kind = read_summary(folder)[0]
        cures = {
            UNFINISHED: "go on from it with --start",
            "model": "open it with load_model",
            "saelens": "open it with SAELens",
        }
        raise InputError(
            f"{folder} holds no finished study ({kind}); {cures.get(kind, 'see its report')}"
        )
    return study
