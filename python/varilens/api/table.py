"""`study_table` and `study_matrix`."""

from functools import partial
from pathlib import Path
from typing import Any

from varilens.analysis.matrix import analyse_matrix, row_indices
from varilens.analysis.table import analyse_table
from varilens.api.results import MatrixStudy, TableStudy, with_start
from varilens.api.study import provenance
from varilens.arrays import one_of, real_number, valid_seed
from varilens.errors import InputError
from varilens.model.model import Model
from varilens.model.storage import TokenTable, load_table, table_of
from varilens.native import using_threads
from varilens.readers.matrix import read_matrix
from varilens.readers.vectors import read_tokens, read_vectors, table_with_words
from varilens.rotation.criteria import Criterion, criterion_of
from varilens.rotation.extraction import MODES
from varilens.rotation.rotate import rotate

_VECTOR_SUFFIXES = (".txt", ".vec", ".npy")


def study_table(
    source: Any,
    method: str | Criterion = "varimax",
    *,
    mode: str | None = None,
    factors: int | None = None,
    negate: bool = False,
    vocabulary: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> TableStudy:
    """Rotate a token table to readable axes.

    Args:
        source: A model (hub name, folder or `Model`), a file of word vectors, or an array.
        mode: "full", the default, keeps every dimension. "q", the default when `factors` is
            given, and "r" keep `factors` components: see `extract`.
        negate: First soften the table's dominant directions by conceptor negation.
        vocabulary: The words of an array or .npy file: a list, or a file of them.
        options: As for `rotate`. `start` may also be an earlier study, or its folder.
    """
    mode = one_of(mode or ("full" if factors is None else "q"), "mode", MODES)
    criterion, seed = criterion_of(method), valid_seed(seed)
    if options.get("keep_ones") and mode != "full":
        raise InputError("keep_ones needs the full table: leave out factors and mode")
    solve = partial(rotate, method=criterion, seed=seed, progress=progress, **with_start(options))
    with using_threads(threads):
        name, table = _table_of(source, vocabulary)
        findings = analyse_table(table, mode, factors, negate, seed, solve)
    recorded = provenance(
        name,
        table.revision,
        method=criterion,
        mode=mode,
        factors=factors,
        negate=negate,
        seed=seed,
        **options,
    )
    return TableStudy(provenance=recorded, **vars(findings))


def _table_of(source: Any, vocabulary: Any) -> tuple[str, TokenTable]:
    if isinstance(source, Model):
        return source.name, table_of(source)
    if not isinstance(source, str | Path):
        if vocabulary is None:
            raise InputError("an array needs a vocabulary: one word for each row")
        words = (
            read_tokens(vocabulary) if isinstance(vocabulary, str | Path) else map(str, vocabulary)
        )
        return "the table", table_with_words(source, list(words))
    path = Path(source).expanduser()
    if path.suffix != ".safetensors" and (
        path.is_file() or path.suffix.lower() in _VECTOR_SUFFIXES
    ):
        return path.name, read_vectors(path, vocabulary)
    if vocabulary is not None:
        raise InputError("a model has its own vocabulary; one is given only with a .npy file")
    return str(source), load_table(source)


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
