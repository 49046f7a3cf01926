"""Print the tables of docs/lens-evidence.md. Fits are kept in the folder $LENS_EVIDENCE."""

from bench import common
from bench.lens_evidence import interventions, probing, reconstruction, sparsity
from bench.lens_evidence.keeping import FOLDER
from bench.lens_evidence.methods import METHODS
from bench.lens_evidence.states import LAYER, MODELS

TABLES = {
    "sparsity": (sparsity.COLUMNS, sparsity.results),
    "probing": (probing.COLUMNS, probing.results),
    "interventions": (interventions.COLUMNS, interventions.results),
    "reconstruction": (reconstruction.COLUMNS, reconstruction.results),
    "stability": (sparsity.STABILITY_COLUMNS, sparsity.stability),
}
OPTIONS = {
    "--models": {"nargs": "+", "choices": list(MODELS), "default": list(MODELS)},
    "--methods": {"nargs": "+", "choices": METHODS, "default": METHODS},
}


def main() -> None:
    arguments = common.command_line(__doc__, TABLES, OPTIONS)
    methods = [one for one in arguments.methods if one != "SAE" or common.has_peer("sparsify", one)]
    print(f"Fits are kept in {FOLDER}. CPU s is the process's CPU time, on one thread.")
    for job in arguments.jobs:
        for name in arguments.models:
            print(f"\n### {job}: {name}, layer {LAYER}", flush=True)
            columns, results = TABLES[job]
            common.print_table(["Method", *columns], results(name, methods))


if __name__ == "__main__":
    main()
