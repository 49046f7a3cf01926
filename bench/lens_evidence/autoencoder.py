"""eai-sparsify's top-k autoencoder, trained on states that are already computed.

Its own trainer reads a data set once. We have few tokens, so take its steps over several epochs.
"""

import numpy as np

from bench.lens_evidence.dictionary import Dictionary
from varilens.core.arrays import Matrix

EXPANSION, ACTIVE, EPOCHS, BATCH = 4, 32, 10, 512


def autoencoder(rows: Matrix, seed: int) -> Dictionary:
    import torch
    from sparsify import Sae, SaeConfig

    torch.manual_seed(seed)
    mean = rows.mean(axis=0, dtype=float).astype(np.float32)
    scale = float((rows - mean).std())
    inputs = torch.from_numpy((rows - mean) / scale)
    sae = Sae(rows.shape[1], SaeConfig(expansion_factor=EXPANSION, k=ACTIVE))
    rate = 2e-4 / (sae.num_latents / 2**14) ** 0.5  # the trainer's, for Adam
    optimizer = torch.optim.Adam(sae.parameters(), rate, fused=True)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(rows)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, 5 * (1 - step / len(batches)))
    )
    for batch in batches:
        sae(inputs[batch]).fvu.backward()
        sae.remove_gradient_parallel_to_decoder_directions()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        sae.set_decoder_norm_to_unit_norm()
    weights = {name: tensor.numpy() for name, tensor in sae.state_dict().items()}
    found = Dictionary(
        mean + scale * weights["b_dec"],
        weights["encoder.weight"].T / scale,
        scale * weights["W_dec"],
        weights["encoder.bias"],
        ACTIVE,
        len(batches),
    )
    theirs = mean + scale * sae(inputs[:BATCH]).sae_out.detach().numpy()
    if np.median(np.abs(found.rebuilt(rows[:BATCH]) - theirs)) > 1e-4 * scale:
        raise RuntimeError("our copy of the autoencoder does not decode as eai-sparsify does")
    return found
