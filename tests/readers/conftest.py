import pytest


@pytest.fixture
def saved(tmp_path):
    def save(contents, encoding="utf-8"):
        (tmp_path / "a.csv").write_text(contents, encoding=encoding, newline="")
        return tmp_path / "a.csv"

    return save
