"""Section 6: rotating a layer."""

from functools import partial
from typing import Any

import numpy as np

from varilens.core.paths import PathLike
from varilens.paper.experiment import Experiment, Outcome, merged
from varilens.report.parts import Section, Table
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


def run(experiment: Experiment, corpus: PathLike | None) -> Outcome:
    study = study_concept(
        experiment.model,
        corpus=corpus,
        seed=experiment.seed,
        progress=experiment.progress,
        **RECIPE,
    )
    return merged(part(study) for part in (_layers, _profile, _subspace))


def _layers(study: Any) -> Outcome:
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
        measured |= {
            f"wide_{n}": r.wide_capture.value,
            f"rotated_{n}": r.rotated_concentration.value,
        }
        bands = [
            f"{b.value:.2f} ({b.null_mean:.2f}, {b.null_high:.2f})"
            for b in (r.capture, r.wide_capture, matched[n])
        ]
        rows.append([n, *bands, r.unrotated_concentration.value, r.rotated_concentration.value])
    table = Table(
        [
            "Layer",
            "Capture, 60",
            "Capture, 300",
            "Matched capture",
            "Concentration, unrotated",
            "Rotated",
        ],
        rows,
    )
    return Outcome(
        measured,
        {
            "table7": Section(
                "Table 7. The arrow by layer",
                "In brackets, the shuffled mean and 95th percentile.",
                table=table,
            ),
            "figure5a": Section(
                "Figure 5a. Against the whole corpus", figure=partial(figures.capture, study)
            ),
            "figure5b": Section(
                "Figure 5b. Against the matched reference set",
                figure=partial(figures.verdicts, study),
            ),
        },
    )


def _profile(study: Any) -> Outcome:
    reading = study.layers[12]
    aligned = np.argsort(-np.abs(reading.arrow_on_axes))[:12]
    sentiment, neutral = (reading.profile.gains[name][aligned] for name in ("pooled", "neutral"))
    measured = {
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
    draw = partial(
        figures.gain_profile,
        labels,
        {"sentiment (96 rows)": sentiment, "neutral (16 rows)": neutral},
    )
    return Outcome(
        measured, {"figure6": Section("Figure 6. Two conceptors on layer 12's axes", figure=draw)}
    )


def _subspace(study: Any) -> Outcome:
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
    measured = {key: inner.held_out[name].mean() for key, name in held_out.items()} | {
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
    contexts = Table(
        ["Axis", "Arrow", "Highest contexts"],
        [
            [
                j,
                inner.arrow_on_axes[j],
                " | ".join(f"{c.before[-18:]}[{c.token}]" for c in inner.axes.top[j][:4]),
            ]
            for j in by_alignment
        ],
    )
    return Outcome(
        measured,
        {
            "figure7": Section(
                "Figure 7. Inside the conceptor at layer 8", figure=partial(figures.subspace, inner)
            ),
            "table8": Section("Table 8. Held-out Cohen's d", table=folds),
            "table9": Section("Table 9. The rotated axes' contexts", table=contexts),
        },
    )
