"""Examples, corpora and names."""

import json
from collections import Counter

import numpy as np
import pytest

import varilens as vl
from tests.support import shared
from varilens.readers.corpus import sample_windows, unwrapped
from varilens.readers.examples import read_examples
from varilens.readers.names import read_names

WANTED = [('A "fine", film.', "yes"), ("Good.", "yes"), ("Dull.", "no"), ("Bad.", "no")]


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'text,label\n"A ""fine"", film.",yes\nGood.,yes\nDull.,no\nBad.,no'),
        (
            "a.csv",
            '\ufeffMy data;\n;\nLabel ; TEXT\nyes;"A ""fine"", film."'
            "\n\nYes;Good.\r\nno;Dull.\nNO;Bad.\n;",
        ),
        ("a.txt", 'A "fine", film.  \tyes\nGood.\tyes\nDull.\tno\nBad.\tno\n'),
        ("a.jsonl", "\n".join(json.dumps({"Text": t, "label": label}) for t, label in WANTED)),
    ],
)
def test_examples(file, name, text):
    assert [row[:2] for row in read_examples(file(name, text)).rows] == WANTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label\na b,x\nc d,x", "one class"),
        ("text,label\na b,x\nc d,x\ne f,y", "line 4, is the only example"),
        ("text,label\na b,x\na b,x\ne f,y\ng h,y", "all identical"),
        ("text,label\na, b,x", "line 2, has 3 cells"),
        ("text,label\na b,", "line 2, has no label"),
        ('text,label\n"a b,x\nc d,x\n"e f",x\ng,y', "never closed"),
        ("words,kind\na b,x", "no header"),
    ],
)
def test_bad_examples(file, text, message):
    with pytest.raises(vl.InputError, match=message):
        read_examples(file("a.csv", text))


def test_an_overlong_example_is_named(gpt2, file):
    path = file("a.csv", f"text,label\na b,x\n{'word ' * 70},x\ne f,y\ng h,y")
    with pytest.raises(vl.InputError, match=r"line 3, has \d+ tokens, and the model's limit is 64"):
        vl.steer(gpt2, examples=path, layer=1)


@pytest.mark.parametrize(
    ("pattern", "counts", "pairs"),
    [
        ("uci_sentiment/imdb_labelled.txt", {"0": 500, "1": 500}, 0),
        ("paired_reviews/dev_paired.tsv", {"Positive": 245, "Negative": 245}, 245),
        ("subjectivity/*.txt", {"objective": 1000, "subjective": 1000}, 0),
    ],
)
def test_published_data_is_read_as_it_is(pattern, counts, pairs):
    rows = read_examples(sorted(shared("text").glob(pattern))).rows
    assert Counter(row.label for row in rows) == counts
    assert len({row.pair for row in rows} - {""}) == pairs


def test_only_hard_wrapping_is_undone():
    assert (
        unwrapped("It was a\n  dark night\nout.\n\n\nThe end.")
        == "It was a dark night out.\n\nThe end."
    )
    assert unwrapped("One line.\nAnother.\nA third.") == "One line.\nAnother.\nA third."


def test_documents_get_equal_shares_along_their_length(file, tmp_path):
    def encode(text):
        return [int(word) for word in text.split()]

    file("long.txt", " ".join(map(str, range(100_000, 190_000))))
    file(
        "more.jsonl",
        "\n".join(
            json.dumps({"text": " ".join(map(str, range(n, n + size)))})
            for n, size in [(200_000, 5000), (300_000, 7)]
        ),
    )
    windows = sample_windows(tmp_path, encode, 407, 10)
    assert Counter(ids[0] // 100_000 for ids in windows) == {1: 20, 2: 20, 3: 1}
    assert all((np.diff(ids) == 1).all() for ids in windows)
    assert np.ptp([ids[0] for ids in windows[:20]]) > 80_000


def test_names(file):
    assert read_names(file("n.csv", "Axis;Name;Basis\n3;youth;axes-1\n4;;axes-1")) == {
        ("axes-1", 3): "youth"
    }
    with pytest.raises(vl.InputError, match="needs the columns"):
        read_names(file("n.csv", "axis,name\n3,youth"))
