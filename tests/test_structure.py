"""No files import each other, and no package uses another's private names."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import PurePosixPath

import pytest

from tests.support import ROOT

SOURCE = ROOT / "python/varilens"
FILES = {
    path.relative_to(SOURCE).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi")])
}
NAMED_TUPLE_MEMBERS = {"_replace", "_make", "_asdict", "_fields"}


def module_of(file):
    parts = PurePosixPath(file).with_suffix("").parts
    return ".".join(["varilens", *parts]).removesuffix(".__init__")


def package_of(file):
    parts = PurePosixPath(file).parts
    return "/".join(parts[:2]) if parts[0] == "studies" else parts[0]


def imported_names(file, source):
    """The dotted name of all that a file imports, wherever in it the import stands."""
    folder = ".".join(["varilens", *PurePosixPath(file).parent.parts])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), folder)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def import_circle(files):
    """The modules of one circle, or an empty list."""
    modules, graph = set(map(module_of, files)), TopologicalSorter()
    for file, source in files.items():
        if file == "__init__.py":  # it only lists the public names, which load on first use
            continue
        for name in imported_names(file, source):
            target = name if name in modules else name.rpartition(".")[0]
            if target in modules and target != module_of(file):
                graph.add(module_of(file), target)
    try:
        graph.prepare()
    except CycleError as error:
        return error.args[1]
    return []


def is_on_own_object(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()", "type(self)")


def defined_names(file, source):
    yield from module_of(file).split(".")
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef() | ast.ClassDef():
                yield node.name
            case ast.Name(ctx=ast.Store()):
                yield node.id
            case ast.Attribute(ctx=ast.Store()) if is_on_own_object(node):
                yield node.attr


def used_names(file, source):
    for name in imported_names(file, source):
        yield from name.split(".")
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute() if not is_on_own_object(node):
                yield node.attr
            case ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(str(name)), *_]):
                yield name


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_MEMBERS


def foreign_private_names(files):
    """Each file and private name that it uses, where the file's package does not define it."""
    defined = defaultdict(set)
    for file, source in files.items():
        defined[package_of(file)].update(defined_names(file, source))
    return {
        (file, name)
        for file, source in files.items()
        for name in used_names(file, source)
        if is_private(name) and name not in defined[package_of(file)]
    }


def test_no_files_import_each_other():
    assert "core/basis.py" in FILES
    assert import_circle(FILES) == []


@pytest.mark.parametrize(
    "closing",
    [
        "import varilens.core.a",
        "from varilens.core import a",
        "from .a import thing",
        "def lazy():\n    from varilens.core.a import thing",
        "if TYPE_CHECKING:\n    from varilens.core.a import Thing",
    ],
)
def test_a_circle_is_found(closing):
    chain = {"core/a.py": "from varilens.core.b import x", "core/b.py": "import varilens.core.c"}
    assert not import_circle(chain | {"core/c.py": ""})
    assert set(import_circle(chain | {"core/c.py": closing})) == {
        f"varilens.core.{name}" for name in "abc"
    }


def test_no_package_uses_the_private_names_of_another():
    # PyTorch has no public way to list a module's hooks.
    hooks = {("models/pytorch/backend.py", f"_forward{kind}_hooks") for kind in ("", "_pre")}
    assert sorted(foreign_private_names(FILES) - hooks) == []


@pytest.mark.parametrize(
    "use",
    [
        "from varilens.studies.layer.a import _secret",
        "model._secret()",
        "self.model._secret = 1",
        "getattr(model, '_secret', None)",
    ],
)
def test_a_private_name_is_found_outside_its_package_only(use):
    files = {
        "studies/layer/a.py": "def _secret(): ...",
        "studies/layer/b.py": use,
        "studies/table/a.py": use,
        "report/a.py": "self._secret(), row._replace(), row.__class__",
    }
    assert foreign_private_names(files) == {("studies/table/a.py", "_secret")}
