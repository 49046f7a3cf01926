"""Every stored format. A key here is part of the format; a field's name in the code is not."""

from varilens.core.basis import Basis
from varilens.core.ranking import Ranking
from varilens.core.rows import Rows
from varilens.store.layout import Added, Json, Layout, Many, Map, Record, Tensor, Texts, stored_as

JSON, TENSOR, TEXTS = Json(), Tensor(), Texts()
LIST = Many(JSON)

BASIS = Record(matrix=TENSOR, names=LIST)
ROWS = Record(values=TENSOR, basis=BASIS, model=JSON, layer=JSON)
RANKING = Record(ids=TENSOR, values=TENSOR)
# The other classes name their own schemas. These lie below the store, and cannot.
stored_as(BASIS)(Basis)
stored_as(ROWS)(Rows)
stored_as(RANKING)(Ranking)

# Rotations

OPTIMUM = Record(criterion=JSON, count=JSON)
ROTATION = Record(
    loadings=TENSOR,
    transform=TENSOR,
    method=JSON,
    oblique=JSON,
    normalize=JSON,
    criterion=JSON,
    converged=JSON,
    stop=JSON,
    gradient_norm=JSON,
    history=TENSOR,
    optima=Many(OPTIMUM),
    solutions=TENSOR,
    row_names=TEXTS,
    column_names=LIST,
)
UNFINISHED = Record(transform=TENSOR)
SIMPLICITY = Record(
    rows=JSON,
    top_share=JSON,
    complexity=JSON,
    no_salient=JSON,
    one_salient=JSON,
    cross_loading=JSON,
    giant_axis=JSON,
    giant_share=JSON,
)
CORRELATIONS = Record(spectrum=TENSOR, mean_absolute=JSON, collinear_pairs=Many(LIST))
BIFACTOR = Record(
    general=TENSOR,
    ecv=JSON,
    omega_hierarchical=JSON,
    target_general=JSON,
    target_groups=JSON,
    reversed_rows=Added(JSON, version=2),
)

# Conceptors and models

SPECTRUM = Record(directions=TENSOR, gains=TENSOR, rest=JSON)
CONCEPTOR = Record(
    spectrum=SPECTRUM,
    trained_center=TENSOR,
    count=JSON,
    aperture=JSON,
    basis=BASIS,
    model=JSON,
    layer=JSON,
)
CLASS_MOMENTS = Record(count=JSON, mean=TENSOR, triangle=TENSOR, model=JSON, layer=JSON)
CONCEPT_LAYER = Record(
    arrow=ROWS,
    pooled=CONCEPTOR,
    classes=Map(str, CONCEPTOR),
    tokens=Added(Map(str, CLASS_MOMENTS), version=2),
)
CONCEPT = Record(contrast=LIST, layers=Map(int, CONCEPT_LAYER), layer=JSON)
COORDINATES = Record(basis=BASIS, fingerprint=JSON, mean_free=JSON, config=JSON)

# rotate and table

MATRIX_STUDY = Record(
    rotation=ROTATION,
    before=SIMPLICITY,
    after=SIMPLICITY,
    top_share_before=TENSOR,
    top_share_after=TENSOR,
    primary_counts=TENSOR,
    variance=TENSOR,
    stability=TENSOR,
    examples=TENSOR,
    example_patterns=TENSOR,
    correlations=CORRELATIONS,
    bifactor=BIFACTOR,
    hint=JSON,
    provenance=JSON,
)
TREATMENT = Record(name=JSON, mean_cosine=JSON, first_component=JSON, giant_share=JSON)
BASELINE = Record(name=JSON, with_first=SIMPLICITY, without_first=SIMPLICITY)
TABLE_STUDY = Record(
    **MATRIX_STUDY.parts,
    tokens=TEXTS,
    mode=JSON,
    eigenvalues=TENSOR,
    projection=TENSOR,
    mean_cosine=JSON,
    top=RANKING,
    bottom=RANKING,
    token_axes=RANKING,
    related=RANKING,
    families=TENSOR,
    zipf=TENSOR,
    words_before=SIMPLICITY,
    words_after=SIMPLICITY,
    intrusion_before=JSON,
    intrusion_after=JSON,
    zipf_correlation=JSON,
    treatments=Many(TREATMENT),
    without_first=Added(SIMPLICITY, version=2),
    baselines=Added(Many(BASELINE), version=2),
    kurtosis=Added(TENSOR, version=2),
    null_kurtosis=Added(JSON, version=2),
    row_mean=Added(TENSOR, version=2),
    spread=Added(TENSOR, version=2),
)

# layer

CONTEXT = Record(before=JSON, token=JSON, after=JSON, score=JSON)
AXES = Record(
    model=JSON,
    layer=JSON,
    mean=TENSOR,
    projection=TENSOR,
    variance=TENSOR,
    spread=Added(TENSOR, version=2),
    stability=TENSOR,
    top=Many(Many(CONTEXT)),
    bottom=Many(Many(CONTEXT)),
)
LAYER_STUDY = Record(
    axes=AXES,
    rotation=ROTATION,
    corpus=JSON,
    rows=JSON,
    outliers=Added(JSON, version=2),
    shares=TENSOR,
    before=SIMPLICITY,
    after=SIMPLICITY,
    provenance=JSON,
)

# lens

EXCERPTS = Record(ids=TENSOR, scores=TENSOR)
LENS_LAYER = Record(
    layer=JSON,
    mean=TENSOR,
    projection=TENSOR,
    live=TENSOR,
    kurtosis=TENSOR,
    null_kurtosis=JSON,
    match=TENSOR,
    top=EXCERPTS,
    bottom=EXCERPTS,
    promotes=RANKING,
    suppresses=RANKING,
    rows=JSON,
    held_out=JSON,
    outliers=JSON,
    steps=JSON,
)
LENS_STUDY = Record(
    model=JSON,
    model_basis=JSON,
    corpus=JSON,
    tokens=TEXTS,
    layers=Map(int, LENS_LAYER),
    provenance=JSON,
)

# explain

EXPLAINED_LAYER = Record(
    scores=TENSOR, outliers=TENSOR, labels=TEXTS, noise=TENSOR, fingerprint=JSON
)
CANDIDATE = Record(id=JSON, text=JSON, probability=JSON, rank=JSON)
SPLIT = Record(
    target=CANDIDATE,
    versus=CANDIDATE,
    likeliest=Many(CANDIDATE),
    total=JSON,
    contributions=TENSOR,
    parts=Map(str, JSON),
    ablations=Map(int, JSON),
)
EXPLANATION = Record(
    tokens=TEXTS,
    layers=Map(int, EXPLAINED_LAYER),
    layer=JSON,
    axis=JSON,
    split=SPLIT,
    provenance=JSON,
)

# concept

BAND = Record(value=JSON, null_mean=JSON, null_low=JSON, null_high=JSON)
SEPARATION = Record(d=JSON, d_low=JSON, d_high=JSON, auc=JSON, auc_low=JSON, auc_high=JSON)
LAYER_TEST = Record(
    length=BAND, matched_capture=BAND, p_decodable=JSON, p_prominent=JSON, separation=SEPARATION
)
VERDICTS = Record(
    tests=Map(int, LAYER_TEST),
    decodable=LIST,
    prominent=LIST,
    nested=SEPARATION,
    nested_layers=LIST,
    recommended=JSON,
    reason=JSON,
)
PROFILE = Record(gains=Map(str, TENSOR), sizes=Map(str, JSON), trace_shares=Map(str, JSON))
LAYER_READING = Record(
    axes=AXES,
    arrow_on_axes=TENSOR,
    capture=BAND,
    wide_capture=BAND,
    rotated_concentration=BAND,
    unrotated_concentration=BAND,
    quota=JSON,
    profile=PROFILE,
)
SUBSPACE = Record(
    axes=AXES,
    gains=TENSOR,
    trace_share=JSON,
    arrow_on_axes=TENSOR,
    arrow_on_eigenvectors=TENSOR,
    in_sample_d=TENSOR,
    held_out=Map(str, TENSOR),
    fold_shares=Map(str, TENSOR),
    cosines=TENSOR,
)
OVERLAP = Record(basis=BASIS, correlations=TENSOR, pattern_d=TENSOR, structure_d=TENSOR)
CONCEPT_STUDY = Record(
    name=JSON,
    concept=CONCEPT,
    verdicts=VERDICTS,
    layers=Map(int, LAYER_READING),
    chance=Map(str, BAND),
    wide_factors=JSON,
    corpus=JSON,
    corpus_rows=JSON,
    matched_tokens=LIST,
    matched_rows=JSON,
    matched=JSON,
    examples=JSON,
    repeats=JSON,
    within_pairs=JSON,
    shuffles=JSON,
    focus=JSON,
    subspace=SUBSPACE,
    overlap=OVERLAP,
    provenance=JSON,
)

# steer

CONTINUATION = Record(prompt=JSON, strength=JSON, text=JSON, perplexity=JSON)
ESTIMATE = Record(value=JSON, low=JSON, high=JSON)
TRIAL = Record(
    rule=JSON, strength=JSON, random=JSON, effect=ESTIMATE, perplexity=ESTIMATE, repetition=JSON
)
SWEEP = Record(measure=JSON, texts=JSON, max_cost=JSON, trials=Many(TRIAL), recommended=TRIAL)
ERASURE = Record(method=JSON, accuracy=ESTIMATE, final_accuracy=ESTIMATE, added_loss=ESTIMATE)
LEAK = Record(concept=JSON, cosine=JSON, free=ESTIMATE, held=ESTIMATE)
TASK_SCORE = Record(method=JSON, layer=JSON, strength=JSON, accuracy=ESTIMATE, random=ESTIMATE)
STEER_STUDY = Record(
    concept=CONCEPT,
    rule=JSON,
    toward=JSON,
    layers=LIST,
    continuations=Many(CONTINUATION),
    axis=Added(JSON, version=2),
    strength=Added(JSON, version=2),
    held=Added(Map(int, ROWS), version=2),
    sweep=Added(SWEEP, version=2),
    erasures=Added(Many(ERASURE), version=2),
    leaks=Added(Many(LEAK), version=2),
    task=Added(Many(TASK_SCORE), version=2),
    provenance=JSON,
)

# vector

VECTOR_READING = Record(
    scores=TENSOR, labels=TEXTS, fingerprint=JSON, inside=JSON, top_share=JSON, null_share=JSON
)
VECTOR_STUDY = Record(layers=Map(int, VECTOR_READING), provenance=JSON)

# compare

SIDE = Record(
    source=JSON,
    layer=JSON,
    fingerprint=JSON,
    labels=TEXTS,
    noise=TENSOR,
    partner=TENSOR,
    correlation=TENSOR,
    nearest=TENSOR,
    nearest_correlation=TENSOR,
)
COMPARE_STUDY = Record(
    first=SIDE,
    second=SIDE,
    corpus=JSON,
    rows=JSON,
    shifted_null=JSON,
    rotated_null=JSON,
    provenance=JSON,
)

# rebase

CHECK = Record(
    name=JSON, logit_error=JSON, agreement=JSON, same_continuations=JSON, continuations=LIST
)
WIRING = Record(
    labels=LIST,
    tokens=TEXTS,
    heads_per_block=JSON,
    neurons_per_block=JSON,
    head_axes=Map(str, RANKING),
    neuron_axes=Map(str, RANKING),
    axis_heads=Map(str, RANKING),
    axis_neurons=Map(str, RANKING),
    raises=RANKING,
    lowers=RANKING,
)
REBASE_STUDY = Record(
    basis=BASIS,
    fingerprint=JSON,
    prompts=LIST,
    continuations=LIST,
    checks=Many(CHECK),
    stock=JSON,
    obstacles=Added(LIST, version=2),
    wiring=WIRING,
    provenance=JSON,
)

# Factor analyses

ADEQUACY = Record(kmo=JSON, item_kmo=TENSOR, chi_square=JSON, degrees_of_freedom=JSON, p_value=JSON)
FIT = Record(
    chi_square=JSON,
    degrees_of_freedom=JSON,
    p_value=JSON,
    rmsea=JSON,
    rmsea_interval=LIST,
    tli=JSON,
    bic=JSON,
    rmsr=JSON,
)
SCALE = Record(items=LIST, reversed_items=LIST, alpha=JSON, standard_alpha=JSON, omega=JSON)
INTERVALS = Record(replicates=JSON, failed=JSON, pattern=TENSOR, phi=TENSOR, congruence=TENSOR)
FACTOR_STUDY = Record(
    rotation=ROTATION,
    uniquenesses=TENSOR,
    extraction=JSON,
    correlation=JSON,
    correlations=TENSOR,
    observations=JSON,
    missing=TENSOR,
    eigenvalues=TENSOR,
    chance_eigenvalues=TENSOR,
    adequacy=ADEQUACY,
    fit=FIT,
    scales=Many(SCALE),
    scores=TENSOR,
    respondents=TEXTS,
    intervals=INTERVALS,
    cautions=LIST,
    provenance=JSON,
)

# What a file of each kind holds. Its header names the kind.
KINDS: dict[str, Layout] = {
    "rotation": MATRIX_STUDY,
    "factor": FACTOR_STUDY,
    "table": TABLE_STUDY,
    "layer": LAYER_STUDY,
    "lens": LENS_STUDY,
    "explain": EXPLANATION,
    "concept": CONCEPT_STUDY,
    "steer": STEER_STUDY,
    "vector": VECTOR_STUDY,
    "compare": COMPARE_STUDY,
    "rebase": REBASE_STUDY,
    "unfinished": UNFINISHED,
    "conceptor": CONCEPTOR,
    "coordinates": COORDINATES,
    "lens-layer": LENS_LAYER,  # in the cache
    "states": TENSOR,  # in the cache
    "sample": Many(TENSOR),  # in the cache
}
