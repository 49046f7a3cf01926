"""Every public member has what an editor shows, and the docstrings' examples run."""

import doctest
import inspect
import re
from typing import Any

import numpy as np
import pytest

import varilens as vl
from scripts import api_reference
from scripts.api_reference import (
    described,
    exported,
    is_property,
    members,
    return_annotations,
    returned,
)

MAIN_CALLS = [
    "rotate",
    "load_model",
    "study_table",
    "study_matrix",
    "study_layer",
    "study_concept",
    "steer",
    "rebase",
    "load",
    "Basis",
    "Conceptor.fit",
    "Steer",
]


def surface():
    """The classes, the functions and methods, and the properties, each by name."""
    classes, functions, properties = {}, {}, {}
    others = {f"{cls.__module__}.{cls.__name__}": cls for cls in returned()}
    for name, thing in (exported() | others).items():
        if not inspect.isclass(thing):
            functions[name] = thing
            continue
        classes[name] = thing
        for member, function in members(thing).items():
            kind = properties if is_property(thing, member) else functions
            kind[f"{name}.{member}"] = function
    return classes, functions, properties


CLASSES, FUNCTIONS, PROPERTIES = surface()
EVERYTHING = CLASSES | FUNCTIONS | PROPERTIES
CONSTRUCTORS = {
    name: cls.__init__ for name, cls in CLASSES.items() if inspect.isfunction(cls.__init__)
}

PROMISED = api_reference.CLASSES | api_reference.RESULTS


def in_reference(name):
    *_, owner, member = name.split(".")
    return name in exported() or member in PROMISED.get(owner, "").split()


CALLS = {name: function for name, function in FUNCTIONS.items() if in_reference(name)}


def each(things):
    return pytest.mark.parametrize("thing", things.values(), ids=list(things))


def has_section(thing, title):
    return bool(re.search(rf"^{title}:", described(thing), re.MULTILINE))


def test_the_walk_goes_through_returns_fields_and_bases():
    names = {cls.__name__ for cls in returned()}
    assert {"Reproduction", "Entry", "Study", "Concept", "ConceptLayer"} <= names
    assert {"vl.Basis.width", "vl.Basis.inverse"} <= set(PROPERTIES)
    assert {"vl.Basis.random", "varilens.sklearn.RotatedPCA.transform"} <= set(CALLS)


@each(EVERYTHING)
def test_has_a_docstring(thing):
    assert described(thing)


@each({name: f for name, f in CALLS.items() if return_annotations(f) != [None]})
def test_says_what_it_returns(thing):
    assert has_section(thing, "Returns") or has_section(thing, "Yields")


@each(CALLS | CONSTRUCTORS)
def test_spells_out_its_keywords(thing):
    parameters = inspect.signature(thing).parameters.values()
    assert not [p.name for p in parameters if p.kind is p.VAR_KEYWORD]


@each(CALLS | PROPERTIES)
def test_has_a_return_type(thing):
    for annotation in return_annotations(thing):
        assert annotation not in (Any, "Any", inspect.Signature.empty)


@pytest.mark.parametrize("name", MAIN_CALLS)
def test_a_main_call_has_an_example(name):
    assert has_section(EVERYTHING[f"vl.{name}"], "Example")


@pytest.mark.filterwarnings("ignore::varilens.VarilensWarning")
@each({name: thing for name, thing in EVERYTHING.items() if has_section(thing, "Example")})
def test_the_example_runs(thing, example_folder):
    names, printed = {"vl": vl, "np": np}, []
    test = doctest.DocTestParser().get_doctest(described(thing), names, thing.__name__, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=printed.append)
    assert result.attempted
    assert not result.failed, "".join(printed)
