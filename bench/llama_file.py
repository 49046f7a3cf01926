"""SmolLM2 as a float32 GGUF file, for llama.cpp to run."""

import json
from pathlib import Path
from typing import Any

import gguf
from transformers import AutoTokenizer


def write_llama(stock: Any, path: Path) -> None:
    """`stock` is the `transformers` model, in float32."""
    tokenizer = AutoTokenizer.from_pretrained(stock.name_or_path)
    config, writer = stock.config, gguf.GGUFWriter(path, "llama")
    spelling = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(spelling["vocab"], key=spelling["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in spelling["merges"]])
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, tensor in stock.named_parameters():
        weight = tensor.detach().numpy()
        if "q_proj" in key or "k_proj" in key:  # llama.cpp turns neighbours, not halves
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(key, (".weight",)), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
