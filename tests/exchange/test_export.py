"""Exports, by each format's definition. scripts/check_exports.py runs the tools themselves."""

import json
from dataclasses import replace
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file
from safetensors.torch import save_file as save_torch
from transformers import AutoModelForCausalLM

import varilens as vl
from tests import tiny
from tests.support import run
from varilens.steering.steer import trained_map

IDS = [5, 77, 300, 41, 9]


@pytest.fixture(scope="module")
def study(gpt2):
    return vl.steer(gpt2, examples="sentiment", layer=2, strengths=[], max_new_tokens=1)


@pytest.fixture(scope="module")
def lens(gpt2, corpus, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VARILENS_CACHE", str(tmp_path_factory.mktemp("cache")))
        return vl.study_lens(gpt2, [1, 2], corpus=corpus, tokens=2000)


def blocks_in(path):
    if path.suffix == ".safetensors":
        return {int(block): vector for block, vector in load_file(path).items()}
    return {int(t.name.split(".")[1]): np.array(t.data) for t in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize(
    ("format", "name"),
    [("gguf", "v.gguf"), ("repeng", "v.gguf"), ("steering-vectors", "v.safetensors")],
)
def test_a_vector_belongs_to_the_output_of_its_block(gpt2, study, format, name, tmp_path):
    vl.export(study, tmp_path / name, format, strength=2, toward="negative")
    ((block, vector),) = blocks_in(tmp_path / name).items()
    stock = AutoModelForCausalLM.from_pretrained(gpt2.name, dtype=torch.float64).requires_grad_(
        False
    )
    stock.transformer.h[block].register_forward_hook(lambda *seen: seen[2] + torch.tensor(vector))
    theirs = stock(torch.tensor([IDS])).logits[0].numpy()
    steer = replace(study.concept.steer("add", 2, toward="negative"), keep_first=True)
    assert_allclose(gpt2.logits(IDS, steer=steer), theirs, atol=1e-4)
    assert_allclose(gpt2.logits(IDS, steer=vl.read_vector(tmp_path / name)), theirs, atol=1e-4)
    assert np.abs(gpt2.logits(IDS, steer=replace(steer, layer=1)) - theirs).max() > 0.01


def test_a_rebased_models_arrow_leaves_in_the_trained_coordinates(gpt2, oblique, tmp_path):
    for name, model in [("a.gguf", gpt2), ("b.gguf", gpt2.in_basis(oblique))]:
        vl.export(vl.Steer("add", model.residuals(IDS, 2)), tmp_path / name)
    assert_allclose(blocks_in(tmp_path / "a.gguf")[1], blocks_in(tmp_path / "b.gguf")[1], atol=1e-5)


def test_plain_safetensors_hold_any_rules(study, rng, tmp_path):
    steers = [study.concept.steer(rule, 0.5) for rule in ("filter", "difference", "erase", "add")]
    vl.export(steers, tmp_path / "s.safetensors", "safetensors")
    file = load_file(tmp_path / "s.safetensors")
    wanted = h = rng.normal(size=(3, tiny.WIDTH))
    for steer in steers:
        wanted = trained_map(steer).apply(wanted)
    found = file["2.keep"] * h + h @ file["2.read"] @ file["2.write"] + file["2.shift"]
    assert_allclose(found, wanted, atol=1e-4)
    with pytest.raises(vl.InputError, match="holds the rule add, difference, erase, filter"):
        vl.read_vector(tmp_path / "s.safetensors")


def test_our_own_vector_comes_back_with_its_model_and_positions(study, llama_folder, tmp_path):
    vl.export(study.concept.steer(positions=[1, -1]), tmp_path / "s.safetensors", "safetensors")
    assert vl.read_vector(tmp_path / "s.safetensors")[0].positions == (1, -1)
    with pytest.raises(vl.InputError, match="different models"):
        vl.steer(llama_folder, vector=tmp_path / "s.safetensors")


def test_a_lens_as_an_autoencoder_is_exact(gpt2, lens, tmp_path):
    vl.export(lens, tmp_path / "sae", "saelens", layer=2)
    weights, h = (
        load_file(tmp_path / "sae/sae_weights.safetensors"),
        gpt2.residuals(IDS, 2, "none").values,
    )
    latents = np.maximum((h - weights["b_dec"]) @ weights["W_enc"] + weights["b_enc"], 0)
    assert_allclose(latents @ weights["W_dec"] + weights["b_dec"], h, atol=1e-3)
    scores = vl.explain(gpt2, IDS, lens).layers[2].scores[1:]
    assert_allclose(np.subtract(*np.hsplit(latents, 2)), scores, atol=1e-3)
    config = json.loads((tmp_path / "sae/cfg.json").read_text())
    assert config["metadata"]["hook_name"] == "blocks.1.hook_resid_post"
    vl.export(lens, tmp_path / "axes.safetensors", "safetensors", layer=2)
    plain = load_file(tmp_path / "axes.safetensors")
    assert_allclose((h - plain["mean"]) @ plain["projection"], scores, atol=1e-3)


def test_an_exported_axis_is_read_back_as_that_axis(lens, gpt2_folder, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lens.save("lens")
    assert "strength 6" in run("export", "lens", "--axis", 4, "--layer", 2, "--strength", 6).output
    assert run("vector", "lens.gguf", "--axes", "lens", "--out", "read").exit_code == 0
    reading = vl.load("read").layers[2]
    assert_allclose(reading.scores, 6 * np.eye(tiny.WIDTH)[4], atol=1e-4)
    assert reading.top_share > reading.null_share and reading.inside == pytest.approx(1)
    spread = vl.study_vector({1: np.ones(tiny.WIDTH) @ lens.layers[2].directions}, lens)
    assert "At no layer" in str(spread)
    assert "along the vector" in run("steer", gpt2_folder, "--vector", "lens.gguf").output


def test_what_a_format_cannot_express_is_refused_by_name(study, lens, folders, tmp_path):
    add, path = study.concept.steer(), tmp_path / "out"
    for result, format, options, message in [
        (study, "gguf", {"rule": "difference"}, 'gguf .* cannot express the rule "difference"'),
        (lens, "repeng", {"axis": 1, "layer": 2, "rule": "clamp"}, 'the rule "clamp"'),
        (replace(add, positions="new"), "steering-vectors", {}, "the positions 'new'"),
        (replace(add, layer=1), "gguf", {}, "cannot express layer 1"),
        (replace(add, layer=0), "repeng", {}, "cannot express layer 0"),
        ([add, replace(add, positions="new")], "safetensors", {}, "one choice of positions"),
        (study, "saelens", {}, "cannot express steering"),
        (folders["layer"], "saelens", {}, "needs a full basis"),
        (lens, "gguf", {"layer": 2}, "say which axis"),
        (lens, "saelens", {}, "say which layer"),
        (add, "gguf", {"strength": 2}, "strength does not apply"),
        (folders["rotate"], "gguf", {}, "nothing to export"),
    ]:
        with pytest.raises(vl.InputError, match=message):
            vl.export(result, path, format, **options)
        assert not list(tmp_path.glob("*out*"))


def test_a_file_is_replaced_only_when_asked(study, tmp_path):
    (path := tmp_path / "v.gguf").write_text("mine")
    with pytest.raises(vl.InputError, match="exists"):
        vl.export(study, path, overwrite=True)
    assert path.read_text() == "mine"
    path.unlink()
    vl.export(study, path)
    with pytest.raises(vl.InputError, match="ask to overwrite"):
        vl.export(study, path)
    vl.export(study, path, overwrite=True)
    assert list(blocks_in(path)) == [1]


def test_other_tools_objects_and_narrow_numbers_are_read(tmp_path):
    blocks = {3: torch.ones(8, dtype=torch.bfloat16), 0: torch.ones(8, dtype=torch.float16)}
    save_torch({str(n): v for n, v in blocks.items()}, tmp_path / "v.safetensors")
    objects = [SimpleNamespace(directions=blocks), SimpleNamespace(layer_activations=blocks)]
    for source in (*objects, blocks, tmp_path / "v.safetensors"):
        assert [(s.layer, s.by.values.sum()) for s in vl.read_vector(source)] == [(1, 8), (4, 8)]


def test_what_is_no_vector_is_refused(study, gpt2_folder, folders, tmp_path):
    vl.export(study, tmp_path / "whole.gguf")
    (tmp_path / "cut.gguf").write_bytes((tmp_path / "whole.gguf").read_bytes()[:-60])
    torch.save({1: torch.ones(8)}, tmp_path / "v.pt")
    save_file({"layer.3": np.ones(8)}, tmp_path / "named.safetensors")
    for source, message in [
        (tmp_path / "cut.gguf", "damaged"),
        (tmp_path / "v.pt", "no pickle is opened"),
        (tmp_path / "named.safetensors", "its block's number"),
        (gpt2_folder / "model.safetensors", "holds matrices"),
        (folders["steer"] / "result.safetensors", "holds a steer result"),
        ({-1: np.ones(8)}, "counted from 0"),
        ({1: np.ones(8), 2: np.ones(9)}, "different lengths"),
        ({1: np.full(8, np.nan)}, "finite|NaN"),
        (SimpleNamespace(layer_activations={}, layer_type="mlp"), "added to the mlp"),
        (np.ones(8), "not a steering vector"),
    ]:
        with pytest.raises(vl.InputError, match=message):
            vl.read_vector(source)
