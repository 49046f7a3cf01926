import shutil

import numpy as np
import pytest
from huggingface_hub import ModelCard

import varilens as vl
from tests.hub import LATE, NAME
from tests.support import run


@pytest.fixture(scope="module")
def lens(gpt2_folder, corpus, tmp_path_factory):
    root = tmp_path_factory.mktemp("private")
    shutil.copy(corpus, root / "diary.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VARILENS_CACHE", str(root / "cache"))
        return vl.study_lens(gpt2_folder, corpus=root / "diary.txt", tokens=4000, excerpts="all")


def test_it_explains_scores_and_steers_as_the_whole_lens_does(gpt2, lens, tmp_path):
    vl.export(lens, tmp_path / "gift", format="lens")
    gift = vl.load(tmp_path / "gift")
    text = "The film was good"
    ours, theirs = (vl.explain(gpt2, text, one, target=" a") for one in (lens, gift))
    np.testing.assert_array_equal(ours.contributions, theirs.contributions)
    assert [x.label for x in ours.causes] == [x.label for x in theirs.causes]
    np.testing.assert_array_equal(*(vl.score(gpt2, [text], one).scores for one in (lens, gift)))
    steers = (one.steer(3, "clamp", 9, layer=1) for one in (lens, gift))
    np.testing.assert_array_equal(*(gpt2.logits(text, steer=one) for one in steers))
    assert ModelCard.load(tmp_path / "gift/README.md").data.library_name == "varilens"
    gift.save(tmp_path / "page")
    assert (tmp_path / "page/report.html").exists()


@pytest.mark.parametrize("contexts", [False, True])
def test_it_names_no_place_and_quotes_only_if_asked(lens, gpt2_folder, tmp_path, contexts):
    vl.export(lens, tmp_path / "gift", format="lens", contexts=contexts)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "gift").iterdir())
    assert b"diary" not in stored and str(gpt2_folder.parent).encode() not in stored
    assert bool(vl.load(tmp_path / "gift").contexts(0, layer=1)) == contexts


def test_it_opens_from_the_hub_and_checks_its_model(hub, lens, gpt2_folder, llama_folder):
    with pytest.raises(vl.InputError, match="holds no varilens result"):
        vl.load(f"hf://{NAME}@step1")
    vl.export(lens, hub / "gift", format="lens")
    shutil.copytree(hub / "gift", hub / LATE, dirs_exist_ok=True)
    assert vl.load(f"hf://{NAME}").at(1).fingerprint == lens.at(1).fingerprint
    words = ["The film", "--axes", f"hf://{NAME}", "--out"]
    assert run("explain", gpt2_folder, *words, hub / "why").exit_code == 0
    refused = run("explain", llama_folder, *words, hub / "other")
    assert refused.exit_code and "model" in refused.output
