"""Where concepts live, on public labelled data (credited in docs/concept.md) and on our own."""

from collections.abc import Iterator
from typing import Any

import varilens as vl
from bench import common
from varilens.report.parts import listed

TEXT = common.SHARED / "text"
SETS = {
    "our sentiment": "sentiment",
    **{
        f"uci_sentiment, {path.name.split('_')[0]}": path
        for path in sorted(TEXT.glob("uci_sentiment/*.txt"))
    },
    "paired_reviews": TEXT / "paired_reviews/dev_paired.tsv",
    "subjectivity": sorted(TEXT.glob("subjectivity/*.txt")),
}


def results() -> Iterator[list[Any]]:
    for model, sets in (("gpt2", SETS), ("smollm2", {"our sentiment": "sentiment"})):
        for name, examples in sets.items():
            found = vl.study_concept(common.MODELS[model], examples, corpus=TEXT / "books")
            verdicts, held = found.verdicts, found.verdicts.nested
            yield [
                model,
                name,
                listed(verdicts.decodable),
                listed(verdicts.prominent) + " (unmatched)" * (not found.matched),
                verdicts.recommended,
                f"{held.d:.2f} ({held.d_low:.2f} to {held.d_high:.2f})",
                f"{held.auc:.2f}",
            ]


if __name__ == "__main__":
    common.print_table(
        ["Model", "Examples", "Decodable", "Prominent", "Recommended", "Held-out d", "AUC"],
        results(),
    )
