"""Section 3: rotating the lookup table."""

from functools import partial
from typing import Any

import numpy as np

from varilens.core.display import token_label
from varilens.models.loading import load_model
from varilens.paper.experiment import Experiment
from varilens.report import rotation_figures as figures
from varilens.report import rotation_sections as matrix
from varilens.report.parts import Section, Table
from varilens.rotation.indices import simplicity

_OUTLIER_DIMENSIONS = (138, 447)  # of GPT-2, as the paper names them
_TABLE3_LABELS = {
    "general_positive": "Tokens with a positive general loading",
    "general_mean": "General loading: mean",
    "general_5": "General loading: 5th percentile",
    "general_95": "General loading: 95th percentile",
    "general_zipf": "General loading: correlation with Zipf frequency",
    "general_ecv": "General factor's share of common variance (ECV)",
    "group_giant": "Share of tokens on the commonest group factor",
    "target_general": "Target check: correlation of the general columns",
    "target_groups": "Target check: mean correlation of the group columns",
}


def run(experiment: Experiment) -> None:
    for part in (_full_table, _q_mode, _bifactor, _r_mode):
        part(experiment)


def _axes_table(study: Any, axes: Any) -> Table:
    rows = [
        [j, study.top.values[j, 0], " ".join(map(token_label, study.top_tokens(j)))] for j in axes
    ]
    return Table(["Axis", "Top loading", "Top tokens"], rows)


def _full_table(experiment: Experiment) -> None:
    lengths = np.linalg.norm(load_model(experiment.model, "float32").embeddings, axis=1)
    varimax, promax = experiment.table("varimax"), experiment.table("promax")
    last_steps = varimax.rotation.history[-31:]  # the criterion over the last 30 iterations
    spectrum = promax.correlations.spectrum

    def youth(study: Any) -> set[str]:
        """The top tokens of the strongest axis of "youth" that has it among its own top 20."""
        axes = (axis for axis, _ in study.cross_loadings("youth"))
        axis = next(axis for axis in axes if " youth" in study.top_tokens(axis, 20))
        return set(study.top_tokens(axis))

    experiment.measured |= {
        "shortest_row": lengths.min(),
        "longest_row": lengths.max(),
        "mean_cosine": varimax.mean_cosine,
        "tokens": len(varimax.tokens),
        "width": varimax.basis.width,
        "late_gain": 1 - last_steps[0] / last_steps[-1],
        "example_share_before": varimax.top_share_before[varimax.examples].mean(),
        "example_share_after": varimax.top_share_after[varimax.examples].mean(),
        "top_share_before": varimax.before.top_share,
        "top_share": varimax.after.top_share,
        "one_salient": varimax.after.one_salient,
        "words_one_salient": varimax.words_after.one_salient,
        "words": varimax.words_after.rows,
        "families": varimax.families.sum(),
        "giant": varimax.after.giant_share,
        "words_giant": varimax.words_after.giant_share,
        "promax_one_salient": promax.after.one_salient,
        "promax_cross": promax.after.cross_loading,
        "promax_giant": promax.after.giant_share,
        "youth_shared": len(youth(varimax) & youth(promax)),
        "promax_phi": promax.correlations.mean_absolute,
        "promax_phi_1": spectrum[0],
        "promax_phi_2": spectrum[1],
        "promax_phi_last": np.log10(spectrum[-1]),
        "promax_doublet": promax.rotation.phi.min(),
    }
    labels = [token_label(varimax.tokens[i]) for i in varimax.examples]
    indices = {"Trained": varimax.before, "Varimax": varimax.after, "Promax": promax.after}
    draw = partial(figures.before_and_after, varimax, labels)
    experiment.show("Figure 1. Six tokens, before and after varimax", figure=draw)
    table = _axes_table(varimax, range(0, len(varimax.variance), 32))
    experiment.show("Table 1. Every 32nd varimax factor", table=table)
    experiment.show("Table 2. Simple structure", table=matrix.simplicity_table(indices))


def _q_mode(experiment: Experiment) -> None:
    varimax = experiment.table("varimax", factors=30)
    promax = experiment.table("promax", factors=30)
    values, phi, giant = varimax.eigenvalues, promax.rotation.phi, promax.after.giant_axis
    neighbours = np.sort(np.abs(phi[giant]))[-7:-1]  # the six closest, leaving out itself
    experiment.measured |= {
        "q_eigen_1": values[0],
        "q_eigen_2": values[1],
        "q_share_1": values[0] / values.sum(),
        "q_share_2": values[1] / values.sum(),
        "q_giant": varimax.after.giant_share,
        "q_promax_first": promax.primary_counts[giant],
        "q_promax_phi_low": neighbours[0],
        "q_promax_phi_high": neighbours[-1],
    }
    draw = partial(figures.scree, values / values.sum(), 30)
    experiment.show("Figure 2a. Q-mode eigenvalues", figure=draw)
    draw = partial(figures.factor_correlations, phi, promax.correlations.spectrum)
    experiment.show("Figure 2b. Q-mode promax", figure=draw)


def _bifactor(experiment: Experiment) -> None:
    study = experiment.table("biquartimin", factors=30, starts=11)
    full = experiment.table("biquartimin")
    found, groups, rows = study.bifactor, study.rotation.pattern[:, 1:], len(study.tokens)
    best, worst = (study.rotation.optima[n].criterion / rows for n in (0, -1))
    general = full.bifactor.general
    few, every = _bifactor_summary(study), _bifactor_summary(full)
    experiment.measured |= few | {
        "bi_best": best,
        "bi_worst": worst,
        "bi_spread": worst / best - 1,
        "group_top_low": np.abs(groups).max(axis=0).min(),
        "group_top_high": np.abs(groups).max(),
        "group_salient": 1 - simplicity(groups).no_salient,
        "full_general_mean": every["general_mean"],
        "full_general_low": general.min(),
        "full_general_high": general.max(),
        "full_general_share": every["general_ecv"],
        "full_group_giant": every["group_giant"],
    }
    for word in ("the", "and", "a", "in"):
        experiment.measured[f"general_{word}"] = general[full.tokens.index(f" {word}")]
    table = Table(
        ["Quantity", "30 components", "Full table"],
        [[label, few[key], every[key]] for key, label in _TABLE3_LABELS.items()],
    )
    draw = partial(figures.general_loadings, found.general, study.zipf)
    experiment.show("Figure 2c. The general factor", figure=draw)
    experiment.show("Table 3. The bifactor solutions", table=table)
    table = _axes_table(study, range(1, 30))
    experiment.exhibits["group_factors"] = Section("The 29 group factors", table=table)


def _bifactor_summary(study: Any) -> dict[str, Any]:
    found, ids = study.bifactor, study.token_axes.ids
    primary_group = np.where(ids[:, 0] == 0, ids[:, 1], ids[:, 0])  # axis 0 is the general factor
    return {
        "general_positive": (found.general > 0).sum(),
        "general_mean": found.general.mean(),
        "general_5": np.quantile(found.general, 0.05),
        "general_95": np.quantile(found.general, 0.95),
        "general_zipf": study.zipf_correlation,
        "general_ecv": found.ecv,
        "group_giant": np.bincount(primary_group).max() / len(ids),
        "target_general": found.target_general,
        "target_groups": found.target_groups,
    }


def _r_mode(experiment: Experiment) -> None:
    sizes = np.abs(experiment.table("promax", mode="r").rotation.pattern)
    first = sizes[:, 0] > 0.4
    experiment.measured |= {
        "r_median": np.median(sizes.max(axis=1)),
        "r_above": np.mean(sizes.max(axis=1) > 0.4),
        "r_first": first.sum(),
        "r_outliers": np.isin(np.flatnonzero(first), _OUTLIER_DIMENSIONS).sum(),
    }
