"""The paper's claims beside our measurements. Nothing else reads the paper's values."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CLAIMS = Path(__file__).parents[1] / "data" / "paper_claims.csv"
VERDICTS = ("reproduced", "differs", "different data")


@dataclass(frozen=True)
class Entry:
    """A claim whose data we lack is "different data" whether or not it falls `within` tolerance."""

    section: str
    claim: str
    paper: float
    ours: float
    tolerance: float
    within: bool
    verdict: str
    note: str


def ledger(measured: dict[str, Any], sections: list[int]) -> list[Entry]:
    entries = []
    for row in csv.DictReader(CLAIMS.read_text(encoding="utf-8").splitlines()):
        if int(row["section"][0]) in sections:
            paper, ours, tolerance = (
                float(x) for x in (row["paper"], measured[row["key"]], row["tolerance"])
            )
            within = abs(ours - paper) <= tolerance * (1 + 1e-9)
            verdict = VERDICTS[not within] if row["same_data"] == "yes" else VERDICTS[2]
            note = "" if within else row["note"]
            entries.append(
                Entry(row["section"], row["claim"], paper, ours, tolerance, within, verdict, note)
            )
    return entries
