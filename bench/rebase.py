"""The peak memory of `varilens rebase`: on a real model, and at 7B width at two depths.

The wide checkpoints are random, in bfloat16. With their results they take 5 GB of temporary disk.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from bench import common
from varilens.core.arrays import Matrix
from varilens.store.shards import name_drafts, write_drafts

REAL = "HuggingFaceTB/SmolLM2-360M"
WIDTH, NEURONS, VOCABULARY, HEADS = 4096, 11008, 32000, 32
DEPTHS = (1, 3)


def write_random(folder: Path, depth: int, width: int = WIDTH) -> Path:
    """A Llama of 7B's proportions."""
    neurons, vocabulary = NEURONS * width // WIDTH, VOCABULARY * width // WIDTH
    shapes = {f"self_attn.{role}_proj": (width, width) for role in "qkvo"}
    shapes |= {"mlp.gate_proj": (neurons, width), "mlp.up_proj": (neurons, width)}
    shapes |= {"mlp.down_proj": (width, neurons)}
    rng = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> Matrix:
        return rng.standard_normal((rows, columns), np.float32) / columns**0.5

    def tensors() -> Iterator[tuple[str, Matrix]]:
        yield "model.embed_tokens.weight", matrix(vocabulary, width)
        yield "lm_head.weight", matrix(vocabulary, width)
        yield "model.norm.weight", rng.uniform(0.5, 1.5, width)
        for block in (f"model.layers.{index}" for index in range(depth)):
            for norm in ("input", "post_attention"):
                yield f"{block}.{norm}_layernorm.weight", rng.uniform(0.5, 1.5, width)
            for name, shape in shapes.items():
                yield f"{block}.{name}.weight", matrix(*shape)

    folder.mkdir()
    write_drafts(folder, tensors(), "bfloat16")
    name_drafts(folder)
    config = {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": neurons,
        "vocab_size": vocabulary,
        "num_attention_heads": max(1, HEADS * width // WIDTH),
        "num_hidden_layers": depth,
        "max_position_embeddings": 4096,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(vocabulary)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def measured(name: str, model: str | Path) -> list[Any]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "rebased")
        seconds, peak = common.command(
            "rebase", model, "--basis", "random", "--out", out, "--quiet"
        )
        error = json.loads((out / "summary.json").read_text())["checks"][0]["logit_error"]
        size = sum(path.stat().st_size for path in out.iterdir()) / 1e9
    return [name, f"{peak:.2f}", f"{size:.2f}", f"{seconds:.0f}", f"{error:.1e}"]


def rows(jobs: list[str], width: int) -> Iterator[list[Any]]:
    if "real" in jobs:
        yield measured(REAL, REAL)
    for depth in DEPTHS if "wide" in jobs else ():
        with tempfile.TemporaryDirectory() as scratch:
            model = write_random(Path(scratch, "random"), depth, width)
            yield measured(f"random, width {width}, depth {depth}", model)


def main() -> None:
    width = {"type": int, "default": WIDTH, "help": "of the random checkpoints; a multiple of 128"}
    arguments = common.command_line(__doc__, ("real", "wide"), {"--width": width})
    common.announce()
    columns = ["Model", "Peak (GB)", "Written (GB)", "Seconds", "Logit error"]
    common.print_table(columns, rows(arguments.jobs, arguments.width))


if __name__ == "__main__":
    main()
