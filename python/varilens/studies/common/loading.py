"""Opening any command's folder."""

import pkgutil
from pathlib import Path

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.store.records import load_record
from varilens.store.summary import RECORD, read_summary
from varilens.studies.common.study import Study

# The class of each kind of result, in varilens.studies. Only the one that is needed is imported.
KINDS = {
    "compare": "compare.study:CompareStudy",
    "concept": "concept.study:ConceptStudy",
    "explain": "explain.study:Explanation",
    "factor": "factor.study:FactorStudy",
    "layer": "layer.study:LayerStudy",
    "lens": "lens.study:LensStudy",
    "rebase": "rebase.study:RebaseStudy",
    "rotation": "matrix.study:MatrixStudy",
    "steer": "steer.study:SteerStudy",
    "table": "table.study:TableStudy",
    "trace": "trace.study:Trace",
    "vector": "vector.study:VectorStudy",
}
_CURES = {
    "unfinished": "go on from it with --start",
    "model": "open it with load_model",
    "saelens": "open it with SAELens",
}


def load(folder: PathLike) -> Study:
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
    kind = read_summary(folder)[0]
    if kind not in KINDS:
        cure = _CURES.get(kind, "see its report")
        raise InputError(f"{folder} holds no finished study ({kind}); {cure}")
    cls = pkgutil.resolve_name(f"varilens.studies.{KINDS[kind]}")
    study: Study = load_record(Path(folder, RECORD), kind, cls)
    vars(study)["_folder"] = Path(folder).resolve()
    return study
