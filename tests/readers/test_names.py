"""Users' names for axes."""

import pandas as pd
import pytest

import varilens as vl
from varilens.readers.names import read_names
from varilens.report.parts import Table


def test_names(tmp_path):
    (tmp_path / "n.csv").write_text("Axis;Name;Basis\n3;youth;axes-1\n4;;axes-1")
    assert read_names(tmp_path / "n.csv") == {("axes-1", 3): "youth"}
    (tmp_path / "n.csv").write_text("axis,name\n3,youth")
    with pytest.raises(vl.InputError, match="needs the columns"):
        read_names(tmp_path / "n.csv")


def test_names_survive_our_guard_against_formulas(tmp_path):
    names = ["-ed verbs", "=signs", "+1", "@handles", "'tis", "NA"]
    rows = [["axes-1", axis, name] for axis, name in enumerate(names)]
    Table(["basis", "axis", "name"], rows).write_csv(tmp_path / "n.csv")
    assert b"'-ed verbs" in (tmp_path / "n.csv").read_bytes()
    assert list(read_names(tmp_path / "n.csv").values()) == names


def test_names_in_a_workbook(tmp_path):
    frame = pd.DataFrame({"basis": "axes-1", "axis": [0, 1, 2], "name": ["youth", None, 1990]})
    frame.to_excel(tmp_path / "n.xlsx")
    assert read_names(tmp_path / "n.xlsx") == {("axes-1", 0): "youth", ("axes-1", 2): "1990"}
