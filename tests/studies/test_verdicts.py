"""The verdicts are calibrated, and find what is planted."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from varilens.studies.common.folds import Design, choose_contrast
from varilens.studies.concept import separation
from varilens.studies.concept.verdicts import judge

WIDTH, COUNT = 30, 80
LEADING = np.eye(WIDTH)[:, :5]


def design_of(paired):
    pairs = [str(n // 2) if paired else "" for n in range(COUNT)]
    return Design.of(list(map(str, range(COUNT))), ["a", "b"] * (COUNT // 2), pairs, ("a", "b"))


def verdicts(seed, paired, planted=0):
    """Six correlated layers of very different sizes, with a class moved in layer 3."""
    rng, design = np.random.default_rng(seed), design_of(paired)
    shared = rng.normal(size=(COUNT, WIDTH))[design.group] / 2
    rows = {n: (shared + rng.normal(size=(COUNT, WIDTH))) * 3**n for n in range(1, 7)}
    rows[3] += 27 * design.positive[:, None] * planted
    labellings = design.shuffles(199, paired, rng)
    return judge(rows, dict.fromkeys(rows, LEADING), design, labellings, design.folds(rng), 6, seed)


@pytest.mark.parametrize("paired", [True, False])
def test_noise_names_a_layer_in_about_one_trial_in_twenty(paired, monkeypatch):
    monkeypatch.setattr(separation, "_RESAMPLES", 40)
    trials = [verdicts(seed, paired) for seed in range(200)]
    # 18 of 200 is the 99th percentile of a rate of 5%.
    assert sum(bool(trial.decodable) for trial in trials) <= 18
    assert 2 <= sum(bool(trial.prominent) for trial in trials) <= 18
    uncorrected = [
        any(t.length.value > t.length.null_high for t in trial.tests.values()) for trial in trials
    ]
    assert sum(uncorrected) > 30


@pytest.mark.parametrize(("coordinate", "prominent"), [(0, (3,)), (20, ())])
def test_a_planted_direction(coordinate, prominent):
    found = verdicts(1, False, 3 * np.eye(WIDTH)[coordinate])
    assert (found.decodable, found.prominent, found.recommended) == ((3,), prominent, 3)
    assert found.nested_layers == (3, 3, 3, 3)
    assert found.nested.d_low < 2.5 < found.nested.d_high


def test_pairs_and_copies_never_straddle_a_split(rng):
    texts = [f"sentence {n}" for n in range(40)]
    texts[11] = "Sentence  0"
    design = Design.of(texts, ["a", "b"] * 20, [str(n // 2) for n in range(40)], ("a", "b"))
    folds = design.folds(rng)
    assert design.paired
    assert (folds[::2] == folds[1::2]).all()
    assert design.group[0] == design.group[11] != design.group[2]
    shuffles = design.shuffles(50, True, rng)
    assert (shuffles[:, ::2] != shuffles[:, 1::2]).all()


def test_the_contrast_does_not_depend_on_row_order():
    assert choose_contrast(["negative", "positive"] * 2 + ["other"], None) == (
        "positive",
        "negative",
    )


def test_auc_with_ties(rng):
    scores, positive = rng.integers(5, size=60).astype(float), rng.random(60) < 0.4
    assert separation.auc(scores, positive) == pytest.approx(roc_auc_score(positive, scores))
