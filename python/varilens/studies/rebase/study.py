"""`rebase`, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from varilens.core.checks import one_of
from varilens.core.errors import warn
from varilens.core.notes import collecting_notes
from varilens.core.paths import PathLike
from varilens.core.progress import progress_bar
from varilens.core.threads import using_threads
from varilens.models.access import with_ordinary_norm, write_model
from varilens.models.interface import PRECISIONS, Precision
from varilens.models.loading import load_model
from varilens.models.model import Model
from varilens.report.parts import Names, Report
from varilens.store import schemas
from varilens.store.folders import check_destination, new_folder
from varilens.store.layout import stored_as
from varilens.studies.common.inputs import model_of, prompts_of
from varilens.studies.common.provenance import provenance
from varilens.studies.common.study import Study, names_beside, write_files
from varilens.studies.concept.study import ConceptStudy
from varilens.studies.layer.study import LayerStudy
from varilens.studies.matrix.study import MatrixStudy
from varilens.studies.rebase.findings import RebaseFindings
from varilens.studies.rebase.report import report
from varilens.studies.rebase.source import RANDOM, BasisSource, chosen_axes, random_axes
from varilens.studies.rebase.verification import Behaviour
from varilens.studies.rebase.wiring import read_weights
from varilens.studies.table.study import TableStudy

DEFAULT_PROMPTS = (
    "The capital of France is a city that",
    "After the storm had passed, the sailors",
    "To compute the mean of a list of numbers, first",
)


@stored_as(schemas.REBASE_STUDY)
@dataclass(frozen=True, eq=False, repr=False)
class RebaseStudy(Study, RebaseFindings):
    """What `rebase` returns. Open the model that it saved with `load_model`."""

    _kind = "rebase"

    def _report(self, names: Names) -> Report:
        return report(self, names, self.provenance["source"])

    def _fingerprints(self) -> set[str]:
        return {self.fingerprint}


_WITH_A_BASIS = (MatrixStudy, TableStudy, LayerStudy, ConceptStudy, RebaseStudy)


@collecting_notes()
def rebase(
    model: Model | PathLike,
    basis: BasisSource,
    out: PathLike,
    *,
    prompts: str | Sequence[str] = DEFAULT_PROMPTS,
    dtype: Precision | None = None,
    final_gain_apart: bool = False,
    mean_free: bool = False,
    names: PathLike | None = None,
    overwrite: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> RebaseStudy:
    """Rewrite a model in a basis, verify it, and save it in `out` with its report.

    Args:
        model: A hub name or folder (run in float64), or a `Model`.
        basis: A `Basis`; a study or its folder; a matrix file; "random" or "random-keep-ones".
            It starts from the trained coordinates, even if the model is already rebased.
        out: The folder for the model and the report; `overwrite` replaces an earlier result there.
        prompts: The texts to verify on.
        dtype: Of the saved weights. By default float32 for an orthogonal basis, else float64.
        final_gain_apart: See `Model.in_basis`, and likewise `mean_free`.
        names: A file of your names for axes. By default names.csv in the basis's folder.
        seed: For a random basis.
        threads: As for `using_threads`.
        progress: Show a bar on standard error.

    Returns:
        The checks against the original, and the weights read on the new axes.

    Example:
        >>> study = vl.rebase("gpt2", "random", "rebased")
        >>> study.checks[0].logit_error < 1e-9
        True
    """
    check_destination(out, overwrite)
    one_of(dtype or "float64", "dtype", PRECISIONS)
    texts, names = prompts_of(prompts), names or names_beside(basis)
    is_random = isinstance(basis, str) and basis in RANDOM
    chosen = None if is_random else chosen_axes(basis, _WITH_A_BASIS)
    summary: dict[str, Any] = {}
    with (
        using_threads(threads),
        new_folder(out, RebaseStudy._kind, summary, overwrite) as folder,
        progress_bar("rebasing", 5, progress) as bar,
    ):
        # Each model is let go as soon as it has served, so that at most two are in memory.
        model = model_of(model, "float64")
        axes = chosen or random_axes(basis, model.width, seed)
        target = axes.basis
        dtype = dtype or ("float32" if target.orthogonal else "float64")
        options = {"final_gain_apart": final_gain_apart, "mean_free": mean_free}
        recorded = provenance(
            model.name, model.revision, basis=basis, dtype=dtype, seed=seed, **options
        )
        original = Behaviour(model, texts)
        bar.update()
        step = model.basis.inverted().then(target) if model.basis else target
        model = model.in_basis(step, **options)
        bar.update()
        checks = [
            original.check("Metric norm", model),
            original.check("Ordinary norm", with_ordinary_norm(model)),
        ]
        wiring = read_weights(model, axes.labels)
        bar.update()
        stock = write_model(model, folder, dtype)
        del model
        bar.update()
        checks.append(original.check(f"Saved as {dtype}", load_model(folder)))

        findings = RebaseFindings(
            target, axes.fingerprint, texts, original.continuations, tuple(checks), stock, wiring
        )
        study = RebaseStudy(provenance=recorded, **vars(findings))
        write_files(study, folder, names)
        summary.update(study.summary)
    if checks[-1].logit_error > 0.05:
        warn(f"saved as {dtype}, the model's logits are off by up to {checks[-1].logit_error:.2g}")
    return study
