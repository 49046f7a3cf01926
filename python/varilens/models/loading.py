"""A model from the hub or from a folder."""

from dataclasses import replace
from typing import get_args

from varilens.core.checks import one_of
from varilens.core.memory import require_memory
from varilens.core.paths import PathLike
from varilens.models.checkpoint import Checkpoint
from varilens.models.coordinates import read_coordinates
from varilens.models.families.registry import describe
from varilens.models.interface import RunningPrecision
from varilens.models.model import Model
from varilens.models.native.backend import NativeBackend
from varilens.models.native.tensors import digest, load_weights, parameter_count
from varilens.models.tokenizer import Tokenizer
from varilens.models.tokenizer_files import SETTINGS_FILES

_GENERATION = "generation_config.json"
# No basis changes these, so a saved model gets them as they are.
_SIDE_FILES = (*SETTINGS_FILES, _GENERATION, "chat_template.jinja", "chat_template.json")


def load_model(
    source: PathLike, dtype: RunningPrecision = "float64", *, revision: str | None = None
) -> Model:
    """Load a GPT-2, Llama, Qwen2 or Mistral model. No pickle is opened and no code is run.

    Args:
        source: A name on the Hugging Face hub, or a folder, such as one that `Model.save` wrote.
        dtype: The precision of the whole pass. Weights that are stored in fewer bits stay so.
        revision: A branch, tag or commit on the hub, such as a training checkpoint.

    Returns:
        The model, in the basis in which it was saved.

    Example:
        >>> model = vl.load_model("gpt2", dtype="float32")
        >>> model.embeddings.shape[1] == model.width
        True
    """
    one_of(dtype, "dtype", get_args(RunningPrecision))
    return load_native(Checkpoint(source, revision), dtype)


def load_native(
    checkpoint: Checkpoint, dtype: RunningPrecision, *, on_demand: bool = False
) -> Model:
    """With `on_demand`, each block is read whenever it is used, and is not kept."""
    saved = read_coordinates(checkpoint)
    config = saved.config if saved else checkpoint.config
    generation = checkpoint.json(_GENERATION) if checkpoint.optional(_GENERATION) else None
    family, architecture = describe(config, generation)
    weights = load_weights(checkpoint, family, architecture, dtype, folded=saved is not None)
    if not on_demand:
        size = parameter_count(family, architecture) * weights.embeddings.itemsize
        job = f"{checkpoint.name} in {weights.embeddings.dtype}"
        require_memory(size - weights.embeddings.nbytes, job)
        weights = weights.held()
    architecture = replace(architecture, tied=weights.tied)
    tokenizer = Tokenizer.load(checkpoint)
    side_files = {name: path for name in _SIDE_FILES if (path := checkpoint.optional(name))}
    side_files |= checkpoint.at_hand("additional_chat_templates/*.jinja")
    backend = NativeBackend(
        family,
        architecture,
        weights,
        config,
        side_files={name: path.read_bytes() for name, path in side_files.items()},
        basis=saved.basis if saved else None,
        mean_free=saved.mean_free if saved else False,
        reloaded=saved is not None,
    )
    fingerprint = saved.fingerprint if saved else digest(weights, family, architecture)
    return Model(
        checkpoint.name, checkpoint.revision, fingerprint, backend.basis, backend, tokenizer
    )
