"""The paper's recipe for section 6, against the same job in PyTorch and scikit-learn."""

import os
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from varilens.corpus.windows import sample_windows
from varilens.paper.section6 import LAYERS, RECIPE
from varilens.readers.examples import read_examples

NAME, BOOKS = common.MODELS["gpt2"], common.SHARED / "text/books"


def with_peers() -> None:
    """In float32, like ours. It leaves out our held-out tests, report and cache."""
    import torch
    from sklearn.decomposition import PCA
    from sklearn.decomposition._factor_analysis import _ortho_rotation
    from sklearn.preprocessing import normalize
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME)
    model.ln_f = torch.nn.Identity()

    def states(batch: Any) -> Any:
        with torch.inference_mode():
            hidden = model(
                torch.tensor(np.array(batch)), output_hidden_states=True, use_cache=False
            ).hidden_states
        return np.stack([hidden[layer].flatten(0, 1).numpy() for layer in LAYERS])

    windows = sample_windows(BOOKS, tokenizer.encode, RECIPE["tokens"], 128).ids
    corpus = np.hstack([states(windows[n : n + 8]) for n in range(0, len(windows), 8)])
    examples = np.stack(
        [
            states([tokenizer.encode(row.text)])[:, -1]
            for row in read_examples("sentiment").rows[:96]
        ],
        1,
    )
    signs = np.tile([1, -1], 48)
    labellings = np.vstack(
        [signs, np.random.default_rng(0).permuted(np.tile(signs, (500, 1)), axis=1)]
    )
    periods = np.concatenate(windows) == tokenizer.encode(".")[0]
    for rows, last in zip(corpus, examples, strict=True):
        unit, arrows = normalize(rows - rows.mean(axis=0)), normalize(labellings @ last)
        components = PCA(300, svd_solver="covariance_eigh").fit(unit).components_
        scores = _ortho_rotation(normalize(unit @ components[:60].T))
        np.argpartition(scores, [6, -14], axis=1)
        matched = PCA(60).fit(normalize(rows[periods] - rows[periods].mean(axis=0))).components_
        print(
            [
                ((arrows @ axes.T) ** 2).sum(axis=1)[0]
                for axes in (components[:60], components, matched)
            ]
        )


def ours() -> None:
    vl.study_concept(NAME, corpus=BOOKS, **RECIPE)


def stages() -> list[float]:
    """Seconds in the corpus's forward pass, and in all that follows it. The cache must be empty.

    A second run finds the corpus's states cached, so the pass is what it saves. The rest is that
    run less the examples' own pass, and includes sampling the corpus.
    """
    model = vl.load_model(NAME, "float32")
    # A small study first, so that neither timed run pays for imports or for first use.
    vl.study_concept(model, corpus=BOOKS, layers=[2], tokens=4096)
    study = partial(vl.study_concept, model, corpus=BOOKS, **RECIPE)
    first, second = timeit.repeat(study, number=1, repeat=2)
    texts = [row.text for row in read_examples("sentiment").rows]
    examples = timeit.timeit(partial(model.residuals, texts, LAYERS), number=1)
    return [first - second, second - examples]


def processes(chosen: list[str], folder: str) -> Iterator[list[Any]]:
    jobs: dict[str, tuple[Any, ...]] = {}
    if "peers" in chosen and all(common.has_peer(m, "peers") for m in ("torch", "sklearn")):
        jobs["PyTorch and scikit-learn"] = ("-c", "from bench import concept; concept.with_peers()")
    if "ours" in chosen:
        for title in ("varilens", "varilens again, from its cache"):
            jobs[title] = ("-c", "from bench import concept; concept.ours()")
    if "layer" in chosen:
        for tokens in (41_984, 419_840):
            jobs[f"varilens layer, layer 1, {tokens:,} tokens"] = (
                *("-m", "varilens", "layer", NAME, "--layer", 1, "--corpus", BOOKS),
                *("--tokens", tokens, "--out", f"{folder}/{tokens}", "--quiet"),
            )
    for title, job in jobs.items():
        yield [title, *common.in_process(*job, VARILENS_CACHE=f"{folder}/cache")]


if __name__ == "__main__":
    chosen = common.command_line(__doc__, ["peers", "ours", "layer", "stages"]).jobs
    common.announce()
    with tempfile.TemporaryDirectory() as folder:
        common.print_table(["Job", "Seconds", "Peak GB"], processes(chosen, folder))
        if "stages" in chosen:
            os.environ["VARILENS_CACHE"] = f"{folder}/empty"
            common.print_table(["The pass (s)", "All that follows (s)"], [stages()])
