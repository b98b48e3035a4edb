"""From a file's rows to transitions, none of which joins two episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ferry.base.errors import FerryError
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions, breaks

LISTED = 5
Place = Callable[[int], str]
"""Names a file's row as its user would look for it."""


def array_row(row: int) -> str:
    return f"row {row}"


@dataclass(frozen=True)
class Log:
    """A dataset, with where each transition is in its file and what reading it has changed."""

    data: Transitions
    rows: np.ndarray
    place: Place = array_row
    notes: tuple[str, ...] = ()

    def places(self, transitions: np.ndarray) -> str:
        return listed(self.place, self.rows[transitions])

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def keeping(self, is_kept: np.ndarray) -> Self:
        return self if is_kept.all() else replace(self, data=self.data.keeping(is_kept), rows=self.rows[is_kept])

    def with_spaces(self, **changes: object) -> Self:
        return replace(self, data=replace(self.data, spaces=self.data.spaces.model_copy(update=changes)))


@dataclass(frozen=True)
class Steps:
    """A file's columns, each with one entry a row."""

    spaces: Spaces
    readings: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray | None
    terminated: np.ndarray
    truncated: np.ndarray
    is_last: np.ndarray
    """The next row is not this one's successor, whatever the flags say."""
    acted: np.ndarray
    """False for a row that holds only an episode's final observation."""
    next_readings: np.ndarray | None = None
    frames: np.ndarray | None = None
    next_frames: np.ndarray | None = None
    place: Place = array_row
    notes: Sequence[str] = field(default_factory=tuple)
    order: Any = Ellipsis
    """Indexes the file's rows to give these."""


def listed(place: Place, rows: np.ndarray) -> str:
    more = f" and {len(rows) - LISTED:,} more" * (len(rows) > LISTED)
    return ", ".join(place(int(row)) for row in rows[:LISTED]) + more


def link(steps: Steps) -> Log:
    """Give each row its successor: the stored one, or else the next row of the same episode."""
    rows, notes, flagged = np.arange(len(steps.actions)), list(steps.notes), steps.terminated | steps.truncated
    if not rows.size:
        raise FerryError("It has no rows. Check the path, or record it again.")
    is_last = steps.is_last | (rows == rows[-1]) | ~steps.acted
    before_final = ~is_last & ~np.roll(steps.acted, -1)
    ended, goes_on = flagged | is_last | before_final, ~(flagged | is_last) | before_final
    next_readings, next_frames, is_kept = steps.next_readings, steps.next_frames, steps.acted
    if next_readings is not None and (cuts := breaks(steps.readings, next_readings, ended)).size:
        ended[cuts], goes_on[cuts] = True, False
        notes.append(
            "Episodes end, without a flag, where the stored successor is not the next row: "
            f"{listed(steps.place, cuts)}."
        )
    if next_readings is None or (steps.frames is not None and next_frames is None):
        is_kept = steps.acted & (goes_on | steps.terminated)
        if dropped := int(steps.acted.sum() - is_kept.sum()):
            notes.append(f"Dropped {dropped:,} row(s) that end an episode by time-out, and so have no successor.")
    if not is_kept.any():
        raise FerryError("No row is followed by another of its episode. Sort the rows by episode and then by time.")
    truncated = steps.truncated | ((ended | ~np.roll(is_kept, -1)) & ~steps.terminated)
    # A slice copies nothing.
    kept, following = slice(None) if is_kept.all() else is_kept, (rows + goes_on)[is_kept]

    def successors(own: np.ndarray, stored: np.ndarray | None) -> np.ndarray:
        return own[following] if stored is None else stored[kept]

    data = Transitions(
        steps.spaces,
        steps.readings[kept],
        steps.actions[kept],
        successors(steps.readings, next_readings),
        None if steps.rewards is None else steps.rewards[kept],
        steps.terminated[kept],
        truncated[kept],
        frames=None if steps.frames is None else steps.frames[kept],
        next_frames=None if steps.frames is None else successors(steps.frames, next_frames),
    )
    return Log(data, rows[kept], steps.place, tuple(notes))
