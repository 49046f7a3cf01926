"""The work of `steer`, for each kind of thing that it can steer with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from varilens.core.errors import InputError
from varilens.core.notes import note
from varilens.models.classifier import load_classifier
from varilens.models.model import Model
from varilens.readers.examples import Examples
from varilens.steering.concept import Concept, opposite
from varilens.steering.positions import Positions
from varilens.steering.steer import Rule
from varilens.studies.common.folds import FOLDS
from varilens.studies.common.inputs import layer_list
from varilens.studies.steer.aims import Aim, aim_at_concept, concept_layers, held_arrows
from varilens.studies.steer.analysis import continuations, fit_concept, prompt_ids
from varilens.studies.steer.findings import Continuation, SteerFindings, Sweep
from varilens.studies.steer.holdout import HeldOut, hold_out
from varilens.studies.steer.leaks import measure_leaks, unit_arrow
from varilens.studies.steer.probing import probe_erasure
from varilens.studies.steer.request import Request
from varilens.studies.steer.sweep import (
    Judge,
    classifier_judge,
    ladder,
    likelihood_judge,
    run_sweep,
    sweep_prompts,
)
from varilens.studies.steer.tasks import learn_task, question, usual_layers

_ALWAYS_SWEPT: tuple[Rule, ...] = ("add", "difference")
_SHOWN_WORDS = 4


def steer_along(model: Model, aim: Aim, asked: Request) -> SteerFindings:
    """An axis or a vector."""
    judge = _classifier(aim, asked)
    sweep = _sweep(model, aim, asked, ["add", asked.rule], judge, None) if judge else None
    return _show(model, aim, asked, sweep)


def steer_concept(
    model: Model, source: Concept | Examples, contrast: Sequence[str] | None, asked: Request
) -> SteerFindings:
    """What is shown and stored is fitted to all the examples, and what is tested to some."""
    rules = [*(_ALWAYS_SWEPT if asked.sweep else ()), asked.rule]
    if isinstance(source, Examples):
        layers = layer_list(model, asked.layer)
        concept = fit_concept(model, source, layers, contrast, rules, asked.progress)
    else:
        layers, concept = concept_layers(model, source, asked.layer), source
        if asked.sweep and not all(found.tokens for found in concept.layers.values()):
            note('the concept: it lacks what "difference" needs, so the sweep leaves that out')
            rules = ["add", asked.rule]

    def aim_at(main: Concept, others: Sequence[Concept]) -> Aim:
        held = held_arrows(others)
        return aim_at_concept(main, layers, asked.rule, asked.toward, asked.positions, held)

    def fit_held(examples: Examples, contrast: Sequence[str] | None = None) -> Concept:
        return fit_concept(model, examples, layers, contrast, progress=asked.progress)

    others = list(map(fit_held, asked.hold))
    aim, seed = aim_at(concept, others), asked.generation["seed"]
    is_pooled = aim.toward not in next(iter(concept.layers.values())).classes
    if asked.sweep and is_pooled:
        raise InputError('"pooled" has no direction, so there is no effect to sweep for')
    label = concept.contrast[0] if is_pooled else aim.toward
    judge = _classifier(aim, asked)
    own = _own_held_out(model, source, (label, opposite(concept.contrast, label)), asked)
    parts = [
        hold_out(model, one, other.contrast, seed)
        for one, other in zip(asked.hold, others, strict=True)
    ]
    main = concept
    if own:
        main = fit_concept(model, own.rest, layers, concept.contrast, rules, asked.progress)
    refitted = [fit_held(part.rest, part.contrast) for part in parts]
    tested = aim_at(main, refitted)

    sweep = _sweep(model, tested, asked, rules, judge, own) if asked.sweep else None
    found = _show(model, aim, asked, sweep)
    strength = found.strength or max(asked.levels, key=abs, default=1.0)
    if own and found.rule == "erase":
        erasing = tested.steers("erase", strength)
        found = replace(found, erasures=probe_erasure(own, erasing, seed, asked.progress))
    if parts:
        measured = [*([(own, main)] if own else []), *zip(parts, refitted, strict=True)]
        arrow = unit_arrow(main, label, layers[0])
        leaks = measure_leaks(tested.steers(found.rule, strength), arrow, measured)
        found = replace(found, leaks=leaks)
    return found


def steer_task(
    model: Model, pairs: Mapping[str, str], words: Sequence[object] | None, asked: Request
) -> tuple[SteerFindings, Positions]:
    """Also gives the positions that it chose. `words` are shown; by default, some held-out ones."""
    layers = usual_layers(model) if asked.layer is None else layer_list(model, asked.layer)
    seed = asked.generation["seed"]
    task = learn_task(
        model, pairs, layers, asked.rule, asked.levels, asked.positions, seed, asked.progress
    )
    rule, positions, layer, strength = task.chosen
    aim = aim_at_concept(task.concept, [layer], rule, None, positions)
    shown = list(map(str, words or task.scored_words[:_SHOWN_WORDS]))
    ids = [question(model, word).tolist() for word in shown]
    steers = {strength: aim.steers(rule, strength)}
    rows = continuations(model, shown, ids, steers, asked.progress, max_new_tokens=1)
    found = replace(_findings(aim, rule, rows), strength=strength, task=task.scores)
    return found, positions


def _show(model: Model, aim: Aim, asked: Request, sweep: Sweep | None) -> SteerFindings:
    rule, strength, levels = asked.rule, None, asked.levels
    if sweep and (best := sweep.recommended) and best.rule:
        rule, strength, levels = best.rule, best.strength, [best.strength]
    steers = {level: aim.steers(rule, level) for level in levels}
    ids = prompt_ids(model, asked.prompts)
    rows = continuations(model, asked.prompts, ids, steers, asked.progress, **asked.generation)
    return replace(_findings(aim, rule, rows), strength=strength, sweep=sweep)


def _findings(aim: Aim, rule: Rule, rows: tuple[Continuation, ...]) -> SteerFindings:
    return SteerFindings(
        concept=aim.concept,
        rule=rule,
        toward=aim.toward,
        layers=aim.layers,
        continuations=rows,
        axis=aim.axis,
        held=aim.held,
    )


def _own_held_out(
    model: Model, source: Concept | Examples, contrast: Sequence[str], asked: Request
) -> HeldOut | None:
    needed = asked.sweep or bool(asked.hold)
    if not (isinstance(source, Examples) and (needed or asked.rule == "erase")):
        return None
    try:
        return hold_out(model, source, contrast, asked.generation["seed"])
    except InputError:
        if needed:
            raise
        note(f"the examples: too few to test the erasure, which takes {2 * FOLDS} of each class")
        return None


def _classifier(aim: Aim, asked: Request) -> Judge | None:
    if asked.judge is None:
        return None
    if callable(asked.judge):
        return classifier_judge(asked.judge, "the judge's mean score")
    label = asked.judge_label or aim.toward
    measure = f"the judge's mean probability of {label!r}"
    return classifier_judge(load_classifier(asked.judge, label), measure)


def _sweep(
    model: Model,
    aim: Aim,
    asked: Request,
    rules: Sequence[Rule],
    judge: Judge | None,
    own: HeldOut | None,
) -> Sweep:
    if judge is None:
        assert own is not None  # the request was checked
        judge = likelihood_judge(own)
    ladders: dict[Rule, Sequence[float]] = {
        rule: ladder(_weakest(asked, rule), len(aim.layers)) for rule in rules
    }
    if asked.strengths is not None:
        ladders[asked.rule] = asked.strengths
    # A chat's opening is half of a user's turn, which is no prompt.
    is_plain = own is not None and isinstance(own.rest.rows[0].text, str)
    prompts = sweep_prompts(prompt_ids(model, asked.prompts), own if is_plain else None)
    return run_sweep(
        model, aim, ladders, prompts, judge, asked.max_cost, asked.progress, **asked.generation
    )


def _weakest(asked: Request, rule: Rule) -> float:
    return 1.0 if rule == "difference" else asked.usual[rule][0]
