"""Minari's dataset folder, read and written without the library, and without building any environment."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferry.base.errors import FerryError
from ferry.base.files import read_json, write_json
from ferry.base.names import natural_order
from ferry.data.frames import FrameArray
from ferry.data.logs.arrays import Arrays, by_role, read_episodes
from ferry.data.logs.flat import SPACES, with_stored_spaces, write_hdf5
from ferry.data.logs.pictures import read_image
from ferry.data.logs.steps import Steps
from ferry.data.spaces import Spaces, is_image
from ferry.data.transitions import Transitions

MAIN_FILE, METADATA = "main_data.hdf5", "metadata.json"
WRITTEN_VERSION = "0.6.0"
"""Of Minari, whose layout this is."""
NO_REWARDS = "ferry_no_rewards"


class Jpegs:
    """Frames that are stored as the bytes of one JPEG file each."""

    dtype = np.dtype(np.uint8)

    def __init__(self, stored: h5py.Dataset, shape: list[int]) -> None:
        self._stored, self.shape = stored, (len(stored), *shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> np.ndarray:
        return read_image(io.BytesIO(self._stored[index].tobytes()), f"Frame {index}")


def read_minari(file: h5py.File) -> Steps:
    beside = Path(file.filename).with_name(METADATA)
    metadata = read_json(beside) if beside.exists() else file.attrs
    observations, actions = (json.loads(metadata.get(f"{kind}_space", "{}")) for kind in ("observation", "action"))

    def columns(episode: Arrays) -> Arrays:
        found = by_role(episode)
        return found | {"observations": _decoded(found["observations"], observations)}

    steps = read_episodes({name: file[name] for name in sorted(file, key=natural_order)}, columns)
    steps = replace(steps, rewards=None) if metadata.get(NO_REWARDS) else steps
    if actions.get("type") == "Discrete":
        actions |= {"low": actions["start"], "high": actions["start"] + actions["n"] - 1}
    bounds = {f"action_{side}": tuple(np.ravel(actions[side]).tolist()) for side in ("low", "high") if side in actions}
    return with_stored_spaces(replace(steps, spaces=steps.spaces.model_copy(update=bounds)), metadata.get(SPACES))


def _decoded(stored: Any, space: dict[str, Any]) -> Any:
    if isinstance(stored, Mapping):
        inner = space["subspaces"] if space.get("type") == "Dict" else {}
        return {
            key: _decoded(item, inner.get(key, {}))
            for key, item in stored.items()
            if inner.get(key, {}).get("type") != "Text"
        }
    return Jpegs(stored, space["shape"]) if is_image(space.get("shape", ())) and stored.ndim <= 2 else stored


def write_minari(folder: Path, data: Transitions, name: str) -> None:
    """Minari needs rewards, so a dataset without any gets zeros, and a mark by which ferry knows them for that."""
    (folder / "data").mkdir(parents=True)
    episodes, spaces = data.episodes(), data.spaces
    with h5py.File(folder / "data" / MAIN_FILE, "w", track_order=True) as file:
        for number, episode in enumerate(episodes):
            group = file.create_group(f"episode_{number}")
            group.attrs.update(id=number, total_steps=len(episode))
            columns = {
                "observations": _observations(episode),
                "actions": episode.for_users().actions,
                "rewards": np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
                "terminations": episode.terminated,
                "truncations": episode.truncated,
            }
            for key, column in columns.items():
                write_hdf5(group, key, column)
    metadata = {
        "dataset_id": name,
        "minari_version": WRITTEN_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(episodes),
        "total_steps": len(data),
        "observation_space": json.dumps(_observation_space(spaces)),
        "action_space": json.dumps(_action_space(data)),
        SPACES: spaces.model_dump_json(),
        NO_REWARDS: data.rewards is None,
    }
    write_json(folder / "data" / METADATA, metadata)


def _observations(episode: Transitions) -> Any:
    frames, picture = None, episode.spaces.picture
    if picture and episode.frames is not None and episode.next_frames is not None:
        frames = FrameArray(np.append(episode.frames, episode.next_frames[-1:]), picture.shape, picture.dtype)
    return episode.spaces.unflatten(np.vstack([episode.observations, episode.next_observations[-1:]]), frames)


def _observation_space(spaces: Spaces) -> dict[str, Any]:
    picture = spaces.picture
    low, high = (
        spaces.unflatten(
            np.array(bounds, np.float32), picture and np.full(picture.shape, getattr(picture, side), picture.dtype)
        )
        for side, bounds in (("low", spaces.observation_low), ("high", spaces.observation_high))
    )
    return _space(low, high)


def _action_space(data: Transitions) -> dict[str, Any]:
    spaces = data.spaces
    low, high = np.array([spaces.action_low, spaces.action_high]).reshape(2, *spaces.action_shape)
    if np.dtype(spaces.action_dtype).kind == "f":
        return _space(low.astype(spaces.action_dtype), high.astype(spaces.action_dtype))
    low, high = (low, high) if np.isfinite([low, high]).all() else (min(data.actions.min(), 0), data.actions.max())
    return {"type": "Discrete", "dtype": "int64", "start": int(low), "n": int(high - low + 1)}


def _space(low: Any, high: Any) -> dict[str, Any]:
    if isinstance(low, dict):
        return {"type": "Dict", "subspaces": {key: _space(low[key], high[key]) for key in low}}
    return {"type": "Box", "dtype": low.dtype.name, "shape": low.shape, "low": low.tolist(), "high": high.tolist()}


def find_main_file(folder: Path) -> Path | None:
    for place in (folder / "data", folder):
        if (place / MAIN_FILE).exists():
            return place / MAIN_FILE
        if (place / METADATA).exists() and (stored_as := read_json(place / METADATA).get("data_format")):
            raise FerryError(
                f"It is a Minari dataset in the format {stored_as}, without {MAIN_FILE}. "
                "Save it with data_format='hdf5'."
            )
    return None
