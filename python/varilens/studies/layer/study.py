"""`study_layer`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from varilens.core.checks import valid_seed, whole_number
from varilens.core.errors import InputError
from varilens.core.rows import Rows, as_rows
from varilens.core.threads import using_threads
from varilens.readers.corpus import CorpusSource
from varilens.readers.matrix import read_npy
from varilens.readers.text import existing_file
from varilens.readers.vectors import read_tokens
from varilens.rotation.criteria import Criterion, criterion_of
from varilens.rotation.rotate import rotate
from varilens.studies.common.inputs import DEFAULT_TOKENS, corpus_states, model_of
from varilens.studies.common.study import provenance
from varilens.studies.layer.activations import Corpus, chunks_of
from varilens.studies.layer.analysis import States, analyse_layer
from varilens.studies.loading import LayerStudy, with_start


def study_layer(
    model: Any,
    layer: int | None = None,
    *,
    corpus: CorpusSource | None = None,
    tokens: int = DEFAULT_TOKENS,
    window: int | None = None,
    keep_first: bool = False,
    row_tokens: Any = None,
    factors: int = 60,
    method: str | Criterion = "varimax",
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> LayerStudy:
    """Find the axes along which a layer varies over some text.

    Args:
        model: A hub name or folder (run in float32) or a `Model`. Or rows from another tool, as
            an array or .npy file, with `row_tokens`: a list or file of their tokens, in order.
        corpus: Text files, folders of them, or JSON Lines. By default the model writes its own.
        tokens: How many to take from the corpus, in windows of `window` (128 by default).
        keep_first: Keep position 0 of each window, as the paper does.
        options: As for `rotate`.
    """
    criterion, seed = criterion_of(method), valid_seed(seed)
    whole_number(factors, "factors", 1, 2**14)
    solve = partial(rotate, method=criterion, seed=seed, progress=progress, **with_start(options))
    recorded = {"layer": layer, "factors": factors, "method": criterion, "seed": seed, **options}
    with using_threads(threads):
        if row_tokens is not None:
            rows, text = _given_rows(model, row_tokens)
            rows = (
                rows
                if layer is None
                else replace(rows, layer=whole_number(layer, "layer", 0, 1000))
            )
            findings = analyse_layer(
                States(chunks_of(rows), text, text.kept, rows), factors, solve, "the given rows"
            )
            return LayerStudy(provenance=provenance("the given rows", **recorded), **vars(findings))

        if hasattr(model, "__array__") or str(model).endswith(".npy"):
            raise InputError("rows need their tokens: give row_tokens, one for each row")
        model = model_of(model)
        (layer,) = model._check_layers([layer])
        sampling: dict[str, Any] = {"tokens": tokens, "window": window, "keep_first": keep_first}
        with corpus_states(
            model, corpus, [layer], seed=seed, progress=progress, **sampling
        ) as found:
            text, about, chunks = found
            origin = Rows(np.zeros(0), None, model.fingerprint, layer)
            findings = analyse_layer(
                States(chunks[layer], text, text.kept, origin), factors, solve, about
            )
    recorded |= {"corpus": corpus, **sampling}
    return LayerStudy(
        provenance=provenance(model.name, model.revision, **recorded), **vars(findings)
    )


def _given_rows(source: Any, tokens: Any) -> tuple[Rows, Corpus]:
    rows = as_rows(read_npy(existing_file(source)) if isinstance(source, str | Path) else source)
    tokens = read_tokens(tokens) if isinstance(tokens, str | Path) else list(tokens)
    if len(tokens) != len(rows):
        raise InputError(f"there are {len(rows):,} rows and {len(tokens):,} tokens")
    return rows, Corpus.of_tokens(tokens)
