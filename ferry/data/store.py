"""The dataset file: chunked, checksummed, versioned HDF5."""

from pathlib import Path

import h5py

from ferry.base.errors import FerryError, explained
from ferry.base.files import atomic_path, format_header, require_format
from ferry.data.spaces import Spaces
from ferry.data.transitions import COLUMNS, Transitions

FORMAT_VERSION = 1
CHUNK_ROWS = 4096


def write_dataset(path: Path, data: Transitions) -> None:
    with atomic_path(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(format_header("dataset", FORMAT_VERSION))
        file.attrs.update(spaces=data.spaces.model_dump_json(), origin=data.origin)
        for name, column in data.columns().items():
            chunks = (min(len(column), CHUNK_ROWS), *column.shape[1:])
            # Without times, equal data gives equal bytes, which is how later stages know that nothing changed.
            file.create_dataset(name, data=column, chunks=chunks, fletcher32=True, track_times=False)


def read_dataset(path: Path) -> Transitions:
    if not path.is_file():
        raise FerryError(f"There is no dataset file at {path}. A run keeps its .h5 files in data/.")
    with explained(f"Cannot read the dataset {path}", "Restore it or collect it again."), h5py.File(path) as file:
        require_format(path, file.attrs, "dataset", FORMAT_VERSION)
        columns = {name: file[name][()] for name in COLUMNS if name != "rewards"}
        return Transitions(
            spaces=Spaces.model_validate_json(file.attrs["spaces"]),
            rewards=file["rewards"][()] if "rewards" in file else None,
            origin=file.attrs["origin"],
            **columns,
        )
