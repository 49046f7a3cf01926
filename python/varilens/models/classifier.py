"""A text classifier from the hub or a folder, to judge what another model writes."""

from collections.abc import Callable, Sequence

import numpy as np

from varilens.core.arrays import Vector
from varilens.core.errors import InputError
from varilens.core.paths import PathLike
from varilens.models.checkpoint import Checkpoint
from varilens.models.loading import require_torch
from varilens.models.tokenizer import Tokenizer

_MOST_TOKENS = 512


def load_classifier(source: PathLike, label: str) -> Callable[[Sequence[str]], Vector]:
    """A function from texts to the probability that each has the label. It runs on the CPU."""
    require_torch()
    import torch

    from varilens.models.pytorch.opening import open_model

    checkpoint = Checkpoint(source)
    model = open_model(checkpoint, "float32", None, classifier=True)
    known = {name.casefold(): int(n) for n, name in model.config.id2label.items()}
    if label.casefold() not in known:
        raise InputError(
            f"the judge {checkpoint.name} has no label {label!r}; choose one of "
            f"{', '.join(model.config.id2label.values())} with --judge-label (judge_label=)"
        )
    if (tokenizer := Tokenizer.load(checkpoint)) is None:
        raise InputError(f"the judge {checkpoint.name} has no tokenizer")
    context = getattr(model.config, "max_position_embeddings", _MOST_TOKENS)
    tokenizer.backend.enable_truncation(min(context, _MOST_TOKENS))
    exclusive = len(known) > 1 and model.config.problem_type != "multi_label_classification"

    def probability(text: str) -> float:
        with torch.inference_mode():
            logits = model(torch.tensor([tokenizer.encode(text)])).logits[0]
        return float(
            (logits.softmax(0) if exclusive else logits.sigmoid())[known[label.casefold()]]
        )

    return lambda texts: np.array([probability(text) for text in texts])
