"""What studies need from a `Model` beyond its public members."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from varilens.core.arrays import Indices
from varilens.core.products import matmul
from varilens.models.arguments import Text, valid_layers
from varilens.models.chat import Conversation
from varilens.models.interface import Backend, Readout
from varilens.models.model import Model
from varilens.models.native.backend import NativeBackend
from varilens.models.native.weights import Block, BlocksOnDemand
from varilens.models.tokenizer import row_texts


def token_ids(model: Model, text: Text | Conversation, what: str, room: int = 0) -> Indices:
    """The ids of a text that fits the model, with `room` to write on. Errors call it `what`."""
    return model._ids(text.messages if isinstance(text, Conversation) else text, what, room)


def example_token_ids(model: Model, text: str | Conversation, what: str) -> Indices:
    """The same, but a chat that ends in a reply ends at the reply's last token."""
    ids = text if isinstance(text, str) else model._chat_ids(text.messages, what, "example")
    return token_ids(model, ids, what)


def recorded_ids(model: Model, chat: Conversation, what: str) -> list[int]:
    """The ids of a conversation of any length, with no turn opened after it."""
    return model._chat_ids(chat.messages, what, "record")


def start_tokens(model: Model) -> tuple[int, ...]:
    """What the tokenizer puts before any text. It may be nothing."""
    return model._tokenizer.start_tokens if model._tokenizer else ()


def has_tokenizer(model: Model) -> bool:
    return model._tokenizer is not None


def plain_ids(model: Model, text: str) -> list[int]:
    """The ids of a text of any length, with no special token added."""
    return model._required_tokenizer().encode(text, special_tokens=False)


def ids_and_ends(model: Model, text: str) -> tuple[list[int], list[int]]:
    """A text's ids, and the place in it where each token ends: 0 for one that was added."""
    encoding = model._required_tokenizer().backend.encode(text)
    return encoding.ids, [end for _, end in encoding.offsets]


def opening_token(model: Model) -> int | None:
    """The token from which a new text is sampled: the start token, or else the end token."""
    backend = model._backend
    candidates = (*start_tokens(model), backend.begin_token, *backend.end_tokens)
    return next((token for token in candidates if token in range(backend.sizes.vocabulary)), None)


def checked_layers(model: Model, layers: Collection[Any]) -> list[int]:
    """The layers in rising order, each once. Any that the model lacks is refused."""
    return valid_layers(layers, model._backend.sizes)


def token_texts(model: Model) -> tuple[str, ...]:
    """A text for every row of the token table."""
    return row_texts(model._tokenizer, model._backend.sizes.vocabulary)


def continuation(model: Model, prompt_ids: Iterable[int], new_ids: Iterable[int]) -> str:
    """The text that the new tokens add to the prompt."""
    return model._required_tokenizer().continuation(prompt_ids, new_ids)


def backend_of(model: Model) -> Backend:
    return model._backend


def quickened(model: Model) -> Model:
    """The same model, with states that are right to about 0.1% if that is faster."""
    return replace(model, _backend=model._backend.quickened())


def readout_of(model: Model) -> Readout | None:
    """How states in the trained coordinates become logits, if the backend can say."""
    readout, basis = model._backend.readout, model.basis
    if readout is None or basis is None:
        return readout
    return replace(
        readout,
        scale=lambda states: readout.scale(basis.carry_rows(states)),
        mixing=matmul(basis.matrix, readout.mixing),
    )


def states_key(model: Model) -> tuple[str, ...]:
    """For cache keys: everything about the model that decides its states, and what it writes."""
    backend = model._backend
    special = str((opening_token(model), backend.end_tokens))
    return model.fingerprint, model.revision or "", backend.variant, backend.dtype.name, special


def is_encoder(model: Model) -> bool:
    return "encoder" in model._backend.remarks


def is_native(model: Model) -> bool:
    return isinstance(model._backend, NativeBackend)


def native_backend(model: Model, purpose: str) -> NativeBackend:
    """The backend that holds the weights. Any other is refused, as unable to serve `purpose`."""
    return model._native(purpose)


def with_ordinary_norm(model: Model) -> Model:
    """The same weights with norms that ignore the basis: a control, and in general wrong."""
    return model._with_ordinary_norm()


def with_blocks(model: Model, make: Callable[[int], Block]) -> Model:
    """The same model, with each block made by `make` whenever it is used."""
    backend = model._native("be rebased")
    weights = backend.weights._replace(blocks=BlocksOnDemand(model.layers, make))
    return replace(model, _backend=replace(backend, weights=weights))


def write_model(model: Model, folder: Path, dtype: str | None) -> tuple[str, ...]:
    """Put a model in a folder, for `name_drafts`. Returns why transformers cannot load it."""
    return model._write(folder, dtype)
