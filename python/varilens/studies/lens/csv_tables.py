"""A lens as CSV tables that a spreadsheet can open."""

from functools import cache, partial

from varilens.report.csv_tables import axes_table, by_layer, contexts_table, spaced_tokens
from varilens.report.parts import Names, Table, names_of_axes
from varilens.studies.lens.findings import End, LensFindings

_SPREADSHEET_ROWS = 1_000_000
_CONTEXTS = 8  # for each axis, at most; the page and `contexts` have more


def tables(found: LensFindings, names: Names) -> dict[str, Table]:
    makers = {"axes": partial(_axes, found, names), "contexts": partial(_contexts, found)}
    if has_logits(found):
        makers["tokens"] = partial(_tokens, found)
    return {name: by_layer(found.layers, make) for name, make in makers.items()}


def width_of(found: LensFindings) -> int:
    return len(next(iter(found.layers.values())).mean)


def has_logits(found: LensFindings) -> bool:
    return next(iter(found.layers.values())).promotes is not None


def context_counts(found: LensFindings, each: int, most: int) -> dict[End, int]:
    """How many contexts to show at an axis's two ends: `each` together, up to `most` in all."""
    count = max(min(each, most // (len(found.layers) * width_of(found))), 2)
    lowest = max(round(count / 4), 1)
    return {"top": count - lowest, "bottom": lowest}


def _axes(found: LensFindings, names: Names, number: int) -> Table:
    layer, axes = found.layers[number], range(width_of(found))
    noise, span = layer.noise.tolist(), cache(partial(found.span, layer=number))
    return axes_table(
        names_of_axes(names, layer.fingerprint, len(axes)),
        layer.fingerprint,
        label=(found.label(j, number) for j in axes),
        kurtosis=layer.kurtosis.astype(float).round(4).tolist(),
        null_kurtosis=[round(layer.null_kurtosis, 4)] * len(axes),
        noise=noise,
        dead=~layer.live,
        match=None if layer.match is None else layer.match.astype(float).round(4).tolist(),
        first_layer=(None if noise[j] else span(j)[0] for j in axes),
        last_layer=(None if noise[j] else span(j)[1] for j in axes),
    )


def _contexts(found: LensFindings, number: int) -> Table:
    counts, axes = context_counts(found, _CONTEXTS, _SPREADSHEET_ROWS), range(width_of(found))
    return contexts_table(
        (found.contexts(j, number, "top")[: counts["top"]] for j in axes),
        (found.contexts(j, number, "bottom")[: counts["bottom"]] for j in axes),
    )


def _tokens(found: LensFindings, number: int) -> Table:
    layer = found.layers[number]
    ends = [end.ids for end in (layer.promotes, layer.suppresses) if end is not None]
    rows = (
        [axis, *(spaced_tokens(found.tokens[i] for i in ids.tolist()) for ids in pair)]
        for axis, pair in enumerate(zip(*ends, strict=True))
    )
    return Table(["axis", "promotes", "suppresses"], rows)
