"""The axes that a user points to: a lens, a layer or a table, or the folder of one."""

import os
from pathlib import Path

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.names import read_names
from varilens.report.parts import Names
from varilens.studies.common.axes import AxesStudy, LabelledAxes
from varilens.studies.common.study import NAMES, load_study
from varilens.studies.layer.study import LayerStudy
from varilens.studies.lens.study import LensStudy
from varilens.studies.table.study import TableStudy

AxesSource = AxesStudy | PathLike


def open_axes(source: AxesSource) -> tuple[AxesStudy, Names]:
    """The study, and from a folder the names in its axes.csv and its names.csv."""
    names: dict[tuple[str, int], str] = {}
    study = source
    if isinstance(source, str | os.PathLike):
        study = load_study(source, [LensStudy, LayerStudy, TableStudy])
    if not isinstance(study, AxesStudy):
        given = source if isinstance(source, str | os.PathLike) else f"a {type(source).__name__}"
        raise InputError(f"{given} holds no axes; give a result of lens, layer or table")
    if isinstance(source, str | os.PathLike):
        for path in filter(Path.is_file, (Path(source, "axes.csv"), Path(source, NAMES))):
            names |= read_names(path)
    return study, names


def named_labels(axes: LabelledAxes, names: Names) -> list[str]:
    """The user's name for each axis, or else its label."""
    return [names.get((axes.fingerprint, n), label) for n, label in enumerate(axes.labels)]
