"""The data behind the explorer of a rebased model's heads and neurons."""

from typing import Any

from varilens.core.display import token_label
from varilens.report import explorer
from varilens.studies.rebase.wiring import Unit, Wiring

_VERBS = {"queries": "query", "keys": "key", "values": "value", "reads": "read", "writes": "write"}


def page_data(wiring: Wiring, names: list[str]) -> dict[str, Any]:
    def lists(j: int) -> dict[str, list[Any]]:
        links = wiring.axis(j)
        found = {
            f"{verb.capitalize()} the logits of": [
                explorer.item(token_label(t), x) for t, x in links[verb]
            ]
            for verb in ("raises", "lowers")
        }
        for unit, rankings in (("head", wiring.axis_heads), ("neuron", wiring.axis_neurons)):
            for role, ranking in rankings.items():
                pairs = zip(ranking.ids[j], links[f"{unit} {role}"], strict=True)
                title = f"{unit.capitalize()}s with the largest {_VERBS[role]} weights"
                found[title] = [explorer.item(name, x, f"{unit}={i}") for i, (name, x) in pairs]
        return found

    def catalogue(unit: Unit) -> dict[str, Any]:
        groups = {
            f"Largest {_VERBS[role]} weights": r
            for role, r in getattr(wiring, f"{unit}_axes").items()
        }
        count = len(next(iter(groups.values())).ids)
        return explorer.catalogue(unit, [wiring.unit_name(unit, i) for i in range(count)], groups)

    heads, neurons = (
        wiring.axis_heads["writes"].values[:, 0],
        abs(wiring.axis_neurons["writes"].values[:, 0]),
    )
    return {
        "columns": ["Head write", "Neuron write"],
        "note": "Head 3.5 is head 5 of block 3, both counted from 0.",
        "axes": [
            explorer.axis(j, label, names[j], [heads[j], neurons[j]], lists(j))
            for j, label in enumerate(wiring.labels)
        ],
        "catalogues": [catalogue("head"), catalogue("neuron")],
    }
