"""The dataset file: chunked, checksummed, versioned HDF5."""

import hashlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferry.base.errors import FerryError, explained
from ferry.base.files import atomic_path, format_header, hash_value, require_format
from ferry.data.frames import COMPRESSION, Frame, handles
from ferry.data.hdf5 import open_hdf5
from ferry.data.spaces import Picture, Spaces
from ferry.data.transitions import COLUMNS, FRAME_COLUMNS, Transitions

FORMAT_VERSION = 1
CHUNK_ROWS = 4096
IMAGES = "images"


def write_dataset(path: Path, data: Transitions) -> None:
    with atomic_path(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(format_header("dataset", FORMAT_VERSION))
        file.attrs.update(spaces=data.spaces.model_dump_json(exclude_defaults=True), origin=data.origin)
        columns = data.columns()
        if data.spaces.picture:
            columns |= _write_frames(file, data.spaces.picture, {name: columns[name] for name in FRAME_COLUMNS})
        for name, column in columns.items():
            chunks = (min(len(column), CHUNK_ROWS), *column.shape[1:])
            checked = {"chunks": chunks, "fletcher32": True} if column.size else {}
            # Without times, equal data gives equal bytes, which is how later stages know that nothing changed.
            file.create_dataset(name, data=column, track_times=False, **checked)
        file.attrs["sha256"] = _digest(file, columns)


def read_dataset(path: Path) -> Transitions:
    """Frames stay in the file, which is open for as long as any handle on one is kept."""
    if not path.is_file():
        raise FerryError(f"There is no dataset file at {path}. A run keeps its .h5 files in data/.")
    with explained(f"Cannot read the dataset {path}", "Restore it or collect it again."):
        file = open_hdf5(path)
        require_format(path, file.attrs, "dataset", FORMAT_VERSION)
        spaces = Spaces.model_validate_json(file.attrs["spaces"])
        columns: dict[str, Any] = {name: file[name][()] for name in (*COLUMNS, *FRAME_COLUMNS) if name in file}
        if _digest(file, columns) != file.attrs["sha256"]:
            raise FerryError(f"{path} was altered after it was written. Restore it or collect it again.")
        if spaces.picture:
            images = file[IMAGES]
            frames = handles(Frame(images, index) for index in range(len(images)))
            columns |= {name: frames[columns[name]] for name in FRAME_COLUMNS}
        return Transitions(spaces=spaces, origin=file.attrs["origin"], rewards=columns.pop("rewards", None), **columns)


def _digest(file: h5py.File, columns: dict[str, np.ndarray]) -> str:
    """HDF5's checksums cover neither attributes nor the index of chunks. Each frame has one of its own."""
    shapes = {name: (column.shape, column.dtype.str) for name, column in columns.items()}
    digest = hashlib.sha256(hash_value([file.attrs["spaces"], file.attrs["origin"], shapes]).encode())
    for name in sorted(columns):
        digest.update(np.ascontiguousarray(columns[name]).data)
    return digest.hexdigest()


def _write_frames(file: h5py.File, picture: Picture, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Store each frame once, and return the columns as indices into them."""
    in_order = np.column_stack(list(columns.values())).flat
    places = {frame: index for index, frame in enumerate(dict.fromkeys(in_order))}
    images = file.create_dataset(
        IMAGES,
        (len(places), *picture.shape),
        picture.dtype,
        chunks=(1, *picture.shape),
        compression="gzip",
        compression_opts=COMPRESSION,
        track_times=False,
    )
    for frame, index in places.items():
        images.id.write_direct_chunk((index, *[0] * len(picture.shape)), frame.packed())
    return {name: np.array([places[frame] for frame in column]) for name, column in columns.items()}
