"""Experience as tensors, and sampling from it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ferry.data.history import windows_of
from ferry.data.transitions import Transitions


class Rows(NamedTuple):
    """Transitions on a device: float32, with actions in [-1, 1], and zero rewards where there were none."""

    observations: Tensor
    actions: Tensor
    next_observations: Tensor
    rewards: Tensor
    terminated: Tensor
    ended: Tensor

    @classmethod
    def of(cls, data: Transitions, device: torch.device, history: int = 0) -> Self:
        """With a `history`, the observations are windows."""
        before, after = windows_of(data, history) if history else (data.observations, data.next_observations)
        rewards = torch.zeros(len(data)) if data.rewards is None else data.rewards
        actions = data.spaces.normalise(data.actions)
        columns = before, actions, after, rewards, data.terminated, data.ended
        return cls(*(torch.as_tensor(column, dtype=torch.float32, device=device) for column in columns))

    @classmethod
    def join(cls, pieces: Sequence[Rows]) -> Self:
        return cls(*map(torch.cat, zip(*pieces, strict=True)))

    @property
    def size(self) -> int:
        return len(self.observations)

    def take(self, index: Tensor | slice) -> Rows:
        return Rows(*(column[index] for column in self))

    def narrowed(self, size: int) -> Rows:
        """Keep the first `size` columns of the states."""
        return self._replace(
            observations=self.observations[:, :size], next_observations=self.next_observations[:, :size]
        )

    def places(self, count: int) -> Tensor:
        """Return `count` row numbers at random, with replacement."""
        return torch.randint(self.size, (count,), device=self.observations.device)

    def draw(self, count: int) -> Rows:
        return self.take(self.places(count))


class Batch(NamedTuple):
    """What a critic learns from: the value of (observation, action) is `returns + bootstrap * value(later)`."""

    observations: Tensor
    actions: Tensor
    returns: Tensor
    later_observations: Tensor
    bootstrap: Tensor


class Replay:
    """A ring of rows from `lanes` environments that step together, so a row's successor is `lanes` rows on."""

    saved: tuple[str, ...] = ("_contents", "_added")

    def __init__(self, capacity: int, lanes: int) -> None:
        self.lanes = lanes
        self.capacity = max(capacity // lanes, 1) * lanes
        self._added = 0

    @property
    def size(self) -> int:
        return self._added - self._oldest

    @property
    def _oldest(self) -> int:
        """The position of the oldest row. Positions count all the rows that were ever added."""
        return max(self._added - self.capacity, 0)

    @property
    def _contents(self) -> tuple[Tensor, ...]:
        return tuple(column[: self._added].clone() for column in self._rows) if self._added else ()

    @_contents.setter
    def _contents(self, columns: tuple[Tensor, ...]) -> None:
        if columns:
            Replay.add(self, Rows(*columns))

    @classmethod
    def holding(cls, rows: Rows, lanes: int = 1) -> Self:
        replay = cls(rows.size, lanes)
        replay.add(rows)
        return replay

    def add(self, rows: Rows) -> None:
        """Append whole steps: each is one row for every lane, in lane order."""
        if not self._added:
            self._rows = Rows(*(column.new_empty((self.capacity, *column.shape[1:])) for column in rows))
        places = (self._added + torch.arange(rows.size, device=rows.rewards.device))[-self.capacity :] % self.capacity
        for stored, new in zip(self._rows, rows, strict=True):
            stored[places] = new[-self.capacity :]
        self._added += rows.size

    def clear(self) -> None:
        self._added = 0

    def cut(self, lanes: Tensor) -> None:
        """End these lanes' episodes at their newest rows."""
        if self._added:
            self._rows.ended[(self._added - self.lanes + lanes) % self.capacity] = 1

    def _reader(self, positions: Tensor) -> Callable[[Tensor], Rows]:
        """Return what fetches the rows at `positions`, and then the later ones of their episodes."""
        return lambda positions: self._rows.take(positions % self.capacity)

    def sample(self, count: int, discount: float, return_steps: int) -> Batch:
        """Draw `count` returns of up to `return_steps` steps. None runs past an episode's end or the newest row."""
        positions = torch.randint(self._oldest, self._added, (count,), device=self._rows.ended.device)
        read = self._reader(positions)
        first = last = read(positions)
        returns, weight = first.rewards, torch.full_like(first.rewards, discount)
        for _ in range(return_steps - 1):
            goes_on = (last.ended == 0) & (positions + self.lanes < self._added)
            last = read(positions := positions + self.lanes * goes_on)
            returns = returns + goes_on * weight * last.rewards
            weight = torch.where(goes_on, weight * discount, weight)
        return Batch(first.observations, first.actions, returns, last.next_observations, weight * (1 - last.terminated))


def minibatches(samples: Sequence[Batch], count: int) -> Iterator[Batch]:
    """Deal large samples into `count` batches, each with an equal share of every sample."""
    for index in range(count):
        yield Batch(*(torch.cat([part[index::count] for part in parts]) for parts in zip(*samples, strict=True)))
