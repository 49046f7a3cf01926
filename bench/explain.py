"""The time to explain a sentence with a loaded lens, beside the model's forward pass."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import varilens as vl
from bench import common
from varilens.studies.lens.study import LensStudy

SENTENCES = (
    "The capital of France is",
    "When the storm had passed and the harbour was calm again, the old fisherman mended his nets, "
    "counted his losses, and set sail for the coast of",
)
OPTIONS = {
    "--lens": {"help": "the folder of a lens of the one model named; by default, one is fitted"},
    "--backend": {"default": "native", "choices": ["native", "torch"]},
}
_REPEATS = 15


def rows(name: str, folder: str | None, backend: Any) -> Iterator[list[Any]]:
    model = vl.load_model(common.MODELS[name], "float32", backend=backend)
    # How well the axes were fitted has no bearing on the time that it takes to read them.
    lens = vl.load(folder) if folder else vl.study_lens(model, tokens=12 * model.width, steps=1)
    assert isinstance(lens, LensStudy)
    gap = {"target": " Paris", "versus": " London"}
    questions: dict[str, dict[str, Any]] = {
        "no target": {},
        "a target": gap,
        "middle layer, no ablation": gap | {"layer": model.layers // 2, "ablations": 0},
        "middle layer, 5 ablations": gap | {"layer": model.layers // 2},
    }
    for text in SENTENCES:
        for question, options in questions.items():
            forward, _ = common.timed(partial(model.logits, text), _REPEATS)
            ours, why = common.timed(partial(vl.explain, model, text, lens, **options), _REPEATS)
            yield [name, len(why.tokens), question, 1000 * forward, 1000 * ours, ours / forward]


def main() -> None:
    arguments = common.command_line(__doc__, ["gpt2", "pythia-70m"], OPTIONS)
    common.announce()
    common.print_table(
        ["model", "tokens", "question", "logits, ms", "explain, ms", "ratio"],
        (row for name in arguments.jobs for row in rows(name, arguments.lens, arguments.backend)),
    )


if __name__ == "__main__":
    main()
