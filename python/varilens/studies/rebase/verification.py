"""Is a rewritten model the same model? (section 4.2 of the paper)"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from varilens.core.arrays import Matrix
from varilens.models.access import continuation, token_ids
from varilens.models.model import Model
from varilens.studies.rebase.findings import Check

NEW_TOKENS = 20
# Logits that move less than the first are the same for any purpose; past the second, they differ
# whatever the cause.
LEAST_TOLERANCE, GREATEST_TOLERANCE = 1e-6, 0.05
_ROUNDINGS = 1000  # how far a pass through many blocks may multiply one rounding error


class Behaviour:
    """What a model does on some prompts, kept so that the model itself can be let go."""

    def __init__(self, model: Model, prompts: Sequence[str]) -> None:
        ids = [token_ids(model, prompt, f"the prompt {prompt[:30]!r}") for prompt in prompts]
        self.prompts = prompts
        self.logits: list[Matrix] = [model.logits(sequence) for sequence in ids]
        self.written = model.generate(ids, NEW_TOKENS)
        self.continuations = tuple(map(partial(continuation, model), ids, self.written))

    def tolerance(self, epsilon: float, condition: float) -> float:
        """How far rounding alone may move a logit, in a basis with this condition number."""
        largest = max(float(np.abs(logits).max()) for logits in self.logits)
        rounding = _ROUNDINGS * epsilon * condition * largest
        return float(np.clip(rounding, LEAST_TOLERANCE, GREATEST_TOLERANCE))

    def check(self, name: str, model: Model) -> Check:
        other = Behaviour(model, self.prompts)
        pairs = list(zip(self.logits, other.logits, strict=True))
        return Check(
            name,
            float(np.max([np.abs(a - b).max() for a, b in pairs])),
            float(min(np.mean(a.argmax(axis=1) == b.argmax(axis=1)) for a, b in pairs)),
            other.written == self.written,
            other.continuations,
        )
