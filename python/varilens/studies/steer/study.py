"""`steer`, and its result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from varilens.conceptor.concept import Concept
from varilens.conceptor.steering import RULES, Positions, Rule
from varilens.core.checks import one_of, real_number
from varilens.core.errors import InputError
from varilens.core.notes import collecting_notes
from varilens.core.paths import PathLike
from varilens.core.threads import using_threads
from varilens.models.chat import Chat
from varilens.models.model import Model
from varilens.readers.example_columns import Columns
from varilens.readers.examples import ExampleSource, read_examples
from varilens.report.parts import Names, Report
from varilens.store import schemas
from varilens.store.folders import load_part
from varilens.store.layout import stored_as
from varilens.studies.common.inputs import BackendChoice, layer_list, model_of, prompts_or_chats
from varilens.studies.common.provenance import provenance
from varilens.studies.common.remembering import remembering_inputs
from varilens.studies.common.study import Study
from varilens.studies.steer.analysis import continuations, fit_concept
from varilens.studies.steer.findings import SteerFindings
from varilens.studies.steer.report import report

# From bench/steering.py: only the arrow steers reliably, and beyond 2 it costs fluency.
STRENGTHS = {
    "add": (0.5, 1.0, 2.0),
    "amplify": (0.5, 1.0),
    "filter": (0.25, 0.5),
    "interpolate": (0.25, 0.5),
    "replace": (1.0, 1.5),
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
    """Show what a model writes with a concept turned up, over a range of strengths.

    Args:
        model: A hub name or folder (run in float32), or a `Model`.
        prompts: One text or chat, or several, to continue.
        examples: As for `study_concept`, with `contrast`, `text_column` and `label_column`; they
            need a `layer`.
        concept: Instead, a result of `study_concept` or `steer`, or its folder.
        layer: One or several. By default, the concept's recommended layer.
        toward: A label. By default the first of the contrast, such as "positive".
        rule: See `Steer`, and likewise `positions`.
        strengths: By default, a few that suit the rule.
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
    if (examples is None) == (concept is None):
        raise InputError("give either examples and a layer, or a saved concept")
    if examples is not None and layer is None:
        raise InputError("examples need a layer; `varilens concept` recommends one")
    asked = STRENGTHS[one_of(rule, "rule", RULES)] if strengths is None else strengths
    levels = [real_number(level, "strength") for level in asked]
    texts = prompts_or_chats(prompts, chat)
    columns = Columns(text_column, label_column)
    source = _concept_of(concept) if examples is None else read_examples(examples, columns, chat)
    with using_threads(threads):
        model = model_of(model, revision=revision, backend=backend, device=device)
        if isinstance(source, Concept):
            found = source
        else:
            found = fit_concept(model, source, layer_list(model, layer), contrast)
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
    recorded = provenance(
        model.name, model.revision, rule=rule, positions=positions, chat=chat, **generation
    )
    return SteerStudy(found, rule, label, tuple(layers), rows, recorded)


def _concept_of(source: Concept | Study | PathLike | None) -> Concept:
    if isinstance(source, str | os.PathLike):
        concept = load_part(source, "concept")
    else:
        concept = getattr(source, "concept", source)
    if not isinstance(concept, Concept):
        raise InputError("that result holds no concept; give one made by `concept` or `steer`")
    return concept
