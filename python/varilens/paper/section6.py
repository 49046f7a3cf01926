"""Section 6: rotating a layer."""

from functools import partial
from typing import Any

import numpy as np

from varilens.core.arrays import Vector
from varilens.paper.experiment import Experiment
from varilens.report.parts import Table
from varilens.report.style import BLUE, ORANGE, panels
from varilens.studies.concept import figures
from varilens.studies.concept.study import study_concept

LAYERS = (2, 5, 8, 11, 12)
# The paper's recipe, where it differs from our defaults.
RECIPE: dict[str, Any] = {
    "layers": LAYERS,
    "tokens": 41_984,
    "keep_first": True,
    "within_pairs": False,
    "equal_sizes": False,
    "focus": 8,
}


def run(experiment: Experiment) -> None:
    options = {"corpus": experiment.corpus, "seed": experiment.seed, **RECIPE}
    study = study_concept(experiment.model, progress=experiment.progress, **options)
    for part in (_layers, _profile, _subspace):
        part(experiment, study)


def _layers(experiment: Experiment, study: Any) -> None:
    readings, matched = study.layers, {n: study.verdicts.tests[n].matched_capture for n in LAYERS}
    shares = [reading.axes.variance.sum() for reading in readings.values()]
    measured = {
        "corpus_tokens": study.corpus_rows,
        "periods": study.matched_rows,
        "share_low": min(shares),
        "share_high": max(shares),
        "above_shuffled": sum(r.capture.value > r.capture.null_high for r in readings.values()),
        "matched_low": min(band.value for band in matched.values()),
        "matched_high": max(band.value for band in matched.values()),
        "matched_null_low": min(band.null_mean for band in matched.values()),
        "matched_null_high": max(band.null_mean for band in matched.values()),
        "matched_8": matched[8].value,
        "matched_8_null": matched[8].null_high,
        "only_8": [n for n, band in matched.items() if band.value > band.null_high] == [8],
        "unrotated_2": readings[2].unrotated_concentration.value,
    }
    for key, band in zip(("60", "300", "axis"), study.chance.values(), strict=True):
        measured |= {f"chance_{key}": band.null_mean, f"chance_{key}_high": band.null_high}
    rows = []
    for n, r in readings.items():
        measured |= {f"capture_{n}": r.capture.value, f"shuffled_{n}": r.capture.null_mean}
        measured[f"wide_{n}"] = r.wide_capture.value
        measured[f"rotated_{n}"] = r.rotated_concentration.value
        bands = [
            f"{b.value:.2f} ({b.null_mean:.2f}, {b.null_high:.2f})"
            for b in (r.capture, r.wide_capture, matched[n])
        ]
        rows.append([n, *bands, r.unrotated_concentration.value, r.rotated_concentration.value])
    experiment.measured |= measured
    captures = ["Capture, 60", "Capture, 300", "Matched capture"]
    table = Table(["Layer", *captures, "Concentration, unrotated", "Rotated"], rows)
    text = "In brackets, the shuffled mean and 95th percentile."
    experiment.show("Table 7. The arrow by layer", text, table=table)
    experiment.show("Figure 5a. Against the whole corpus", figure=partial(figures.capture, study))
    draw = partial(figures.verdicts, study)
    experiment.show("Figure 5b. Against the matched reference set", figure=draw)


def _profile(experiment: Experiment, study: Any) -> None:
    reading = study.layers[12]
    aligned = np.argsort(-np.abs(reading.arrow_on_axes))[:12]
    sentiment, neutral = (reading.profile.gains[name][aligned] for name in ("pooled", "neutral"))
    experiment.measured |= {
        "second_loading": abs(reading.arrow_on_axes[aligned[1]]),
        "gain_first": sentiment[0],
        "neutral_first": neutral[0],
        "gain_second": sentiment[1],
        "neutral_second": neutral[1],
        "gain_rest_low": sentiment[2:].min(),
        "gain_rest_high": sentiment[2:].max(),
        "trace_inside": reading.profile.trace_shares["pooled"],
    }
    labels = [f"{j}: {reading.axes.labels[j]}" for j in aligned]
    gains = {"sentiment (96 rows)": sentiment, "neutral (16 rows)": neutral}
    draw = partial(_gains_figure, labels, gains)
    experiment.show("Figure 6. Two conceptors on layer 12's axes", figure=draw)


def _gains_figure(labels: list[str], gains: dict[str, Vector]) -> Any:
    figure, (plot,) = panels(1, height=1.2 + 0.35 * len(labels))
    places = np.arange(len(labels))
    for name, offset, colour in zip(gains, (-0.2, 0.2), (BLUE, ORANGE), strict=True):
        plot.barh(places + offset, gains[name], 0.4, color=colour, label=name)
    plot.set(yticks=places, yticklabels=labels, xlabel="Gain along the axis", xlim=(0, 1))
    plot.invert_yaxis()
    plot.legend(loc="lower right")
    return figure


def _subspace(experiment: Experiment, study: Any) -> None:
    inner = study.subspace
    on_axes, on_eigenvectors = inner.arrow_on_axes**2, inner.arrow_on_eigenvectors**2
    by_alignment = np.argsort(-on_axes)
    held_out = {
        "d_axis": "top rotated axis",
        "d_next": "next rotated axis",
        "d_arrow": "arrow",
        "d_projected": "arrow, projected",
        "d_best_eigen": "best eigenvector",
        "d_first_eigen": "first eigenvector",
        "d_random": "random, mean",
        "d_random_high": "random, 95th percentile",
        "d_inside": "random inside, mean",
        "d_inside_high": "random inside, 95th percentile",
    }
    experiment.measured |= {key: inner.held_out[name].mean() for key, name in held_out.items()} | {
        "top_gain_low": inner.gains.min(),
        "top_gain_high": inner.gains.max(),
        "arrow_inside": on_axes.sum(),
        "trace_top": inner.trace_share,
        "best_eigen_share": on_eigenvectors.max(),
        "best_axis_share": on_axes.max(),
        "best_eigen_rank": on_eigenvectors.argmax() + 1,
        "first_eigen_share": on_eigenvectors[0],
        "fold_eigen_share": inner.fold_shares["best eigenvector"].mean(),
        "fold_axis_share": inner.fold_shares["top rotated axis"].mean(),
        "d_in_sample": abs(inner.in_sample_d[by_alignment[0]]),
        "d_in_sample_next": abs(inner.in_sample_d[by_alignment[1]]),
        "axis_cosine": inner.cosines.mean(),
    }
    folds = Table(
        ["Direction", *(f"Fold {n + 1}" for n in range(len(inner.cosines)))],
        [[name, *d] for name, d in inner.held_out.items()],
    )
    texts = [" | ".join(f"{c.before[-18:]}[{c.token}]" for c in top[:4]) for top in inner.axes.top]
    rows = [[j, inner.arrow_on_axes[j], texts[j]] for j in by_alignment]
    contexts = Table(["Axis", "Arrow", "Highest contexts"], rows)
    draw = partial(figures.subspace, inner)
    experiment.show("Figure 7. Inside the conceptor at layer 8", figure=draw)
    experiment.show("Table 8. Held-out Cohen's d", table=folds)
    experiment.show("Table 9. The rotated axes' contexts", table=contexts)
