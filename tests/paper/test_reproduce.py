"""The whole reproduction takes minutes, so it is in bench/; here are its ledger and its steps."""

import csv

import varilens as vl
from varilens.paper.ledger import CLAIMS, ledger
from varilens.paper.steps import Steps


def test_verdicts():
    claims = list(csv.DictReader(CLAIMS.read_text(encoding="utf-8").splitlines()))
    measured = {row["key"]: float(row["paper"]) for row in claims}
    assert len(measured) == len(claims)
    entries = ledger(measured | {"width": 769, "quota": 1}, [3, 4, 5, 6])
    assert [(e.claim, e.verdict) for e in entries if not e.within] == [
        ("Width", "differs"),
        ("Quota", "different data"),
    ]
    assert {entry.section[0] for entry in ledger(measured, [4])} == {"4"}


def test_steps_resume_from_the_cache(gpt2_folder, monkeypatch):
    first = Steps(gpt2_folder, 0, False).table("promax")
    monkeypatch.setattr(vl, "study_table", None)
    assert Steps(gpt2_folder, 0, False).table("promax").fingerprint == first.fingerprint
