
import json
from collections import Counter

import numpy as np
import pytest

import varilens as vl
from varilens.readers.corpus import sample_windows, unwrapped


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


