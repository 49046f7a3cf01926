"""Small random models on disk, written without any of the code under test."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support import ROOT

WIDTH, VOCABULARY, CONTEXT, LAYERS = 24, 600, 64, 3
HOSTILE = ["</script>", "<img src=x onerror=alert(1)>", "$x^$", "=1+1", "\x1b[31m"]


def tokenizer():
    found = Tokenizer(models.BPE())
    found.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    found.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - 3,  # which leaves padding rows in the table
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|end|>", *HOSTILE],
        show_progress=False,
    )
    found.train_from_iterator((ROOT / "data/sentiment.csv").read_text().split("\n"), trainer)
    return found


def _linear(rng, name, inputs, outputs, bias, transposed=False):
    weight = rng.normal(size=(inputs, outputs)) / np.sqrt(inputs)
    tensors = {f"{name}.weight": weight.T if transposed else weight}
    return tensors | ({f"{name}.bias": 0.2 * rng.normal(size=outputs)} if bias else {})


def _norm(rng, name, bias):
    tensors = {f"{name}.weight": rng.uniform(0.5, 1.5, WIDTH)}
    return tensors | ({f"{name}.bias": 0.2 * rng.normal(size=WIDTH)} if bias else {})


def gpt2(seed=0, **options):
    rng = np.random.default_rng(seed)
    config = {"model_type": "gpt2", "n_embd": WIDTH, "n_head": 4, "n_layer": LAYERS}
    config |= {"n_positions": CONTEXT, "layer_norm_epsilon": 1e-5, **options}
    inner = config.get("n_inner", 4 * WIDTH)
    tensors = {"transformer.wte.weight": rng.normal(size=(VOCABULARY, WIDTH)) + 0.3}
    tensors["transformer.wpe.weight"] = rng.normal(size=(CONTEXT, WIDTH))
    tensors |= _norm(rng, "transformer.ln_f", True)
    for block in (f"transformer.h.{n}" for n in range(LAYERS)):
        tensors |= _norm(rng, f"{block}.ln_1", True) | _norm(rng, f"{block}.ln_2", True)
        tensors |= _linear(rng, f"{block}.attn.c_attn", WIDTH, 3 * WIDTH, True)
        tensors |= _linear(rng, f"{block}.attn.c_proj", WIDTH, WIDTH, True)
        tensors |= _linear(rng, f"{block}.mlp.c_fc", WIDTH, inner, True)
        tensors |= _linear(rng, f"{block}.mlp.c_proj", inner, WIDTH, True)
    if not config.get("tie_word_embeddings", True):
        tensors |= _linear(rng, "lm_head", WIDTH, VOCABULARY, False, True)
    return config, tensors


def llama(seed=0, **options):
    rng = np.random.default_rng(seed)
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": 37}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": LAYERS}
    config |= {"max_position_embeddings": CONTEXT, "rms_norm_eps": 1e-5, "rope_theta": 500.0}
    config |= {"tie_word_embeddings": True, **options}
    size, biased = config.get("head_dim", WIDTH // 4), config.get("attention_bias", False)
    tensors = {"model.embed_tokens.weight": rng.normal(size=(VOCABULARY, WIDTH))}
    tensors |= _norm(rng, "model.norm", False)
    for block in (f"model.layers.{n}" for n in range(LAYERS)):
        for name in ("input", "post_attention"):
            tensors |= _norm(rng, f"{block}.{name}_layernorm", False)
        for name in "qkv":
            heads = 4 if name == "q" else config["num_key_value_heads"]
            bias = biased or config["model_type"] == "qwen2"
            tensors |= _linear(
                rng, f"{block}.self_attn.{name}_proj", WIDTH, heads * size, bias, True
            )
        tensors |= _linear(rng, f"{block}.self_attn.o_proj", 4 * size, WIDTH, biased, True)
        for name, shape in (("gate", (WIDTH, 37)), ("up", (WIDTH, 37)), ("down", (37, WIDTH))):
            tensors |= _linear(
                rng, f"{block}.mlp.{name}_proj", *shape, config.get("mlp_bias"), True
            )
    if not config["tie_word_embeddings"]:
        tensors |= _linear(rng, "lm_head", WIDTH, VOCABULARY, False, True)
    return config, tensors


def write(folder, config, tensors, dtype=np.float32, shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    common = {"vocab_size": VOCABULARY, "eos_token_id": 0, "bos_token_id": 0}
    (folder / "config.json").write_text(json.dumps(common | config))
    tokenizer().save(str(folder / "tokenizer.json"))
    files = {
        name: f"part{n % shards}.safetensors" if shards > 1 else "model.safetensors"
        for n, name in enumerate(tensors)
    }
    for file in set(files.values()):
        part = {
            name: np.ascontiguousarray(tensors[name], dtype)
            for name in files
            if files[name] == file
        }
        save_file(part, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def contrast_pairs(model):
    """Texts of several lengths that differ in a word, with the tokens that each favours most."""
    words = [" the", " a", " was", " and", " of", " to", " it", " is", " in", " my"]
    words = [word for word in words if len(model.encode(word)) == 1]
    rng, pairs = np.random.default_rng(0), []
    for count in rng.integers(1, 4, 40):
        opening, (first, second) = "".join(rng.choice(words, count + 1)), rng.permutation(words)[:2]
        texts = [f"I{opening}{word} was the" for word in (first, second)]
        own, other = (
            model.logits(text, last=True)[[model.encode(w)[0] for w in words]] for text in texts
        )
        target, versus = np.argmax(own - other), np.argmin(own - other)
        if own[target] > own[versus]:
            pairs.append((*texts, words[target], words[versus]))
    return pairs
