"""The one type that holds experience."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ferry.data.spaces import Spaces

COLUMNS = ("observations", "actions", "next_observations", "rewards", "terminated", "truncated")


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

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """Return the arrays that are present, by name."""
        return {name: column for name in COLUMNS if (column := getattr(self, name)) is not None}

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
