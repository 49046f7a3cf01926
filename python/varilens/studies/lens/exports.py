"""A lens as CSV tables that a spreadsheet can open."""

from collections.abc import Iterator
from typing import Any

from varilens.core.visible import token_label
from varilens.report.parts import Names, Table
from varilens.studies.lens.findings import End, LensFindings

_SPREADSHEET_ROWS = 1_000_000
_CONTEXTS = 8  # for each axis, at most; the page and `contexts` have more


def tables(found: LensFindings, names: Names) -> dict[str, Table]:
    figures = ["kurtosis", "null_kurtosis", "noise", "dead", "match", "first_layer", "last_layer"]
    made = {
        "axes": Table(["layer", "axis", "name", "label", *figures, "basis"], _axes(found, names)),
        "contexts": Table(
            ["layer", "axis", "pole", "score", "before", "token", "after"], _contexts(found)
        ),
    }
    if has_logits(found):
        made["tokens"] = Table(["layer", "axis", "promotes", "suppresses"], _tokens(found))
    return made


def width_of(found: LensFindings) -> int:
    return len(next(iter(found.layers.values())).mean)


def has_logits(found: LensFindings) -> bool:
    return next(iter(found.layers.values())).promotes is not None


def places_within(found: LensFindings, most: int, each: int) -> dict[End, int]:
    """How many places to show at each end of an axis: `each` in all, or `most` for the lens."""
    count = max(min(each, most // (len(found.layers) * width_of(found))), 2)
    lowest = max(round(count / 4), 1)
    return {"top": count - lowest, "bottom": lowest}


def _axes(found: LensFindings, names: Names) -> Iterator[list[Any]]:
    for number, layer in found.layers.items():
        for axis, noise in enumerate(layer.noise.tolist()):
            yield [
                number,
                axis,
                names.get((layer.fingerprint, axis), ""),
                found.label(axis, number),
                round(float(layer.kurtosis[axis]), 4),
                round(layer.null_kurtosis, 4),
                noise,
                not layer.live[axis],
                None if layer.match is None else round(float(layer.match[axis]), 4),
                *((None, None) if noise else found.span(axis, number)),
                layer.fingerprint,
            ]


def _contexts(found: LensFindings) -> Iterator[list[Any]]:
    places = places_within(found, _SPREADSHEET_ROWS, _CONTEXTS)
    for number in found.layers:
        for axis in range(width_of(found)):
            for end, count in places.items():
                for c in found.contexts(axis, number, end)[:count]:
                    yield [number, axis, end, c.score, c.before, token_label(c.token), c.after]


def _tokens(found: LensFindings) -> Iterator[list[Any]]:
    """A token's label has no space in it, so spaces can part them."""
    labels = list(map(token_label, found.tokens))
    for number, layer in found.layers.items():
        ends = [end.ids.tolist() for end in (layer.promotes, layer.suppresses) if end is not None]
        for axis, lists in enumerate(zip(*ends, strict=True)):
            yield [number, axis, *(" ".join(labels[i] for i in ids) for ids in lists)]
