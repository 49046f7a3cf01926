"""A language model that runs in any basis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from varilens.conceptor.steering import Steer, edits_of
from varilens.core.arrays import Indices, Matrix, read_only
from varilens.core.basis import Basis, compose, metric_of
from varilens.core.checks import one_of, real_number, valid_seed, whole_number
from varilens.core.errors import InputError, warn
from varilens.core.memory import require_memory
from varilens.core.paths import PathLike
from varilens.core.progress import progress_bar
from varilens.core.rows import Rows
from varilens.models.architecture import Architecture
from varilens.models.generation import Sampling, generate
from varilens.models.native.network import Edit, Network, batches, last_rows
from varilens.models.native.rewrite import mean_remover, rewrite
from varilens.models.native.weights import Weights, digest
from varilens.models.tokenizer import Tokenizer

Text = str | Sequence[int] | Indices  # one sequence, as text or token ids
Steering = Steer | Sequence[Steer] | None
_WARNED_CONDITION = 1e3


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `load_model` returns. Layer ℓ is the stream after ℓ blocks, before any final norm.

    Attributes:
        fingerprint: Of the trained weights. It stays the same in every basis.
        basis: Takes the trained coordinates to this model's; None if they are the same.
    """

    name: str
    revision: str | None
    fingerprint: str
    basis: Basis | None
    _architecture: Architecture
    _weights: Weights
    _tokenizer: Tokenizer | None
    _config: dict[str, Any]
    _files: dict[str, bytes] = field(default_factory=dict)  # the tokenizer's, kept for saving
    _mean_free: bool = False
    _naive: bool = False

    @property
    def width(self) -> int:
        return self._architecture.width

    @property
    def layers(self) -> int:
        """The number of blocks."""
        return self._architecture.layers

    @property
    def context(self) -> int:
        return self._architecture.context

    @property
    def embeddings(self) -> Matrix:
        """The input table, vocabulary × d. In an oblique basis it is the pattern."""
        return read_only(self._weights.embeddings)

    @property
    def unembeddings(self) -> Matrix:
        """The output table, vocabulary × d. In an oblique basis it is the structure."""
        return read_only(self._weights.head.weight.T)

    def encode(self, text: str) -> list[int]:
        return self._need_tokenizer().encode(text)

    def decode(self, ids: Sequence[int] | Indices) -> str:
        return self._need_tokenizer().decode(ids)

    def logits(self, text: Text, *, last: bool = False, steer: Steering = None) -> Matrix:
        """Positions × vocabulary, or with `last` the final position's row alone."""
        ids = self._ids(text, "the text")
        *_, stream = self._network.states([ids], self._edits(steer)(np.array([len(ids)])))
        return self._network.logits(stream[-1:])[0] if last else self._network.logits(stream)

    def residuals(
        self,
        texts: Text | Sequence[Text],
        layer: int | Sequence[int],
        pooling: str = "last",
        *,
        keep_first: bool = False,
        progress: bool = False,
    ) -> Any:
        """`Rows` of the stream at a layer, or a dict of them for several layers, from one pass.

        Args:
            pooling: "last" or "mean" gives a row for each text, and "none" one for each token.
            keep_first: Keep position 0, whose norm is often far above the rest. A text of one
                token has nothing else, and is refused without this.
        """
        one_of(pooling, "pooling", ("last", "mean", "none"))
        several = isinstance(layer, Sequence | np.ndarray)
        layers = self._check_layers(layer if several else [layer])
        sequences, skip = self._batch(texts)[0], int(not keep_first)
        for number, ids in enumerate(sequences, 1):
            if len(ids) == skip:
                raise InputError(f"text {number} has one token, and position 0 is left out")
        rows = sum(map(len, sequences)) if pooling == "none" else len(sequences)
        require_memory(2 * rows * len(layers) * self.embeddings[0].nbytes, "keeping these rows")

        kept: dict[int, list[Matrix]] = {depth: [] for depth in layers}
        with progress_bar("reading", len(sequences), progress) as bar:
            for batch in batches(sequences):
                ends = last_rows(sequences[batch]) + 1
                states = self._network.states(sequences[batch])
                for depth, stream in zip(range(max(layers) + 1), states, strict=False):
                    if depth in kept:
                        parts = np.split(stream, ends[:-1])
                        kept[depth].append(np.vstack([_pool(p[skip:], pooling) for p in parts]))
                bar.update(len(ends))
        found = {n: Rows(np.vstack(kept.pop(n)), self.basis, self.fingerprint, n) for n in layers}
        return found if several else found[layers[0]]

    def generate(
        self,
        prompts: Text | Sequence[Text],
        max_new_tokens: int = 20,
        *,
        temperature: float = 0,
        top_k: int | None = None,
        seed: int = 0,
        steer: Steering = None,
        progress: bool = False,
    ) -> Any:
        """Continue a prompt, or each of a list; greedily, unless `temperature` is above zero.

        Only the continuation is returned: text for text, and token ids for token ids.
        It ends early at the model's end-of-text token.
        """
        count = whole_number(max_new_tokens, "max_new_tokens", 1, self.context - 1)
        sequences, given = self._batch(prompts, count)
        sampling = Sampling(
            real_number(temperature, "temperature", 0),
            None if top_k is None else whole_number(top_k, "top_k", 1, 10**9),
            valid_seed(seed),
        )
        edits = self._edits(steer)
        with progress_bar("writing", count * len(sequences), progress) as bar:
            written = generate(self._network, sequences, count, sampling, edits, bar.update)
        results = [
            self._need_tokenizer().continuation(ids, new) if isinstance(prompt, str) else new
            for prompt, ids, new in zip(given, sequences, written, strict=True)
        ]
        return results[0] if given[0] is prompts else results

    def in_basis(
        self,
        basis: Basis,
        *,
        final_gain_apart: bool = False,
        mean_free: bool = False,
        naive: bool = False,
    ) -> "Model":
        """The same function, with the stream in coordinates h @ basis.matrix.

        Args:
            final_gain_apart: Leave the final norm's gain out of the output table, so that an
                orthogonal basis keeps the two tables tied.
            mean_free: SliceGPT's route. The logits are the same, but the stream loses its mean
                for good, so no conceptor of the original applies to it.
            naive: Keep the ordinary norm. Unless the basis suits it, this is a WRONG model.
        """
        total = compose(self.basis, basis)
        if basis.width != self.width:
            raise InputError(f"the basis has {basis.width} axes and the model has {self.width}")
        if self._naive:
            raise InputError("a naive rewrite is a wrong model, and cannot be carried further")
        if mean_free and not self._centred:
            raise InputError("mean_free is for LayerNorm, and this model subtracts no mean")
        if total.condition > _WARNED_CONDITION:
            warn(
                f"the basis has condition number {total.condition:,.0f}, which may cost "
                f"{math.log10(total.condition):.0f} of {self.embeddings.dtype}'s "
                f"{np.finfo(self.embeddings.dtype).precision + 1} digits"
            )
        size = self._architecture.parameters + self.embeddings.size
        require_memory(size * self.embeddings.itemsize, "the rewritten model")
        centring = mean_remover(self.basis, self.width) if mean_free else None
        model = replace(
            self,
            basis=total,
            _weights=rewrite(
                self._weights, basis, final_gain_apart=final_gain_apart, centring=centring
            ),
            fingerprint=self.fingerprint + "-mean-free" * mean_free,
            _mean_free=self._mean_free or mean_free,
        )
        return model._with_ordinary_norm() if naive else model

    def _with_ordinary_norm(self) -> "Model":
        return replace(self, fingerprint=f"{self.fingerprint}-naive", _naive=True)

    @property
    def _centred(self) -> bool:
        return self._architecture.is_gpt2 and not self._mean_free

    @cached_property
    def _network(self) -> Network:
        basis, a = None if self._naive else self.basis, self._architecture
        metric = metric_of(basis, a.width, self._centred, a.epsilon, self.embeddings.dtype)
        return Network(a, self._weights, metric)

    @cached_property
    def _identity(self) -> tuple[str, ...]:
        """All that determines the states. Rewritten weights may have been rounded in saving."""
        rewritten = digest(self._weights, self._architecture) if self.basis else ""
        return (self.fingerprint, rewritten, self.embeddings.dtype.name)

    def _need_tokenizer(self) -> Tokenizer:
        if self._tokenizer is None:
            raise InputError(f"{self.name} has no tokenizer, so it takes token ids and not text")
        return self._tokenizer

    def _check_layers(self, layers: Any) -> list[int]:
        if len(layers) == 0:
            raise InputError("no layer was asked for")
        return sorted({whole_number(layer, "layer", 0, self.layers) for layer in layers})

    def _ids(self, text: Text, what: str, room: int = 0) -> Indices:
        if not isinstance(text, str) and any(isinstance(item, str) for item in np.ravel(text)):
            raise InputError(f"{what} must be one string or one list of token ids")
        ids = np.asarray(self.encode(text) if isinstance(text, str) and text else list(text))
        if ids.size == 0:
            raise InputError(f"{what} is empty")
        vocabulary = self._architecture.vocabulary
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= vocabulary:
            raise InputError(f"{what} must be text, or token ids from 0 to {vocabulary - 1:,}")
        if len(ids) + room > self.context:
            raise InputError(
                f"{what} has {len(ids):,} tokens{f', with {room:,} to follow' * (room > 0)}, "
                f"and the model's limit is {self.context:,}"
            )
        return ids.astype(np.int64)

    def _batch(self, texts: Any, room: int = 0) -> tuple[list[Indices], list[Text]]:
        """Each sequence's ids, and each as it was given."""
        given = [texts] if isinstance(texts, str) else list(texts)
        if not given or isinstance(given[0], int | float | np.number):
            given = [texts]
        return [self._ids(text, f"text {n}", room) for n, text in enumerate(given, 1)], given

    def _edits(self, steer: Steering) -> Any:
        """A function from the prompts' lengths to each steered layer's edit."""
        steers = [steer] if isinstance(steer, Steer) else list(steer or ())
        by_layer = edits_of(steers, self.basis, self.fingerprint, self.width, self.embeddings.dtype)
        if by_layer:
            self._check_layers(by_layer)

        def edit_at(layer: int, prompt_lengths: Indices) -> Edit:
            def edit(stream: Matrix, positions: Indices, owners: Indices) -> None:
                for change in by_layer[layer]:
                    chosen = positions >= change.first_position(prompt_lengths[owners])
                    stream[chosen] = change.apply(stream[chosen])

            return edit

        return lambda lengths: {layer: edit_at(layer, lengths) for layer in by_layer}

    def __repr__(self) -> str:
        label = ", NAIVE REWRITE: a wrong model" * self._naive + ", mean-free" * self._mean_free
        return (
            f"Model({self.name}, {self.layers} blocks, width {self.width}, "
            f"{self.embeddings.dtype}, {self.basis or 'trained basis'}{label})"
        )

    def save(self, folder: PathLike, *, dtype: str | None = None, overwrite: bool = False) -> bool:
        """Write a folder for `load_model`. Returns whether stock `transformers` loads it too."""
        from varilens.models.loading import save_model

        return save_model(self, folder, dtype, overwrite)


def _pool(rows: Matrix, pooling: str) -> Matrix:
    return rows if pooling == "none" else rows[-1] if pooling == "last" else rows.mean(axis=0)
