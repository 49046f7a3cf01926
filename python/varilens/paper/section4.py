"""Section 4: a change of basis leaves the model unchanged."""

import numpy as np

from varilens.core.basis import Basis
from varilens.models.loading import load_model
from varilens.models.model import Model
from varilens.paper.experiment import Experiment
from varilens.report.parts import Table
from varilens.studies.rebase.study import DEFAULT_PROMPTS
from varilens.studies.rebase.verification import Behaviour


def run(experiment: Experiment) -> None:
    model = load_model(experiment.model)
    bases = {
        "random, fixing ones": Basis.random(model.width, keep_ones=True, seed=experiment.seed),
        "varimax": experiment.table("varimax").basis,
        "promax": experiment.table("promax").basis,
    }
    original = Behaviour(model, DEFAULT_PROMPTS)
    ordinary, metric = (
        [original.check(name, model.in_basis(basis, naive=naive)) for name, basis in bases.items()]
        for naive in (True, False)
    )
    promax = bases["promax"]
    experiment.measured |= {
        "condition": promax.condition,
        "metric_condition": np.log10(np.linalg.cond(promax.phi)),
        "structure_identity": np.log10(
            _structure_error(model.in_basis(promax, final_gain_apart=True))
        ),
        "naive_agreement": max(check.agreement for check in ordinary[1:]),
        "naive_error": np.log10(min(check.logit_error for check in ordinary[1:])),
        "ones_naive_same": ordinary[0].same_continuations,
        "metric_same": sum(check.same_continuations for check in metric),
    }
    rows = [
        [one.name, norm, f"{one.logit_error:.1e}", f"{one.agreement:.0%}", one.same_continuations]
        for pair in zip(ordinary, metric, strict=True)
        for norm, one in zip(("ordinary", "metric"), pair, strict=True)
    ]
    columns = ["Basis", "Norm", "Largest logit error", "Same top token", "Same greedy text"]
    experiment.show("Table 5. Verification", table=Table(columns, rows))


def _structure_error(model: Model) -> float:
    """The largest relative gap between the output table and the input table times Φ."""
    assert model.basis is not None
    errors = [
        np.abs(
            model.embeddings[first : first + 4096] @ model.basis.phi
            - model.unembeddings[first : first + 4096]
        ).max()
        for first in range(0, len(model.embeddings), 4096)
    ]
    return float(max(errors) / model.unembeddings.max())
