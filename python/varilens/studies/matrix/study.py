"""`study_matrix`, and its result."""

from pathlib import Path
from typing import Any

from varilens.core.checks import real_number
from varilens.core.threads import using_threads
from varilens.readers.matrix import read_matrix
from varilens.rotation.criteria import Criterion
from varilens.rotation.rotate import rotate
from varilens.studies.common.study import provenance
from varilens.studies.loading import MatrixStudy, with_start
from varilens.studies.matrix.analysis import analyse_matrix, row_indices


def study_matrix(
    source: Any,
    method: str | Criterion = "varimax",
    *,
    header: bool | None = None,
    row_names: bool | None = None,
    cutoff: float = 0.1,
    threads: int | None = None,
    **options: Any,
) -> MatrixStudy:
    """Rotate a loading matrix, and diagnose the solution.

    Args:
        source: A CSV, TSV, white-space or .npy file, or anything that `rotate` takes.
        header: Whether a file has column names, if that is not plain; likewise `row_names`.
        cutoff: Loadings under this are left blank in print.
        options: As for `rotate`. `start` may also be an earlier study, or its folder.
    """
    is_file, cutoff = isinstance(source, str | Path), real_number(cutoff, "cutoff", 0)
    loadings = read_matrix(source, header=header, row_names=row_names) if is_file else source
    with using_threads(threads):
        rotation = rotate(loadings, method, **with_start(options))
        findings = analyse_matrix(rotation, *row_indices(rotation))
    options.pop("progress", None)
    options.setdefault("seed", 0)
    name = Path(source).name if is_file else "The matrix"
    recorded = provenance(name, method=rotation.method, cutoff=cutoff, **options)
    return MatrixStudy(provenance=recorded, **vars(findings))
