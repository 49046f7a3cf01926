"""The inputs that several calls share: a model, its layers, prompts and labelled examples."""

from collections.abc import Iterable, Sequence

from varilens.core.arrays import Indices
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.access import checked_layers, token_ids
from varilens.models.interface import RunningPrecision
from varilens.models.loading import load_model
from varilens.models.model import Model
from varilens.readers.examples import Examples


def model_of(source: Model | PathLike, dtype: RunningPrecision = "float32") -> Model:
    return source if isinstance(source, Model) else load_model(source, dtype)


def prompts_of(prompts: str | Sequence[str]) -> tuple[str, ...]:
    found = (prompts,) if isinstance(prompts, str) else tuple(dict.fromkeys(prompts))
    if not found or not all(isinstance(prompt, str) for prompt in found):
        raise InputError("give one prompt or more, as text")
    return found


def example_ids(model: Model, examples: Examples) -> list[Indices]:
    sequences = [token_ids(model, row.text, row.place) for row in examples.rows]
    for row, ids in zip(examples.rows, sequences, strict=True):
        if len(ids) == 1:
            raise InputError(
                f"{row.place} is one token, and position 0 is left out; write a phrase"
            )
    return sequences


def layer_list(model: Model, layers: int | Iterable[int] | None) -> list[int]:
    """One layer or several, checked, sorted and without repeats."""
    return checked_layers(model, list(layers) if isinstance(layers, Iterable) else [layers])
