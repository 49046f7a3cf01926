"""Users' names for axes. Each row carries its axes' fingerprint, so it cannot land elsewhere."""

from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.readers.text import find_header, plain_cell, read_text, split_cells

_COLUMNS = {"basis": ("basis", "fingerprint"), "axis": ("axis",), "name": ("name",)}


def read_names(source: PathLike) -> dict[tuple[str, int], str]:
    """A map from (fingerprint, axis) to name. Rows with no name are passed over."""
    lines = read_text(source).split("\n")
    header = find_header(lines, _COLUMNS, required=3)
    if header is None:
        raise InputError(f"{source} needs the columns basis, axis and name, as in axes.csv")
    index, separator, places, width = header
    names: dict[tuple[str, int], str] = {}
    for number, cells in split_cells([""] * (index + 1) + lines[index + 1 :], separator):
        where = f"{source}, line {number},"
        if len(cells) > width:
            raise InputError(f"{where} has more cells than the header; put quotes around the name")
        basis, axis, name = ((cells + [""] * width)[places[role]] for role in _COLUMNS)
        axis = plain_cell(axis)
        if not name:
            continue
        if not (axis.isdecimal() and basis.lower().startswith("axes-")):
            raise InputError(f"{where} needs a basis and an axis number, copied from axes.csv")
        if names.setdefault((basis.lower(), int(axis)), name) != name:
            raise InputError(f"{where} gives axis {axis} a second name")
    return names
