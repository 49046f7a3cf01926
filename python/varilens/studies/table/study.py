"""`study_table` and `study_matrix`."""

from functools import partial
from pathlib import Path
from typing import Any

from varilens.core.checks import one_of, valid_seed
from varilens.core.errors import InputError
from varilens.core.threads import using_threads
from varilens.models.loading import TokenTable, load_table, table_of
from varilens.models.model import Model
from varilens.readers.vectors import read_tokens, read_vectors, table_with_words
from varilens.rotation.criteria import Criterion, criterion_of
from varilens.rotation.extraction import MODES
from varilens.rotation.rotate import rotate
from varilens.studies.common.study import provenance
from varilens.studies.loading import TableStudy, with_start
from varilens.studies.table.analysis import analyse_table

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
