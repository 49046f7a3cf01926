"""`steer`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varilens.conceptor.concept import Concept, fit_layer
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.core.threads import using_threads
from varilens.models.model import Model
from varilens.readers.examples import Examples, ExampleSource, read_examples
from varilens.studies.common.inputs import example_ids, layer_list, model_of, prompts_of
from varilens.studies.common.study import provenance
from varilens.studies.concept.design import choose_contrast
from varilens.studies.loading import SteerStudy, load
from varilens.studies.steer.analysis import continuations

# From bench/steering.py: only the arrow steers reliably, and beyond 2 it costs fluency.
STRENGTHS = {
    "add": (0.5, 1.0, 2.0),
    "amplify": (0.5, 1.0),
    "filter": (0.25, 0.5),
    "interpolate": (0.25, 0.5),
    "replace": (1.0, 1.5),
}
DEFAULT_PROMPTS = ("The film was", "I had dinner there last night, and")


def steer(
    model: Model | PathLike,
    prompts: str | Sequence[str] = DEFAULT_PROMPTS,
    *,
    examples: ExampleSource | None = None,
    concept: Any = None,
    layer: int | Sequence[int] | None = None,
    toward: str | None = None,
    contrast: Sequence[str] | None = None,
    rule: str = "add",
    strengths: Sequence[float] | None = None,
    positions: str = "all",
    max_new_tokens: int = 24,
    temperature: float = 0.8,
    top_k: int | None = 40,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> SteerStudy:
    """Show what a model writes with a concept turned up, over a range of strengths.

    Args:
        examples: As for `study_concept`, with `contrast`; they need a `layer`.
        concept: Instead, a result of `study_concept` or `steer`, or its folder.
        layer: One or several. By default, the concept's recommended layer.
        toward: A label. By default the first of the contrast, such as "positive".
        rule: See `Steer`, and likewise `positions`.
    """
    if (examples is None) == (concept is None):
        raise InputError("give either examples and a layer, or a saved concept")
    if examples is not None and layer is None:
        raise InputError("examples need a layer; `varilens concept` recommends one")
    asked = STRENGTHS[one_of(rule, "rule", STRENGTHS)] if strengths is None else strengths
    levels, texts = [real_number(level, "strength") for level in asked], prompts_of(prompts)
    source = _concept_of(concept) if examples is None else read_examples(examples)
    with using_threads(threads):
        model = model_of(model)
        found = (
            source
            if isinstance(source, Concept)
            else _fit(model, source, layer_list(model, layer), contrast)
        )
        if layer is None and found.layer is None:
            raise InputError(f"the concept recommends no layer; choose from {sorted(found.layers)}")
        layers = layer_list(model, found.layer if layer is None else layer)
        label = found.label(toward, pooled=rule != "add")
        steers = {
            level: [
                found.steer(rule, level, toward=label, layer=n, positions=positions) for n in layers
            ]
            for level in levels
        }
        generation = {
            "max_new_tokens": max_new_tokens,
            "temperature": temperature,
            "top_k": top_k,
            "seed": seed,
        }
        rows = continuations(model, texts, steers, progress, **generation)
    recorded = provenance(model.name, model.revision, rule=rule, positions=positions, **generation)
    return SteerStudy(found, rule, label, tuple(layers), rows, recorded)


def _concept_of(source: Any) -> Concept:
    study = load(source) if isinstance(source, str | Path) else source
    concept = getattr(study, "concept", study)
    if not isinstance(concept, Concept):
        raise InputError("that result holds no concept; give one made by `concept` or `steer`")
    return concept


def _fit(
    model: Model, examples: Examples, layers: list[int], asked: Sequence[str] | None
) -> Concept:
    labels = [row.label for row in examples.rows]
    contrast = choose_contrast(labels, asked)
    rows = model.residuals(example_ids(model, examples), layers)
    return Concept(contrast, {n: fit_layer(rows[n], labels, contrast) for n in layers}, layers[0])
