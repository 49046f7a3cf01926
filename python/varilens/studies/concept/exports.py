"""A concept's readings in full: as CSV tables, and as the explorer's data."""

from typing import Any

from varilens.report.contexts import context_axes
from varilens.report.parts import Names, Table
from varilens.store.codec import fields_of
from varilens.studies.concept.findings import Band, ConceptFindings


def layers_table(found: ConceptFindings) -> Table:
    def measures(layer: int) -> dict[str, Any]:
        reading, test = found.layers[layer], found.verdicts.tests[layer]
        row = {
            "layer": layer,
            "quota": reading.quota,
            "p_decodable": test.p_decodable,
            "p_prominent": test.p_prominent,
        }
        for name, band in (fields_of(test) | fields_of(reading)).items():
            if isinstance(band, Band):
                for part, value in fields_of(band).items():
                    row[name if part == "value" else f"{name}_{part}"] = value
        return row | fields_of(test.separation)

    rows = list(map(measures, found.layers))
    return Table(list(rows[0]), [list(row.values()) for row in rows])


def gains_table(found: ConceptFindings) -> Table:
    return Table(
        ["layer", "axis", "arrow", *found.layers[found.focus].profile.gains],
        (
            [layer, j, loading, *(gains[j] for gains in reading.profile.gains.values())]
            for layer, reading in found.layers.items()
            for j, loading in enumerate(reading.arrow_on_axes)
        ),
    )


def explorer_data(found: ConceptFindings, names: Names) -> dict[str, Any]:
    inner, axes = found.subspace, []
    for layer in sorted(found.layers, key=lambda layer: layer != found.focus):
        reading = found.layers[layer]
        more = [reading.arrow_on_axes.tolist(), reading.profile.gains["pooled"].tolist()]
        axes += context_axes(reading.axes, names, f"L{layer}.", more)
        if layer == found.focus:
            axes += context_axes(
                inner.axes, names, "S", [inner.arrow_on_axes.tolist(), [None] * len(inner.gains)]
            )
    return {
        "columns": ["Variance %", "Arrow", "Gain"],
        "note": "L8.3 is axis 3 of layer 8. Axes that begin with S lie inside the conceptor.",
        "axes": axes,
        "first": f"axis=L{found.focus}.{abs(found.layers[found.focus].arrow_on_axes).argmax()}",
    }
