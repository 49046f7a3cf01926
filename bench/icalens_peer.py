"""icalens's side of `bench.lens_speed`, to be run by a Python that has it.

Its command refuses to run without CUDA, so this gives that command's settings to its library.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from icalens import ICALens
from transformers import AutoModel

COMMAND_STEPS = 20


def main(path: Path) -> None:
    task = np.load(path)
    layers = task["layers"].tolist()
    model = AutoModel.from_pretrained("gpt2", dtype=torch.float32).eval()
    model.h, model.ln_f = model.h[: max(layers)], torch.nn.Identity()  # no further than we go
    with torch.no_grad():
        batches = torch.from_numpy(task["windows"]).long().split(8)
        outputs = [model(ids, output_hidden_states=True, use_cache=False) for ids in batches]
    lens = ICALens(model_id="gpt2", icalens_preprocessing="none")
    fitted, held = task["fitted"], task["held"]
    for layer in layers:
        rows = torch.cat([one.hidden_states[layer].flatten(0, 1) for one in outputs]).numpy()
        lens.fit(rows[fitted], layer=layer, max_iter=COMMAND_STEPS, device="cpu")
        np.save(path.with_name(f"scores{layer}.npy"), lens.transform(rows[held], layer=layer))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
