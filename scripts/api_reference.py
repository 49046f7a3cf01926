"""Print docs/api.md from the docstrings. A test holds the page to this, which pins the surface."""

import dataclasses
import importlib
import inspect
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import varilens as vl

EXTRAS = ("varilens.sklearn", "varilens.torch")
RETURNED = {
    "studies.common.study": ["Study"],
    "studies.matrix.analysis": ["MatrixFindings"],
    "studies.table.analysis": ["TableFindings"],
    "studies.layer.analysis": ["LayerFindings", "Axes"],
    "studies.concept.analysis": ["ConceptFindings"],
    "studies.concept.verdicts": ["Verdicts"],
    "studies.rebase.verification": ["RebaseFindings"],
    "studies.rebase.wiring": ["Wiring"],
    "studies.steer.analysis": ["SteerFindings"],
    "conceptor.concept": ["Concept"],
    "rotation.extraction": ["Extraction"],
    "rotation.indices": ["Simplicity"],
    "rotation.congruence": ["Match"],
    "rotation.diagnostics": ["Correlations"],
    "rotation.bifactor": ["Bifactor"],
}


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def described(thing: Any) -> str:
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def members(cls: type) -> Iterator[str]:
    if dataclasses.is_dataclass(cls):
        yield "Fields: " + ", ".join(name for name in cls.__annotations__ if name[0] != "_")
    for name, member in vars(cls).items():
        is_property = isinstance(member, property | cached_property)
        if name[0] != "_" and (is_property or inspect.isroutine(member)):
            bound = member if is_property else getattr(cls, name)
            head = f".{name}" + ("" if is_property else signature(bound))
            yield "\n    ".join([head, *described(bound).splitlines()]).replace("\n    \n", "\n\n")


def entry(name: str, thing: Any, constructed: bool = True) -> str:
    is_class = inspect.isclass(thing)
    built_by_users = constructed and name not in ("vl.Model", "vl.Rotation", "vl.Conceptor")
    called = built_by_users and not (is_class and issubclass(thing, BaseException))
    parts = [
        name + signature(thing) if called else "",
        described(thing),
        *(members(thing) if is_class else ()),
    ]
    return f"### `{name}`\n\n```text\n" + "\n\n".join(filter(None, parts)) + "\n```"


def page() -> str:
    parts = [
        "# API reference",
        "Made from the docstrings by `python scripts/api_reference.py > docs/api.md`. These "
        "names, and "
        "the commands' flags, are the public surface; module paths and anything else are private.",
        "## Functions and classes",
        *(entry(f"vl.{name}", getattr(vl, name)) for name in vl.__all__),
        "## Optional extras",
    ]
    for module in map(importlib.import_module, EXTRAS):
        parts += [
            entry(f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__
        ]
    parts += [
        "## What calls return",
        "A command's result is a `Study` and its kind of findings in one object.",
    ]
    for path, names in RETURNED.items():
        module = importlib.import_module(f"varilens.{path}")
        parts += [entry(name, getattr(module, name), constructed=False) for name in names]
    parts.append("## Commands")
    for name, command in importlib.import_module("varilens.cli").main.commands.items():
        flags = (flag for p in command.params for flag in p.opts + p.secondary_opts)
        parts.append(f"`varilens {name}`: " + " ".join(f"`{flag}`" for flag in flags))
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
