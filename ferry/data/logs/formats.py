"""Which format a path holds, and reading or writing it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from ferry.base.errors import FerryError, explained, require_choice
from ferry.base.files import atomic_path
from ferry.data.hdf5 import open_hdf5
from ferry.data.logs import flat, minari
from ferry.data.logs.conforming import conform
from ferry.data.logs.inspection import non_finite
from ferry.data.logs.layout import PARQUET_SUFFIXES, TEXT_SUFFIXES, Layout
from ferry.data.logs.naming import declared
from ferry.data.logs.pictures import with_frames
from ferry.data.logs.robomimic import read_robomimic
from ferry.data.logs.steps import Log, Steps, link
from ferry.data.logs.unwrapping import unwrapped, wrapped_angles
from ferry.data.spaces import Spaces
from ferry.data.store import read_dataset, write_dataset
from ferry.data.transitions import Transitions

WRITTEN_AS = {".h5": "ferry", ".hdf5": "d4rl", ".npz": "npz"}
TABLE_KEYS = ("commands", "time", "episode", "time_unit", "action_timing")
KNOWN = (
    "ferry reads its own .h5, D4RL or robomimic HDF5, a Minari folder, a folder of .npy files, .npz, .csv and .parquet."
)


def inspect_log(layout: Layout, like: Spaces | None = None) -> Log:
    """Read a `resolved` layout's dataset as it is, with any values that are not finite.

    A table takes the names of motors, and the period to align its rows to, from `like`.
    """
    path = Path(layout.path)
    with _reading(path):
        kind, found = _read(path, layout, like)
        if isinstance(found, Transitions):
            log = Log(found.with_plain_choices(), np.arange(len(found)))
        else:
            log = link(found)
            log = replace(log, data=replace(log.data, origin=f"{path.name} ({kind})"))
        return unwrapped(declared(log, layout), layout.wrapped)


def read_log(layout: Layout, wanted: Spaces | None = None) -> Log:
    """Read it for use: every value finite, and in the `wanted` spaces if there are any."""
    log = inspect_log(layout, wanted)
    with _reading(Path(layout.path)):
        if wanted:
            log = conform(log, wanted)
            log = unwrapped(log, wrapped_angles(log))
        bad = non_finite(log)
        if bad and not layout.skip_non_finite:
            name, rows = next(iter(bad.items()))
            raise FerryError(
                f"{name} is empty or not finite at {log.places(rows)}. Mend it, or declare skip_non_finite = true."
            )
        if bad:
            columns = [log.data.observations, log.data.next_observations, log.data.actions, log.data.rewards]
            is_finite = np.isfinite(np.column_stack([each for each in columns if each is not None])).all(axis=1)
            if not is_finite.any():
                raise FerryError(
                    f"No transition is finite in all of {', '.join(bad)}. Leave such columns out with readings = [...]."
                )
            log = log.keeping(is_finite).noting(
                f"Skipped {np.sum(~is_finite):,} transitions with values that are not finite."
            )
        return log


def write_log(path: Path, data: Transitions, kind: str | None) -> str:
    """Write a new file or folder, by default in the format that its suffix stands for. Return the format."""
    writers: dict[str, Callable[[Path, Transitions], None]] = {
        "ferry": write_dataset,
        "d4rl": flat.write_d4rl,
        "minari": partial(minari.write_minari, name=path.name),
        "npy": flat.write_npy_folder,
        "npz": flat.write_npz,
    }
    if not (kind := kind or WRITTEN_AS.get(path.suffix.lower())):
        raise FerryError(f"The name {path.name!r} does not tell the format. Give --format: {', '.join(writers)}.")
    write = writers[require_choice("format", kind.lower(), writers)]
    if path.exists():
        raise FerryError(f"{path} exists. Choose another name, or remove it first.")
    with atomic_path(path) as partial_path:
        write(partial_path, data)
    return kind.lower()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with explained("It is cut short or damaged", "Copy or record it again."):
            yield
    except FerryError as error:
        raise FerryError(f"Cannot use the dataset {path}. {error}") from error


def _read(path: Path, layout: Layout, like: Spaces | None) -> tuple[str, Steps | Transitions]:
    if path.suffix.lower() in TEXT_SUFFIXES + PARQUET_SUFFIXES and not path.is_dir():
        # Arrow takes a while to load, and only tables need it.
        from ferry.data.logs.table import read_tables

        return "table", read_tables(layout, like.action_names if like else (), like.control_period if like else None)
    if keys := [key for key in TABLE_KEYS if getattr(layout, key) != Layout.model_fields[key].default]:
        raise FerryError(f"Only a CSV or Parquet table takes {' and '.join(keys)}. Leave that out.")
    kind, found = _read_arrays(path)
    return kind, with_frames(found, Path(layout.frames)) if layout.frames and isinstance(found, Steps) else found


def _read_arrays(path: Path) -> tuple[str, Steps | Transitions]:
    suffix = path.suffix.lower()
    if path.is_dir():
        if episodes := minari.find_arrow_folder(path):
            return "Minari", minari.read_arrow(episodes)
        if main_file := minari.find_main_file(path):
            return _read_hdf5(main_file)
        if any(path.glob("*.npy")):
            return "folder of .npy", flat.read_npy_folder(path)
    elif suffix == ".npz":
        return "npz", flat.read_npz(path)
    elif suffix in (".h5", ".hdf5", ".hdf") or h5py.is_hdf5(path):
        return _read_hdf5(path)
    raise FerryError(f"Its format is unknown. {KNOWN}")


def _read_hdf5(path: Path) -> tuple[str, Steps | Transitions]:
    file = open_hdf5(path)
    if str(file.attrs.get("format")).startswith("ferry-"):
        return "ferry", read_dataset(path)
    if isinstance(file.get("data"), h5py.Group):
        return "robomimic", read_robomimic(file)
    if path.name == minari.MAIN_FILE or "episode_0" in file:
        return "Minari", minari.read_minari(file)
    return "D4RL", flat.read_d4rl(file)
