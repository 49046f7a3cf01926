"""Weights read on a model's axes (section 4.3 of the paper)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varilens.core.accumulators import Poles
from varilens.core.arrays import Matrix, row_blocks
from varilens.core.checks import whole_number
from varilens.core.products import matmul
from varilens.core.ranking import Ranking, largest_in_size, stacked
from varilens.core.visible import short_label
from varilens.models.model import Model
from varilens.models.native.weights import Affine
from varilens.models.tokenizer import token_texts

_AXES_PER_UNIT, _UNITS_PER_AXIS, _TOKENS_PER_AXIS = 4, 6, 10

Links = dict[str, list[tuple[str, float]]]


@dataclass(frozen=True, eq=False, repr=False)
class Wiring:
    """The strongest links between axes and heads, neurons and logits. Blocks count from 0.

    A neuron's link is its signed weight on the axis; in a gated MLP it "reads" through its gate.
    A head's is the length of its weights there. Reads include the norm's gain and centring.
    """

    labels: tuple[str, ...]
    tokens: tuple[str, ...]
    heads_per_block: int
    neurons_per_block: int
    head_axes: dict[str, Ranking]
    neuron_axes: dict[str, Ranking]
    axis_heads: dict[str, Ranking]
    axis_neurons: dict[str, Ranking]
    raises: Ranking
    lowers: Ranking

    def head(self, block: int, head: int) -> Links:
        """The axes that a head's queries, keys and values read most, and those it writes."""
        return self._links(self.head_axes, block, head, self.heads_per_block)

    def neuron(self, block: int, neuron: int) -> Links:
        """The axes that an MLP neuron reads and writes most."""
        return self._links(self.neuron_axes, block, neuron, self.neurons_per_block)

    def axis(self, axis: int) -> Links:
        """The heads and neurons that touch an axis, and the tokens whose logits it moves."""
        whole_number(axis, "axis", 0, len(self.labels) - 1)
        links = {
            "raises": [(self.tokens[i], value) for i, value in _row(self.raises, axis)],
            "lowers": [(self.tokens[i], value) for i, value in _row(self.lowers, axis)],
        }
        for unit, rankings in (("head", self.axis_heads), ("neuron", self.axis_neurons)):
            for role, ranking in rankings.items():
                named = [(self.unit_name(unit, i), value) for i, value in _row(ranking, axis)]
                links[f"{unit} {role}"] = named
        return links

    def unit_name(self, unit: str, index: int) -> str:
        per_block = self.heads_per_block if unit == "head" else self.neurons_per_block
        return "{} {}.{}".format(unit, *divmod(index, per_block))

    def _links(self, rankings: dict[str, Ranking], block: int, unit: int, per_block: int) -> Links:
        blocks = len(rankings["writes"].ids) // per_block
        index = whole_number(block, "block", 0, blocks - 1) * per_block
        index += whole_number(unit, "the unit's number", 0, per_block - 1)
        return {
            role: [(f"{j}: {self.labels[j]}", value) for j, value in _row(ranking, index)]
            for role, ranking in rankings.items()
        }


def _row(ranking: Ranking, index: int) -> list[tuple[int, float]]:
    return list(zip(ranking.ids[index].tolist(), ranking.values[index].tolist(), strict=True))


def read_weights(model: Model, labels: Sequence[str] | None = None) -> Wiring:
    """Read a model's weights on its own axes, usually after `in_basis`.

    Args:
        labels: For the leading axes; only those are read. By default the basis's names, or else
            every axis, labelled by the tokens highest on it in the input table.
    """
    a, weights, metric = model._architecture, model._weights, model._network.metric
    tokens = token_texts(model._tokenizer, a.vocabulary)
    labels = labels or (model.basis and model.basis.names) or _token_labels(model, tokens)
    axes = whole_number(len(labels), "the number of labels", 1, a.width)

    def response(norm: Affine, weight: Matrix) -> Matrix:
        """Outputs × axes: how each output moves with a step along each axis."""
        by_output = weight.T if norm.gain is None else weight.T * norm.gain
        if metric.mean_reader is None or metric.ones is None:
            return by_output[:, :axes]
        return (
            by_output[:, :axes]
            - matmul(by_output, metric.ones[:, None]) * metric.mean_reader[:axes]
        )

    def by_head(rows: Matrix) -> Matrix:
        lengths = np.linalg.norm(rows.reshape(-1, a.head_size, axes), axis=1)
        return lengths.repeat(a.heads // len(lengths), axis=0)

    heads: dict[str, list[Matrix]] = {"queries": [], "keys": [], "values": [], "writes": []}
    neurons: dict[str, list[Matrix]] = {"reads": [], "writes": []}
    for block in weights.blocks:
        reads = response(block.attention_norm, block.attention_in.weight)
        parts = np.split(reads, np.cumsum([a.heads, a.groups]) * a.head_size)
        for found, rows in zip(
            heads.values(), [*parts, block.attention_out.weight[:, :axes]], strict=True
        ):
            found.append(by_head(rows))
        gate = block.mlp_in.weight[:, : a.neurons]
        neurons["reads"].append(response(block.mlp_norm, gate).astype(np.float32))
        neurons["writes"].append(block.mlp_out.weight[:, :axes])

    logits = Poles(axes, _TOKENS_PER_AXIS, _TOKENS_PER_AXIS)
    # Raising every logit alike changes nothing, so measure each against the vocabulary's mean.
    typical = weights.head.weight.mean(axis=1, keepdims=True)
    for span in row_blocks(a.vocabulary, a.width):
        head = weights.head.weight[:, span] - typical
        head = head if weights.final_turn is None else matmul(weights.final_turn, head)
        logits.add(response(weights.final_norm, head), np.arange(span.start, span.stop))

    def per_unit(links: dict[str, list[Matrix]]) -> dict[str, Ranking]:
        return {
            role: stacked([largest_in_size(part, _AXES_PER_UNIT) for part in parts])
            for role, parts in links.items()
        }

    return Wiring(
        tuple(labels),
        tokens,
        a.heads,
        a.neurons,
        per_unit(heads),
        per_unit(neurons),
        {role: _per_axis(parts) for role, parts in heads.items()},
        {role: _per_axis(parts) for role, parts in neurons.items()},
        logits.top,
        logits.bottom,
    )


def _per_axis(blocks: list[Matrix]) -> Ranking:
    parts = [largest_in_size(np.ascontiguousarray(block.T), _UNITS_PER_AXIS) for block in blocks]
    ids = np.hstack([part.ids + n * len(blocks[0]) for n, part in enumerate(parts)])
    best = largest_in_size(np.hstack([part.values for part in parts]), _UNITS_PER_AXIS)
    return Ranking(np.take_along_axis(ids, best.ids, 1), best.values)


def _token_labels(model: Model, tokens: Sequence[str]) -> list[str]:
    poles = Poles(model.width, 4, 1)
    for rows in row_blocks(*model.embeddings.shape):
        poles.add(model.embeddings[rows], np.arange(rows.start, rows.stop))
    return [short_label([tokens[i] for i in ids]) for ids in poles.top.ids]
