"""The recipe for a study in docs/architecture.md."""

from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_array_equal

import varilens as vl
from varilens.report.parts import Report, Section, Table
from varilens.store import schemas
from varilens.store.layout import Record, stored_as
from varilens.studies import loading
from varilens.studies.common.provenance import provenance
from varilens.studies.common.study import Study

NORM_STUDY = Record(norms=schemas.TENSOR, provenance=schemas.JSON)


@dataclass(frozen=True, eq=False, repr=False)
class NormFindings:
    norms: np.ndarray


def report(found, source):
    table = Table(["Layer", "Norm"], list(enumerate(found.norms)))
    lead = f"The stream ends {found.norms[-1] / found.norms[0]:.1f} times as long as it began."
    sections = [Section("By layer", table=table)]
    return Report(source, [lead], {"norms": found.norms}, lead, sections, {"norms": table})


@stored_as(NORM_STUDY)
@dataclass(frozen=True, eq=False, repr=False)
class NormStudy(Study, NormFindings):
    _kind = "norms"

    def _report(self, names):
        return report(self, self.provenance["source"])


def test_a_new_study_saves_shows_and_loads(gpt2, tmp_path, monkeypatch):
    monkeypatch.setitem(schemas.KINDS, "norms", NORM_STUDY)
    monkeypatch.setattr(loading, "AnyStudy", loading.AnyStudy | NormStudy)
    rows = gpt2.residuals("The film was", range(gpt2.layers + 1))
    norms = np.array([np.linalg.norm(state.trained()) for state in rows.values()])
    NormStudy(norms, provenance(gpt2.name)).save(tmp_path / "out")
    assert_array_equal(vl.load(tmp_path / "out").norms, norms)
    assert "as long as it began" in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "out/norms.csv").is_file()
