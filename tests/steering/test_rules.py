"""The rules for several classes, chosen positions, held arrows and random controls."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from transformers import AutoModelForCausalLM

import varilens as vl
from varilens.conceptor.classes import moments_of, pooled
from varilens.models.scoring import Passage, passage_states
from varilens.steering.controls import randomly_rotated
from varilens.steering.rules import RULES
from varilens.steering.steer import trained_map
from varilens.torch import steering

IDS = [5, 77, 300, 41, 9]
POSITIONS = ["all", "new", "last", [0, 3], [-2, 6]]


def classes(rng, count=2, rows=60, width=8):
    mixing = rng.normal(size=(width, width))
    return [
        rng.normal(size=(rows + n, width)) @ mixing + rng.normal(size=width) for n in range(count)
    ]


def any_steer(rule, first, second, **options):
    by = {"difference": (first, second), "affine": (first, second), "erase": [first, second]}
    by |= dict.fromkeys(["add", "ablate", "clamp"], first[0])
    return vl.Steer(rule, by[rule] if rule in by else vl.Conceptor.fit(first), 0.7, **options)


def steer_from(model, rule, **options):
    first, second, third = (model.residuals(np.arange(1, 16) * n, 2, "none") for n in (31, 17, 7))
    return any_steer(rule, first, second, hold=third[:2], **options)


def test_difference_is_its_formula(rng):
    first, second = classes(rng)
    ridge = np.trace(np.cov(np.vstack([first, second]).T, bias=True)) / (0.09 * 8)
    toward, away = (
        np.linalg.solve(x.T @ x / len(x) + ridge * np.eye(8), x.T @ x / len(x))
        for x in (first, second)
    )
    h = rng.normal(size=(3, 8))
    found = trained_map(vl.Steer("difference", (first, second), 4, layer=0)).apply(h)
    assert_allclose(found, h + 4 * h @ (toward - away), atol=1e-10)


def test_difference_takes_boolean_combinations(rng):
    a, b, c = (vl.Conceptor.fit(rows, center=False) for rows in classes(rng, 3, rows=5))
    toward, away, h = a | b, ~c, rng.normal(size=(3, 8))
    found = trained_map(vl.Steer("difference", (toward, away), 2, layer=0)).apply(h)
    assert_allclose(found, h + 2 * h @ (toward.matrix - away.matrix), atol=1e-10)


def test_difference_refuses_centred_conceptors(rng):
    with pytest.raises(vl.InputError, match="leaves out the mean"):
        vl.Steer("difference", tuple(map(vl.Conceptor.fit, classes(rng))), layer=0)


def test_affine_is_its_formula(rng):
    (target, source), h = classes(rng), rng.normal(size=(3, 8))
    conceptor = vl.Conceptor.fit(target)
    wanted = target.mean(0) + 1.5 * (h - source.mean(0)) @ conceptor.matrix
    for by in [(target, source), (conceptor, source.mean(0)), (target, vl.Conceptor.fit(source))]:
        assert_allclose(trained_map(vl.Steer("affine", by, 1.5, 0)).apply(h), wanted, atol=1e-10)


@pytest.mark.parametrize(("count", "rows"), [(2, 200), (4, 100), (2, 3)])
def test_erase_agrees_with_concept_erasure(rng, count, rows):
    parts = classes(rng, count, rows)
    states, labels = np.vstack(parts), np.repeat(np.eye(count), list(map(len, parts)), axis=0)
    peer = LeaceEraser.fit(torch.tensor(states), torch.tensor(labels), constrain_cov_trace=False)
    ours = trained_map(vl.Steer("erase", parts, layer=0))
    assert_allclose(ours.apply(states), peer(torch.tensor(states)), atol=1e-8)
    partly = trained_map(vl.Steer("erase", parts, 0.3, layer=0))
    assert_allclose(partly.apply(states), 0.7 * states + 0.3 * ours.apply(states), atol=1e-8)
    assert np.ptp([ours.apply(part).mean(0) for part in parts], axis=0).max() < 1e-10
    assert np.ptp([part.mean(0) for part in parts], axis=0).max() > 0.1


@given(st.integers(0, 1000), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_moments_do_not_depend_on_batches(seed, sizes):
    rows = np.random.default_rng(seed).normal(size=(sum(sizes), 4)) + 1e4
    found = pooled([moments_of(vl.Rows(part)) for part in np.split(rows, np.cumsum(sizes)[:-1])])
    assert_allclose(found.mean, rows.mean(0))
    assert_allclose(found.covariance, np.cov(rows.T, bias=True), atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_held_arrows_keep_their_projections(rng, rule):
    parts, arrows, h = classes(rng), rng.normal(size=(2, 8)), rng.normal(size=(5, 8))
    free = trained_map(any_steer(rule, *parts, layer=0)).apply(h) - h
    held = trained_map(any_steer(rule, *parts, layer=0, hold=[*arrows, arrows[0]])).apply(h) - h
    assert np.abs(free @ arrows.T).max() > 1e-3
    assert_allclose(held, free - free @ np.linalg.pinv(arrows) @ arrows, atol=1e-10)


@given(st.sampled_from(list(RULES)), st.sampled_from(list(RULES)))
def test_two_changes_compose(first, second):
    rng = np.random.default_rng(0)
    a, b = (trained_map(any_steer(rule, *classes(rng), layer=0)) for rule in (first, second))
    h = rng.normal(size=(3, 8))
    assert_allclose(a.then(b).apply(h), b.apply(a.apply(h)), atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_a_control_has_the_same_size_in_other_directions(rng, rule):
    steer = any_steer(rule, *classes(rng), layer=0)
    real, control = map(trained_map, (steer, *randomly_rotated([steer], 0)))
    sizes = [np.linalg.svd(one.read @ one.write, compute_uv=False) for one in (real, control)]
    assert_allclose(*sizes, atol=1e-10)
    if rule == "add":
        assert_allclose(np.linalg.norm(real.shift), np.linalg.norm(control.shift))
    h = rng.normal(size=(3, 8))
    assert np.abs(real.apply(h) - control.apply(h)).max() > 0.01


@pytest.mark.parametrize(
    ("positions", "steered"),
    list(zip(POSITIONS, [range(1, 8), [5, 6, 7], [4], [0, 3], [3, 6]], strict=True)),
)
def test_only_the_chosen_positions_change(gpt2, positions, steered):
    passages = [Passage.of(IDS[:2], [8]), Passage.of(IDS, [1, 2, 3])]
    steer = vl.Steer("add", np.ones(gpt2.width), layer=2, positions=positions)
    plain, changed = (next(passage_states(gpt2, passages, [2], one))[2][1] for one in (None, steer))
    assert np.flatnonzero((changed - plain).any(axis=1)).tolist() == list(steered)


def test_a_position_out_of_reach_is_not_silent(gpt2):
    steer = vl.Steer("add", np.ones(gpt2.width), layer=2, positions=[7])
    gpt2.generate(IDS, 4, steer=steer)
    with pytest.raises(vl.InputError, match="position 7 is out of reach"):
        gpt2.generate(IDS, 3, steer=steer)
    with pytest.raises(vl.InputError, match="position -6 is out of reach"):
        gpt2.logits(IDS, steer=replace(steer, positions=[-6]))


@pytest.mark.parametrize("rule", ["difference", "affine", "erase"])
@pytest.mark.parametrize("positions", POSITIONS, ids=str)
def test_every_basis_and_backend_agrees(model, oblique, rule, positions):
    steer, prompts = steer_from(model, rule, positions=positions), [IDS, IDS[1:]]
    ids, written = [*IDS, 12, 30], model.generate(prompts, 6, steer=steer)
    if positions != "new":  # which a prompt alone does not have
        logits = model.logits(ids, steer=steer)
        assert np.abs(logits - model.logits(ids)).max() > 1e-2
    rebased = model.in_basis(oblique)
    stock = AutoModelForCausalLM.from_pretrained(model.name, dtype=torch.float64).requires_grad_(
        False
    )
    for other, its, tolerance in [
        (rebased, steer, 1e-9),
        (rebased, steer_from(rebased, rule, positions=positions), 1e-8),
        (vl.from_torch(stock), steer, 1e-4),
    ]:
        if positions != "new":
            assert_allclose(other.logits(ids, steer=its), logits, atol=tolerance)
        assert other.generate(prompts, 6, steer=its) == written
    padded = torch.tensor([IDS, [0, *IDS[1:]]])
    with steering(stock, steer):
        if positions != "new":
            assert_allclose(stock(torch.tensor([ids])).logits[0], logits, atol=1e-4)
        theirs = stock.generate(
            padded, attention_mask=padded > 0, max_new_tokens=6, do_sample=False, pad_token_id=0
        )
    assert [[n for n in row if n] for row in theirs[:, 5:].tolist()] == written


@pytest.mark.parametrize("rule", ["difference", "affine", "erase"])
def test_forgetting_the_basis_is_caught_by_that_test(gpt2, oblique, rule):
    rebased = gpt2.in_basis(oblique)
    rows = [rebased.residuals(np.arange(1, 16) * n, 2, "none") for n in (31, 17)]
    right, wrong = any_steer(rule, *rows), any_steer(rule, *(r.values for r in rows), layer=2)
    assert np.abs(rebased.logits(IDS, steer=right) - rebased.logits(IDS, steer=wrong)).max() > 0.01


ROWS = np.arange(12.0).reshape(3, 4) ** 2


@pytest.mark.parametrize(
    ("rule", "by", "options", "message"),
    [
        ("difference", vl.Conceptor.fit(ROWS), {}, "takes a pair"),
        ("difference", (vl.Conceptor.fit(ROWS), ROWS), {}, "two conceptors or two sets of rows"),
        ("difference", (ROWS, ROWS[:, :3]), {}, "width"),
        ("difference", (np.ones((2, 4)), np.ones((2, 4))), {}, "identical"),
        (
            "difference",
            (vl.Rows(ROWS, model="a"), vl.Rows(ROWS, model="b")),
            {},
            "different models",
        ),
        ("affine", (ROWS, ROWS[:, :3]), {}, "different widths"),
        ("affine", (vl.Rows(ROWS, layer=1), vl.Rows(ROWS, layer=2)), {"layer": None}, "two layers"),
        ("add", vl.Conceptor.fit(ROWS), {}, "takes an arrow"),
        ("add", ROWS, {}, "one row, not 3"),
        ("clamp", np.zeros(4), {}, "no direction to clamp"),
        ("filter", ROWS[0], {}, "takes a conceptor"),
        ("erase", ROWS, {}, "the rows of each class"),
        ("erase", [ROWS, ROWS], {}, "nothing to erase"),
        ("add", ROWS[0], {"positions": []}, "positions must be"),
        ("add", ROWS[0], {"positions": 3}, "positions must be"),
        ("add", ROWS[0], {"positions": [1.5]}, "a position must be"),
        ("add", ROWS[0], {"hold": np.ones(5)}, "arrows to hold have width 5"),
    ],
)
def test_a_mistake_is_named(rule, by, options, message):
    with pytest.raises(vl.InputError, match=message):
        trained_map(vl.Steer(rule, by, **{"layer": 1} | options))
