"""What every command's result can do."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from varilens import __version__
from varilens.core.errors import warn
from varilens.core.paths import PathLike
from varilens.readers.names import read_names
from varilens.report.parts import Names, Report, plain
from varilens.store.atomic import new_file
from varilens.store.folders import new_folder
from varilens.store.records import save_record

RECORD = "result.safetensors"
PAGE = "report.html"
NAMES = "names.csv"


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A command's findings. `provenance` holds the source, options, seed and package version."""

    provenance: dict[str, Any]

    _kind: ClassVar[str]
    _reporter: ClassVar[Callable[..., Report]]

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return plain(self._report().summary | {"provenance": self.provenance})

    def html(self, names: PathLike | None = None) -> str:
        """The report's page. `names` is a file of your own names for axes."""
        from varilens.report.page import render

        return render(self._report(self._names(names)), self.provenance)

    def save(
        self, folder: PathLike, *, names: PathLike | None = None, overwrite: bool = False
    ) -> None:
        """Write the folder that `load` and other commands read."""
        with new_folder(folder, self._kind, self.summary, overwrite) as partial:
            self._write(partial, names or names_beside(folder))

    def _write(self, folder: Path, names: PathLike | None) -> None:
        from varilens.report.page import render

        save_record(folder / RECORD, self._kind, self)
        report = self._report(self._names(names))
        for name, table in report.tables.items():
            table.write_csv(folder / f"{name}.csv")
        (folder / PAGE).write_text(render(report, self.provenance), encoding="utf-8")

    def _report(self, names: Names | None = None) -> Report:
        return type(self)._reporter(self, names or {}, self.provenance["source"])

    def _fingerprints(self) -> set[str]:
        return set()

    def _names(self, source: PathLike | None) -> Names:
        names = {} if source is None else read_names(source)
        if names and not self._fingerprints() & {mark for mark, _ in names}:
            warn(f"the names in {source} belong to other axes, and were not used")
        return names

    def __str__(self) -> str:
        return self._report().terminal

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._report().findings[0]}>"

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width:100%;height:800px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html())}"></iframe>'


def provenance(source: Any, revision: str | None = None, **options: Any) -> dict[str, Any]:
    kept = {key: _recorded(value) for key, value in options.items()}
    return {"source": str(source), "revision": revision, **kept, "version": __version__}


def _recorded(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return list(map(_recorded, value))
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return value if isinstance(value, int | float | None) else str(value)[:200]


def names_beside(folder: Any) -> Path | None:
    """The names file that a user has put in a result's folder, if any."""
    is_path = isinstance(folder, str | Path)
    return Path(folder, NAMES) if is_path and Path(folder, NAMES).is_file() else None


def rewrite_page(study: Study, folder: PathLike, names: PathLike | None) -> Path:
    page = study.html(names or names_beside(folder))
    with new_file(Path(folder, PAGE)) as partial:
        partial.write_text(page, encoding="utf-8")
    return Path(folder, PAGE)
