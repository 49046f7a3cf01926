"""Is a rewritten model the same model? (section 4.2 of the paper)"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varilens.core.arrays import Matrix
from varilens.core.basis import Basis
from varilens.models.model import Model
from varilens.studies.rebase.wiring import Wiring

NEW_TOKENS = 20


@dataclass(frozen=True)
class Check:
    """One model against the original. `agreement` is on the top token, in the worst prompt."""

    name: str
    logit_error: float
    agreement: float
    same_continuations: bool
    continuations: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class RebaseFindings:
    """The first of `checks` is of the rewrite, the second of its naive twin, the third of the file.

    Attributes:
        stock: Whether plain `transformers` loads the saved model.
        fingerprint: Of the axes, as in the result that they came from.
    """

    basis: Basis
    fingerprint: str
    prompts: tuple[str, ...]
    continuations: tuple[str, ...]
    checks: tuple[Check, ...]
    stock: bool
    wiring: Wiring


class Behaviour:
    """What a model does on some prompts, kept so that the model itself can be let go."""

    def __init__(self, model: Model, prompts: Sequence[str]) -> None:
        ids = [model._ids(prompt, f"the prompt {prompt[:30]!r}") for prompt in prompts]
        self.prompts = prompts
        self.logits: list[Matrix] = [model.logits(sequence) for sequence in ids]
        self.written = model.generate(ids, NEW_TOKENS)
        self.continuations = tuple(map(model._need_tokenizer().continuation, ids, self.written))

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
