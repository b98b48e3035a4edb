"""The one type that holds experience."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ferry.data.frames import FrameArray
from ferry.data.spaces import Spaces

COLUMNS = ("observations", "actions", "next_observations", "rewards", "terminated", "truncated")
FRAME_COLUMNS = ("frames", "next_frames")
SAME_READING = 1e-4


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
        return replace(self, **{name: _rows_of(column, rows) for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """Return the arrays that are present, by name."""
        return {name: column for name in COLUMNS + FRAME_COLUMNS if (column := getattr(self, name)) is not None}

    def keeping(self, is_kept: np.ndarray) -> Self:
        """Return the masked rows. An episode is truncated where its next row has gone."""
        is_cut = ~np.append(is_kept[1:], True) & ~self.terminated
        return replace(self, truncated=self.truncated | is_cut)[is_kept]

    def without_stand_ins(self) -> Self:
        """Return it fit for a model: a terminal row that stands in for its successor gives way to the row before."""
        is_still = (self.observations == self.next_observations).all(axis=1) & (self.frames == self.next_frames)
        is_stand_in = self.terminated & is_still
        is_heir = np.roll(is_stand_in, -1) & ~self.ended
        rewards = None if self.rewards is None else self.rewards + is_heir * np.roll(self.rewards, -1)
        return replace(self, rewards=rewards, terminated=self.terminated | is_heir).keeping(~is_stand_in)

    def with_plain_choices(self) -> Self:
        """Return it with a discrete action as one column of its values, as other tools have it."""
        if not (choices := self.spaces.choices):
            return self
        column = {"names": ("action[0]",), "low": choices[:1], "high": choices[-1:], "dtype": "int64"}
        spaces = self.spaces.model_copy(
            update={f"action_{key}": each for key, each in column.items()} | {"choices": ()}
        )
        return replace(self, spaces=spaces, actions=np.array(choices)[self.actions.argmax(axis=1), None])

    def for_users(self) -> Self:
        """Return it with discrete actions as (rows,) integers, and with frames that index as pixels.

        Where there are no readings, the frames are the observations too.
        """
        if np.dtype(self.spaces.action_dtype).kind != "f":
            self = replace(self, actions=self.actions.astype(np.int64).reshape(-1))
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

    def as_stored(self) -> Self:
        """Undo `for_users`, for any of its rows."""
        frames: dict[str, Any] = {
            name: column.handles for name, column in self.columns().items() if isinstance(column, FrameArray)
        }
        empty: dict[str, Any] = {
            name: np.zeros((len(self), 0), np.float32) for name in frames if name not in FRAME_COLUMNS
        }
        stored = replace(self, actions=self.actions.reshape(len(self), -1), **frames | empty)
        # Chosen rows may stop in the middle of an episode.
        is_cut = np.arange(len(self)) == len(self) - 1
        is_cut[breaks(stored.observations, stored.next_observations, self.ended)] = True
        return replace(stored, truncated=self.truncated | (is_cut & ~self.terminated))

    def episodes(self) -> list[Self]:
        stops = np.flatnonzero(self.ended) + 1
        return [self[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]


def breaks(readings: np.ndarray, next_readings: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """Return the rows that end no episode, though their successor is not the next row."""
    rows = np.flatnonzero((next_readings[:-1] != readings[1:]).any(axis=1) & ~ended[:-1])
    is_same = np.isclose(next_readings[rows], readings[rows + 1], SAME_READING, SAME_READING, equal_nan=True)
    return rows[~is_same.all(axis=1)]


def _rows_of(column: Any, rows: slice | np.ndarray) -> Any:
    if isinstance(column, FrameArray):
        return FrameArray(column.handles[rows], column.shape[1:], column.dtype.name)
    return column[rows]


def concatenate(pieces: Sequence[Transitions]) -> Transitions:
    first = pieces[0]
    joined: dict[str, Any] = {name: np.concatenate([getattr(p, name) for p in pieces]) for name in first.columns()}
    return replace(first, **joined)
