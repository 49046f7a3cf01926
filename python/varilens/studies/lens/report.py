"""The report on a lens."""

import numpy as np

from varilens.report.parts import Names, Report, Table
from varilens.studies.lens.findings import LensFindings


def report(found: LensFindings, names: Names, source: str) -> Report:
    rows = [
        [number, int(layer.noise.sum()), float(np.median(layer.kurtosis)), layer.null_kurtosis]
        for number, layer in found.layers.items()
    ]
    table = Table(["Layer", "Noise axes", "Median kurtosis", "Null"], rows)
    findings = [f"Axes for {len(rows)} layers, over {found.corpus}."]
    return Report(f"The lens of {source}", findings, {"layers": rows}, table.text(), [])
