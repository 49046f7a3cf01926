"""A user's program that calls every name of release 1 with every argument, and every flag.

Release 1 ran it to make `release1.json`. Do not edit it to suit a later release.
"""

import contextlib
import json
import shlex

import numpy as np
from click.testing import CliRunner

import varilens as vl
from tests import tiny
from tests.support import ROOT, clusters, scrambled
from varilens.cli import main

PROMPT = "The film was"
SEARCH = {"oblique": False, "normalize": True, "starts": 2, "tol": 1e-9, "max_iter": 5000}
COMMON = {"seed": 1, "threads": 1, "progress": False}
CORPUS = {"corpus": "corpus.txt", "tokens": 1200, "window": 32, "keep_first": True}


def write_inputs(folder):
    tiny.write(folder / "gpt2", *tiny.gpt2())
    tiny.write(folder / "llama", *tiny.llama())
    text = (ROOT / "data/tense.csv").read_text().replace(",", " ").replace("\n", " ")
    (folder / "corpus.txt").write_text(text * 3)
    np.savetxt(folder / "loadings.csv", scrambled(clusters(12, 3, 0.05)), delimiter=",")
    np.savetxt(folder / "target.csv", np.where(clusters(12, 3) > 0, np.nan, 0), delimiter=",")
    np.save(folder / "rows.npy", scrambled(clusters(90, 6, 0.05)))
    (folder / "words.txt").write_text("\n".join(f"word{n}" for n in range(90)))


def rotations():
    import pandas as pd

    from varilens.sklearn import RotatedPCA

    a = scrambled(clusters(12, 3, 0.05))
    fit = vl.rotate(loadings=pd.DataFrame(a), method="quartimin", **SEARCH, **COMMON)
    yield fit.loadings, fit.transform, fit.method, fit.oblique, fit.normalize, fit.criterion
    yield fit.converged, fit.stop, fit.gradient_norm < 1e-8, fit.iterations == len(fit.history) - 1
    yield fit.optima[0].count, len(fit.solutions), fit.row_names, fit.column_names
    yield fit.basis.matrix, fit.phi, fit.pattern, fit.structure, fit.communalities, fit.variance
    yield fit.stability, fit.describe()[:50], fit.table(cutoff=0.3)
    yield vl.rotate(a, start=fit, keep_ones=True).transform.sum(axis=0)
    goal = np.where(clusters(12, 3) > 0, np.nan, 0)
    methods = [
        vl.CrawfordFerguson(kappa=0.2),
        vl.Geomin(delta=0.02),
        vl.Oblimin(gamma=-0.5),
        vl.Promax(power=3, variant="spss"),
        vl.Target(matrix=goal),
    ]
    names = [
        "varimax",
        "quartimax",
        "equamax",
        "parsimax",
        "promax",
        "oblimin",
        "geomin",
        "Bi-Quartimin",
    ]
    yield [vl.rotate(a, method).criterion for method in methods + names]
    yield [vl.rotate(a, method).method for method in methods + names]
    general = vl.rotate(np.column_stack([np.full(12, 0.3), a]), "biquartimin")
    found = vl.bifactor(rotation=general, check=False)
    yield found.general, found.ecv, found.target_general, found.target_groups
    yield found.omega_hierarchical is None
    phi = vl.correlations(rotation=vl.rotate(a, "oblimin"))
    yield phi.spectrum, phi.mean_absolute, phi.collinear_pairs
    match = vl.match_columns(first=a, second=-a[:, ::-1])
    yield match.order, match.signs, match.congruence
    simple = vl.simplicity(pattern=fit.pattern)
    yield simple.rows, simple.top_share, simple.complexity, simple.giant_axis, simple.giant_share
    yield simple.no_salient, simple.one_salient, simple.cross_loading
    yield vl.Interrupted(rotation=fit).rotation is fit

    table = np.load("rows.npy")
    for mode in ("q", "r"):
        parts = vl.extract(table=table, mode=mode, factors=3)
        fit = vl.rotate(parts.loadings)
        yield parts.mode, parts.eigenvalues, parts.projection, parts.mean, parts.axes(rotation=fit)
        yield (
            parts.project(rows=table[:2], rotation=fit),
            parts.scores(table=table, rotation=fit)[0],
        )
    yield vl.word_intrusion(scores=table, vectors=table, seed=2)
    pca = RotatedPCA(
        n_components=3,
        method="oblimin",
        simple="features",
        oblique=True,
        normalize=False,
        starts=3,
        random_state=1,
    ).fit(X=table, y=None)
    yield pca.components_, pca.mixing_, pca.rotation_.method, pca.explained_variance_ratio_
    yield pca.inverse_transform(X=pca.transform(X=table[:2]))


def bases_and_conceptors():
    rng = np.random.default_rng(0)
    h, m = rng.normal(size=(9, 3)), np.eye(3) + rng.normal(size=(3, 3)) / 4
    basis = vl.Basis(matrix=m, names=["a"])
    yield basis.names, basis.width, basis.orthogonal, basis.keeps_ones, basis.condition
    yield basis.inverse, basis.phi, basis.fingerprint, basis.then(other=basis.inverted()).matrix
    yield basis.carry_rows(rows=h), basis.carry_back(rows=h), basis.carry_read(weight=h.T)
    yield basis.carry_operator(operator=m), vl.Basis.random(width=3, keep_ones=True, seed=2).matrix
    yield vl.Basis.from_projection(projection=m[:, :2]).matrix
    yield vl.Basis.from_directions(directions={"x": h[0], "y": h[1]}).inverse
    rows = vl.Rows(values=h, basis=None, model="mine", layer=2).in_basis(basis=basis)
    yield rows.values, rows.shape, rows.trained(), rows.model, rows.layer, len(rows[2:])
    yield np.asarray(rows[0] - rows[1]), np.asarray(np.mean(rows, 0)), (rows * 2).sum(), rows @ m

    c = vl.Conceptor.fit(rows=h, aperture=2, center=False, basis=basis)
    c.save(path="c.safetensors", overwrite=True)
    yield vl.Conceptor.load(path="c.safetensors").matrix, c.center, c.gains, c.quota, c.is_empty
    yield c.spectrum.gains, c.trained_center, c.count, c.aperture, c.width, c.model, c.layer
    fitter = vl.ConceptorFitter(basis=basis).add(rows=h[:4])
    b = fitter.merge(other=vl.ConceptorFitter().add(rows[4:])).fit(aperture=None, center=True)
    yield b.in_basis(basis=basis).matrix, b.filter(rows=h).values, b.gain_along(axes=h)
    yield b.trace_share(axes=h[:2]), b.similarity(other=c), b.scale_aperture(factor=2).gains
    yield b.conjunction(other=c, ridge=1e-8).gains, b.disjunction(other=c, ridge=0).gains
    yield (~b).gains, (b & c).gains, (b | c).gains


def models():
    for source in ("gpt2", "llama"):
        with vl.using_threads(threads=1):
            model = vl.load_model(source=source, dtype="float64")
        yield isinstance(model, vl.Model), model.name, model.revision, model.fingerprint
        yield model.basis, model.width, model.layers, model.context
        yield (
            model.embeddings[7],
            model.unembeddings[7],
            model.decode(ids=model.encode(text=PROMPT)),
        )
        rows = model.residuals(texts=[[5, 6], [7, 8, 9]], layer=[1, 2], pooling="mean")
        yield rows[2].values, model.residuals([5], 1, keep_first=True, progress=False).values
        steer = vl.Steer(
            rule="add", by=rows[1][0], strength=2, layer=1, positions="all", keep_first=True
        )
        yield model.logits(text=[5, 6, 7], last=True, steer=steer)[:9]
        sampling = {"temperature": 0.7, "top_k": 5, "seed": 3}
        yield model.generate(prompts=[5, 6], max_new_tokens=6, steer=[steer], **sampling)
        basis = vl.Basis.random(model.width)
        for options in (
            {"final_gain_apart": True},
            {"naive": True},
            {"mean_free": source == "gpt2"},
        ):
            rebased = model.in_basis(basis=basis, **options)
            yield rebased.fingerprint, rebased.logits([5, 6, 7])[-1, :9]
        yield rebased.save(folder="saved", dtype="float32", overwrite=True)
        links = vl.read_weights(model=rebased, labels=["a", "b"])
        yield links.head(block=1, head=2), links.neuron(block=0, neuron=3)
        yield links.axis(axis=1)["head writes"], links.unit_name(unit="head", index=5)


def pytorch():
    import torch
    from transformers import AutoModelForCausalLM

    from varilens.torch import steering

    model = AutoModelForCausalLM.from_pretrained("gpt2")
    with steering(model=model, steer=vl.Steer("add", np.arange(24.0), layer=1), basis=None):
        yield model(torch.tensor([[5, 6, 7]])).logits[0, -1, :9].tolist()


def studies():
    options = {"header": False, "row_names": False, "cutoff": 0.2, "keep_ones": False}
    matrix = vl.study_matrix(source="loadings.csv", method="varimax", **options, **SEARCH, **COMMON)
    matrix.save(folder="matrix", names=None, overwrite=True)
    yield matrix.rotation.pattern, matrix.basis.width, matrix.provenance["source"]
    yield vl.study_matrix("loadings.csv", start="matrix").after.top_share
    yield vl.load(folder="matrix").summary["rows"], "<h1>" in matrix.html(names=None)

    options = {"mode": "q", "factors": 4, "negate": False, "vocabulary": "words.txt"}
    table = vl.study_table(source="rows.npy", method="varimax", **options, **SEARCH, **COMMON)
    yield table.top_tokens(axis=1, count=3, lowest=True), table.cross_loadings(token="word4")
    yield table.has_giant, len(table.labels), table.basis.width, table.fingerprint[:5]
    yield vl.study_table("rows.npy", vocabulary="words.txt", keep_ones=True, start=np.eye(6)).mode

    model = vl.load_model("gpt2")
    layer = vl.study_layer(model=model, layer=2, factors=3, **CORPUS, **SEARCH, **COMMON)
    tokens, scores = layer.axes.score(model=model, text=PROMPT)
    yield "".join(tokens), scores.shape, layer.axes.score_rows(rows=model.embeddings[:2]).shape
    yield layer.basis.width, layer.axes.basis.width, layer.axes.fingerprint[:5], layer.corpus
    given = {"row_tokens": "words.txt", "method": "quartimax", "keep_ones": False, "start": None}
    yield vl.study_layer("rows.npy", factors=3, **given).axes.variance

    options = {"contrast": ["negative", "positive"], "beside": ["tense"], "layers": [1, 2]}
    options |= {"focus": 2, "factors": 3, "shuffles": 20, "within_pairs": False}
    found = vl.study_concept(
        model=model, examples="sentiment", equal_sizes=False, **options, **CORPUS, **COMMON
    )
    yield found.basis.names, found.examples, found.focus, found.concept.label(asked="POSITIVE")
    yield found.concept.label("pooled", pooled=True)
    edit = found.concept.steer(rule="add", strength=2, toward="negative", layer=1, positions="new")
    yield edit.rule, edit.by.shape, edit.strength, edit.layer, edit.positions, edit.keep_first

    options = {"toward": "negative", "rule": "amplify", "strengths": [1], "positions": "new"}
    options |= {"max_new_tokens": 3, "temperature": 0, "top_k": None}
    steered = vl.steer(model=model, prompts=[PROMPT], concept=found, layer=1, **options, **COMMON)
    yield steered.rule, steered.toward, steered.layers, len(steered.continuations)
    yield vl.steer(model, examples="tense", layer=1, contrast=None).toward

    options = {"prompts": PROMPT, "dtype": "float64", "final_gain_apart": True, "mean_free": False}
    rebased = vl.rebase(
        model=model, basis=layer, out="rebased", names=None, overwrite=True, **options, **COMMON
    )
    yield rebased.stock, [check.logit_error < 1e-9 for check in rebased.checks]


def refusals():
    yield issubclass(vl.InputError, ValueError), issubclass(vl.VarilensWarning, UserWarning)
    # The paper's experiments take minutes, so these arguments go only as far as their check.
    try:
        vl.reproduce(out="paper", corpus=None, sections=[9], overwrite=False, **COMMON)
    except vl.InputError as error:
        yield "from 3 to 6" in str(error)


OUTPUT = "--overwrite --json --quiet --seed 1 --threads 1"
CORPUS_FLAGS = "--corpus corpus.txt --tokens 900 --window 32 --keep-first --factors 3"
ROTATION_FLAGS = [
    "--method promax --power 3 --variant psych --oblique --normalize",
    "--method oblimin --gamma -1 --no-normalize --starts 2 --tol 1e-8 --max-iter 900",
    "--method geomin --delta 0.02 --orthogonal",
    "--method crawford-ferguson --kappa 0.1 --start out-rotate",
]
COMMANDS = [
    "rotate loadings.csv --target target.csv --cutoff 0.2 --no-header --no-row-names",
    *(f"rotate loadings.csv {flags}" for flags in ROTATION_FLAGS),
    "rotate out-rotate/pattern.csv --header --row-names --out again",
    "table rows.npy --vocabulary words.txt --negate --keep-ones --mode full",
    *(f"table gpt2 --factors 3 {flags}" for flags in ROTATION_FLAGS),
    "table gpt2 --factors 3 --names out-table/axes.csv --out named",
    f"layer gpt2 --layer 1 {CORPUS_FLAGS} --names out-table/axes.csv",
    *(f"layer rows.npy --row-tokens words.txt --factors 3 {flags}" for flags in ROTATION_FLAGS),
    f"concept gpt2 --layers 1-2 --shuffles 20 --within-pairs --equal-sizes {CORPUS_FLAGS}",
    "concept gpt2 --examples sentiment --contrast positive neutral --beside tense --focus 1 "
    f"--layers 1 --free-shuffles --all-examples {CORPUS_FLAGS} --names out-table/axes.csv",
    "steer gpt2 --examples sentiment --contrast positive neutral --layer 1,2 --prompt The",
    "steer gpt2 --concept out-concept --layer 1 --toward neutral --rule filter --strengths 0.5,1 "
    "--positions new --max-new-tokens 3 --temperature 0 --top-k 5",
    "rebase gpt2 --basis out-table --prompt The --dtype float64 --final-gain-apart --mean-free "
    "--names out-table/axes.csv",
    "reproduce --corpus corpus.txt --sections 9",
    "report out-table --names out-table/axes.csv",
    "cache --clear",
]


def command_lines():
    for line in COMMANDS:
        name, *arguments = shlex.split(line)
        if name not in ("report", "cache"):
            arguments += OUTPUT.split() + ([] if "--out" in line else ["--out", f"out-{name}"])
        yield [name, *arguments]


def commands():
    for arguments in command_lines():
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        printed = json.loads(result.stdout) if result.stdout.startswith("{") else {}
        # Later releases may print more than release 1 did, so each key is a value of its own.
        yield {"exit status": result.exit_code} | dict.fromkeys(printed, True)


PARTS = [rotations, bases_and_conceptors, models, pytorch, studies, refusals, commands]


def results(part, folder):
    """What one part yields, as JSON values."""
    with contextlib.chdir(folder):
        return json.loads(json.dumps(list(part()), default=lambda array: array.tolist()))
