"""The rules of one arrow or conceptor, in every basis and in PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from transformers import AutoModelForCausalLM

import varilens as vl
from bench.reference import conceptor as textbook
from varilens.readers.examples import read_examples
from varilens.steering.rules import RULES
from varilens.steering.steer import edits_of
from varilens.torch import steering

IDS = [5, 77, 300, 41, 9]


def steer_for(model, rule, layer=2, **options):
    rows = model.residuals(np.arange(1, 16) * 31, layer, "none")
    return vl.Steer(rule, rows[0] if rule == "add" else vl.Conceptor.fit(rows), 0.7, **options)


@pytest.mark.parametrize("negated", [False, True])
def test_the_rules_of_one_operand_are_their_formulas(rng, negated):
    fitted, h, t = vl.Conceptor.fit(rng.normal(size=(5, 8)) + 1), rng.normal(size=(3, 8)), 0.7
    conceptor = ~fitted if negated else fitted
    matrix, c = conceptor.matrix, conceptor.center
    along = np.outer(h @ c, c) / (c @ c)
    for rule, wanted in [
        ("add", h + t * c),
        ("amplify", h + t * (h - c) @ matrix),
        ("filter", (1 - t) * h + t * (c + (h - c) @ matrix)),
        ("ablate", h - t * along),
        ("clamp", h - along + t * c),
        ("interpolate", (1 - t) * h + t * h @ matrix),
        ("replace", t * h @ matrix),
    ]:
        steer = vl.Steer(rule, conceptor if RULES[rule].takes_one_class else c, t, layer=0)
        assert_allclose(edits_of([steer], None, None, 8, float)[0][0].apply(h), wanted, atol=1e-12)


@pytest.mark.parametrize("rule", ["add", "amplify", "filter", "interpolate", "replace"])
def test_a_rebased_model_is_steered_alike(model, oblique, rule):
    rebased, ours = model.in_basis(oblique), steer_for(model, rule)
    wanted = model.logits(IDS, steer=ours)
    assert np.abs(wanted - model.logits(IDS)).max() > 0.1
    assert_allclose(wanted[0], model.logits(IDS)[0], atol=1e-12)
    for steer in (ours, steer_for(rebased, rule)):
        assert_allclose(rebased.logits(IDS, steer=steer), wanted, atol=1e-9)
        assert rebased.generate(IDS, steer=steer) == model.generate(IDS, steer=ours)


def test_forgetting_the_basis_steers_differently(gpt2, oblique):
    rebased = gpt2.in_basis(oblique)
    rows = rebased.residuals(np.arange(1, 16) * 31, 2, "none")
    right, wrong = (
        rebased.logits(IDS, steer=vl.Steer("filter", vl.Conceptor.fit(x), layer=2))
        for x in (rows, rows.values)
    )
    assert np.abs(right - wrong).max() > 0.1


@pytest.mark.parametrize("rule", ["add", "amplify", "filter", "interpolate", "replace"])
@pytest.mark.parametrize("positions", ["all", "new"])
def test_the_pytorch_hook_agrees(model, rule, positions):
    peer = AutoModelForCausalLM.from_pretrained(model.name, dtype=torch.float64).requires_grad_(
        False
    )
    steers = [steer_for(model, rule, layer, positions=positions) for layer in (0, 2, 3)]
    padded = torch.tensor([[0, 0, *IDS]])
    logits = model.logits(IDS, steer=steers if positions == "all" else None)
    with steering(peer, steers):
        assert_allclose(peer(torch.tensor([IDS])).logits[0], logits, atol=1e-4)
        theirs = peer.generate(
            padded, attention_mask=padded > 0, max_new_tokens=8, do_sample=False, pad_token_id=0
        )
    assert [n for n in theirs[0, 7:].tolist() if n] == model.generate(IDS, 8, steer=steers)
    assert_allclose(peer(torch.tensor([IDS])).logits[0], model.logits(IDS), atol=1e-4)


def test_another_models_conceptor_is_refused(gpt2, llama_folder):
    with pytest.raises(vl.InputError, match="different models"):
        vl.load_model(llama_folder).generate(IDS, steer=steer_for(gpt2, "filter"))


def test_a_concept_steers_toward_a_label(gpt2):
    concept = vl.steer(gpt2, examples="sentiment", layer=2, strengths=[]).concept
    rows = {
        label: np.asarray(
            gpt2.residuals([r.text for r in read_examples("sentiment").rows if r.label == label], 2)
        )
        for label in concept.contrast
    }
    assert_allclose(
        concept.steer(toward="NEGATIVE").by[0], rows["negative"].mean(0) - rows["positive"].mean(0)
    )
    assert_allclose(concept.steer("filter").by.matrix, textbook.fit(rows["positive"]), atol=1e-10)
    assert_allclose(
        concept.steer("replace").by.matrix, textbook.fit(rows["positive"], center=False), atol=1e-10
    )
    with pytest.raises(vl.InputError, match="toward must be one of positive, negative, neutral"):
        concept.steer(toward="happy")
