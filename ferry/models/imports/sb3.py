"""Stable-Baselines3 archives, with their VecNormalize statistics."""

import base64
import io
import json
import math
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ferry.base.errors import FerryError, explained
from ferry.base.sizes import checked_archive
from ferry.data.spaces import MOST_COLUMNS, Part, Spaces, box_fields, choice_fields, is_image
from ferry.models.imports.layers import OTHER_WAYS, imported_actor, read_tensors, stacked
from ferry.models.imports.records import Record, as_array, read_records
from ferry.models.links import ACTIVATIONS, Chain, ImportedActor
from ferry.models.policy import Policy

LARGEST_DISCOUNT = 0.999
PLAIN_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")
ON_POLICY = ("mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net.")
SQUASHED, GREEDY = ("actor.latent_pi.", "actor.mu."), ("q_net.q_net.",)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or (
        zipfile.is_zipfile(path) and "policy.pth" in zipfile.ZipFile(path).namelist()
    )


def read_archive(path: Path, normalizer: Path | bool | None) -> Policy:
    """`normalizer` is False to say that the readings were not normalised, even if VecNormalize was there."""
    with explained(
        f"Cannot read {path} as a Stable-Baselines3 archive", "Copy it again, or give the file that model.save() wrote."
    ):
        try:
            with path.open("rb") as file, zipfile.ZipFile(checked_archive(file)) as archive:
                settings, weights = (
                    json.loads(archive.read("data")),
                    read_tensors(io.BytesIO(archive.read("policy.pth"))),
                )
            spaces, key_order = _spaces(settings)
            actor, discount = _actor(settings, weights, spaces), _number(settings.get("gamma", 0.99))
            # Only on-policy learners keep this field empty without VecNormalize.
            is_on_policy = any(name.startswith(ON_POLICY) for name in weights)
            if normalizer is None and settings.get("_last_original_obs") and is_on_policy:
                raise FerryError(
                    "It was trained under VecNormalize, whose statistics are in a file of their own. Name that file in "
                    "source.normalizer, or set it to false if only rewards were normalised."
                )
        except FerryError as error:
            raise FerryError(f"Cannot import {path}. {error}") from error
    _sort_inputs(actor, spaces, key_order)
    if isinstance(normalizer, Path):
        _normalise(actor, spaces, normalizer)
    notes = {"discount": min(discount, LARGEST_DISCOUNT), "training_return": _training_return(settings)}
    return Policy(Chain([actor]), spaces, notes)


def _within_limit(columns: int) -> int:
    if columns > MOST_COLUMNS:
        raise FerryError(f"A space has {columns:,} columns, past the limit of {MOST_COLUMNS:,}. Check the file.")
    return columns


def _stored(entry: dict[str, Any]) -> Any:
    return read_records(base64.b64decode(entry[":serialized:"]))


def _number(entry: Any) -> float:
    """A setting that was given as a NumPy scalar is pickled."""
    return float(as_array(_stored(entry)) if isinstance(entry, dict) else entry)


def _spaces(settings: dict[str, Any]) -> tuple[Spaces, list[tuple[str, ...]]]:
    """Return them, and the order in which the network takes the observation's parts."""
    observed, acted = _stored(settings["observation_space"]), _stored(settings["action_space"])
    leaves = (
        {(key,): space for key, space in observed.state["spaces"].items()}
        if observed.kind == "Dict"
        else {(): observed}
    )
    parts, bounds = [], []
    for keys, space in sorted(leaves.items()):
        shape = space.state.get("_shape", space.state.get("shape"))
        if space.kind not in ("Box", "MultiBinary") or is_image(shape):
            raise FerryError(
                f"It observes {'an image' if is_image(shape) else f'a {space.kind}'}, and a source policy must read "
                "vectors. Train it on the state."
            )
        parts.append(Part(keys=keys, size=_within_limit(math.prod(shape))))
        bounds.append(
            [
                np.broadcast_to(as_array(space.state.get(side, limit)), shape).ravel()
                for side, limit in (("low", 0), ("high", 1))
            ]
        )
    if acted.kind not in ("Box", "Discrete"):
        raise FerryError(f"Its actions are a {acted.kind}. ferry needs a Box of floats, or one Discrete.")
    low, high = np.hstack(bounds).tolist()
    spaces = Spaces(
        observation_parts=tuple(parts),
        observation_names=tuple(name for part in parts for name in part.names),
        observation_low=low,
        observation_high=high,
        control_period=None,
        **_action_fields(acted),
    )
    return spaces, list(leaves)


def _action_fields(space: Record) -> dict[str, Any]:
    if space.kind == "Discrete":
        if start := int(as_array(space.state.get("start", 0))):
            raise FerryError(
                f"Its actions start at {start}, but Stable-Baselines3 sent them counted from 0. "
                "Train it behind a wrapper whose actions start at 0."
            )
        return choice_fields(0, _within_limit(int(as_array(space.state["n"]))))
    return box_fields(as_array(space.state["low"]), as_array(space.state["high"]))


def _actor(settings: dict[str, Any], weights: dict[str, torch.Tensor], spaces: Spaces) -> ImportedActor:
    # The archive repeats its pickled options as text, which reads the same under every Python.
    options, module = settings.get("policy_kwargs", {}), settings["policy_class"].get("__module__", "")
    prefixes = next(
        (each for each in (ON_POLICY, SQUASHED, GREEDY) if any(name.startswith(each) for name in weights)), None
    )
    if not prefixes or "recurrent" in module or module.partition(".")[0] not in ("stable_baselines3", "sb3_contrib"):
        raise FerryError(
            f"Its policy, from {module}, is not one of the plain networks of TD3, DDPG, SAC, PPO, A2C or DQN. "
            f"{OTHER_WAYS}"
        )
    extractor = _class_name(options.get("features_extractor_class", PLAIN_EXTRACTORS[0]))
    if extractor not in PLAIN_EXTRACTORS or any("features_extractor" in name for name in weights):
        raise FerryError(f"It has a features extractor of its own, whose code is not in the archive. {OTHER_WAYS}")
    # ARS names its weights as PPO does, but has other defaults.
    is_ars = module.startswith("sb3_contrib.ars")
    activation = _class_name(options.get("activation_fn", "Tanh" if prefixes is ON_POLICY and not is_ars else "ReLU"))
    if activation not in ACTIVATIONS:
        raise FerryError(
            f"Its activation, {options['activation_fn']}, is none of {', '.join(ACTIVATIONS)}. {OTHER_WAYS}"
        )
    layers = stacked(weights, prefixes)
    is_ars_mlp = is_ars and (len(layers) > 1 or "net_arch" in options)
    is_squashed = prefixes is SQUASHED or options.get("squash_output", is_ars_mlp)
    output = "choice" if spaces.choices else "tanh" if is_squashed else "clip"
    if output == "clip":
        # These act in the environment's units, and a link in [-1, 1].
        (weight, bias), (centre, reach) = layers[-1], torch.tensor(np.array(spaces.action_range)).float()
        layers[-1] = weight / reach.clamp(min=1e-30)[:, None], (bias - centre) / reach.clamp(min=1e-30)
    # With state-dependent exploration, SAC cuts its mean before the tanh, if the limit is positive.
    limit = float(options.get("clip_mean", 2.0)) if "actor.log_std" in weights else 0
    return imported_actor(layers, spaces, activation, output, limit if limit > 0 else None)


def _class_name(text: str) -> str:
    found = re.fullmatch(r"<class '(?:torch|stable_baselines3)[\w.]*\.(\w+)'>", text)
    return found[1] if found else text


@torch.no_grad()
def _sort_inputs(actor: ImportedActor, spaces: Spaces, key_order: list[tuple[str, ...]]) -> None:
    sizes, weight = {part.keys: part.size for part in spaces.observation_parts}, actor.network.layers[0].weight
    blocks = dict(zip(key_order, weight.split([sizes[keys] for keys in key_order], dim=1), strict=True))
    weight.copy_(torch.cat([blocks[keys] for keys in sizes], dim=1))


def _normalise(actor: ImportedActor, spaces: Spaces, path: Path) -> None:
    with explained(
        f"Cannot read {path} as VecNormalize's statistics",
        "Give the file that VecNormalize.save() wrote beside this archive.",
    ):
        try:
            state, start = read_records(path.read_bytes()).state, 0
        except FerryError as error:
            raise FerryError(f"Cannot use the normalizer {path}. {error}") from error
        for part in spaces.observation_parts if state["norm_obs"] else ():
            columns = slice(start, start := start + part.size)
            if part.keys and part.keys[0] not in (state.get("norm_obs_keys") or state["obs_rms"]):
                continue
            moments = (state["obs_rms"][part.keys[0]] if part.keys else state["obs_rms"]).state
            mean, variance = (torch.tensor(as_array(moments[name]).reshape(part.size)) for name in ("mean", "var"))
            actor.mean[columns], actor.scale[columns] = mean, (variance + float(as_array(state["epsilon"]))).sqrt()
            actor.limit[columns] = float(as_array(state["clip_obs"]))


def _training_return(settings: dict[str, Any]) -> float | None:
    """Return the mean of the last episodes' returns in training, if the archive has them."""
    with suppress(Exception):  # They only help to explain a poor score.
        returns = [float(as_array(episode["r"])) for episode in _stored(settings["ep_info_buffer"])]
        return float(np.mean(returns)) if returns and np.isfinite(returns).all() else None
    return None
