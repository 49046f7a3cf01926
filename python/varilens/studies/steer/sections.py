"""The sections of the report for a sweep, an erasure, held concepts and a task."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from varilens.core.display import visible
from varilens.report.parts import Section, Table, shown
from varilens.store.codec import fields_of
from varilens.studies.common.estimate import Estimate
from varilens.studies.steer import figures
from varilens.studies.steer.findings import Erasure, Leak, SteerFindings, Sweep, TaskScore

Measurement = tuple[str, str, Section, Sequence[Any]]  # a CSV file's name, finding, section, rows


def measurements(found: SteerFindings) -> Iterator[Measurement]:
    if found.sweep:
        yield _sweep(found.sweep)
    if found.task:
        yield _task(found.task)
    if found.erasures:
        yield _erasure(found.erasures)
    if found.leaks and found.held:
        yield _leaks(found.leaks, len(next(iter(found.held.values()))))


def flat_table(records: Sequence[Any]) -> Table:
    """A row for each record, with three columns for each estimate."""
    rows = [fields_of(record) for record in records]
    estimates = {key for row in rows for key, cell in row.items() if isinstance(cell, Estimate)}

    def cells(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, cell in row.items():
            if key not in estimates:
                yield key, cell
                continue
            for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                yield key + suffix, getattr(cell, part, None)

    flat = [dict(cells(row)) for row in rows]
    return Table(list(flat[0]), [list(row.values()) for row in flat])


def _sweep(sweep: Sweep) -> Measurement:
    plain, *trials = sweep.trials
    limit = f"within {sweep.max_cost:.0%} more perplexity"
    finding = f"Nothing is recommended: no setting {limit} beats the plain model and its control."
    if best := sweep.recommended:
        finding = (
            f"Recommended {limit}: {best.rule} at strength {best.strength:g}. Its effect is "
            f"{_range(best.effect, 3)} against the plain model's {plain.effect.value:z.3f}, at a "
            f"perplexity of {best.perplexity.value:.1f} against {plain.perplexity.value:.1f}."
        )
    rows = [
        [
            real.rule or "plain",
            real.rule and f"{real.strength:g}",
            _range(real.effect, 3),
            _range(real.perplexity, 1),
            f"{real.repetition:.0%}",
            control and _range(control.effect, 3),
        ]
        for real, control in [(plain, None), *zip(trials[::2], trials[1::2], strict=True)]
    ]
    text = (
        f"The effect is {visible(sweep.measure)}. Each setting wrote {sweep.texts} texts, and its "
        "control is the same rule in random directions. Intervals are 95%. The best of several "
        "settings tends to look a little better than it is."
    )
    table = Table(["Rule", "Strength", "Effect", "Perplexity", "Repeats", "Control's effect"], rows)
    section = Section("Effect against fluency", text, partial(figures.trade_off, sweep), table)
    return "sweep", finding, section, sweep.trials


def _task(scores: Sequence[TaskScore]) -> Measurement:
    plain, *steered, worked = scores
    best = max(steered, key=lambda score: score.accuracy.value)
    finding = (
        f"On held-out words, {best.method} does best, with {best.accuracy.value:.0%} right. The "
        f"plain model has {plain.accuracy.value:.0%}, and {worked.accuracy.value:.0%} with worked "
        "pairs in its prompt."
    )
    rows = [
        [s.method, s.layer, s.strength and f"{s.strength:g}", _range(s.accuracy), _range(s.random)]
        for s in scores
    ]
    text = (
        "An answer is right if its first token is the likeliest. Each layer and strength was "
        "chosen on other words. Intervals are 95%."
    )
    table = Table(["Method", "Layer", "Strength", "Accuracy", "In random directions"], rows)
    section = Section("The task", text, partial(figures.task_accuracy, scores), table)
    return "task", finding, section, scores


def _erasure(erasures: Sequence[Erasure]) -> Measurement:
    plain, erased, *_ = erasures
    finding = (
        f"A refitted probe's accuracy goes from {plain.accuracy.value:.2f} to "
        f"{erased.accuracy.value:.2f}, for {erased.added_loss.value:z.3f} nats of loss a token. At "
        f"the last layer it is {erased.final_accuracy.value:.2f}."
    )
    rows = [
        [e.method, _range(e.accuracy), _range(e.final_accuracy), _range(e.added_loss, 3)]
        for e in erasures
    ]
    text = (
        "On examples that the eraser was not fitted to. The probe is linear, reads each example's "
        "mean state, and is cross-validated; chance is 0.5. Intervals are 95%."
    )
    table = Table(["Method", "Probe", "Probe at the last layer", "Added loss"], rows)
    return "erasure", finding, Section("What is left", text, table=table), erasures


def _leaks(leaks: Sequence[Leak], held: int) -> Measurement:
    changes = [
        f"{visible(leak.concept)} from {leak.free.value:+z.3f} to {leak.held.value:+z.3f}"
        for leak in leaks[-held:]
    ]
    rows = [[k.concept, k.cosine, _range(k.free, 3), _range(k.held, 3)] for k in leaks]
    text = (
        "How much likelier steering makes held-out examples of each concept's first class than of "
        "its second, in nats a token, at the strongest setting shown. Holding is exact at the "
        "steered layer, but later blocks may mix the concepts again. Intervals are 95%."
    )
    table = Table(["Concept", "Cosine of arrows", "Nothing held", "Held"], rows)
    finding = f"Holding changes the leak into {'; and into '.join(changes)} nats a token."
    return "leaks", finding, Section("The leak", text, table=table), leaks


def _range(found: Estimate | None, digits: int = 2) -> str:
    if found is None:
        return shown(None)
    value, low, high = (f"{x:z,.{digits}f}" for x in (found.value, found.low, found.high))
    return value if found.low == found.high else f"{value} ({low} to {high})"
