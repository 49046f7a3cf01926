"""How `release1.json` and the samples in `version1/` were made, with release 1 installed.

It is kept as their method. Running it under any later release would defeat their purpose.
"""

import contextlib
import dataclasses
import importlib
import inspect
import json
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np

import varilens as vl
from tests.releases import program1
from varilens.cli import main

HERE = Path(__file__).parent.resolve()
EXTRAS = ("varilens.sklearn", "varilens.torch")
RETURNED = {
    "api.study": ["Study"],
    "analysis.matrix": ["MatrixFindings"],
    "analysis.table": ["TableFindings"],
    "analysis.layer": ["LayerFindings", "Axes"],
    "analysis.concept": ["ConceptFindings"],
    "analysis.verdicts": ["Verdicts"],
    "analysis.verification": ["RebaseFindings"],
    "analysis.wiring": ["Wiring"],
    "analysis.steering": ["SteerFindings"],
    "conceptor.concept": ["Concept"],
    "rotation.extraction": ["Extraction"],
    "rotation.indices": ["Simplicity"],
    "rotation.congruence": ["Match"],
    "rotation.diagnostics": ["Correlations"],
    "rotation.bifactor": ["Bifactor"],
}
# What release 1 passed on to `rotate` through **options.
OPTIONS = ["oblique", "normalize", "starts", "seed", "tol", "max_iter", "start", "keep_ones"]


def parameters(function):
    found = []
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.VAR_KEYWORD:
            found += [[name, "keyword", None] for name in [*OPTIONS, "progress"]]
        elif p.name != "self":
            kind = "keyword" if p.kind is p.KEYWORD_ONLY else "positional"
            found.append([p.name, kind, None if p.default is p.empty else repr(p.default)])
    return found


def members(cls):
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    names = [name for name in dict.fromkeys([*fields, *vars(cls)]) if name[0] != "_"]
    return {
        name: parameters(getattr(cls, name)) if callable(getattr(cls, name, 0)) else None
        for name in names
        if name not in ("set_fit_request", "set_transform_request")
    }


def surface():
    things = {f"varilens.{name}": getattr(vl, name) for name in vl.__all__}
    for module in map(importlib.import_module, EXTRAS):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    never_called = (vl.Model, vl.Rotation, vl.Conceptor, vl.InputError, vl.VarilensWarning)
    returned = {
        name: getattr(importlib.import_module(f"varilens.{path}"), name)
        for path, names in RETURNED.items()
        for name in names
    }
    return {
        "calls": {name: parameters(x) for name, x in things.items() if x not in never_called},
        "classes": {name: members(x) for name, x in things.items() if inspect.isclass(x)},
        "returned": {name: members(cls) for name, cls in returned.items()},
        "flags": {
            name: [flag for p in command.params for flag in p.opts + p.secondary_opts]
            for name, command in main.commands.items()
        },
    }


def write_samples(to):
    """Beside the plain samples there, these fill every field that may be None or empty."""
    import pandas as pd

    a = np.loadtxt("loadings.csv", delimiter=",")
    frame = pd.DataFrame(a, index=[f"item {n}" for n in range(12)], columns=list("xyz"))
    vl.study_matrix(frame, "biquartimin", oblique=True, starts=3).save(to / "rotate-bifactor")
    words = ["the", "and", "of", "to", "in", "is", "you", "that", "it", "he"]
    words = [a + b for a in words for b in ("", "m", "n", "re", "y", "at", "se", "ir", "s")]
    Path("words.txt").write_text("\n".join(words))
    table = {"vocabulary": "words.txt", "starts": 2}
    vl.study_table("rows.npy", "biquartimin", negate=True, **table).save(to / "table-negated")
    vl.study_table("rows.npy", "promax", mode="r", factors=2, **table).save(to / "table-r-mode")
    text = {"corpus": "corpus.txt", "tokens": 200, "factors": 2}
    layer = vl.study_layer("llama", 1, method="oblimin", **text)
    layer.save(to / "layer-llama")
    few = {"good": [f"Fine {n}." for n in range(8)], "bad": [f"Poor {n}!" for n in range(8)]}
    concept = vl.study_concept("gpt2", few, beside=["tense"], layers=[2], shuffles=20, **text)
    concept.save(to / "concept-beside")
    vl.steer("gpt2", concept=concept, layer=2, rule="filter").save(to / "steer-filter")
    vl.rebase("llama", layer, to / "rebase-llama", dtype="float16", final_gain_apart=True)
    model = vl.load_model("gpt2").in_basis(vl.Basis.random(24, keep_ones=True), mean_free=True)
    model.save(to / "model-mean-free", dtype="float16")
    rows = model.residuals([[5, 6], [7, 8], [9, 10]], 1)
    (~vl.Conceptor.fit(rows)).save(to / "conceptor-carried.safetensors")
    for path in [*to.glob("*/*.html"), *to.glob("*/*.csv")]:
        path.unlink()


def stored_models(samples):
    found = {}
    for config in sorted(samples.glob("*/config.json")):
        model = vl.load_model(config.parent)
        found[config.parent.name] = [
            model.fingerprint,
            model.basis.fingerprint,
            model.encode(program1.PROMPT),
            model.logits([5, 6, 7], last=True)[:12].tolist(),
        ]
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        program1.write_inputs(Path(name))
        results = {part.__name__: program1.results(part, name) for part in program1.PARTS}
        write_samples(Path(name, "samples"))
        shutil.copytree("samples", HERE / "version1", dirs_exist_ok=True)
    record = surface() | {"results": results, "models": stored_models(HERE / "version1")}
    entries = [
        f'"{section}": {{\n'
        + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in found.items())
        + "\n}"
        for section, found in record.items()
    ]
    (HERE / "release1.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
