import numpy as np
import pytest
from numpy.testing import assert_allclose

import varilens as vl

TEXTS = ["The film was a delight.", "So bad", "I would never eat at this restaurant again."]


@pytest.mark.parametrize("pooling", ["last", "mean", "none"])
def test_a_result_does_not_depend_on_its_batch(model, pooling):
    alone = np.vstack([model.residuals(text, 2, pooling) for text in TEXTS * 60])
    assert_allclose(model.residuals(TEXTS * 60, 2, pooling), alone, atol=1e-12)


def test_position_0_is_left_out_unless_asked_for(model):
    everything = model.residuals(TEXTS[0], 1, "none", keep_first=True)
    assert_allclose(model.residuals(TEXTS[0], 1, "none"), everything[1:])
    assert (everything.layer, everything.model) == (1, model.fingerprint)


def test_batched_and_sampled_generation(model):
    assert model.generate(TEXTS, 9) == [model.generate(text, 9) for text in TEXTS]
    first, again, other = (model.generate(TEXTS, 9, temperature=5, seed=s) for s in (1, 1, 2))
    assert first == again != other
    assert model.generate(TEXTS, 9, temperature=5, top_k=1) == model.generate(TEXTS, 9)


def test_sampling_follows_the_softmax(gpt2):
    weights = np.exp(gpt2.logits([7, 8], last=True) / 2)
    drawn = [ids[0] for ids in gpt2.generate([[7, 8]] * 3000, 1, temperature=2) if ids]
    assert_allclose(
        np.bincount(drawn, minlength=600)[1:] / 3000, (weights / weights.sum())[1:], atol=0.03
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.residuals(["So bad", ""], 1), "text 2 is empty"),
        (lambda m: m.residuals(["So bad", "x " * 99], 1), "text 2 has .* limit is 64"),
        (lambda m: m.residuals("So bad", 4), "layer must be"),
        (lambda m: m.logits([600]), "token ids from 0 to 599"),
        (lambda m: m.logits([-1]), "token ids from 0 to 599"),
        (lambda m: m.logits(["a", "b"]), "one string"),
        (lambda m: m.generate([1] * 60, 9), "9 to follow"),
        (lambda m: m.generate([]), "empty"),
    ],
)
def test_bad_input(gpt2, call, message):
    with pytest.raises(vl.InputError, match=message):
        call(gpt2)
