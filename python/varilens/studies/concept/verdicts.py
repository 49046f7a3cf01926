"""Where a concept is decodable and where it is prominent, allowing for the search over layers."""

import numpy as np

from varilens.core.arrays import Indices, Matrix, Vector, unit_rows
from varilens.studies.common.folds import Design, arrows
from varilens.studies.concept.findings import Band, LayerTest, Verdicts
from varilens.studies.concept.separation import held_out_scores, nested_scores, separation

ALPHA = 0.05


def band(values: Vector) -> Band:
    """From the observed value, followed by those under the null."""
    observed, null = float(values[0]), values[1:]
    return Band(observed, float(null.mean()), *np.quantile(null, [0.05, 0.95]).tolist())


def capture(directions: Matrix, subspace: Matrix) -> Vector:
    """The share of each direction's squared length inside orthonormal columns."""
    return ((unit_rows(directions) @ subspace) ** 2).sum(axis=1)


def corrected_p_values(statistics: Matrix) -> Vector:
    """A p-value for each layer, from layers × labellings, of which the first is the true one.

    Each layer is compared with the shuffles' maximum over layers, which allows for trying them all.
    """
    spread = statistics.std(axis=1, keepdims=True)
    varies = spread > 1e-12 * np.abs(statistics).max(axis=1, keepdims=True)
    z = (statistics - statistics.mean(axis=1, keepdims=True)) / np.where(varies, spread, np.inf)
    return (z.max(axis=0) >= z[:, :1] - 1e-9).mean(axis=1)


def judge(
    rows: dict[int, Matrix],
    references: dict[int, Matrix],
    design: Design,
    labellings: Matrix,
    folds: Indices,
    last_layer: int,
    seed: int,
) -> Verdicts:
    """`references` hold each layer's leading directions, as columns."""
    lengths, captures = [], []
    for layer, states in rows.items():
        shuffled = arrows(labellings, states)
        lengths.append(np.linalg.norm(shuffled, axis=1))
        captures.append(capture(shuffled, references[layer]))
    p_length, p_capture = (corrected_p_values(np.array(s)) for s in (lengths, captures))
    tests = {
        layer: LayerTest(
            band(lengths[n]),
            band(captures[n]),
            float(p_length[n]),
            float(p_capture[n]),
            separation(held_out_scores(states, design.positive, folds), design, seed),
        )
        for n, (layer, states) in enumerate(rows.items())
    }
    scores, chosen = nested_scores(rows, design.positive, folds)
    nested = separation(scores, design, seed)
    decodable = tuple(
        n for n, t in tests.items() if t.p_decodable <= ALPHA and nested.auc_low > 0.5
    )
    prominent = tuple(n for n, t in tests.items() if t.p_prominent <= ALPHA)
    advice = _recommend(tests, decodable, prominent, last_layer)
    return Verdicts(tests, decodable, prominent, nested, chosen, *advice)


def _recommend(
    tests: dict[int, LayerTest], decodable: tuple[int, ...], prominent: tuple[int, ...], last: int
) -> tuple[int | None, str]:
    if not decodable:
        return None, "no layer separates the classes better than chance"
    inner = [layer for layer in decodable if layer != last] or decodable
    both = [layer for layer in inner if layer in prominent]
    best = max(both or inner, key=lambda layer: tests[layer].separation.d)
    among = "both decodable and prominent" if both else "decodable"
    reason = (
        f"of the layers that are {among}, it separates held-out examples best "
        f"(d = {tests[best].separation.d:.2f})"
    )
    if last in decodable and best != last:
        reason += ". The last layer is passed over, as steering there only picks the next token"
    return best, reason
