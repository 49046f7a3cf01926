"""`rebase`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varilens.core.basis import Basis
from varilens.core.checks import one_of
from varilens.core.errors import InputError, warn
from varilens.core.paths import PathLike
from varilens.core.progress import progress_bar
from varilens.core.threads import using_threads
from varilens.models.loading import PRECISIONS, load_model, write_model
from varilens.models.model import Model
from varilens.readers.matrix import read_matrix
from varilens.store.folders import check_destination, new_folder
from varilens.studies.common.inputs import model_of, prompts_of
from varilens.studies.common.study import names_beside, provenance
from varilens.studies.layer.contexts import context_label
from varilens.studies.loading import ConceptStudy, LayerStudy, RebaseStudy, TableStudy, load
from varilens.studies.rebase.verification import Behaviour, RebaseFindings
from varilens.studies.rebase.wiring import read_weights

DEFAULT_PROMPTS = (
    "The capital of France is a city that",
    "After the storm had passed, the sailors",
    "To compute the mean of a list of numbers, first",
)
_RANDOM = {"random": False, "random-keep-ones": True}


def rebase(
    model: Model | PathLike,
    basis: Any,
    out: PathLike,
    *,
    prompts: str | Sequence[str] = DEFAULT_PROMPTS,
    dtype: str | None = None,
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
        basis: A `Basis`; a study or its folder; a matrix file; "random" or "random-keep-ones".
            It starts from the trained coordinates, even if the model is already rebased.
        dtype: Of the saved weights. By default float32 for an orthogonal basis, else float64.
        final_gain_apart: See `Model.in_basis`, and likewise `mean_free`.
        names: A file of your names for axes. By default names.csv in the basis's folder.
    """
    check_destination(out, overwrite)
    one_of(dtype or "float64", "dtype", PRECISIONS)
    texts, names = prompts_of(prompts), names or names_beside(basis)
    is_random = isinstance(basis, str) and basis in _RANDOM
    chosen = None if is_random else _axes_of(basis)
    summary: dict[str, Any] = {}
    with (
        using_threads(threads),
        new_folder(out, RebaseStudy._kind, summary, overwrite) as folder,
        progress_bar("rebasing", 5, progress) as bar,
    ):
        # Each model is let go as soon as it has served, so that at most two are in memory.
        model = model_of(model, "float64")
        target, fingerprint, labels = chosen or _axes_of(
            Basis.random(model.width, keep_ones=_RANDOM[basis], seed=seed)
        )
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
            original.check("Ordinary norm", model._with_ordinary_norm()),
        ]
        wiring = read_weights(model, labels)
        bar.update()
        stock = write_model(model, folder, dtype)
        del model
        bar.update()
        checks.append(original.check(f"Saved as {dtype}", load_model(folder)))

        findings = RebaseFindings(
            target, fingerprint, texts, original.continuations, tuple(checks), stock, wiring
        )
        study = RebaseStudy(provenance=recorded, **vars(findings))
        study._write(folder, names)
        summary.update(study.summary)
    if checks[-1].logit_error > 0.05:
        warn(f"saved as {dtype}, the model's logits are off by up to {checks[-1].logit_error:.2g}")
    return study


def _axes_of(source: Any) -> tuple[Basis, str, list[str] | None]:
    """A basis, the fingerprint that names are tied to, and labels for its leading axes."""
    if isinstance(source, str | Path):
        if not Path(source).exists():
            raise InputError(
                f"the basis {source} is not a result's folder, a matrix file or one of "
                f"{', '.join(_RANDOM)}"
            )
        source = (
            load(source)
            if Path(source).is_dir()
            else Basis.from_projection(read_matrix(source).values)
        )
    if isinstance(source, TableStudy):
        return source.basis, source.fingerprint, source.labels
    if isinstance(source, RebaseStudy):
        return source.basis, source.fingerprint, list(source.wiring.labels)
    if isinstance(source, LayerStudy) or (isinstance(source, ConceptStudy) and not source.overlap):
        axes = source.axes if isinstance(source, LayerStudy) else source.layers[source.focus].axes
        return (
            axes.basis,
            axes.fingerprint,
            [context_label(axes, j) for j in range(len(axes.top))],
        )
    basis = getattr(source, "basis", source)
    if not isinstance(basis, Basis):
        raise InputError(f"a {type(source).__name__} holds no basis")
    return basis, basis.fingerprint, None
