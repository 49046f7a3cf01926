"""Which layer holds a concept, and what its conceptor keeps (sections 6.2 and 6.3)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from varilens.conceptor.concept import Concept, fit_layer
from varilens.conceptor.conceptor import Conceptor
from varilens.core.arrays import Indices, Matrix, Vector, reciprocal, unit_rows
from varilens.core.basis import Basis
from varilens.core.errors import InputError
from varilens.core.progress import progress_bar
from varilens.core.rows import Rows
from varilens.rotation.rotate import rotate
from varilens.studies.concept.design import Design, arrows
from varilens.studies.concept.overlap import Overlap, analyse_overlap
from varilens.studies.concept.subspace import Subspace, analyse_subspace
from varilens.studies.concept.verdicts import Band, Verdicts, capture, judge
from varilens.studies.layer.activations import Chunks, Corpus
from varilens.studies.layer.analysis import Axes, States

_WIDE = 5  # the second capture uses this many times the factors: the paper's 300 beside its 60
_MATCHED_ROWS_PER_FACTOR = 4


@dataclass(frozen=True, eq=False)
class Labelled:
    """A set of examples as the model saw them: the last token's state at each layer."""

    name: str
    labels: Sequence[str]
    last_tokens: Indices
    contrast: tuple[str, ...]
    design: Design
    rows: dict[int, Rows]

    def contrasted(self, layer: int) -> Matrix:
        return self.rows[layer].trained()[self.design.rows].astype(np.float64)


@dataclass(frozen=True)
class Options:
    factors: int
    shuffles: int
    within_pairs: bool
    equal_sizes: bool
    focus: int | None
    last_layer: int
    seed: int
    progress: bool


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """Gains along a layer's axes, by conceptor: "pooled", and one for each label."""

    gains: dict[str, Vector]
    sizes: dict[str, int]
    trace_shares: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class LayerReading:
    """The arrow on one layer's axes. Bands are against shuffled labels."""

    axes: Axes
    arrow_on_axes: Vector
    capture: Band
    wide_capture: Band
    rotated_concentration: Band
    unrotated_concentration: Band
    quota: float
    profile: Profile


@dataclass(frozen=True, eq=False, repr=False)
class ConceptFindings:
    """`concept` is what steering needs, and `verdicts` where it lives.

    Attributes:
        chance: What random directions give, for capture, wide capture and concentration.
        matched_rows: How many of the corpus's states are of the examples' kind.
        matched: Whether those were enough to judge prominence by; if not, all states were used.
        focus: The layer of `subspace` and `overlap`.
    """

    name: str
    concept: Concept
    verdicts: Verdicts
    layers: dict[int, LayerReading]
    chance: dict[str, Band]
    wide_factors: int
    corpus: str
    corpus_rows: int
    matched_tokens: tuple[str, ...]
    matched_rows: int
    matched: bool
    examples: int
    repeats: int
    within_pairs: bool
    shuffles: int
    focus: int
    subspace: Subspace
    overlap: Overlap | None

    @property
    def basis(self) -> Basis:
        """The concepts' oblique basis if there are several, or else the focus layer's axes."""
        return self.overlap.basis if self.overlap else self.layers[self.focus].axes.basis


def analyse_concept(
    concepts: Sequence[Labelled],
    corpus: Corpus,
    about: str,
    chunks: dict[int, Chunks],
    options: Options,
) -> ConceptFindings:
    main, rng = concepts[0], np.random.default_rng(options.seed)
    design, rows = main.design, {layer: main.contrasted(layer) for layer in chunks}
    within_pairs = design.paired and options.within_pairs
    labellings, folds = design.shuffles(options.shuffles, within_pairs, rng), design.folds(rng)
    kinds, alike = _matched(corpus, main.last_tokens[design.rows])
    matched = int(alike.sum()) >= _MATCHED_ROWS_PER_FACTOR * options.factors
    width = next(iter(rows.values())).shape[1]
    wide = min(_WIDE * options.factors, width)

    states, readings, references, fitted = {}, {}, {}, {}
    with progress_bar("reading the layers", len(chunks), options.progress) as bar:
        for layer, source in chunks.items():
            fitted[layer] = fit_layer(main.rows[layer], main.labels, main.contrast)
            states[layer] = States(source, corpus, corpus.kept, main.rows[layer])
            reference = (
                States(source, corpus, alike, main.rows[layer]) if matched else states[layer]
            )
            references[layer] = reference.leading(min(options.factors, reference.rank))
            shuffled = arrows(labellings, rows[layer])
            quota = fitted[layer].pooled.quota
            readings[layer] = _read(states[layer], shuffled, main, layer, quota, wide, options)
            bar.update()

    verdicts = judge(rows, references, design, labellings, folds, options.last_layer, options.seed)
    best = max(rows, key=lambda layer: verdicts.tests[layer].separation.d)
    focus = next(n for n in (options.focus, verdicts.recommended, best) if n is not None)
    others = {c.name: (c.contrasted(focus), c.design) for c in concepts}
    if len(others) < len(concepts):
        raise InputError("two of the concepts' files have the same name; rename one")
    return ConceptFindings(
        name=main.name,
        concept=Concept(main.contrast, fitted, verdicts.recommended),
        verdicts=verdicts,
        layers=readings,
        chance=_chance(width, options.factors, wide, rng),
        wide_factors=wide,
        corpus=about,
        corpus_rows=int(corpus.kept.sum()),
        matched_tokens=kinds,
        matched_rows=int(alike.sum()),
        matched=matched,
        examples=len(design.rows),
        repeats=design.repeats,
        within_pairs=within_pairs,
        shuffles=options.shuffles,
        focus=focus,
        subspace=analyse_subspace(rows[focus], design, folds, states[focus], options.seed),
        overlap=analyse_overlap(others, options.seed) if len(others) > 1 else None,
    )


def _matched(corpus: Corpus, last_tokens: Indices) -> tuple[tuple[str, ...], Vector]:
    """The tokens that the examples usually end in, and where the corpus has them."""
    endings = Counter(corpus.vocabulary[i].strip() for i in last_tokens)
    usual = {token: n for token, n in endings.most_common() if n >= 0.05 * len(last_tokens)}
    kinds = usual if 2 * sum(usual.values()) > len(last_tokens) else dict(endings.most_common())
    is_kind = np.array([token.strip() in kinds for token in corpus.vocabulary])
    return tuple(kinds), is_kind[corpus.ids] & corpus.kept


def _concentration(directions: Matrix, axes: Matrix) -> Vector:
    squares = (directions @ axes) ** 2
    return squares.max(axis=1) * reciprocal(squares.sum(axis=1))


def _read(
    states: States,
    shuffled: Matrix,
    main: Labelled,
    layer: int,
    quota: float,
    wide: int,
    options: Options,
) -> LayerReading:
    leading = states.leading(options.factors)
    axes = states.labelled(leading, rotate(states.sample(leading), "varimax", seed=options.seed))
    return LayerReading(
        axes,
        unit_rows(shuffled[:1])[0] @ axes.projection,
        Band.of(capture(shuffled, leading)),
        Band.of(capture(shuffled, states.directions[:, :wide])),
        Band.of(_concentration(shuffled, axes.projection)),
        Band.of(_concentration(shuffled, leading)),
        quota,
        _profile(main, layer, axes.projection.T, options),
    )


def _profile(main: Labelled, layer: int, axes: Matrix, options: Options) -> Profile:
    """More rows give a conceptor more rank and higher gains, so by default each gets as many."""
    rng, labels = np.random.default_rng(options.seed), np.array(main.labels)
    members = {
        name: rng.permutation(np.flatnonzero(labels == name)) for name in dict.fromkeys(main.labels)
    }
    size = min(map(len, members.values())) if options.equal_sizes else None
    first, second = (members[label] for label in main.contrast)
    pooled = (
        np.append(first, second)
        if size is None
        else np.append(first[: -(-size // 2)], second[: size // 2])
    )
    chosen = {"pooled": pooled} | {name: places[:size] for name, places in members.items()}
    rows = replace(main.rows[layer], values=main.rows[layer].trained(), basis=None)
    conceptors = {name: Conceptor.fit(rows[places]) for name, places in chosen.items()}
    return Profile(
        {name: c.gain_along(axes) for name, c in conceptors.items()},
        {name: c.count for name, c in conceptors.items()},
        {name: c.trace_share(axes) for name, c in conceptors.items()},
    )


def _chance(width: int, factors: int, wide: int, rng: np.random.Generator) -> dict[str, Band]:
    random, axes = rng.normal(size=(4000, width)), np.eye(width)
    return {
        "capture": Band.of(capture(random, axes[:, :factors])),
        "wide_capture": Band.of(capture(random, axes[:, :wide])),
        "concentration": Band.of(_concentration(random, axes[:, :factors])),
    }
