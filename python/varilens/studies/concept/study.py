"""`study_concept`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from varilens.core.checks import valid_seed, whole_number
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.core.threads import using_threads
from varilens.models.model import Model
from varilens.readers.corpus import CorpusSource, corpus_files
from varilens.readers.examples import Examples, ExampleSource, read_examples
from varilens.studies.common.inputs import (
    DEFAULT_TOKENS,
    corpus_states,
    example_ids,
    layer_list,
    model_of,
)
from varilens.studies.common.study import provenance
from varilens.studies.concept.analysis import Labelled, Options, analyse_concept
from varilens.studies.concept.design import Design, choose_contrast
from varilens.studies.loading import ConceptStudy


def study_concept(
    model: Model | PathLike,
    examples: ExampleSource = "sentiment",
    *,
    contrast: Sequence[str] | None = None,
    beside: Sequence[ExampleSource] = (),
    layers: Sequence[int] | None = None,
    focus: int | None = None,
    corpus: CorpusSource | None = None,
    tokens: int = DEFAULT_TOKENS,
    window: int | None = None,
    keep_first: bool = False,
    factors: int = 60,
    shuffles: int = 500,
    within_pairs: bool = True,
    equal_sizes: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> ConceptStudy:
    """Find the layers that hold a concept, against baselines, and read its conceptors.

    Args:
        examples: A file with text, label and perhaps pair columns; a text file for each class;
            a dict from labels to sentences; or "sentiment", "tense" or "formality".
        contrast: The two labels to compare. By default, the two largest classes.
        beside: Other concepts' examples, to read with this one in an oblique basis.
        layers: By default all from 1 on.
        focus: The layer to read closely. By default the recommended one.
        corpus: As for `study_layer`, with `tokens`, `window`, `keep_first` and `factors`.
        within_pairs: Shuffle paired examples within their pairs. False is the paper's recipe.
        equal_sizes: Fit the conceptors whose gains are compared to equally many rows.
    """
    sets = [
        read_examples(one) for one in [examples, *([beside] if isinstance(beside, str) else beside)]
    ]
    designs = [_design(one, None if n else contrast) for n, one in enumerate(sets)]
    whole_number(shuffles, "shuffles", 20, 20_000)
    if corpus is not None:
        corpus_files(corpus)  # to fail before the model loads
    with using_threads(threads):
        model = model_of(model)
        depths = layer_list(model, range(1, model.layers + 1) if layers is None else layers)
        if focus not in (None, *depths):
            raise InputError(f"focus must be one of the layers {depths}, not {focus}")
        whole_number(factors, "factors", 1, model.width - 1)
        options = Options(
            factors,
            shuffles,
            within_pairs,
            equal_sizes,
            focus,
            model.layers,
            valid_seed(seed),
            progress,
        )
        concepts = []
        for one, (labels, design) in zip(sets, designs, strict=True):
            ids = example_ids(model, one)
            rows = model.residuals(ids, depths, progress=progress)
            ends = np.array([sequence[-1] for sequence in ids])
            concepts.append(
                Labelled(one.name, [row.label for row in one.rows], ends, labels, design, rows)
            )
        sampling: dict[str, Any] = {"tokens": tokens, "window": window, "keep_first": keep_first}
        with corpus_states(
            model, corpus, depths, seed=seed, progress=progress, **sampling
        ) as found:
            findings = analyse_concept(concepts, *found, options)
    recorded = provenance(
        model.name,
        model.revision,
        examples=[one.name for one in sets],
        corpus=corpus,
        layers=depths,
        factors=factors,
        shuffles=shuffles,
        within_pairs=within_pairs,
        equal_sizes=equal_sizes,
        seed=seed,
        **sampling,
    )
    return ConceptStudy(provenance=recorded, **vars(findings))


def _design(examples: Examples, asked: Sequence[str] | None) -> tuple[tuple[str, ...], Design]:
    texts, labels, pairs, _ = zip(*examples.rows, strict=True)
    contrast = choose_contrast(labels, asked)
    return contrast, Design.of(texts, labels, pairs, contrast)
