"""The parts that schemas are made of. Each turns a value into JSON and tensors, and back."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from varilens.core.arrays import Matrix

T = TypeVar("T")
ReadTensor = Callable[[str], Matrix]


class Layout(ABC):
    """How one value is stored. Any value may be None, which is stored as JSON's null."""

    def encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        """Return the value's JSON, and add its arrays to `tensors` under `name`."""
        return None if value is None else self._encode(value, name, tensors)

    def decode(self, tree: Any, read: ReadTensor) -> Any:
        return None if tree is None else self._decode(tree, read)

    @abstractmethod
    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any: ...

    @abstractmethod
    def _decode(self, tree: Any, read: ReadTensor) -> Any: ...


class Json(Layout):
    """A number, a string, a flag, or JSON that is kept as it is."""

    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        return value.item() if isinstance(value, np.generic) else value

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        return tree


class Tensor(Layout):
    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        name = name or "values"
        tensors[name] = value
        return {"tensor": name}

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        return read(tree["tensor"])


class Texts(Tensor):
    """A tuple of strings, as the bytes of a JSON list: safetensors limits a header to 100 MB."""

    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        return super()._encode(np.frombuffer(json.dumps(value).encode(), np.uint8), name, tensors)

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        if isinstance(tree, list):  # version 1 kept it in the header
            return tuple(tree)
        return tuple(json.loads(super()._decode(tree, read).tobytes()))


@dataclasses.dataclass
class Added(Layout):
    """A key that files before `version` lack. From those, its field is None."""

    layout: Layout
    version: int

    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        return self.layout.encode(value, name, tensors)

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        return self.layout.decode(tree, read)


@dataclasses.dataclass
class Many(Layout):
    """A tuple, stored as a list."""

    item: Layout

    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        return [self.item.encode(item, _inside(name, n), tensors) for n, item in enumerate(value)]

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        return tuple(self.item.decode(item, read) for item in tree)


@dataclasses.dataclass
class Map(Layout):
    """A dict whose keys are data, such as layers or labels."""

    key: type[int] | type[str]
    item: Layout

    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        return {
            key: self.item.encode(item, _inside(name, key), tensors) for key, item in value.items()
        }

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        return {self.key(key): self.item.decode(item, read) for key, item in tree.items()}


class Record(Layout):
    """Fixed keys, which `stored_as` ties to the fields of a dataclass.

    Only that class is ever built, so a file cannot choose what code runs.
    """

    def __init__(self, **parts: Layout) -> None:
        self.parts = parts
        self.cls: type = object
        self.field_of: dict[str, str] = {}

    def _encode(self, value: Any, name: str, tensors: dict[str, Matrix]) -> Any:
        return {
            key: layout.encode(getattr(value, self.field_of[key]), _inside(name, key), tensors)
            for key, layout in self.parts.items()
        }

    def _decode(self, tree: Any, read: ReadTensor) -> Any:
        fields = {}
        for key, layout in self.parts.items():
            stored = tree.get(key) if isinstance(layout, Added) else tree[key]
            fields[self.field_of[key]] = layout.decode(stored, read)
        return self.cls(**fields)


_RECORDS: dict[type, Record] = {}


def stored_as(record: Record, **renamed: str) -> Callable[[type[T]], type[T]]:
    """Tie a dataclass to its schema. Give `stored_key="field"` where the two names differ."""

    def tie(cls: Any) -> Any:
        field_of = {key: renamed.get(key, key) for key in record.parts}
        if unmatched := {field.name for field in dataclasses.fields(cls)} ^ {*field_of.values()}:
            raise TypeError(f"{cls.__name__} and its schema differ in {sorted(unmatched)}")
        record.cls, record.field_of = cls, field_of
        _RECORDS[cls] = record
        return cls

    return tie


def by_stored_key(value: Any) -> dict[str, Any]:
    """A dataclass's fields under their stored keys, for summaries and tables to use too."""
    if record := _RECORDS.get(type(value)):
        return {key: getattr(value, field) for key, field in record.field_of.items()}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _inside(name: str, part: str | int) -> str:
    return f"{name}/{part}" if name else str(part)
