"""The paper's claims beside our measurements. Nothing else reads the paper's values."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

CLAIMS = Path(__file__).parents[1] / "data" / "paper_claims.csv"
Verdict = Literal["reproduced", "differs", "different data"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True)
class Entry:
    """One of the paper's claims beside our measurement.

    Attributes:
        section: Where the paper makes it.
        claim: What was measured.
        paper: The paper's value.
        ours: Our value.
        tolerance: How far apart they may be.
        within: Whether they are that close.
        verdict: "reproduced" or "differs"; or "different data", whether or not it is `within`,
            if the paper's own data is unpublished.
        note: What is known of why they differ, if they do.
    """

    section: str
    claim: str
    paper: float
    ours: float
    tolerance: float
    within: bool
    verdict: Verdict
    note: str


def ledger(measured: dict[str, Any], sections: list[int]) -> list[Entry]:
    entries = []
    for row in csv.DictReader(CLAIMS.read_text(encoding="utf-8").splitlines()):
        if int(row["section"][0]) in sections:
            paper, ours, tolerance = (
                float(x) for x in (row["paper"], measured[row["key"]], row["tolerance"])
            )
            within = abs(ours - paper) <= tolerance * (1 + 1e-9)
            verdict: Verdict = "reproduced" if within else "differs"
            if row["same_data"] != "yes":
                verdict = "different data"
            note = "" if within else row["note"]
            entries.append(
                Entry(row["section"], row["claim"], paper, ours, tolerance, within, verdict, note)
            )
    return entries
