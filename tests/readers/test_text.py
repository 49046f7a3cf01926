"""Decoding text files."""

import pytest

import varilens as vl
from varilens.readers.text import read_text

TEXT = "Un rêve à 5 €."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_unicode_is_read_whatever_encoding_is_named(tmp_path, encoding, named):
    (tmp_path / "a.txt").write_text(TEXT, encoding=encoding)
    with vl.using_encoding(named):
        assert read_text(tmp_path / "a.txt") == TEXT


@pytest.mark.parametrize("encoding", ["cp1252", "iso8859-15", "utf-16-le"])
def test_any_other_encoding_must_be_named(tmp_path, encoding):
    (tmp_path / "a.txt").write_text(TEXT, encoding=encoding)
    with vl.using_encoding(encoding):
        assert read_text(tmp_path / "a.txt") == TEXT
    with pytest.raises(vl.InputError, match=r"--encoding.*using_encoding"):
        read_text(tmp_path / "a.txt")


def test_a_damaged_file_is_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes("rêve".encode("utf-8-sig")[:-3])
    with vl.using_encoding("cp1252"), pytest.raises(vl.InputError, match="damaged"):
        read_text(tmp_path / "a.txt")
