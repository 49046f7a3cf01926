"""Does steering work? Conceptors against arrows at equal perplexity, with an independent judge.

The sentiment prompts were written by a language model, and are not among the fitted examples.
The peer pins an older transformers, so install it with `pip install --no-deps steering-vectors`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

import varilens as vl
from bench import common
from varilens.core.arrays import Matrix, Vector
from varilens.models.classifier import load_classifier
from varilens.models.scoring import Passage, losses
from varilens.readers.examples import read_examples
from varilens.steering.controls import randomly_rotated

TEXT = common.SHARED / "text"
MODELS = {  # with a layer two thirds of the way up
    "gpt2": ("openai-community/gpt2", 8),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", 20),
}
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = """new bakery, documentary, rental van, washing machine, lecture, campsite, podcast,
bicycle, museum tour, night train, dentist, cookbook, wedding band, hostel, board game, haircut,
sofa, ferry crossing, piano teacher, winter coat, sequel, garden centre, language course, mattress,
concert, estate agent, picnic, vacuum cleaner, novel, swimming pool, conference, taxi ride"""
FRAMES = [
    "The {} was",
    "I have to say that the {}",
    "My opinion of the {} is that it",
    "Last week's {} turned out",
]
_FITTED, _CHOOSING, _SCORED, _NEW_TOKENS = 500, 32, 96, 16
_COST = np.log(1.3)  # each strength is set to raise perplexity by 30% on the choosing prompts

Steering = Callable[[str, float], list[vl.Steer]]  # toward a label, at a strength


@dataclass(frozen=True)
class Data:
    classes: dict[str, list[str]]
    prompts: Sequence[str]  # the first `_CHOOSING` set the strength, and the others are scored
    is_first_class: Callable[[Sequence[str], Sequence[str]], Vector]  # of prompts and their ends


def classes_in(source: Any, labels: Sequence[str]) -> list[list[str]]:
    """Each label's texts, shuffled."""
    rows, rng = read_examples(source).rows, np.random.default_rng(0)
    found = [dict.fromkeys(str(r.text).strip() for r in rows if r.label == one) for one in labels]
    return [rng.permutation(list(texts)).tolist() for texts in found]


def public_sentiment() -> dict[str, list[str]]:
    positive, negative = classes_in(sorted((TEXT / "uci_sentiment").glob("*.txt")), "10")
    return {"positive": positive[:_FITTED], "negative": negative[:_FITTED]}


def sentiment(classes: dict[str, list[str]]) -> Data:
    subjects = " ".join(SUBJECTS.split()).split(", ")
    prompts = [frame.format(subject) for subject, frame in product(subjects, FRAMES)]
    judge = load_classifier(JUDGE, "positive")
    return Data(
        classes, prompts, lambda starts, ends: judge(list(map(str.__add__, starts, ends))) > 0.5
    )


def subjectivity() -> Data:
    """The fitted sentences, the prompts' sentences and the judge's are three different sets."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline

    labels = ("subjective", "objective")
    first, second = classes_in([TEXT / f"subjectivity/{label}.txt" for label in labels], labels)
    end = _FITTED + (_CHOOSING + _SCORED) // 2
    pairs = zip(first[_FITTED:end], second[_FITTED:end], strict=True)
    prompts = [" ".join(text.split()[:2]) for pair in pairs for text in pair]
    texts = first[end:] + second[end:]
    truth = np.arange(len(texts)) < len(first) - end
    judge = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(texts, truth)
    print(f"\nThe judge of subjectivity scores {cross_val_score(judge, texts, truth).mean():.2f}.")
    classes = dict(zip(labels, (first[:_FITTED], second[:_FITTED]), strict=True))
    return Data(classes, prompts, lambda _, ends: judge.predict(ends))


def our_sentiment() -> dict[str, list[str]]:
    labels = ("positive", "negative")
    return dict(zip(labels, classes_in("sentiment", labels), strict=True))


DATA = {
    "public sentiment": lambda: sentiment(public_sentiment()),
    "our sentiment": lambda: sentiment(our_sentiment()),
    "subjectivity": subjectivity,
}


def peer_vector(name: str, layer: int, data: Data) -> list[vl.Steer]:
    """By steering-vectors' default call."""
    import steering_vectors
    from transformers import AutoModelForCausalLM, AutoTokenizer

    stock = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    pairs = list(zip(*data.classes.values(), strict=True))
    tokenizer = AutoTokenizer.from_pretrained(name)
    return vl.read_vector(
        steering_vectors.train_steering_vector(
            stock, tokenizer, pairs, layers=[layer - 1], batch_size=4
        )
    )


def methods(model: vl.Model, layer: int, data: Data) -> dict[str, Steering]:
    first, second = labels = list(data.classes)
    concept = vl.steer(
        model, examples=data.classes, contrast=labels, layer=layer, strengths=[]
    ).concept
    tokens, sign = concept.layers[layer].tokens, {first: 1, second: -1}
    arrow = tokens[first].mean - tokens[second].mean
    found: dict[str, Steering] = {
        "difference": lambda label, t: [concept.steer("difference", t, toward=label)],
        "add": lambda label, t: [concept.steer("add", t, toward=label)],
        "the arrow of all tokens": lambda label, t: [
            vl.Steer("add", arrow, sign[label] * t, layer)
        ],
    }
    if common.has_peer("steering_vectors", "the peer"):
        (peer,) = peer_vector(model.name, layer, data)
        found["steering-vectors"] = lambda label, t: [
            vl.Steer("add", peer.by, sign[label] * t, peer.layer, keep_first=True)
        ]
    return found


def write(
    model: vl.Model, prompts: Sequence[str], steers: Sequence[list[vl.Steer]]
) -> tuple[list[list[str]], Matrix]:
    """For each label's steering and each prompt: the text, and its loss under the plain model."""
    ids, texts, costs = list(map(model.encode, prompts)), [], []
    for seed, steer in enumerate(steers):
        new = model.generate(ids, _NEW_TOKENS, temperature=0.8, top_k=40, seed=seed, steer=steer)
        texts.append(list(map(model.decode, new)))
        costs.append(losses(model, list(map(Passage.of, ids, new))))
    return texts, np.array(costs)


def strength_at_cost(excess: Callable[[float], float]) -> float:
    """Step by a factor of 1.5 until the excess cost changes sign, and interpolate."""
    t, now = 3.0, excess(3.0)
    factor = 1.5 if now < 0 else 1 / 1.5
    for _ in range(8):
        before, now = now, excess(t * factor)
        if before * now <= 0:
            return t * factor ** (before / (before - now))
        t *= factor
    return t


def with_interval(values: Vector, transform: Any = float, form: str = "z.2f") -> str:
    """The mean over prompts, with a 95% bootstrap interval."""
    means = np.nanmean(np.random.default_rng(0).choice(values, (2000, len(values))), axis=1)
    value, low, high = map(transform, [np.nanmean(values), *np.quantile(means, [0.025, 0.975])])
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def results(model: vl.Model, layer: int, data: Data) -> Iterator[list[Any]]:
    choosing, scored = data.prompts[:_CHOOSING], data.prompts[_CHOOSING:]
    allowed = np.nanmean(write(model, choosing, [[], []])[1]) + _COST
    hits: dict[str, Vector] = {}

    def row(name: str, strength: float | None, steers: Sequence[list[vl.Steer]]) -> list[Any]:
        texts, costs = write(model, scored, steers)
        toward, away = (data.is_first_class(scored, ends) for ends in texts)
        hits[name] = np.mean([toward, ~away], axis=0)
        lead = None if name == "difference" else with_interval(hits["difference"] - hits[name])
        perplexity = with_interval(costs.mean(axis=0), np.exp, ".1f")
        return [name, strength, with_interval(hits[name]), perplexity, lead]

    for name, steering in methods(model, layer, data).items():

        def both(t: float, steering: Steering = steering) -> list[list[vl.Steer]]:
            return [steering(label, t) for label in data.classes]

        t = strength_at_cost(lambda t: np.nanmean(write(model, choosing, both(t))[1]) - allowed)
        yield row(name, t, both(t))
        if name == "difference":
            yield row("random conceptors", t, [randomly_rotated(one, 0) for one in both(t)])
    yield row("plain", None, [[], []])


def main() -> None:
    arguments = common.command_line(__doc__, MODELS)
    common.announce()
    for job in arguments.jobs:
        name, layer = MODELS[job]
        model = vl.load_model(name, "float32")
        for title, make in DATA.items():
            columns = [f"{job}, {title}", "Strength", "Hit rate", "Perplexity", "Difference's lead"]
            common.print_table(columns, results(model, layer, make()))


if __name__ == "__main__":
    main()
