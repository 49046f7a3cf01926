"""A study remembers the files that it was made from, so that saving it cannot destroy them."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar, get_args, get_origin

from varilens.core.paths import existing_paths

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def remembering_inputs(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorates a study's function. Its inputs are the arguments that are declared as paths."""
    signature = inspect.signature(call)
    # Going on from an earlier result, and then replacing it, is what `start` is for.
    paths = [
        name
        for name, parameter in signature.parameters.items()
        if _admits_path(parameter.annotation) and name not in ("start", "out")
    ]

    @functools.wraps(call)
    def remembering(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        study = call(*arguments, **keywords)
        given = signature.bind(*arguments, **keywords).arguments
        vars(study)["_inputs"] = existing_paths([given.get(name) for name in paths])
        return study

    return remembering


def _admits_path(annotation: object) -> bool:
    return get_origin(annotation) is os.PathLike or any(map(_admits_path, get_args(annotation)))
