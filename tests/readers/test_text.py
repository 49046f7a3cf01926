"""Corpora and word vectors."""

import json
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import varilens as vl
from varilens.readers.corpus import sample_windows, unwrapped
from varilens.readers.vectors import read_vectors


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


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


@pytest.mark.parametrize("head", ["", "3 2\n"])
def test_word_vectors(file, head):
    table = read_vectors(file("v.txt", head + 'the 1 2 \n\n" 3 4\r\n. . . 5 6\n'), None)
    assert table.tokens == ("the", '"', ". . .")
    assert_array_equal(table.values, [[1, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [("a 1 2\nb 3", "line 2"), ("a 1 2\nb 3.5 4 5", "line 2"), ("3 2\na 1 2", "cut off")],
)
def test_bad_word_vectors(file, text, message):
    with pytest.raises(vl.InputError, match=message):
        read_vectors(file("v.txt", text), None)


def test_an_array_needs_a_vocabulary_of_its_length(file, tmp_path):
    np.save(tmp_path / "v.npy", np.eye(2))
    assert read_vectors(tmp_path / "v.npy", file("v.json", '{"b": 1, "a": 0}')).tokens == ("a", "b")
    with pytest.raises(vl.InputError, match="2 rows and the vocabulary 3"):
        read_vectors(tmp_path / "v.npy", file("v.txt", "a\nb\nc\n"))
