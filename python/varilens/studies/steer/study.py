"""`steer`, and its result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from varilens.conceptor.concept import Concept
from varilens.conceptor.positions import Positions
from varilens.conceptor.steering import Rule
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError
from varilens.core.notes import collecting_notes
from varilens.core.paths import PathLike
from varilens.core.threads import using_threads
from varilens.models.chat import Chat
from varilens.models.model import Model
from varilens.readers.example_columns import Columns
from varilens.readers.examples import Examples, ExampleSource, read_examples
from varilens.report.parts import Names, Report
from varilens.store import schemas
from varilens.store.folders import load_part
from varilens.store.layout import stored_as
from varilens.studies.common.axes import AxesStudy
from varilens.studies.common.inputs import BackendChoice, layer_list, model_of, prompts_or_chats
from varilens.studies.common.provenance import provenance
from varilens.studies.common.remembering import remembering_inputs
from varilens.studies.common.study import Study
from varilens.studies.lens.sources import AxesSource, open_axes
from varilens.studies.steer.aims import aim_at_axis, aim_at_concept
from varilens.studies.steer.analysis import continuations, fit_concept
from varilens.studies.steer.findings import SteerFindings
from varilens.studies.steer.report import report

# From bench/steering.py: only the arrow steers reliably, and beyond 2 it costs fluency.
STRENGTHS: dict[Rule, tuple[float, ...]] = {
    "add": (0.5, 1.0, 2.0),
    "amplify": (0.5, 1.0),
    "filter": (0.25, 0.5),
    "interpolate": (0.25, 0.5),
    "replace": (1.0, 1.5),
}
AXIS_STRENGTHS: dict[Rule, tuple[float, ...]] = {
    "clamp": (3.0, 6.0, 12.0),
    "add": (3.0, 6.0, 12.0),
    "ablate": (1.0,),
}
DEFAULT_PROMPTS = ("The film was", "I had dinner there last night, and")


@stored_as(schemas.STEER_STUDY)
@dataclass(frozen=True, eq=False, repr=False)
class SteerStudy(Study, SteerFindings):
    """What `steer` returns."""

    _kind = "steer"

    def _report(self, names: Names) -> Report:
        return report(self, self.provenance["source"])


@remembering_inputs
@collecting_notes()
def steer(
    model: Model | PathLike,
    prompts: str | Chat | Sequence[str | Chat] = DEFAULT_PROMPTS,
    *,
    examples: ExampleSource | None = None,
    concept: Concept | Study | PathLike | None = None,
    axes: AxesSource | None = None,
    axis: int | None = None,
    layer: int | Sequence[int] | None = None,
    toward: str | None = None,
    contrast: Sequence[str] | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    rule: Rule = "add",
    strengths: Sequence[float] | None = None,
    positions: Positions = "all",
    max_new_tokens: int = 24,
    temperature: float = 0.8,
    top_k: int | None = 40,
    seed: int = 0,
    chat: bool = False,
    revision: str | None = None,
    backend: BackendChoice = None,
    device: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> SteerStudy:
    """Show what a model writes with a concept or an axis turned up, over a range of strengths.

    Args:
        model: A hub name or folder (run in float32), or a `Model`.
        prompts: One text or chat, or several, to continue.
        examples: As for `study_concept`, with `contrast`, `text_column` and `label_column`; they
            need a `layer`.
        concept: Instead, a result of `study_concept` or `steer`, or its folder.
        axes: Instead, a lens, layer or table, or its folder, with the number of an `axis`.
        layer: One or several. By default the concept's recommended layer, or the axes' only one.
        toward: A label. By default the first of the contrast, such as "positive".
        rule: See `Steer`, and likewise `positions`. An axis takes "add", "clamp" or "ablate".
        strengths: By default, a few that suit the rule. For an axis they are in standard
            deviations, or with "ablate" the share to remove.
        max_new_tokens: As for `Model.generate`, and likewise `temperature`, `top_k`, `seed` and
            `progress`.
        threads: As for `using_threads`.
        chat: Make each plain prompt and example a user's turn. Chats need no flag.
        revision: As for `load_model`, and likewise `backend` and `device`.

    Returns:
        Each prompt's continuation by the plain model and at each strength, with its perplexity.

    Example:
        >>> study = vl.steer("gpt2", "The film was", examples="sentiment", layer=2, strengths=[2])
        >>> [row.strength for row in study.continuations]
        [None, 2.0]
    """
    if sum(source is not None for source in (examples, concept, axes)) != 1:
        raise InputError(
            "give either examples and a layer, or a saved concept, or axes and an axis"
        )
    if (axes is None) != (axis is None):
        raise InputError("axes and axis go together: a lens, layer or table, and a number in it")
    if examples is not None and layer is None:
        raise InputError("examples need a layer; `varilens concept` recommends one")
    if axes is not None and (toward is not None or contrast):
        raise InputError("an axis has no labels; for its other end, give negative strengths")
    usual = STRENGTHS if axes is None else AXIS_STRENGTHS
    one_of(rule, "rule", list(usual))
    levels = [real_number(t, "strength") for t in (usual[rule] if strengths is None else strengths)]
    texts = prompts_or_chats(prompts, chat)
    source: Concept | Examples | tuple[AxesStudy, Names]
    if examples is not None:
        source = read_examples(examples, Columns(text_column, label_column), chat)
    else:
        source = _concept_of(concept) if axes is None else open_axes(axes)
    generation = {
        "max_new_tokens": max_new_tokens,
        "temperature": temperature,
        "top_k": top_k,
        "seed": seed,
    }
    with using_threads(threads):
        model = model_of(model, revision=revision, backend=backend, device=device)
        if isinstance(source, Examples):
            source = fit_concept(model, source, layer_list(model, layer), contrast)
        if isinstance(source, Concept):
            aim = aim_at_concept(model, source, layer, rule, toward, positions)
        else:
            aim = aim_at_axis(model, *source, axis, layer, rule, positions)
        steers = {level: aim.steers(level) for level in levels}
        rows = continuations(model, texts, steers, progress, **generation)
    recorded = provenance(
        model.name, model.revision, rule=rule, positions=positions, chat=chat, **generation
    )
    return SteerStudy(aim.concept, rule, aim.toward, aim.layers, rows, aim.axis, recorded)


def _concept_of(source: Concept | Study | PathLike | None) -> Concept:
    if isinstance(source, str | os.PathLike):
        concept = load_part(source, "concept")
    else:
        concept = getattr(source, "concept", source)
    if not isinstance(concept, Concept):
        raise InputError("that result holds no concept; give one made by `concept` or `steer`")
    return concept
