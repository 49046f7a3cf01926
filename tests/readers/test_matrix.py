import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import varilens as vl
from varilens.readers.matrix import read_matrix

VALUES = np.array([[0.5, -0.25, 0.1], [0.125, 0.75, 0.2], [-1.5, 0.001, 0.3]])
ROWS, COLUMNS = ("Größe", "b, c", "d"), ("F1", "F2", "F3")
FRAME = pd.DataFrame(VALUES, ROWS, COLUMNS)
EXCEL = FRAME.to_csv(sep=";", decimal=",", lineterminator="\r\n")


def read(tmp_path, contents, **options):
    path = tmp_path / "loadings.csv"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return read_matrix(path, **options)


@pytest.mark.parametrize(
    "contents",
    [
        FRAME.to_csv(),
        FRAME.to_csv(quoting=2),  # R's write.csv
        FRAME.to_csv(quoting=2, sep=" ", index_label=False),  # and write.table
        FRAME.to_csv(sep="\t", index_label="item").encode("utf-16"),
        FRAME.to_csv(sep="|").replace("-", "−"),
        EXCEL.encode("utf-8-sig"),
        "sep=;\n" + EXCEL,
        FRAME.to_csv().replace("F3\n", "F3\n-,-,-,-\n"),
        "Table 2;;;\n;;;\n" + EXCEL.replace("\r\n", ";;\n\n") + ";;;\n",
        "Loadings, wave 2, 2024\n\n" + FRAME.to_csv(),
    ],
)
def test_named_matrices(tmp_path, contents):
    found = read(tmp_path, contents)
    assert_array_equal(found, VALUES)
    assert (found.index, found.columns) == (ROWS, COLUMNS)


@pytest.mark.parametrize(
    "contents",
    [
        pd.DataFrame(VALUES).to_csv(),
        pd.DataFrame(VALUES).to_csv(index=False),
        pd.DataFrame(VALUES).to_csv(index=False, header=False),
        pd.DataFrame(VALUES).to_csv(index=False, header=False, sep=";", decimal=","),
        pd.DataFrame(VALUES, [1, 2, 3], COLUMNS).to_csv(index_label="item"),
        pd.DataFrame(VALUES).to_string(),
        "# a comment, 1, 2\n  .5  -.25 .1\n.125\t.75 .2\n-1.5 1e-3 .3",
    ],
)
def test_numbered_and_bare_matrices(tmp_path, contents):
    assert_array_equal(read(tmp_path, contents), VALUES)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        ("a,b\nc,d", "no rows of numbers"),
        ("0.1,0.2\n0.3\n0.4,0.5", "line 2, value 2: the value is missing"),
        ("0.1,O.2\n0.3,0.4\n0.5,0.6", "line 1, value 2"),
        ("0.1,0.2\nO.3,0.4\n0.5,0.6", "line 2, value 1"),
        ("x,a,b\nr,NA,NA\ns,0.3,0.4", "line 2, value 1"),
        ("0.1;0,2\n0.3;0.4", "decimal point"),
        ("1,234;12\n2,500;7", "thousands"),
        ("0,1\n0.3,0.4\n0.5,0.6", "--header"),
        ("x,a,b\n17,0.1,0.2\n4,0.3,0.4\n9,0.5,0.6", "--row-names"),
        ("x,a,b\n1.1,0.1,0.2\n1.2,0.3,0.4\n2.1,0.5,0.6", "--row-names"),
        ("x,a,b\nr,0.1,\ns,0.3,0.4\nt,0.5,0.6", "line 2, value 2: the value is missing"),
        ("x,a,b\nr,0.1,0.2\ns,0.3,0.4,0.9\nt,0.5,0.6", "line 3 has more cells"),
        ("x,a,b\nr,0.1,0.2*\ns,0.3,0.4*\nt,0.5,0.6", "is not a number"),
        ("   F1  F2\nr 0.8\ns     0.7\nt 0.6", "values are missing"),
        ("   F1  F2\nr 0.8 0.2\ns 0.3 0.7\nt", "values are missing"),
        ("   F1  F2\nr 0.8 0.2\ns 0.3 0.7\n   F1  F2\nr 0.1 0.2\ns 0.3 0.4", "one table"),
    ],
)
def test_doubt_is_an_error(tmp_path, contents, message):
    with pytest.raises(vl.InputError, match=message):
        read(tmp_path, contents)


def test_options_settle_doubt(tmp_path):
    assert [len(read(tmp_path, "0,1\n0.3,0.4", header=flag)) for flag in (True, False)] == [
        1,
        2,
    ]
    assert_array_equal(
        read(tmp_path, "NA,0\n0,\nNA,0", allow_missing=True),
        [[np.nan, 0], [0, np.nan], [np.nan, 0]],
    )


def test_utf_8_is_never_taken_for_another_encoding(tmp_path):
    assert read(tmp_path, "x,a,b\nr,0.5,−0.1\ns,0.2,0.3")[0, 1] == -0.1


def test_npy_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]], dtype=object))
    with pytest.raises(vl.InputError, match="plain numbers"):
        read_matrix(tmp_path / "a.npy")
