"""Opening an HDF5 file from elsewhere."""

from pathlib import Path

import h5py

from ferry.base.errors import FerryError
from ferry.base.sizes import require_plausible
from ferry.data.spaces import LARGEST_SIDE, is_image

BYTES_PER_HANDLE = 1000
"""What a frame counts as. Frames are read one at a time, and a blank one shrinks a thousandfold."""


def open_hdf5(path: Path) -> h5py.File:
    """Refuse one that declares far more than it holds. It closes when nothing refers to it, such as a frame."""
    file, sizes = h5py.File(path), []

    def note(name: str, array: object) -> None:
        if not isinstance(array, h5py.Dataset) or not array.shape:
            return
        if array.external or array.is_virtual:
            raise FerryError(f"Its {name} is read from another file. Save it in this one.")
        is_film = is_image(array.shape[1:]) and max(array.shape[1:]) <= LARGEST_SIDE
        sizes.append(BYTES_PER_HANDLE * len(array) if is_film else array.nbytes)

    file.visititems(note)
    require_plausible("It", sum(sizes), path.stat().st_size)
    return file
