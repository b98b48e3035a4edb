"""Carry a control policy from one domain to another."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ferry.base.errors import FerryError

if TYPE_CHECKING:
    from ferry.data.transitions import Transitions
    from ferry.models.policy import Policy

__all__ = ["FerryError", "load_dataset", "load_policy"]


# The imports are inside the functions so that `import ferry`, and with it `ferry --help`, loads no torch.
def load_policy(folder: str | Path, device: str = "cpu") -> Policy:
    """Open a saved policy. It needs no simulator and no other folder."""
    from ferry.models.compute import choose_device
    from ferry.models.policy_file import read_policy

    return read_policy(Path(folder), choose_device(device))


def load_dataset(path: str | Path) -> Transitions:
    """Open a file of transitions that ferry wrote. Frames are read from it only when they are indexed."""
    from ferry.data.store import read_dataset

    return read_dataset(Path(path)).with_frame_arrays()
