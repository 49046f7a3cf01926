"""Answers as survey tools, spreadsheets, R and SPSS save them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import varilens as vl
from tests.support import questionnaire
from varilens.core.notes import collecting_notes, notes
from varilens.readers.answers import Choices, read_answers, read_correlations

CLEAN = questionnaire(40, 6, 2).astype("Float64")
CLEAN.iloc[0, 1:] = CLEAN.iloc[5, -1] = CLEAN.iloc[9, 0] = None
CLEAN.iloc[3, 2] = 2.5
VALUES = CLEAN.to_numpy(float, na_value=np.nan)
NAMED = CLEAN.set_axis([f"p{n}" for n in range(40)])


def text(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False, "float_format": "%g"} | options)


def read(data, reader=read_answers, **choices):
    with collecting_notes():
        found = reader(data, Choices(**dict.fromkeys(Choices.__annotations__) | choices))
        return found, " ".join(notes() + found.cautions)


@pytest.fixture
def saved(tmp_path):
    def save(contents, encoding="utf-8"):
        (tmp_path / "a.csv").write_text(contents, encoding=encoding, newline="")
        return tmp_path / "a.csv"

    return save


def qualtrics():
    frame = CLEAN.assign(comment=['Fine, but "long"\n1, 2, 3', *[""] * 39])
    for name, value in [("Duration (in seconds)", np.arange(40) % 7 + 60), ("StartDate", "1/2/26")]:
        frame.insert(0, name, value)
    frame.insert(2, "ResponseId", [f"R_{n}" for n in range(40)])
    head, body = text(frame).split("\n", 1)
    wording = ",".join(f'"How much, from 1 to 5, is {name}?"' for name in frame)
    imports = ",".join(f'"{{""ImportId"":""{name}""}}"' for name in frame)
    return "\n".join([head, wording, imports, body])


FILES = {
    "plain": (text(), "40 rows × 6 items"),
    "semicolons": (text(sep=";", decimal=",", lineterminator="\r\n"), ""),
    "quoted decimal commas": (text(decimal=",", quoting=1), ""),
    "tabs": (text(sep="\t", na_rep="."), ""),
    "spaces after commas": (text(CLEAN.assign(why=["", "too long"] * 20)).replace(",", ", "), ""),
    "full-width digits": (text().replace(",3", ",３"), ""),
    "padded": (text(na_rep="n/a").replace(",", " , "), ""),
    "title": ("Wave 2, 2026\n\n,,,\n" + text(), "line 1, above"),
    "groups": ("Warmth,,,Calm,,\n" + text(), "line 1, above"),
    "empty rows": (text().replace("\n", "\n,,,,,\n\n", 9) + ",,,,,", ""),
    "empty columns": (text().replace("\n", ",,\n"), ""),
    "pandas": (text(index=True), "identifiers: column 1"),
    "R": (text(NAMED, index=True, sep=" ", na_rep="NA", index_label=False, quoting=2), "column 1"),
    "qualtrics": (qualtrics(), "Duration (in seconds); identifiers: ResponseId; text: comment"),
    "unnamed counter": (text(CLEAN.assign(k=range(101, 141))), "identifiers: k"),
    "constant": (text(CLEAN.assign(wave=2, spare=None)), "constant: wave; empty: spare"),
    "summaries": (
        text(NAMED, index=True) + "Mean,3,3,3,3,3,3\nSD,1,1,1,1,1,1\nCollected in May\n",
        "lines 42, 43, 44, below",
    ),
    "comments that end in a newline": (text(CLEAN.assign(why="Fine.\n")), "text: why"),
    "comments with empty lines": (text(CLEAN.assign(why='a\n\n,,\n"b"\n')), "text: why"),
    "trimmed rows": (text().replace(",\n", "\n"), "2 short rows"),
}


@pytest.mark.parametrize(("contents", "said"), FILES.values(), ids=list(FILES))
def test_a_saved_file_reads_as_the_clean_one(saved, contents, said):
    answers, notes = read(saved(contents))
    assert answers.items == tuple(CLEAN)
    assert_array_equal(answers.values, VALUES)
    assert said in notes
    assert not answers.cautions


def test_other_containers(tmp_path, saved):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Our survey": []}).to_excel(book, index=False)
        NAMED.to_excel(book, startrow=2, startcol=1, index_label="Participant")
    coded = pd.DataFrame(VALUES, columns=CLEAN.columns).fillna(99)
    declared = {name: [99.0] for name in CLEAN}
    pyreadstat.write_sav(coded, str(tmp_path / "a.sav"), missing_ranges=declared)
    words = pd.Categorical(CLEAN.q1.map(dict(enumerate("vwxyz", 1))), list("vwxyz"), ordered=True)
    pyreadstat.write_dta(pd.DataFrame(VALUES, columns=CLEAN.columns), str(tmp_path / "a.dta"))
    files = [tmp_path / name for name in ("a.xlsx", "a.sav", "a.dta")]
    sources = [*files, saved(text(), "utf-16"), NAMED, VALUES]
    for source in [*sources, CLEAN.assign(q1=words, when=pd.Timestamp(0))]:
        assert_array_equal(read(source)[0].values, VALUES)
    assert read(sources[0])[0].respondents == read(NAMED)[0].respondents == tuple(NAMED.index)


def test_a_word_far_down_a_long_file_is_found(saved):
    path = saved("a,b,c\n" + "1,2,3\n2,3,1\n" * 150_000 + "3,refused,2\n")
    values = read(path, missing_codes=["refused"])[0].values
    assert_array_equal(values[[0, 1, -2, -1], 1], [2, 3, 3, np.nan])


def test_a_file_without_names(saved):
    answers, _ = read(saved(text(header=False)))
    assert answers.items[:2] == ("V1", "V2")
    assert_array_equal(answers.values, VALUES)
    numbered = text(header=list("123456"))
    assert_array_equal(read(saved(numbered))[0].values, VALUES)
    with pytest.raises(vl.InputError, match="could be a header or answers"):
        read(saved(text(header=list("012345"))))
    assert_array_equal(read(saved(text(header=list("012345"))), header=True)[0].values, VALUES)


@pytest.mark.parametrize(("code", "given"), [("-99", -99), ("9", "9.0"), ("Refused", "refused")])
def test_missing_codes(saved, code, given):
    path = saved(text(na_rep=code))
    answers, notes = read(path, missing_codes=[given])
    assert_array_equal(answers.values, VALUES)
    assert "7 answers coded as missing" in notes
    if code == "Refused":
        with pytest.raises(vl.InputError, match="q1 holds numbers, but also 'Refused' in row 10"):
            read(path)
    else:
        assert f"give --missing-codes={code}" in read(path)[1]


def test_columns_are_chosen_and_odd_ones_pointed_out():
    frame = CLEAN.assign(age=np.arange(40) % 17 + 20, gender=np.arange(40) % 2 + 1)
    assert "but not age (20 to 36), gender (1 to 2)" in read(frame)[1]
    assert read(frame, exclude=["AGE:gender"])[0].items == tuple(CLEAN)
    assert read(frame, columns=["q5:q6", 1])[0].items == ("q5", "q6", "q1")


@pytest.mark.parametrize(
    ("contents", "choices", "message"),
    [
        ("a,b,c\nAgree,Agree,No\nNo,Agree,No\n", {}, "numeric values"),
        (text(sep=" "), {}, "write NA"),
        (text() + "1,2,3,4,5,1,2\n", {}, "line 42, has more cells"),
        (text() + '1,2,3,"4,5,1\n', {}, "line 42, .* never closed"),
        (text(CLEAN.assign(q2="1,250")), {}, "decimals or thousands"),
        (text(CLEAN.assign(q2=np.inf)), {}, "infinite"),
        (text().replace("q2", "q1"), {}, "several columns called q1"),
        (text(), {"columns": ["q1", "q9"]}, "no one column is 'q9'"),
        (text(CLEAN.assign(q2="no")), {"columns": ["q1:q6"]}, "q2 holds text"),
        ("a,b,c\n", {}, "no numbers"),
        (text(CLEAN.iloc[:, :2]), {}, "at least 3"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_named(saved, contents, choices, message):
    with pytest.raises(vl.InputError, match=message):
        read(saved(contents), **choices)


MATRIX = CLEAN.corr().round(3)
LOWER = MATRIX.where(np.tri(6, dtype=bool))


@pytest.mark.parametrize(
    "contents",
    [
        text(MATRIX),
        text(MATRIX, index=True),
        "Table 1\n" + text(LOWER, index=True, sep=";", decimal=","),
        text(LOWER.T, index=True),
        text(LOWER.mask(np.eye(6, dtype=bool), "—"), index=True),
        LOWER.to_string(na_rep=""),
        text(MATRIX, index=True, header=False),
    ],
    ids=range(7),
)
def test_a_correlation_matrix_whole_or_as_a_triangle(saved, contents):
    found, _ = read(saved(contents), read_correlations)
    assert found.items == tuple(CLEAN)
    assert_allclose(found.values, MATRIX)
    with pytest.raises(vl.InputError, match=r"--observations|write NA"):
        read(saved(contents))


def test_a_mistyped_correlation_is_named():
    wrong = MATRIX.copy()
    wrong.iloc[0, 1] = 0.9
    with pytest.raises(vl.InputError, match="q1 and q2 differs from its mirror image"):
        read(wrong, read_correlations)


def test_respondents_are_not_taken_for_titles_or_summaries(saved):
    head, *rows = text(NAMED, index=True).replace("\np", "\nAnn P").splitlines()
    first, top = "kim@example.org,,,,,,", ",".join(map(str, np.nanmax(VALUES, axis=0)))
    for last in ["Max,1,2,3,2,1,4", "SD,4,4,2,5,3,1", "Jo Lee,,,,,,"]:
        found, said = read(saved("\n".join([head, first, *rows, last])))
        assert found.respondents[::41] == ("kim@example.org", last.split(",")[0])
        assert "without" not in said
    found, said = read(saved("\n".join(["Kim's study", head, *rows, f"Max,{top}"])))
    assert len(found.values) == 40
    assert "line 43, below" in said and "Kim" not in said and "Max" not in said
