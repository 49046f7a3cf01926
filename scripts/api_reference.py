"""Find the public surface, and print docs/api.md from its docstrings.

A test holds the page to this, which pins the surface.
"""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ForwardRef, Literal, get_args, get_origin, get_overloads

import varilens as vl

EXTRAS = ("varilens.sklearn", "varilens.torch")
NOT_CALLED = ("vl.Model", "vl.Rotation", "vl.Conceptor")  # functions make these for the user


def exported() -> dict[str, Any]:
    """What users import, by the name that they call it."""
    things = {f"vl.{name}": getattr(vl, name) for name in vl.__all__}
    for module in map(importlib.import_module, EXTRAS):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return things


def returned() -> list[type]:
    """The other classes that users meet: through returns, fields and base classes, to any depth."""
    roots = list(exported().values())
    found = list(roots)
    for thing in found:  # the list grows as it is walked
        for cls in classes_reached_from(thing):
            if is_ours(cls) and cls not in found:
                found.append(cls)
    return sorted(found[len(roots) :], key=lambda cls: (cls.__module__, cls.__name__))


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").split(".")[0] == "varilens"


def classes_reached_from(thing: Any) -> Iterator[type]:
    if inspect.isclass(thing):
        yield from thing.__bases__
        for annotation in fields(thing).values():
            yield from classes_in(annotation, thing.__module__)
        for function in members(thing).values():
            yield from classes_reached_from(function)
    else:
        for annotation in return_annotations(thing):
            yield from classes_in(annotation, thing.__module__)


def classes_in(annotation: Any, module: str) -> Iterator[type]:
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        # Names are looked up one by one, as those of optional packages are not there to evaluate.
        known = vars(sys.modules[module])
        parts = [known[name] for name in re.findall(r"\w+", annotation) if name in known]
    elif get_origin(annotation) is Literal:
        parts = []
    elif get_origin(annotation):
        parts = [get_origin(annotation), *get_args(annotation)]
    else:
        parts = []
        if inspect.isclass(annotation):
            yield annotation
    for part in parts:
        yield from classes_in(part, module)


def return_annotations(function: Any) -> list[Any]:
    """What an editor sees: one for each overload, or else the function's own."""
    return [
        inspect.signature(one).return_annotation for one in get_overloads(function) or [function]
    ]


def fields(cls: type) -> dict[str, Any]:
    return {name: hint for name, hint in inspect.get_annotations(cls).items() if name[0] != "_"}


def members(cls: type) -> dict[str, Any]:
    """The function behind each public method and property that the class itself defines."""
    found = {}
    for name, member in vars(cls).items():
        if isinstance(member, property):
            function = member.fget
        elif isinstance(member, cached_property):
            function = member.func
        elif isinstance(member, classmethod | staticmethod):
            function = member.__func__
        else:
            function = member
        if name[0] != "_" and inspect.isfunction(function) and is_ours(function):
            found[name] = function
    return found


def is_property(cls: type, name: str) -> bool:
    return isinstance(vars(cls)[name], property | cached_property)


def described(thing: Any) -> str:
    """The docstring, unless it is the one that a dataclass or a named tuple makes up."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{thing.__name__}(") else text


def written_annotations(thing: Any) -> dict[str, str]:
    """As the source spells them: evaluated, an alias such as `ArrayLike` fills several lines."""
    node = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    if isinstance(node, ast.ClassDef):
        hints = {n.target.id: n.annotation for n in node.body if isinstance(n, ast.AnnAssign)}
        for method in node.body:
            if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                hints |= argument_hints(method)
    else:
        hints = argument_hints(node) | {"return": node.returns}
    return {name: ast.unparse(hint).strip("'") for name, hint in hints.items() if hint}


def argument_hints(function: ast.FunctionDef) -> dict[str, ast.expr | None]:
    return {n.arg: n.annotation for n in ast.walk(function.args) if isinstance(n, ast.arg)}


def signature(name: str, thing: Any) -> str:
    hints, parts = written_annotations(thing), []
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        part = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        if get_origin(parameter.annotation) is Literal:
            part += ": " + " | ".join(map(repr, get_args(parameter.annotation)))
        elif parameter.name in hints:
            part += f": {hints[parameter.name]}"
        if parameter.default is not parameter.empty:
            part += f" = {parameter.default!r}"
        parts.append(part)
    returns = f" -> {hints['return']}" if "return" in hints else ""
    line = f"{name}({', '.join(parts)}){returns}"
    if len(line) <= 100:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])


def member_entries(cls: type) -> Iterator[str]:
    if bases := [base.__name__ for base in cls.__bases__ if is_ours(base)]:
        yield "Has all members of: " + ", ".join(bases)
    if fields(cls):
        yield "Fields: " + ", ".join(fields(cls))
    for name, function in members(cls).items():
        if is_property(cls, name):
            head = f".{name}: {written_annotations(function)['return']}"
        else:
            head = signature(f".{name}", function)
        yield f"{head}\n{textwrap.indent(described(function), '    ')}".rstrip()


def entry(name: str, thing: Any, called: bool) -> str:
    is_class = inspect.isclass(thing)
    is_exception = is_class and issubclass(thing, BaseException)
    parts = [signature(name, thing)] if called and not is_exception else []
    parts.append(described(thing))
    if is_class:
        parts += member_entries(thing)
    return f"### `{name}`\n\n```text\n" + "\n\n".join(filter(None, parts)) + "\n```"


def page() -> str:
    entries = {name: entry(name, x, name not in NOT_CALLED) for name, x in exported().items()}
    parts = [
        "# API reference",
        "Made from the docstrings by `python scripts/api_reference.py > docs/api.md`. These names, "
        "and the commands' flags, are the public surface; module paths and anything else are "
        "private. `Matrix`, `Vector` and `Indices` are NumPy arrays.",
        "## Functions and classes",
        *(text for name, text in entries.items() if name.startswith("vl.")),
        "## Optional extras",
        *(text for name, text in entries.items() if not name.startswith("vl.")),
        "## What calls return",
        *(entry(cls.__name__, cls, called=False) for cls in returned()),
        "## Commands",
    ]
    for name, command in importlib.import_module("varilens.cli").main.commands.items():
        flags = (flag for p in command.params for flag in p.opts + p.secondary_opts)
        parts.append(f"`varilens {name}`: " + " ".join(f"`{flag}`" for flag in flags))
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
