"""Kills, full disks, shared caches and damaged files."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass

import numpy as np
import pytest

import varilens as vl
from tests.support import python
from varilens.store import cache, records
from varilens.store.layout import Json, Map, Record, Tensor, by_stored_key, stored_as
from varilens.store.schemas import KINDS


@pytest.fixture
def saved(folders, tmp_path):
    return shutil.copytree(folders["table"], tmp_path / "out")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_nothing_is_replaced_unasked_and_the_users_files_stay(saved, tmp_path):
    study = vl.load(saved)
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(vl.InputError, match="earlier result"):
        study.save(saved)
    study.save(saved, overwrite=True)
    assert (saved / "notes.txt").read_text() == "mine"
    with pytest.raises(vl.InputError, match="not a varilens result"):
        study.save(tmp_path, overwrite=True)


@pytest.mark.parametrize("after", [0, 1, 3])
def test_a_kill_while_writing_leaves_the_earlier_result(saved, after):
    before = contents(saved)
    code = f"""if True:
        import os, varilens as vl
        turns = iter(range({after}))
        os.fsync = lambda _: next(turns, None) is None and os.kill(os.getpid(), 9)
        vl.load({str(saved)!r}).save({str(saved)!r}, overwrite=True)
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert contents(saved) == before
    for leftover in set(saved.parent.iterdir()) - {saved}:
        assert leftover.name.startswith(".")
        with pytest.raises(vl.InputError):
            vl.load(leftover)


def test_a_full_disk_leaves_the_earlier_result(saved):
    before = contents(saved)
    code = f"""
        import resource, varilens as vl
        study = vl.load({str(saved)!r})
        study.html()
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        try:
            study.save({str(saved)!r}, overwrite=True)
        except OSError as error:
            print(error)
    """
    assert "could not write" in python(code)
    assert contents(saved) == before
    assert list(saved.parent.iterdir()) == [saved]


def test_free_space_is_checked_first(gpt2, corpus, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(vl.InputError, match="is free"):
        vl.study_layer(gpt2, 1, corpus=corpus)


def test_two_runs_share_a_cache(gpt2_folder, corpus):
    code = f"""
        import varilens as vl
        study = vl.study_layer({str(gpt2_folder)!r}, 2, corpus={str(corpus)!r}, factors=4)
        print(study.axes.fingerprint)
    """
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(python, [code] * 2))) == 1
    assert len(cache.entries()) == 1


def test_damaged_mismatched_and_newer_files_say_so(saved, folders, monkeypatch):
    record = saved / "result.safetensors"
    study, whole = vl.load(saved), record.read_bytes()
    record.write_bytes(whole[:-1])
    with pytest.raises(vl.InputError, match="truncated"):
        vl.load(saved)
    shutil.copy(folders["layer"] / record.name, record)
    with pytest.raises(vl.InputError, match="a layer result, where a table"):
        vl.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT_VERSION", records.FORMAT_VERSION + 1)
        study.save(saved, overwrite=True)
    with pytest.raises(vl.InputError, match="newer than this release"):
        vl.load(saved)


def test_a_field_can_be_renamed_while_its_files_still_open(tmp_path, monkeypatch):
    def kind_for(cls, **renamed):
        record = Record(name=Json(), sizes=Map(int, Tensor()))
        stored_as(record, **renamed)(cls)
        monkeypatch.setitem(KINDS, "trial", record)

    before = make_dataclass("Before", ["name", "sizes"])
    kind_for(before)
    records.save_record(tmp_path / "file", "trial", before("x", {3: np.ones(2)}))
    after = make_dataclass("After", ["title", "sizes"])
    with pytest.raises(TypeError, match="differ in"):
        kind_for(after)
    kind_for(after, name="title")
    loaded = records.load_record(tmp_path / "file", "trial")
    assert (type(loaded), loaded.title, loaded.sizes[3].tolist()) == (after, "x", [1, 1])
    assert list(by_stored_key(loaded)) == ["name", "sizes"]
