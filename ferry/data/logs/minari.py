"""Minari's dataset folder, read and written without the library, and without building any environment."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferry.base.errors import FerryError
from ferry.base.files import read_json, write_json
from ferry.base.names import natural_order
from ferry.base.sizes import require_plausible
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
ARROW_FORMATS = ("arrow", "parquet")
STEP_COLUMNS = ("actions", "rewards", "terminations", "truncations")


class Jpegs:
    """Frames that are stored as the bytes of one JPEG file each."""

    dtype = np.dtype(np.uint8)

    def __init__(self, stored: h5py.Dataset | np.ndarray, shape: list[int]) -> None:
        self._stored, self.shape = stored, (len(stored), *shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> np.ndarray:
        return read_image(io.BytesIO(self._stored[index].tobytes()), f"Frame {index}")


def read_minari(file: h5py.File) -> Steps:
    beside = Path(file.filename).with_name(METADATA)
    metadata = read_json(beside) if beside.exists() else file.attrs
    return _read({name: file[name] for name in sorted(file, key=natural_order)}, metadata)


def read_arrow(folder: Path) -> Steps:
    """Read the Arrow or Parquet storage, which has a numbered folder for each episode."""
    # Arrow takes a while to load.
    from pyarrow import dataset

    metadata = read_json(folder / METADATA)
    kind, spaces = metadata["data_format"], _declared_spaces(metadata)

    def load(episode: Path) -> Arrays:
        files = sorted(episode.glob(f"[!._]*.{kind}"), key=lambda path: natural_order(path.name))
        if not files:
            raise FerryError(f"It has no .{kind} file. Copy the dataset again.")
        stored = dataset.dataset(files, format=kind)
        names = [name for name in ("observations", *STEP_COLUMNS) if name in stored.schema.names]
        size = stored.count_rows() * sum(_row_bytes(stored.schema.field(name).type) for name in names)
        require_plausible("It", size, sum(path.stat().st_size for path in files))
        table, count = stored.to_table(names, use_threads=False), read_json(episode / METADATA)["total_steps"]
        # The other columns are padded to the observations' length.
        columns = {name: table[name][: count if name in STEP_COLUMNS else None].combine_chunks() for name in names}
        return {name: _from_arrow(column, spaces.get(name, {})) for name, column in columns.items()}

    numbers = sorted((path.name for path in folder.iterdir() if path.name.isdecimal()), key=int)
    return _read({f"episode_{number}": folder / number for number in numbers}, metadata, load)


def _row_bytes(kind: Any) -> int:
    """Of an Arrow type. A flag, a text or a JPEG counts as one."""
    if kind.num_fields:
        return getattr(kind, "list_size", 1) * sum(_row_bytes(kind.field(n).type) for n in range(kind.num_fields))
    try:
        return kind.byte_width
    except ValueError:
        return 1


def _from_arrow(column: Any, space: dict[str, Any]) -> Any:
    """Return what the HDF5 storage would hold."""
    if space.get("type") in ("Dict", "Tuple"):
        return {part.name: _from_arrow(column.field(part.name), _subspace(space, part.name)) for part in column.type}
    if hasattr(column.type, "list_size"):
        return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), *space.get("shape", [-1]))
    if column.type == "binary":
        return np.fromiter((np.frombuffer(frame, np.uint8) for frame in column.to_pylist()), object)
    return column.to_numpy(zero_copy_only=False)


def _declared_spaces(metadata: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {f"{kind}s": json.loads(metadata.get(f"{kind}_space", "{}")) for kind in ("observation", "action")}


def _subspace(space: dict[str, Any], key: str) -> dict[str, Any]:
    inner = space.get("subspaces", {})
    return inner[int(key.removeprefix("_index_"))] if isinstance(inner, list) else inner.get(key, {})


def _read(
    episodes: Mapping[str, Any], metadata: Mapping[str, Any], load: Callable[[Any], Arrays] = lambda episode: episode
) -> Steps:
    observations, actions = _declared_spaces(metadata).values()

    def columns(episode: Any) -> Arrays:
        found = by_role(load(episode))
        return found | {"observations": _decoded(found["observations"], observations)}

    steps = read_episodes(episodes, columns)
    steps = replace(steps, rewards=None) if metadata.get(NO_REWARDS) else steps
    if actions.get("type") == "Discrete":
        actions |= {"low": actions["start"], "high": actions["start"] + actions["n"] - 1}
    bounds = {f"action_{side}": tuple(np.ravel(actions[side]).tolist()) for side in ("low", "high") if side in actions}
    return with_stored_spaces(replace(steps, spaces=steps.spaces.model_copy(update=bounds)), metadata.get(SPACES))


def _decoded(stored: Any, space: dict[str, Any]) -> Any:
    if isinstance(stored, Mapping):
        inner = {key: _subspace(space, key) for key in stored}
        return {key: _decoded(stored[key], part) for key, part in inner.items() if part.get("type") != "Text"}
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
        "dataset_size": round((folder / "data" / MAIN_FILE).stat().st_size / 1e6, 1),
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


def find_arrow_folder(folder: Path) -> Path | None:
    places = (place for place in (folder / "data", folder) if (place / METADATA).exists())
    return next((place for place in places if read_json(place / METADATA).get("data_format") in ARROW_FORMATS), None)


def find_main_file(folder: Path) -> Path | None:
    for place in (folder / "data", folder):
        if (place / MAIN_FILE).exists():
            return place / MAIN_FILE
        if (place / METADATA).exists() and (stored_as := read_json(place / METADATA).get("data_format")):
            raise FerryError(
                f"It is a Minari dataset in the format {stored_as}, without {MAIN_FILE}. "
                "Copy it again, or save it as hdf5, arrow or parquet."
            )
    return None
