"""Formats that hold one run of rows: D4RL's HDF5, .npz, and a folder of .npy files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferry.base.errors import FerryError, explained
from ferry.base.files import read_json, write_json
from ferry.base.sizes import checked_archive
from ferry.data.frames import FrameArray
from ferry.data.logs.arrays import KEYS, read_arrays
from ferry.data.logs.steps import Steps
from ferry.data.spaces import IMAGE_KEY, READINGS_KEY, Spaces
from ferry.data.transitions import Transitions

SPACES = "ferry_spaces"
"""Where ferry leaves names, units, bounds and the control period in another tool's file."""
NPY_NAMES = {"observations": "now_state", "actions": "action", "next_observations": "next_state", "rewards": "reward"}
COPIED_FRAMES = 256


def with_stored_spaces(steps: Steps, stored: str | None) -> Steps:
    spaces = Spaces.model_validate_json(stored) if stored else None
    fits = spaces and (spaces.observation_size, spaces.action_size) == (steps.readings.shape[1], steps.actions.shape[1])
    return (
        replace(steps, spaces=spaces)
        if spaces and fits and bool(spaces.picture) == (steps.frames is not None)
        else steps
    )


def read_d4rl(file: h5py.File) -> Steps:
    return with_stored_spaces(read_arrays(file), file.attrs.get(SPACES))


def read_npz(path: Path) -> Steps:
    with path.open("rb") as raw, np.load(checked_archive(raw), allow_pickle=False) as file:
        return with_stored_spaces(read_arrays(file), str(file[SPACES]) if SPACES in file else None)


def read_npy_folder(folder: Path) -> Steps:
    arrays, known = {}, {name for names in KEYS.values() for name in names}
    for path in folder.glob("*.npy"):
        if path.stem.lower() in known:
            with explained(
                f"{path.name} is cut short, or is not a plain array", "Copy it again, or save it without pickles."
            ):
                arrays[path.stem] = np.load(path, mmap_mode="r", allow_pickle=False)
    stored = folder / f"{SPACES}.json"
    return with_stored_spaces(read_arrays(arrays), read_json(stored) if stored.exists() else None)


def write_d4rl(path: Path, data: Transitions) -> None:
    with h5py.File(path, "w") as file:
        file.attrs[SPACES] = data.spaces.model_dump_json()
        for name, column in _named(data).items():
            write_hdf5(file, name, column)


def write_npz(path: Path, data: Transitions) -> None:
    columns: dict[str, Any] = _plain(data) | {SPACES: data.spaces.model_dump_json()}
    with path.open("wb") as file:
        np.savez(file, **columns)


def write_npy_folder(folder: Path, data: Transitions) -> None:
    folder.mkdir()
    for name, column in _plain(data).items():
        np.save(folder / f"{NPY_NAMES.get(name, name)}.npy", column)
    write_json(folder / f"{SPACES}.json", data.spaces.model_dump_json())


def write_hdf5(group: h5py.Group, name: str, column: Any) -> None:
    """Write an array, frames, or a dictionary of them."""
    if isinstance(column, dict):
        for key, item in column.items():
            write_hdf5(group, f"{name}/{key}", item)
    elif isinstance(column, FrameArray):
        stored = group.create_dataset(
            name, column.shape, column.dtype, chunks=(1, *column.shape[1:]), compression="gzip"
        )
        for start in range(0, len(column), COPIED_FRAMES):
            stored[start : start + COPIED_FRAMES] = column[start : start + COPIED_FRAMES]
    else:
        group[name] = column


def _named(data: Transitions) -> dict[str, Any]:
    shown = data.for_users()
    columns = {KEYS[role][0]: column for role, column in shown.columns().items() if role in KEYS}
    if data.spaces.picture and data.spaces.observation_size:
        columns["observations"] = {IMAGE_KEY: shown.frames, READINGS_KEY: shown.observations}
        columns["next_observations"] = {IMAGE_KEY: shown.next_frames, READINGS_KEY: shown.next_observations}
    return columns


def _plain(data: Transitions) -> dict[str, Any]:
    if data.spaces.picture and data.spaces.observation_size:
        raise FerryError("NumPy's formats cannot hold both frames and readings. Choose ferry, d4rl or minari.")
    return _named(data)
