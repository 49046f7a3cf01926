"""Effect against fluency over rules and strengths, and the best setting within a cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.errors import InputError
from varilens.core.progress import progress_bar
from varilens.models.access import continuation
from varilens.models.model import Model
from varilens.models.scoring import Passage, losses
from varilens.steering.controls import turned_at_random
from varilens.steering.steer import Rule, Steer
from varilens.studies.steer.aims import Aim
from varilens.studies.steer.estimates import difference, geometric_mean_of, mean_of
from varilens.studies.steer.findings import Estimate, Sweep, Trial
from varilens.studies.steer.holdout import HeldOut

Classifier = Callable[[list[str]], Vector]
_TEXTS = 32
_RUNGS = (1, 2, 3, 4, 6, 8, 12, 16)
_MORE_REPETITION = 0.1  # a loop has a low perplexity, and must not pass for fluent


@dataclass(frozen=True)
class Judge:
    measure: str
    effect: Callable[[Sequence[Steer], list[str]], Estimate]  # of steering, or of what it wrote


def likelihood_judge(held: HeldOut) -> Judge:
    first, second = held.contrast
    measure = f"the gain in likelihood of held-out {first!r} over {second!r}, in nats a token"
    return Judge(measure, lambda steers, _: held.gap(steers))


def classifier_judge(classify: Classifier, measure: str) -> Judge:
    def effect(_: Sequence[Steer], texts: list[str]) -> Estimate:
        scores = np.asarray(classify(texts), float)
        if scores.shape != (len(texts),) or not np.isfinite(scores).all():
            raise InputError("the judge must give one finite number for each text")
        return mean_of(scores)

    return Judge(measure, effect)


def sweep_prompts(given: Sequence[list[int]], held: HeldOut | None) -> list[list[int]]:
    """Those given, then held-out examples' openings. A repeat draws other random numbers."""
    openings = [ids[:length].tolist() for ids, length in held.passages] if held else []
    return list(islice(cycle([*given, *openings]), max(_TEXTS, len(given))))


def ladder(weakest: float, layers: int) -> list[float]:
    """Changes at several layers add up, so each starts lower."""
    return [float(f"{weakest * rung / layers:.3g}") for rung in _RUNGS]


def run_sweep(
    model: Model,
    aim: Aim,
    ladders: Mapping[Rule, Sequence[float]],
    prompts: Sequence[list[int]],
    judge: Judge,
    max_cost: float,
    progress: bool,
    **generation: Any,
) -> Sweep:
    """Each rule climbs its ladder until it costs too much."""

    def trial(rule: Rule | None, strength: float, steers: list[Steer], random: bool) -> Trial:
        written = model.generate(prompts, steer=steers, **generation)
        said = [(ids, new) for ids, new in zip(prompts, written, strict=True) if new]
        if len(said) < 2:
            raise InputError("the model ends its text at once after these prompts; give others")
        perplexity = geometric_mean_of(losses(model, [Passage.of(*one) for one in said]))
        effect = judge.effect(steers, [continuation(model, *one) for one in said])
        repetition = float(np.mean([_repetition(new) for _, new in said]))
        return Trial(rule, strength, random, effect, perplexity, repetition)

    def climb(rule: Rule) -> Iterator[tuple[Trial, Trial]]:
        for strength in sorted(ladders[rule], key=abs):
            steers = aim.steers(rule, strength)
            real = trial(rule, strength, steers, False)
            yield real, trial(rule, strength, turned_at_random(steers, generation["seed"]), True)
            bar.update()
            if real.perplexity.value > most:
                return

    with progress_bar("sweeping", sum(map(len, ladders.values())), progress) as bar:
        plain = trial(None, 0.0, [], False)
        most = (1 + max_cost) * plain.perplexity.value
        pairs = [pair for rule in ladders for pair in climb(rule)]
    sound = [
        real
        for real, control in pairs
        if real.perplexity.value <= most
        and real.repetition <= plain.repetition + _MORE_REPETITION
        and all(difference(real.effect, other.effect).low > 0 for other in (plain, control))
    ]
    best = max(sound, key=lambda one: one.effect.value, default=None)
    trials = (plain, *(one for pair in pairs for one in pair))
    return Sweep(judge.measure, len(prompts), max_cost, trials, best)


def _repetition(ids: list[int]) -> float:
    runs = list(zip(ids, ids[1:], ids[2:], strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0
