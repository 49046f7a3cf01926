"""What concept and steer make of their examples."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import varilens as vl
from varilens.readers.examples import read_examples
from varilens.studies.common.folds import Design, arrows, shuffle_bytes


def test_repeats_are_left_out_of_every_arrow(gpt2):
    rows = [row[:2] for row in read_examples("tense").rows[:20]]
    states = np.asarray(gpt2.residuals([text for text, _ in rows], 1))
    past = np.array([label == "past" for _, label in rows])
    frame = pd.DataFrame(rows + rows[:1] * 50, columns=["Satz", "Zeit"])
    options = {"examples": frame, "text_column": "Satz", "label_column": "Zeit"}
    study = vl.study_concept(
        gpt2, beside=["formality"], layers=[1], factors=3, tokens=512, shuffles=20, **options
    )
    assert (study.examples, study.repeats) == (20, 50)
    for result in (study, vl.steer(gpt2, layer=1, strengths=[], max_new_tokens=1, **options)):
        wanted = states[past].mean(0) - states[~past].mean(0)
        assert_allclose(np.asarray(result.concept.layers[1].arrow), wanted, atol=1e-5)
        assert "left out 50 repeated exactly" in str(result)


def test_an_overlong_example_is_named(gpt2, tmp_path):
    (tmp_path / "a.csv").write_text(f"text,label\na b,x\n{'word ' * 70},x\ne f,y\ng h,y")
    with pytest.raises(vl.InputError, match=r"line 3, has \d+ tokens, and the model's limit is 64"):
        vl.steer(gpt2, examples=tmp_path / "a.csv", layer=1)


@pytest.mark.parametrize("within_pairs", [False, True])
def test_shuffles_need_about_a_byte_for_each_label(within_pairs):
    count, rng = 1000, np.random.default_rng(0)
    pairs = [str(n // 2) for n in range(count)]
    design = Design.of(list(map(str, range(count))), ["a", "b"] * (count // 2), pairs, ("a", "b"))
    rows = rng.normal(size=(count, 8))
    tracemalloc.start()
    labellings = design.shuffles(5000, within_pairs, rng)
    found = arrows(labellings, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < shuffle_bytes(5000, count, 8) < 3 * labellings.size
    assert_allclose(found[-1], rows[labellings[-1]].mean(0) - rows[~labellings[-1]].mean(0))
