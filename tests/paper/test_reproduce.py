"""The reproduction, on a tiny random model: what the paper proves must hold on any model."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import varilens as vl
from tests import tiny
from varilens.paper import experiment, reproduce, section6
from varilens.paper.experiment import Experiment
from varilens.paper.ledger import CLAIMS, ledger

ROWS = list(csv.DictReader(CLAIMS.read_text(encoding="utf-8").splitlines()))
WIDTH, TOKENS = 40, 2048
ROUNDING, WRONG = -9, -2  # errors are given as powers of ten


def write_model(folder):
    """Wide enough for 30 factors, with the paper's 12 layers and the word that it follows."""
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens([" youth"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny, "WIDTH", WIDTH)
        patch.setattr(tiny, "LAYERS", 12)
        patch.setattr(tiny, "tokenizer", lambda: tokenizer)
        config, tensors = tiny.gpt2()
        tensors["transformer.wte.weight"] += 0.3  # a strong general factor, as GPT-2 has
        return tiny.write(folder, config, tensors)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("paper") / "reproduction"


@pytest.fixture(scope="module")
def ours(out, corpus):
    """Each claim's measurement, by its key."""
    smaller = {"tokens": TOKENS, "factors": 14, "shuffles": 20}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VARILENS_CACHE", str(out.parent / "cache"))
        patch.setattr(reproduce, "MODEL", str(write_model(out.parent / "model")))
        # Saving each study takes longer than computing it. The cache has a test of its own.
        patch.setattr(Experiment, "table", lambda self, method, **more: self._study(method, more))
        patch.setattr(section6, "RECIPE", section6.RECIPE | smaller)
        result = vl.reproduce(out, corpus=corpus)
    return {row["key"]: entry.ours for row, entry in zip(ROWS, result.ledger, strict=True)}


def test_every_claim_gets_a_value_and_every_exhibit_a_file(ours, out):
    assert [key for key, value in ours.items() if not np.isfinite(value)] == []
    tables = {f"table{n}.csv" for n in (1, 2, 3, 5, 6, 7, 8, 9)}
    figures = {f"figure{n}.png" for n in (1, "2a", "2b", "2c", 4, "5a", "5b", 6, 7)}
    assert tables | figures | {"ledger.csv", "report.html"} <= {path.name for path in out.iterdir()}


def test_section_3_rotation_simplifies_the_table(ours):
    assert ours["width"] == WIDTH
    assert ours["top_share"] > ours["top_share_before"]
    # The eigenvalues of Q-mode's correlations sum to the number of tokens.
    assert ours["q_eigen_1"] / ours["q_share_1"] == pytest.approx(ours["tokens"], rel=1e-4)
    assert ours["bi_best"] <= ours["bi_worst"]
    assert ours["general_5"] < ours["general_mean"] < ours["general_95"]


def test_section_4_a_change_of_basis_needs_the_metric(ours):
    assert ours["metric_same"] == 3  # the same greedy text in all three bases
    assert ours["ones_naive_same"] == 1
    assert ours["structure_identity"] < ROUNDING
    assert ours["metric_condition"] == pytest.approx(2 * np.log10(ours["condition"]))
    assert ours["naive_error"] > WRONG
    assert ours["naive_agreement"] < 1


def test_section_5_a_conceptor_is_carried_or_refitted_with_the_metric(ours):
    for key in ("transport_error", "metric_fit_error", "orthogonal_error", "self_adjoint"):
        assert ours[key] < ROUNDING, key
    assert ours["boolean_error"] < -6  # the ridge of 1e-8 costs eight digits
    assert ours["ridge_ratio"] == pytest.approx(1)
    assert (ours["rank"], ours["neutral_rank"]) == (WIDTH, 15)  # of 96 and 16 centred rows
    for key in ("asymmetry", "naive_error_mean", "default_error_mean"):
        assert np.log10(ours[key]) > WRONG, key


def test_section_6_shares_of_an_arrow(ours):
    assert ours["corpus_tokens"] == TOKENS
    for layer in section6.LAYERS:
        assert 0 < ours[f"capture_{layer}"] < ours[f"wide_{layer}"] <= 1 + 1e-6
    # A random direction has k/d of its square in any k dimensions.
    assert ours["chance_60"] == pytest.approx(14 / WIDTH, abs=0.03)
    assert ours["first_eigen_share"] <= ours["best_eigen_share"] < ours["arrow_inside"] <= 1
    assert ours["best_axis_share"] < ours["arrow_inside"]


def test_verdicts():
    measured = {row["key"]: float(row["paper"]) for row in ROWS}
    assert len(measured) == len(ROWS)
    entries = ledger(measured | {"width": 769, "quota": 1}, [3, 4, 5, 6])
    assert [(e.claim, e.verdict) for e in entries if not e.within] == [
        ("Width", "differs"),
        ("Quota", "different data"),
    ]
    assert {entry.section[0] for entry in ledger(measured, [4])} == {"4"}


def test_a_second_run_reads_the_cache(gpt2_folder, monkeypatch):
    first = Experiment(gpt2_folder, 0, False).table("varimax")
    monkeypatch.setattr(experiment, "study_table", None)
    second = Experiment(gpt2_folder, 0, False).table("varimax")
    assert_array_equal(second.rotation.transform, first.rotation.transform)
    with pytest.raises(TypeError, match="not callable"):  # another seed is not in the cache
        Experiment(gpt2_folder, 1, False).table("varimax")
