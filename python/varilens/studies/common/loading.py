"""Opening any command's folder."""

import pkgutil
import re
from pathlib import Path

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.hub import Repository
from varilens.store.destination import SHARED_LENS
from varilens.store.records import load_record
from varilens.store.summary import RECORD, SUMMARY, read_summary
from varilens.studies.common.study import Study

# The class of each kind of result, in varilens.studies. Only the one that is needed is imported.
KINDS = {
    "compare": "compare.study:CompareStudy",
    "concept": "concept.study:ConceptStudy",
    "documents": "lens.documents:DocumentStudy",
    "explain": "explain.study:Explanation",
    "factor": "factor.study:FactorStudy",
    "layer": "layer.study:LayerStudy",
    "lens": "lens.study:LensStudy",
    "rebase": "rebase.study:RebaseStudy",
    "rotation": "matrix.study:MatrixStudy",
    "score": "score.study:ScoreStudy",
    SHARED_LENS: "lens.study:LensStudy",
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
        folder: What a command or `Study.save` wrote; or "hf://owner/name", for a result on the
            Hugging Face hub, with any "@revision" after it.

    Returns:
        The study that was saved, whole.

    Example:
        >>> vl.study_matrix("loadings.csv").save("rotated")
        >>> vl.load("rotated").rotation.method
        'varimax'
    """
    folder = _fetched(address) if (address := on_hub(folder)) else folder
    kind = read_summary(folder)[0]
    if kind not in KINDS:
        cure = _CURES.get(kind, "see its report")
        raise InputError(f"{folder} holds no finished study ({kind}); {cure}")
    cls = pkgutil.resolve_name(f"varilens.studies.{KINDS[kind]}")
    study: Study = load_record(Path(folder, RECORD), kind, cls)._opened(Path(folder))
    vars(study)["_folder"] = Path(folder).resolve()
    return study


def on_hub(source: PathLike) -> str | None:
    """What follows "hf://". A `Path` has lost one of the slashes."""
    found = re.fullmatch("hf:/+(.*?)/*", str(source), re.DOTALL)
    return found and found[1]


def _fetched(address: str) -> Path:
    name, _, revision = address.partition("@")
    repository = Repository(name, revision or None)
    # The small file first, so that nothing large is fetched from a repository that is not ours.
    if not (repository.find(SUMMARY) and (record := repository.find(RECORD))):
        raise InputError(f"hf://{name} holds no varilens result; upload what `export` wrote")
    return record.parent
