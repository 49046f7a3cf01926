"""Each block is rewritten once: it is tried, read and written, and then let go."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from varilens.core.progress import progress_bar
from varilens.models.internals import native_backend, with_blocks, with_ordinary_norm, write_model
from varilens.models.checkpoint import DraftCheckpoint
from varilens.models.loading import load_native
from varilens.models.model import Model
from varilens.models.native.weights import Block
from varilens.studies.rebase.findings import Check
from varilens.studies.rebase.verification import Behaviour, Comparison, Trial
from varilens.studies.rebase.wiring import Wiring, WiringReader


class Written(NamedTuple):
    """What was learned of a rewrite, before it was rounded to be saved."""

    metric: Comparison
    ordinary: Comparison
    wiring: Wiring
    obstacles: tuple[str, ...]


def write_rewritten(
    model: Model,
    original: Behaviour,
    labels: Sequence[str] | None,
    folder: Path,
    dtype: str,
    progress: bool,
) -> Written:
    """`model` rewrites its blocks on demand. The weights are left as drafts."""
    blocks = native_backend(model, "be rebased").weights.blocks
    metric, ordinary = Trial(original, model), Trial(original, with_ordinary_norm(model))
    wiring = WiringReader(model, labels)
    with progress_bar("rebasing", model.layers, progress) as bar:

        def examined(index: int) -> Block:
            block = blocks[index]
            for reader in (metric, ordinary, wiring):
                reader.add(block)
            bar.update()
            return block

        obstacles = write_model(with_blocks(model, examined), folder, dtype)
    return Written(metric.finish(), ordinary.finish(), wiring.finish(), obstacles)


def checks_of(
    written: Written, original: Behaviour, folder: Path, dtype: str, progress: bool
) -> tuple[Check, ...]:
    """A text that leaves the original's takes a pass a token, so the saved weights write it."""
    saved = load_native(DraftCheckpoint(folder), "float64", on_demand=True)
    return (
        original.check("Metric norm", saved, written.metric, progress),
        original.check("Ordinary norm", with_ordinary_norm(saved), written.ordinary, progress),
        original.check(f"Saved as {dtype}", saved, None, progress),
    )
