"""What the sections share: the model's name, their output, and results kept between runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from varilens.core.errors import InputError
from varilens.core.version import __version__
from varilens.models.loading import load_model
from varilens.report.parts import Section
from varilens.rotation.methods import MethodName
from varilens.store import cache
from varilens.studies.common.loading import load
from varilens.studies.table.study import study_table

MODEL = "openai-community/gpt2"


@dataclass(frozen=True)
class Outcome:
    """A section's measurements, by the ledger's keys, and its tables and figures, by file name."""

    measured: dict[str, Any]
    exhibits: dict[str, Section]


@dataclass
class Steps:
    """The costly studies. Each is cached when it ends, so an interrupted run goes on from there."""

    model: str
    seed: int
    progress: bool
    _identity: list[Any] = field(default_factory=list)

    def table(self, method: MethodName, **options: Any) -> Any:
        def compute() -> Any:
            # Promax's first stage is varimax. Start it from the cached varimax solution, with a
            # tolerance so loose that this stage stops at once.
            reuse = method == "promax" and not options
            start = {"start": self.table("varimax"), "tol": 1.0} if reuse else {}
            return study_table(
                self.model, method, seed=self.seed, progress=self.progress, **start, **options
            )

        return self._cached([method, options], compute)

    def _cached(self, what: list[Any], compute: Callable[[], Any]) -> Any:
        if not self._identity:
            self._identity = [__version__, load_model(self.model, "float32").fingerprint]
        key = cache.key_of("paper", self._identity, self.seed, what)
        with cache.open_entry(key, f"reproduction: {what[0]} {what[1] or ''}") as folder:
            try:
                return load(folder / "study")
            except InputError:
                study = compute()
            cache.make_room(folder, 2 * study.rotation.loadings.nbytes)
            study.save(folder / "study", overwrite=True)
            return study
