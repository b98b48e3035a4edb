"""The state of work in progress, as plain tensors and numbers, so that loading it runs no code."""

from typing import Any

import numpy as np
import torch
from torch import nn


def snapshot(value: Any) -> Any:
    """Return the state of `value`. Of our own objects, that is the attributes that their `saved` lists."""
    match value:
        case np.random.Generator():
            return value.bit_generator.state
        case np.ndarray():
            return torch.from_numpy(value)
        case torch.Tensor():
            return value.detach()
    if (names := _parts(value)) is None:
        return value
    return {name: snapshot(getattr(value, name)) for name in names}


def restore(holder: Any, state: dict[str, Any]) -> None:
    """Put a `snapshot` back into an object that was built as its owner was."""
    for name, stored in state.items():
        match current := getattr(holder, name):
            case np.random.Generator():
                current.bit_generator.state = stored
            case np.ndarray():
                setattr(holder, name, stored.cpu().numpy())
            case torch.Tensor() if _is_held(holder, name) and current.shape == stored.shape:
                # In place, for the optimisers and CUDA graphs that hold it.
                current.data.copy_(stored)
            case _ if _parts(current) is not None:
                restore(current, stored)
            case _:
                setattr(holder, name, stored)


def _is_held(holder: Any, name: str) -> bool:
    is_member = isinstance(holder, nn.Module) and name not in getattr(holder, "saved", ())
    return is_member or isinstance(getattr(holder, name), nn.Parameter)


def _parts(value: Any) -> list[str] | None:
    if not isinstance(value, nn.Module):
        return getattr(value, "saved", None)
    members = (*value.named_parameters(recurse=False), *value.named_buffers(recurse=False), *value.named_children())
    return [*(name for name, _ in members), *getattr(value, "saved", ())]
