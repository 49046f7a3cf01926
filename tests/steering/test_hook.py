"""The PyTorch hook steers the positions that the native pass does, however the model is run."""

from inspect import signature

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, LlamaModel, StaticCache

import varilens as vl
from tests import tiny
from varilens.torch import steering

IDS = [5, 77, 300, 41, 9]
PADDED = torch.tensor([[0, 0, *IDS]])
GREEDY = {"max_new_tokens": 3, "do_sample": False, "pad_token_id": 0}
GREEDY |= {"return_dict_in_generate": True, "output_logits": True}
# The cache's keyword depends on the release of transformers.
CACHE = "cache" if "cache" in signature(LlamaModel.forward).parameters else "past_key_values"


def peer_of(folder, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).requires_grad_(False)


def arrow(model, layer=1, **options):
    rows = model.residuals([[3, 9], [4, 200]], layer)
    return vl.Steer("add", rows[0] - rows[1], 2, **options)


def last_logits(model, steer):
    """What chooses the third new token, from one unpadded pass with a hook of our own.

    Tokens alone would prove little: a tiny model repeats one, steered or not.
    """
    peer, ids = peer_of(model.name), torch.tensor([IDS + model.generate(IDS, 2, steer=steer)])
    plain = peer(ids).logits[0, -1]
    shift = torch.zeros(ids.shape[1], tiny.WIDTH)
    shift[len(IDS) if steer.positions == "new" else 1 :] = 2 * torch.as_tensor(steer.by)
    blocks = getattr(peer.base_model, "h", None) or peer.base_model.layers
    blocks[1].register_forward_pre_hook(lambda _, given: (given[0] + shift, *given[1:]))
    steered = peer(ids).logits[0, -1]
    assert (steered - plain).abs().max() > 0.1
    return steered


@pytest.fixture(scope="module")
def llama(llama_folder):
    return vl.load_model(llama_folder)


@pytest.mark.parametrize("position_ids", [None, torch.arange(7)[None]])
def test_left_padding(llama, position_ids):
    peer, steer = peer_of(llama.name), arrow(llama)
    with steering(peer, steer):
        logits = peer(PADDED, attention_mask=PADDED > 0, position_ids=position_ids).logits
    assert_allclose(logits[0, 2:], llama.logits(IDS, steer=steer), atol=1e-3)


@pytest.mark.parametrize("positions", ["all", "new"])
@pytest.mark.parametrize("way", ["no cache", "static", "chunks", "embeddings", "filled cache"])
def test_every_way_to_generate(model, way, positions):
    peer, steer = peer_of(model.name), arrow(model, positions=positions)
    tokens, logits = model.generate(IDS, 3, steer=steer), last_logits(model, steer)
    options = {
        "no cache": {"use_cache": False},
        "static": {"cache_implementation": "static"},
        "chunks": {"prefill_chunk_size": 3},
        "embeddings": {"inputs_embeds": peer.get_input_embeddings()(PADDED)},
        "filled cache": {},
    }[way]
    with steering(peer, steer):
        for _ in range(2):
            if way == "filled cache":
                start, at = PADDED[:, :4], torch.tensor([[0, 0, 0, 1]])
                output = peer(start, attention_mask=start > 0, position_ids=at, use_cache=True)
                options = {CACHE: output[CACHE]}
            found = peer.generate(PADDED, attention_mask=PADDED > 0, **GREEDY, **options)
            assert found.sequences[0, 7:].tolist() == tokens
            assert_allclose(found.logits[-1][0], logits, atol=1e-3)


@pytest.mark.parametrize("positions", ["all", "new"])
def test_a_reused_static_cache(llama, positions):
    peer, steer = peer_of(llama.name), arrow(llama, positions=positions)
    cache = StaticCache(config=peer.config, max_cache_len=16)
    wanted = llama.logits(IDS, steer=steer if positions == "all" else None)
    with steering(peer, steer):
        for _ in range(2):
            logits = peer(torch.tensor([IDS]), **{CACHE: cache}).logits
            assert_allclose(logits[0], wanted, atol=1e-3)
            peer(torch.tensor([[7]]), **{CACHE: cache})
            cache.reset()


def test_beams_need_no_cache(llama):
    peer, options = peer_of(llama.name), GREEDY | {"attention_mask": PADDED > 0, "num_beams": 3}
    with steering(peer, arrow(llama, positions="new")):
        cached, uncached = (peer.generate(PADDED, use_cache=x, **options) for x in (True, False))
    assert_allclose(cached.logits[-1], uncached.logits[-1], atol=1e-3)
    assert (cached.logits[-1] - peer.generate(PADDED, **options).logits[-1]).abs().max() > 0.1


@pytest.mark.parametrize("layer", [0, 1])
def test_hidden_states_are_steered_and_the_model_is_left_alone(model, layer):
    peer, steer = peer_of(model.name), arrow(model, layer)

    def states():
        return peer(torch.tensor([IDS]), output_hidden_states=True).hidden_states[layer][0]

    plain = states()
    with steering(peer, steer):
        assert_allclose(states() - plain, np.outer([0, 2, 2, 2, 2], steer.by), atol=1e-4)
    assert torch.equal(states(), plain)
    assert not {"forward", "generate"} & {*vars(peer), *vars(peer.base_model)}


@pytest.mark.parametrize("task", [None, "CAUSAL_LM"])
def test_a_peft_wrapper(llama, task):
    config = LoraConfig(target_modules=["q_proj", "down_proj"], task_type=task)
    peer, steer = get_peft_model(peer_of(llama.name), config), arrow(llama, positions="new")
    with pytest.warns(vl.VarilensWarning, match="different model"), steering(peer, steer):
        found = peer.generate(input_ids=torch.tensor([IDS]), use_cache=False, **GREEDY)
    assert_allclose(found.logits[-1][0].detach(), last_logits(llama, steer), atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "on_disk"), [(torch.float32, False), (torch.float64, True), (torch.bfloat16, True)]
)
def test_only_another_models_arrow_gets_a_warning(gpt2, llama, dtype, on_disk):
    for own, other in ((gpt2, llama), (llama, gpt2)):
        peer = peer_of(own.name, dtype)
        if not on_disk:
            peer.name_or_path = ""
        with steering(peer, arrow(own)):
            peer(torch.tensor([IDS]))
        foreign = vl.Steer("add", vl.Rows(np.ones(tiny.WIDTH), None, other.fingerprint, 1))
        with pytest.warns(vl.VarilensWarning, match="different model"), steering(peer, foreign):
            peer(torch.tensor([IDS]))
