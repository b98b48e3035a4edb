"""The policy folder: tensors in safetensors, the rest in JSON, so that loading runs no code."""

import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ferry.base.errors import FerryError, explained, require_choice
from ferry.base.files import atomic_path, format_header, hash_path, hash_value, read_json, require_format, write_json
from ferry.base.sizes import require_plausible
from ferry.data.spaces import Spaces
from ferry.models.choosers import Basis, Forest, Table
from ferry.models.critic import Critic
from ferry.models.encoder import Encoder
from ferry.models.imports.sb3 import is_archive, read_archive
from ferry.models.links import ActionTranslator, Actor, Chain, Chooser, ImportedActor, Link, StateTranslator, Unmixer
from ferry.models.policy import Policy

FORMAT_VERSION = 1
HEADER, SEAL = "policy.json", "header_sha256"
WEIGHTS = "weights.safetensors"
CRITIC_WEIGHTS = "critic.safetensors"
ENCODER_WEIGHTS = "encoder.safetensors"
LINKS: dict[str, type[Link]] = {
    "state-translator": StateTranslator,
    "unmixer": Unmixer,
    "actor": Actor,
    "chooser": Chooser,
    "imported-actor": ImportedActor,
    "table": Table,
    "forest": Forest,
    "basis": Basis,
    "action-translator": ActionTranslator,
}


def write_policy(folder: Path, policy: Policy, critic: Critic | None = None) -> None:
    """Write a new folder. A critic is not needed to act; it gives a later transfer a head start."""
    kinds = {link_type: kind for kind, link_type in LINKS.items()}
    with atomic_path(folder) as new:
        new.mkdir()
        header = format_header("policy", FORMAT_VERSION) | {
            "spaces": json.loads(policy.spaces.model_dump_json()),
            "links": [{"kind": kinds[type(link)], "sizes": link.sizes} for link in policy.chain.links],
            "sha256": write_weights(new / WEIGHTS, policy.chain),
            "notes": policy.notes,
        }
        if encoder := policy.encoder:
            header["encoder"] = {"sizes": encoder.sizes, "sha256": write_weights(new / ENCODER_WEIGHTS, encoder)}
        if critic:
            header["critic"] = {"sizes": critic.sizes, "sha256": write_weights(new / CRITIC_WEIGHTS, critic)}
        write_json(new / HEADER, header | {SEAL: hash_value(json.loads(json.dumps(header)))})


def open_policy(path: Path, device: torch.device, normalizer: Path | bool | None = None) -> Policy:
    """Read a policy folder or a Stable-Baselines3 archive."""
    if not (path.is_file() and is_archive(path)):
        if normalizer:
            raise FerryError(f"A normalizer is for a Stable-Baselines3 archive, and {path} is none. Leave it out.")
        return read_policy(path, device)
    policy = read_archive(path, normalizer)
    return Policy(policy.chain.to(device), policy.spaces, policy.notes)


def read_policy(folder: Path, device: torch.device) -> Policy:
    with _reading(folder):
        header = _read_header(folder)
        spaces, encoder = Spaces.model_validate(header["spaces"]), None
        links = [
            partial(LINKS[require_choice("link", each["kind"], LINKS)], **each["sizes"]) for each in header["links"]
        ]
        chain = _built(lambda: Chain([link() for link in links]), folder / WEIGHTS, header["sha256"])
        if spaces.picture and (entry := header.get("encoder")):
            # A file may not make ferry fetch or open another.
            make = partial(Encoder, spaces.picture, **entry["sizes"] | {"pretrained": False})
            encoder = _built(make, folder / ENCODER_WEIGHTS, entry["sha256"]).to(device)
        return Policy(chain.to(device), spaces, header["notes"], encoder)


def read_critic(folder: Path, device: torch.device) -> Critic | None:
    """Return the critic that was saved with a policy, if there is one."""
    with _reading(folder):
        entry = _read_header(folder).get("critic")
        if entry is None or not (folder / CRITIC_WEIGHTS).exists():
            return None
        return _built(partial(Critic, **entry["sizes"]), folder / CRITIC_WEIGHTS, entry["sha256"]).to(device)


def _reading(folder: Path) -> Any:
    return explained(f"Cannot read the policy {folder}", "Copy the whole folder again.")


def _read_header(folder: Path) -> dict[str, Any]:
    if not (folder / HEADER).is_file():
        raise FerryError(
            f"{folder} is not a ferry policy folder: it has no {HEADER}. "
            "Give a run's source/ or translated/ folder, or a Stable-Baselines3 archive."
        )
    header = read_json(folder / HEADER)
    require_format(folder, header, "policy", FORMAT_VERSION)
    if header.pop(SEAL, None) != hash_value(header):
        raise FerryError(f"{folder / HEADER} was altered after it was written. Copy the whole policy folder again.")
    return header


class _Allowance(TorchFunctionMode):
    """Adds up the tensors that are about to be made, and refuses far more than `weights` could fill.

    Building on the meta device would do too, but takes seconds to import what it needs.
    """

    def __init__(self, weights: Path) -> None:
        super().__init__()
        self._name, self._stored, self._declared = weights.name, weights.stat().st_size if weights.exists() else 0, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones, torch.full, torch.eye):
            shape = (args[0], args[-1]) if func is torch.eye else args if isinstance(args[0], int) else args[0]
            self._declared += 4 * math.prod(shape)
            require_plausible(self._name, self._declared, self._stored)
        return func(*args, **kwargs or {})


def _built[Module: nn.Module](make: Callable[[], Module], weights: Path, expected_hash: str) -> Module:
    with torch.random.fork_rng(devices=[]), _Allowance(weights):
        module = make()
    read_weights(weights, expected_hash, module)
    return module


def write_weights(path: Path, module: nn.Module) -> str | None:
    """Return the file's hash."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}
    path.write_bytes(safetensors.torch.save(tensors))
    return hash_path(path)


def read_weights(path: Path, expected_hash: str, module: nn.Module) -> None:
    if hash_path(path) != expected_hash:
        raise FerryError(f"{path} is missing, cut short or altered. Copy the whole policy folder again.")
    module.load_state_dict(safetensors.torch.load_file(path))
