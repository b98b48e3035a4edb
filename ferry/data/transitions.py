"""The one type that holds experience."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ferry.data.frames import FrameArray
from ferry.data.spaces import Spaces

COLUMNS = ("observations", "actions", "next_observations", "rewards", "terminated", "truncated")
FRAME_COLUMNS = ("frames", "next_frames")


@dataclass(frozen=True)
class Transitions:
    """Rows of experience. In a dataset, each episode's rows are together and in order, and its last has a flag set."""

    spaces: Spaces
    observations: np.ndarray
    """(rows, observation_size) float32; dictionaries are flattened in the order of `spaces.observation_names`."""
    actions: np.ndarray
    """(rows, action_size), in the environment's units."""
    next_observations: np.ndarray
    rewards: np.ndarray | None
    """(rows,); None for a target."""
    terminated: np.ndarray
    """(rows,) bool: the task ended here, so nothing follows."""
    truncated: np.ndarray
    """(rows,) bool: time or budget ran out here."""
    origin: str = ""
    """Which environment and policy made the rows."""
    frames: np.ndarray | None = None
    """(rows,) handles, where the observation has an image."""
    next_frames: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """Return the arrays that are present, by name."""
        return {name: column for name in COLUMNS + FRAME_COLUMNS if (column := getattr(self, name)) is not None}

    def with_frame_arrays(self) -> Self:
        """Return it for users: frames index as pixels, and where there are no readings they are the observations."""
        if not (picture := self.spaces.picture):
            return self
        arrays: dict[str, Any] = {
            name: FrameArray(getattr(self, name), picture.shape, picture.dtype) for name in FRAME_COLUMNS
        }
        if not self.spaces.observation_size:
            arrays |= {"observations": arrays["frames"], "next_observations": arrays["next_frames"]}
        return replace(self, **arrays)

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def ages(self) -> np.ndarray:
        """(rows,): how many steps of its episode came before each row."""
        rows = np.arange(len(self))
        return rows - np.maximum.accumulate(np.where(np.roll(self.ended, 1), rows, 0))

    def episodes(self) -> list[Self]:
        stops = np.flatnonzero(self.ended) + 1
        return [self[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]


def concatenate(pieces: Sequence[Transitions]) -> Transitions:
    first = pieces[0]
    joined: dict[str, Any] = {name: np.concatenate([getattr(p, name) for p in pieces]) for name in first.columns()}
    return replace(first, **joined)
