"""A plain stack of linear layers, from the names and shapes of its weights."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import safetensors.torch
import torch
from torch import Tensor

from ferry.base.errors import FerryError, explained
from ferry.base.names import natural_order
from ferry.base.sizes import checked_archive, require_plausible
from ferry.data.spaces import Spaces
from ferry.models.links import ImportedActor

OTHER_WAYS = 'Export it to ONNX, or give source.policy a "module:function" that returns it as a callable.'
Layers = list[tuple[Tensor, Tensor]]


def stacked(weights: Mapping[str, Tensor], prefixes: tuple[str, ...]) -> Layers:
    """Return each layer's weight and bias: by prefix, and within one as the file orders them."""
    names = [name for prefix in prefixes for name in weights if name.startswith(prefix) and not name.endswith("bias")]
    # A view can repeat one number any number of times.
    for name in names:
        require_plausible(name, weights[name].nbytes, weights[name].untyped_storage().nbytes())
    if odd := [name for name in names if weights[name].ndim != 2 or not name.endswith("weight")]:
        raise FerryError(f"It has more than linear layers: {odd[0]}. {OTHER_WAYS}")
    biases = [weights.get(name.removesuffix("weight") + "bias", torch.zeros(len(weights[name]))) for name in names]
    return [(weights[name].float(), bias.float()) for name, bias in zip(names, biases, strict=True)]


def imported_actor(
    layers: Layers, spaces: Spaces, activation: str, output: str, drive_limit: float | None = None
) -> ImportedActor:
    if not layers or [weight.shape[1] for weight, _ in layers[1:]] != [len(weight) for weight, _ in layers[:-1]]:
        raise FerryError(f"Its layers do not form one stack. Save the actor's state_dict() alone. Or: {OTHER_WAYS}")
    sizes = [layers[0][0].shape[1], *(len(weight) for weight, _ in layers)]
    if (sizes[0], sizes[-1]) != (spaces.observation_size, spaces.action_size):
        raise FerryError(
            f"It maps {sizes[0]} numbers to {sizes[-1]}, and the environment has {spaces.observation_size} readings "
            "and "
            f"{spaces.action_size} actions. Give the actor that was trained in it."
        )
    if not all(tensor.isfinite().all() for layer in layers for tensor in layer):
        raise FerryError("Its weights are not finite, so its training diverged. Give an earlier checkpoint.")
    with torch.random.fork_rng(devices=[]):
        actor = ImportedActor(sizes, activation, output, drive_limit)
    for layer, (weight, bias) in zip(actor.network.layers, layers, strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})
    return actor


def read_tensors(file: BinaryIO) -> Any:
    with explained(
        "It holds more than tensors, or is damaged", "Save the network's state_dict(), and not the network."
    ):
        try:
            return torch.load(checked_archive(file), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            # PyTorch's own message advises switching the protection off.
            raise ValueError("PyTorch's safe reader refuses it") from None


def read_bare_actor(path: Path, spaces: Spaces) -> ImportedActor:
    """Read TD3's usual actor: linear layers with ReLU between them, and a tanh that spans the action's bounds."""
    weights: Any
    if path.suffix.lower() == ".safetensors":
        weights = dict(sorted(safetensors.torch.load_file(path).items(), key=lambda entry: natural_order(entry[0])))
    else:
        with path.open("rb") as file:
            weights = read_tensors(file)
    # CleanRL saves (actor, critic, critic), and other scripts a dictionary of networks.
    weights = weights[0] if isinstance(weights, list | tuple) else weights.get("actor", weights)
    layers = {
        name: tensor for name, tensor in weights.items() if name not in ("action_scale", "action_bias", "max_action")
    }
    return imported_actor(stacked(layers, ("",)), spaces, "ReLU", "tanh")
