"""`explain`, and its result."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from varilens.core.checks import whole_number
from varilens.core.errors import InputError, warn
from varilens.core.notes import collecting_notes, note
from varilens.core.paths import PathLike
from varilens.core.threads import using_threads
from varilens.models.access import checked_layers, token_ids
from varilens.models.arguments import Text
from varilens.models.chat import as_user_turn
from varilens.models.model import Model
from varilens.readers.names import read_names
from varilens.report.parts import Names, Report
from varilens.store import schemas
from varilens.store.folders import read_summary
from varilens.store.layout import stored_as
from varilens.studies.common.axes import (
    AxesStudy,
    LabelledAxes,
    axes_at,
    layers_of,
    reads_any_layer,
)
from varilens.studies.common.inputs import BackendChoice, model_of
from varilens.studies.common.provenance import provenance
from varilens.studies.common.remembering import remembering_inputs
from varilens.studies.common.study import Study, load_study, names_beside
from varilens.studies.explain.analysis import Question, analyse_text
from varilens.studies.explain.findings import ExplainFindings
from varilens.studies.explain.labels import with_names
from varilens.studies.explain.report import report
from varilens.studies.layer.study import LayerStudy
from varilens.studies.lens.study import LensStudy
from varilens.studies.table.study import TableStudy


@stored_as(schemas.EXPLANATION)
@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Study, ExplainFindings):
    """What `explain` returns. Printed to a terminal, it is in colour unless NO_COLOR is set."""

    _kind = "explain"

    def _report(self, names: Names) -> Report:
        named = {
            layer: replace(read, labels=with_names(read.labels, read.fingerprint, names))
            for layer, read in self.layers.items()
        }
        return report(replace(self, layers=named), self.provenance["source"])

    def _render(self, report: Report) -> str:
        from varilens.studies.explain.page import render  # its template engine is slow to import

        return render(report, self.provenance)

    def _fingerprints(self) -> set[str]:
        return {read.fingerprint for read in self.layers.values()}


@remembering_inputs
@collecting_notes()
def explain(
    model: Model | PathLike,
    text: Text,
    axes: AxesStudy | PathLike,
    *,
    target: str | int | None = None,
    versus: str | int | None = None,
    layer: int | None = None,
    axis: int | None = None,
    ablations: int = 5,
    chat: bool = False,
    names: PathLike | None = None,
    revision: str | None = None,
    backend: BackendChoice = None,
    device: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Explanation:
    """Show which axes are active in a text, and split the next token's logit over them.

    Args:
        model: A hub name or folder (run in float32), or a `Model`.
        text: A string, a chat, or token ids.
        axes: A lens, layer or table study of this model, or its folder. Names in the folder's
            names.csv, or typed into its axes.csv, are shown.
        target: The token whose logit is split: its text, with any leading space, or its id.
        versus: Another token. The gap between the two logits is split instead.
        layer: The one to show first and to split over. By default the last that has axes; a
            table's are read at every layer.
        axis: The one that colours the tokens. By default, that which adds most to the target, or
            without one that which is strongest in the text.
        ablations: Before the model's last layer, a contribution is only the direct path. This many
            of the largest are also measured by ablation, each with one more pass.
        chat: Give a string as a user's turn in a chat.
        names: A file of your own names for axes, such as an edited axes.csv.
        revision: As for `load_model`, and likewise `backend` and `device`.
        threads: How many to use. By default, as set by `using_threads`.
        progress: Show a progress bar on stderr.

    Returns:
        Each token's scores at each layer. With a target, also `contributions`, one for each axis,
        and `remainder`, which together make up `total`.

    Example:
        >>> model = vl.load_model("gpt2")
        >>> lens = vl.study_lens(model, layers=[1, 2], corpus="books", tokens=8000)
        >>> why = vl.explain(model, "The film was", lens, target=" a", versus=" the")
        >>> bool(np.isclose(why.contributions.sum() + why.remainder, why.total))
        True
    """
    ablations = whole_number(ablations, "ablations", 0, 10**6)
    study, given_names = _opened(axes), _names(axes, names)
    with using_threads(threads):
        model = model_of(model, revision=revision, backend=backend, device=device)
        ids = token_ids(
            model, as_user_turn(text) if chat and isinstance(text, str) else text, "the text"
        )
        found = _axes_for(model, study, given_names)
        layer = max(found) if layer is None else checked_layers(model, [layer])[0]
        if layer not in found:
            held = ", ".join(map(str, found))
            raise InputError(f"there are no axes for layer {layer}; this study has layer {held}")
        if axis is not None:
            axis = whole_number(axis, "axis", 0, len(found[layer].labels) - 1)
        question = Question(layer, axis, target, versus, ablations)
        findings = analyse_text(model, ids, found, question, progress)
    options = {"axes": study._kind if axes is study else axes, "target": target, "versus": versus}
    return Explanation(
        provenance=provenance(model.name, model.revision, **options, layer=layer), **vars(findings)
    )


def _opened(axes: AxesStudy | PathLike) -> AxesStudy:
    if isinstance(axes, AxesStudy):
        return axes
    if not isinstance(axes, str | os.PathLike):
        given = f"a {type(axes).__name__}"
    elif study := load_study(axes, (LensStudy, LayerStudy, TableStudy)):
        return study
    else:
        given = f"{axes}, which holds a {read_summary(axes)[0]} result"
    raise InputError(f"axes must be a lens, layer or table study, or its folder, not {given}")


def _names(axes: object, names: PathLike | None) -> Names:
    """From the folder's axes.csv, then its names.csv, then the file given. The later one wins."""
    typed = Path(axes, "axes.csv") if isinstance(axes, str | os.PathLike) else None
    found: dict[tuple[str, int], str] = {}
    for source in (typed if typed and typed.is_file() else None, names_beside(axes), names):
        if source and (more := read_names(source)):
            note(f"{source}: names for {len(more):,} of the axes")
            found |= more
    return found


def _axes_for(model: Model, study: AxesStudy, names: Names) -> Mapping[int, LabelledAxes]:
    """The axes for each layer that the study can read, under users' names."""
    layers = range(model.layers + 1) if reads_any_layer(study) else layers_of(study)
    found = {layer: axes_at(study, layer, model) for layer in layers}
    if names and not {axes.fingerprint for axes in found.values()} & {key for key, _ in names}:
        warn("the names given belong to other axes, and were not used")
    return {
        layer: replace(axes, labels=with_names(axes.labels, axes.fingerprint, names))
        for layer, axes in found.items()
    }
