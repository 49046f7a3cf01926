"""A study remembers the files that it was made from, so that saving it cannot destroy them.

That is held in memory alone. What it stores and shows has their names, and not their places.
"""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, Protocol, TypeVar, get_args, get_origin, runtime_checkable

from varilens.core.notes import hiding_places
from varilens.core.paths import PathLike, existing_paths, name_of
from varilens.models.model import Model
from varilens.studies.common.study import Study

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@runtime_checkable
class _Model(Protocol):  # the class itself is slow to import, and some studies never need it
    name: str
    revision: str | None


def places(value: object) -> list[Path]:
    """Where an argument is on disk: a path, a loaded model or result, or a list of them."""
    if isinstance(value, list | tuple):
        return [path for item in value for path in places(item)]
    if isinstance(value, Study):
        return [*value._inputs, *existing_paths(value._folder)]
    return existing_paths(value.name if isinstance(value, _Model) else value)


def remembering_inputs(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorates a study's function. Its inputs are the arguments that are declared as paths."""
    signature = inspect.signature(call)
    # Going on from an earlier result, and then replacing it, is what `start` is for.
    paths = [
        name
        for name, parameter in signature.parameters.items()
        if _admits_path(parameter.annotation) and name not in ("start", "out", "names")
    ]

    @functools.wraps(call)
    def remembering(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        given = signature.bind(*arguments, **keywords).arguments
        for name in ("corpus", "texts"):
            if isinstance(texts := given.get(name), list | tuple):  # where a string is text
                given[name] = [item for item in texts if isinstance(item, os.PathLike)]
        with hiding_places(_as_spelt([given.get(name) for name in (*paths, "start")])):
            study = call(*arguments, **keywords)
        source = _as_spelt(next(iter(given.values())))
        vars(study)["_places"] = {name_of(one): str(Path(one).expanduser()) for one in source}
        vars(study)["_inputs"] = places([given.get(name) for name in paths])
        return study

    return remembering


def _as_spelt(value: object) -> list[PathLike]:
    """The paths in an argument, as they were spelt."""
    if isinstance(value, list | tuple | set):
        return [place for item in value for place in _as_spelt(item)]
    value = value.name if isinstance(value, Model) else value
    return [value] if isinstance(value, str | os.PathLike) and existing_paths(value) else []


def _admits_path(annotation: object) -> bool:
    return get_origin(annotation) is os.PathLike or any(map(_admits_path, get_args(annotation)))
