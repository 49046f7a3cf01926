"""Programs written against release 1 (016b6c6) still run, and what it stored still opens."""

import importlib
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open

import varilens as vl
from tests.releases import program1

HERE = Path(__file__).parent
SAMPLES = HERE / "version1"
RELEASED = json.loads((HERE / "release1.json").read_text())
STUDIES = sorted(
    path.parent.name for path in SAMPLES.glob("*/result.*") if path.parent.name != "unfinished"
)


def named(path):
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


def assert_still_takes(function, released):
    now = {p.name: p for p in inspect.signature(function).parameters.values() if p.name != "self"}
    positional = [name for name, kind, _ in released if kind == "positional"]
    assert [n for n, p in now.items() if p.kind is not p.KEYWORD_ONLY][
        : len(positional)
    ] == positional
    if now.pop("options", None):  # release 1 took some keywords this way
        released = [parameter for parameter in released if parameter[0] in now]
    for name, _, default in released:
        assert now[name].kind is not inspect.Parameter.POSITIONAL_ONLY
        assert default in (None, repr(now[name].default)), name
    for name in now.keys() - {name for name, *_ in released}:
        assert now[name].default is not inspect.Parameter.empty, name


def assert_has_members(thing, released):
    for name, parameters in released.items():
        assert hasattr(thing, name) or name in thing.__dataclass_fields__, name
        if parameters is not None:
            assert_still_takes(getattr(thing, name), parameters)


@pytest.mark.parametrize("path", RELEASED["calls"])
def test_a_call_takes_what_it_took(path):
    assert_still_takes(named(path), RELEASED["calls"][path])


def test_the_check_of_a_call_can_fail():
    released = [["a", "positional", None], ["b", "keyword", "1"]]
    assert_still_takes(lambda a, b=1, c=2: 0, released)
    for broken in (lambda x, b=1: 0, lambda a, b=2: 0, lambda a: 0, lambda a, b=1, *, c: 0):
        with pytest.raises((AssertionError, KeyError)):
            assert_still_takes(broken, released)


@pytest.mark.parametrize("path", RELEASED["classes"])
def test_a_class_keeps_its_members(path):
    assert_has_members(named(path), RELEASED["classes"][path])


def test_what_calls_return_keeps_its_members():
    table, layer, concept, rebase, steer = (
        vl.load(SAMPLES / name)
        for name in ("table-negated", "layer", "concept-beside", "rebase", "steer")
    )
    returned = {
        "Study": table,
        "MatrixFindings": vl.load(SAMPLES / "rotate"),
        "TableFindings": table,
        "LayerFindings": layer,
        "Axes": layer.axes,
        "ConceptFindings": concept,
        "Verdicts": concept.verdicts,
        "RebaseFindings": rebase,
        "Wiring": rebase.wiring,
        "SteerFindings": steer,
        "Concept": steer.concept,
        "Extraction": vl.extract(np.eye(3)),
        "Simplicity": table.after,
        "Match": vl.match_columns(np.eye(2), np.eye(2)),
        "Correlations": vl.correlations(table.rotation),
        "Bifactor": table.bifactor,
    }
    for name, members in RELEASED["returned"].items():
        assert_has_members(returned[name], members)


def test_the_program_uses_every_name_argument_and_flag():
    words = set(re.findall(r"\w+", inspect.getsource(program1)))
    classes = [*RELEASED["classes"].values(), *RELEASED["returned"].values()]
    calls = {path.split(".")[-1]: found for path, found in RELEASED["calls"].items()}
    methods = [item for members in classes for item in members.items() if item[1] is not None]
    for name, parameters in [*calls.items(), *methods]:
        assert {name, *(parameter for parameter, *_ in parameters)} <= words
    for command, flags in RELEASED["flags"].items():
        typed = {word for line in program1.command_lines() if line[0] == command for word in line}
        assert {flag for flag in flags if flag.startswith("--")} <= typed


def assert_same(now, then, where, tolerance):
    """`now` may have keys that `then` lacks."""
    if isinstance(then, dict):
        for key in then:
            assert_same(now[key], then[key], f"{where}[{key!r}]", tolerance)
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_same(*pair, f"{where}[{index}]", tolerance)
    else:
        assert now == (pytest.approx(then, abs=tolerance) if type(then) is float else then), where


@pytest.mark.filterwarnings("ignore::varilens.VarilensWarning")
@pytest.mark.parametrize("part", program1.PARTS, ids=lambda part: part.__name__)
def test_the_program_gives_what_it_gave(part, tmp_path):
    program1.write_inputs(tmp_path)
    # Float32 enters the studies and PyTorch; elsewhere a search's last step is the largest error.
    tolerance = 1e-4 if part in (program1.studies, program1.pytorch) else 1e-7
    then = RELEASED["results"][part.__name__]
    assert_same(program1.results(part, tmp_path), then, part.__name__, tolerance)


def assert_holds(loaded, stored, file, where):
    """In version 1, each stored key is the name of the attribute that release 1 gave it."""
    if isinstance(stored, dict) and stored.keys() == {"tensor"}:
        assert_array_equal(loaded, file.get_tensor(stored["tensor"]), where, strict=True)
    elif isinstance(stored, dict):
        assert not isinstance(loaded, dict) or len(loaded) == len(stored), where
        for key, item in stored.items():
            is_map = isinstance(loaded, dict)
            found = loaded[int(key) if key.isdecimal() else key] if is_map else getattr(loaded, key)
            assert_holds(found, item, file, f"{where}.{key}")
    elif isinstance(stored, list):
        assert isinstance(loaded, list if ".provenance." in where else tuple), where
        for index, pair in enumerate(zip(loaded, stored, strict=True)):
            assert_holds(*pair, file, f"{where}[{index}]")
    else:
        assert (type(loaded), loaded) == (type(stored), stored), where


def assert_whole(loaded, path):
    with safe_open(path, "np") as file:
        contents = json.loads(file.metadata()["varilens"])
        assert contents["format_version"] == 1
        assert_holds(loaded, contents["record"], file, path.name)


@pytest.mark.parametrize("name", STUDIES)
def test_every_stored_value_of_a_study_is_loaded_and_saved_again(name, tmp_path):
    study = vl.load(SAMPLES / name)
    assert_whole(study, SAMPLES / name / "result.safetensors")
    summary = json.loads((SAMPLES / name / "summary.json").read_text())
    figures = {key: summary[key] for key in summary.keys() - {"format", "format_version", "files"}}
    assert_same(study.summary, figures, name, 1e-9)
    study.save(tmp_path / "again")
    assert_whole(vl.load(tmp_path / "again"), SAMPLES / name / "result.safetensors")


def test_the_check_of_stored_values_can_fail():
    study = vl.load(SAMPLES / "table")
    study.top.values[0, 0] += 1e-3
    with pytest.raises(AssertionError, match=r"top\.values"):
        assert_whole(study, SAMPLES / "table/result.safetensors")


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("conceptor*")), ids=lambda path: path.stem)
def test_a_stored_conceptor(path):
    assert_whole(vl.Conceptor.load(path), path)


@pytest.mark.parametrize("name", RELEASED["models"])
def test_a_stored_model(name):
    model = vl.load_model(SAMPLES / name)
    *identity, logits = RELEASED["models"][name]
    assert [model.fingerprint, model.basis.fingerprint, model.encode(program1.PROMPT)] == identity
    assert_allclose(model.logits([5, 6, 7], last=True)[:12], logits, atol=1e-10, rtol=0)


def test_stored_results_still_fit_their_models(gpt2, llama_folder, tmp_path):
    steered = vl.steer(gpt2, concept=SAMPLES / "concept-beside", layer=2, rule="filter")
    stored = vl.load(SAMPLES / "steer-filter")
    assert [c.text for c in steered.continuations] == [c.text for c in stored.continuations]
    rebased = vl.rebase(llama_folder, SAMPLES / "layer-llama", tmp_path / "out")
    assert rebased.wiring.labels == vl.load(SAMPLES / "rebase-llama").wiring.labels


def test_an_unfinished_run_goes_on_from_its_stored_transform():
    loadings = vl.load(SAMPLES / "rotate").rotation.loadings
    with safe_open(SAMPLES / "unfinished/result.safetensors", "np") as file:
        direct = vl.rotate(loadings, start=file.get_tensor("transform"))
    resumed = vl.study_matrix(loadings, start=SAMPLES / "unfinished").rotation
    assert_array_equal(resumed.history, direct.history)
