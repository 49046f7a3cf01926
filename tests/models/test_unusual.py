"""Compiled, recurrent, multimodal and adapted models are run rightly, or refused by name."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from peft import LoraConfig, get_peft_model
from safetensors.numpy import save_file
from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText

import varilens as vl
from tests import tiny
from tests.models.test_pytorch import GATED, IDS, SIZES, made, saved
from varilens.models.pytorch.parts import parts_of
from varilens.models.tables import load_table
from varilens.torch import steering

ARROW = np.random.default_rng(3).normal(0, 3, tiny.WIDTH)
BATCH = torch.tensor([[8, 7, 6, 5, 4, 3, 9], [1, 1, *IDS]])


def push(positions="all"):
    return vl.Steer("add", ARROW, layer=2, positions=positions)


@torch.no_grad()
def by_hand(stock, ids, where):
    def add(_, __, output):
        (output[0] if isinstance(output, tuple) else output)[:, where] += torch.tensor(ARROW)

    with parts_of(stock).blocks[1].register_forward_hook(add):
        return stock(input_ids=torch.tensor([ids]), use_cache=False).logits[0]


def multimodal(kind):
    text, vision = SIZES | GATED, {"depth": 1, "embed_dim": 8, "num_heads": 2}
    if kind == "qwen2_vl":
        rope = {"rope_type": "default", "mrope_section": [tiny.WIDTH // 4 - 2, 1, 1]}
        text |= {"rope_parameters": rope}
    else:
        text |= {"head_dim": 8, "sliding_window": 3}
        vision = {"hidden_size": 12, "intermediate_size": 8, "num_hidden_layers": 1}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    return AutoModelForImageTextToText.from_config(config).eval()


@pytest.mark.parametrize(
    ("positions", "where"), [("all", slice(1, None)), ("new", slice(5, None)), ([6], [6])]
)
@pytest.mark.parametrize("kind", ["mamba", "falcon_mamba", "gemma3", "qwen2_vl"])
def test_the_hook_in_a_padded_batch(kind, positions, where):
    stock = made(kind, state_size=4) if "mamba" in kind else multimodal(kind)
    options = {"min_new_tokens": 4, "max_new_tokens": 4, "do_sample": False, "output_logits": True}
    with steering(stock, push(positions)):
        found = stock.generate(
            BATCH, attention_mask=(BATCH != 1).long(), return_dict_in_generate=True, **options
        )
    right = by_hand(stock, found.sequences[1, 2:-1].tolist(), where)[-4:]
    assert_allclose(torch.stack(found.logits)[:, 1], right, atol=1e-3)


@torch.no_grad()
def test_a_recurrent_state_in_a_loop_of_ones_own():
    stock, ids = made("rwkv"), torch.tensor([IDS])
    with steering(stock, push([4])):
        state = stock(ids[:, :4], use_cache=True).state
        found = stock(ids[:, 4:], state=state).logits
    assert_allclose(found[0], by_hand(stock, IDS, [4])[4:], atol=1e-3)
    with pytest.raises(vl.InputError, match="recurrent state"), steering(stock, push()):
        stock(ids[:, 4:], state=state)


def test_a_model_that_was_compiled_and_has_run():
    stock = made("llama", **GATED)
    right = by_hand(stock, IDS, slice(1, None))
    stock.compile(backend="eager")
    with torch.no_grad():
        stock(torch.tensor([IDS]))
        with steering(stock, push()):
            assert_allclose(stock(torch.tensor([IDS])).logits[0], right, atol=1e-4)
    assert_allclose(vl.from_torch(stock).logits(IDS, steer=push()), right, atol=1e-4)


def test_steering_that_did_not_happen(gpt2):
    stock, ids = made("llama", **GATED), torch.tensor([IDS])
    twin = copy.deepcopy(stock)
    with pytest.raises(vl.InputError, match="never ran"), steering(stock, push()):
        twin(ids)
    with pytest.raises(vl.InputError, match="no position 6"), steering(stock, push([2, 6])):
        stock(BATCH, attention_mask=BATCH != 1)
    with pytest.raises(vl.InputError, match="no generated token"), steering(stock, push("new")):
        stock(ids)
    with pytest.raises(vl.InputError, match="no generated token"):
        gpt2.logits(IDS, steer=push("new"))
    stock.model.layers[1]._call_impl = stock.model.layers[1].forward  # as tracing does
    with pytest.raises(vl.InputError, match="hook at layer 2"), steering(stock, push()):
        stock(ids)
    with pytest.raises(vl.InputError, match="hook at layer 2"):
        vl.from_torch(stock).logits(IDS, steer=push())


@torch.no_grad()
def test_padding_in_encoders():
    stock = made("longformer", AutoModel, attention_window=4, intermediate_size=8)
    model, right = vl.from_torch(stock), stock(torch.tensor([IDS])).last_hidden_state[0, 1:]
    assert_allclose(model.residuals(IDS, 3, "none"), right, atol=1e-5)
    with pytest.raises(vl.InputError, match="text 2 is padded"):
        model.residuals(BATCH.tolist(), 3)


@pytest.mark.parametrize("load", [vl.load_model, load_table])
def test_an_adapter_beside_the_weights(tmp_path, load):
    saved(made("llama", **GATED), tmp_path)
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(vl.InputError, match="holds an adapter"):
        load(tmp_path)


@torch.no_grad()
def test_activated_lora():
    options = {"init_lora_weights": False, "task_type": "CAUSAL_LM", "lora_alpha": 64}
    config = LoraConfig(target_modules=["v_proj"], alora_invocation_tokens=IDS[2:4], **options)
    wrapped = get_peft_model(made("llama", **GATED), config).eval()
    model = vl.from_torch(wrapped)
    model.residuals(IDS, 1)
    assert not any(module._forward_pre_hooks for module in wrapped.modules())
    right = wrapped.generate(input_ids=torch.tensor([IDS]), max_new_tokens=8, do_sample=False)
    assert model.generate(IDS, 8) == right[0, 5:].tolist()


def test_gemma_4_whose_blocks_differ():
    sizes = {"head_dim": 8, "global_head_dim": 16, "hidden_size_per_layer_input": 4}
    stock = made("gemma4_text", vocab_size_per_layer_input=tiny.VOCABULARY, **GATED, **sizes)
    right = stock.generate(torch.tensor([IDS]), max_new_tokens=4, do_sample=False)
    assert vl.from_torch(stock).generate(IDS, 4) == right[0, 5:].tolist()


@torch.no_grad()
def test_a_multimodal_model_keeps_its_head(tmp_path):
    stock = multimodal("qwen2_vl")
    model = vl.load_model(saved(stock, tmp_path), "float32")
    assert_allclose(model.logits(IDS), stock(torch.tensor([IDS])).logits[0], atol=1e-5)
    assert model.fingerprint == vl.from_torch(stock).fingerprint


@torch.no_grad()
def test_a_native_family_without_its_head(tmp_path):
    stock = made("llama", AutoModel, **GATED)
    right = stock(torch.tensor([IDS]), output_hidden_states=True).hidden_states[2][0, 1:]
    found = vl.load_model(saved(stock, tmp_path)).residuals(IDS, 2, "none")
    assert_allclose(found, right, atol=1e-3)


def test_an_omni_models_table_is_its_thinkers(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "qwen2_5_omni"}')
    tables = {"talker": np.zeros((3, 4), "f"), "thinker": np.ones((5, 4), "f")}
    tensors = {f"{part}.model.embed_tokens.weight": table for part, table in tables.items()}
    save_file(tensors, tmp_path / "model.safetensors")
    assert load_table(tmp_path).values.shape == (5, 4)
