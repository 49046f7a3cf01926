"""The causes of one prediction: every node is estimated, and the best are measured."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from varilens.axes.axes import Axes
from varilens.axes.contexts import Context
from varilens.causes.comparison import Comparison, shift
from varilens.causes.controls import random_rotation
from varilens.core.arrays import Indices, Matrix, Vector
from varilens.core.basis import to_trained
from varilens.core.products import matmul
from varilens.core.ranking import largest_in_size
from varilens.models.recording import Patch
from varilens.studies.explain.findings import (
    CELL_AXES,
    Cause,
    Causes,
    ExplainedLayer,
    Neuron,
    Together,
)

_HEADS, _NEURONS = 10, 5
_TOGETHER = (1, 3, 10, 30)
_DEPENDS = 0.2  # the share of its departure that a cause must lose with an earlier one
_CELLS_WITH_CONTEXTS, _CONTEXTS = 40, 4


class _Layer:
    """Tokens × axes: each score less its baseline, and the gap's slope along it."""

    def __init__(self, comparison: Comparison, axes: Axes) -> None:
        self.axes = axes
        self.departures = matmul(comparison.departures(axes.layer, axes.center), axes.projection)
        self.slopes = matmul(comparison.gradients(axes.layer), axes.directions.T)
        self.effects = self.departures * self.slopes


def find_causes(
    comparison: Comparison,
    axes: Mapping[int, Axes],
    read: Mapping[int, ExplainedLayer],
    count: int,
) -> Causes:
    if comparison.other is None:
        # A mean is no baseline for an outlier, whose state is nothing like the others.
        comparison.moves &= ~np.any([x.outliers for x in read.values()], axis=0) | (
            len(comparison.moves) == 1
        )
    layers = {number: _Layer(comparison, one) for number, one in axes.items()}
    sizes = np.abs([one.effects for one in layers.values()]) * comparison.moves[:, None]
    best = largest_in_size(sizes.reshape(1, -1), count)
    places = zip(*np.unravel_index(best.ids[best.values > 0], sizes.shape), strict=True)
    nodes = [(list(layers)[n], int(position), int(axis)) for n, position, axis in places]
    falls, lost = _measured(comparison, layers, nodes)
    order = np.argsort(-falls, kind="stable")
    nodes, falls, lost = [nodes[n] for n in order], falls[order], lost[np.ix_(order, order)]

    causes = []
    for (layer, position, axis), fall, shares in zip(nodes, falls.tolist(), lost, strict=True):
        one, score = layers[layer], float(read[layer].scores[position, axis])
        baseline = score - float(one.departures[position, axis])
        dependents = np.flatnonzero(shares >= _DEPENDS)
        causes.append(
            Cause(
                layer=layer,
                position=position,
                axis=axis,
                label=read[layer].caption(axis, max(score, baseline)),
                score=score,
                baseline=baseline,
                estimate=float(one.effects[position, axis]),
                measured=fall,
                dependents=dict(zip(dependents.tolist(), shares[dependents].tolist(), strict=True)),
                heads=None,
                mlps=None,
                neurons=(),
            )
        )
    estimates = comparison.part_estimates()
    heads, mlps = estimates[0, :, :-1], estimates[0, :, -1]
    return Causes(
        causes=tuple(_with_writers(comparison, axes, causes) if len(mlps) and causes else causes),
        effects={number: one.effects.astype(np.float32) for number, one in layers.items()},
        heads=heads,
        mlps=mlps,
        parts=comparison.measured_parts(estimates, _HEADS),
        together=_together(comparison, layers[causes[0].layer]) if causes else (),
        contexts=_contexts(layers, nodes, sizes),
        contrast=None,
    )


def _removal(comparison: Comparison, layer: int, positions: Indices, moves: Matrix) -> Patch:
    """Takes each of `moves` away at its position."""
    total = np.zeros((len(comparison.moves), moves.shape[1]))
    np.subtract.at(total, positions, moves)
    return shift(comparison.model, 0, layer, total)


def _measured(
    comparison: Comparison, layers: Mapping[int, _Layer], nodes: Sequence[tuple[int, int, int]]
) -> tuple[Vector, Matrix]:
    """Each node's fall; and nodes × nodes, the share of the second's departure that it takes."""
    patches, lost = [], np.zeros((len(nodes), len(nodes)))
    watched: dict[int, list[int]] = {}
    for number, (layer, position, axis) in enumerate(nodes):
        move = layers[layer].departures[position, axis] * layers[layer].axes.directions[axis]
        patches.append(_removal(comparison, layer, np.array([position]), move[None]))
        watched.setdefault(layer, []).append(number)

    def watch(layer: int, number: int, rows: Matrix) -> None:
        first = patches[number].first
        for other in watched.get(layer, ()) if layer > nodes[number][0] else ():
            _, position, axis = nodes[other]
            if position >= first:
                change = comparison.own.states[layer][position] - rows[position - first]
                reader = layers[layer].axes.projection[:, axis]
                fall = to_trained(change, comparison.model.basis) @ reader
                lost[number, other] = fall / layers[layer].departures[position, axis]

    return comparison.falls(patches, watch), lost


def _with_writers(
    comparison: Comparison, axes: Mapping[int, Axes], causes: list[Cause]
) -> list[Cause]:
    own, layers = comparison.own, np.array([cause.layer for cause in causes])
    positions = np.array([cause.position for cause in causes])
    readers = np.array([axes[cause.layer].projection[:, cause.axis] for cause in causes])
    heads = np.zeros((len(causes), len(own.mlps), own.heads))
    mlps = np.zeros(heads.shape[:2])
    neurons: list[list[Neuron]] = [[] for _ in causes]
    for block in range(layers.max()):
        later = np.flatnonzero(layers > block)
        by_unit, by_neuron = (
            comparison.written(block, of_heads, positions[later], readers[later])
            for of_heads in (True, False)
        )
        heads[later, block] = by_unit.reshape(len(later), own.heads, -1).sum(axis=2)
        mlps[later, block] = by_neuron.sum(axis=1)
        top = largest_in_size(by_neuron, _NEURONS)
        for n, ids, values in zip(later, top.ids.tolist(), top.values.tolist(), strict=True):
            neurons[n] += [Neuron(block, *pair) for pair in zip(ids, values, strict=True)]
    largest = [sorted(found, key=lambda one: -abs(one.adds))[:_NEURONS] for found in neurons]
    return [
        replace(cause, heads=heads[n], mlps=mlps[n], neurons=tuple(largest[n]))
        for n, cause in enumerate(causes)
    ]


def _together(comparison: Comparison, layer: _Layer) -> tuple[Together, ...]:
    """A layer's best nodes set to their baselines at once, and those of a random basis."""
    rotation, patches = random_rotation(len(layer.axes)), []
    for is_random in (False, True):
        departures, slopes = layer.departures * comparison.moves[:, None], layer.slopes
        if is_random:
            departures, slopes = matmul(departures, rotation), matmul(slopes, rotation)
        best = np.argsort(-(departures * slopes), axis=None, kind="stable")[: max(_TOGETHER)]
        positions, numbers = np.divmod(best, departures.shape[1])
        directions = layer.axes.directions
        directions = matmul(rotation.T[numbers], directions) if is_random else directions[numbers]
        moves = departures[positions, numbers, None] * directions
        patches += [
            _removal(comparison, layer.axes.layer, positions[:n], moves[:n]) for n in _TOGETHER
        ]
    ours, random = comparison.falls(patches).reshape(2, -1).tolist()
    return tuple(
        Together(layer.axes.layer, *row) for row in zip(_TOGETHER, ours, random, strict=True)
    )


def _contexts(
    layers: Mapping[int, _Layer], nodes: Sequence[tuple[int, int, int]], sizes: Matrix
) -> dict[int, dict[int, tuple[Context, ...]]]:
    """For the causes' axes, and for those that the page lists in the strongest cells."""
    wanted = [(layer, axis) for layer, _, axis in nodes]
    for cell in np.argsort(-sizes.max(axis=2), axis=None, kind="stable")[:_CELLS_WITH_CONTEXTS]:
        place, position = divmod(int(cell), sizes.shape[1])
        top = largest_in_size(sizes[place, position][None], CELL_AXES).ids[0].tolist()
        wanted += [(list(layers)[place], axis) for axis in top]
    found: dict[int, dict[int, tuple[Context, ...]]] = {}
    for layer, axis in dict.fromkeys(wanted):
        if contexts := layers[layer].axes.contexts:
            found.setdefault(layer, {})[axis] = tuple(contexts(axis)[:_CONTEXTS])
    return found
