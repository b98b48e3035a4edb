"""Experience as tensors, and sampling from it."""

from collections.abc import Iterator, Sequence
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
    def join(cls, pieces: Sequence["Rows"]) -> Self:
        return cls(*map(torch.cat, zip(*pieces, strict=True)))

    @property
    def size(self) -> int:
        return len(self.observations)

    def take(self, index: Tensor | slice) -> "Rows":
        return Rows(*(column[index] for column in self))

    def narrowed(self, size: int) -> "Rows":
        """Keep the first `size` columns of the states."""
        return self._replace(
            observations=self.observations[:, :size], next_observations=self.next_observations[:, :size]
        )

    def draw(self, count: int) -> "Rows":
        """Return `count` rows at random, with replacement."""
        return self.take(torch.randint(self.size, (count,), device=self.observations.device))


class Batch(NamedTuple):
    """What a critic learns from: the value of (observation, action) is `returns + bootstrap * value(later)`."""

    observations: Tensor
    actions: Tensor
    returns: Tensor
    later_observations: Tensor
    bootstrap: Tensor


class Replay:
    """A ring of rows from `lanes` environments that step together, so a row's successor is `lanes` rows on."""

    def __init__(self, capacity: int, lanes: int) -> None:
        self.lanes = lanes
        self.capacity = max(capacity // lanes, 1) * lanes
        self._added = 0

    @classmethod
    def holding(cls, rows: Rows, lanes: int = 1) -> Self:
        replay = cls(rows.size, lanes)
        replay.add(rows)
        return replay

    def add(self, rows: Rows) -> None:
        """Append whole steps: each is one row for every lane, in lane order."""
        if not self._added:
            self._rows = Rows(*(column.new_empty((self.capacity, *column.shape[1:])) for column in rows))
        places = (self._added + torch.arange(rows.size, device=rows.rewards.device)) % self.capacity
        for stored, new in zip(self._rows, rows, strict=True):
            stored[places] = new
        self._added += rows.size

    def sample(self, count: int, discount: float, return_steps: int) -> Batch:
        """Draw `count` returns of up to `return_steps` steps. None runs past an episode's end or the newest row."""
        rows = self._rows
        position = torch.randint(max(self._added - self.capacity, 0), self._added, (count,), device=rows.ended.device)
        first = last = position % self.capacity
        returns = rows.rewards[first]
        weight = torch.full_like(returns, discount)
        for _ in range(return_steps - 1):
            goes_on = (rows.ended[last] == 0) & (position + self.lanes < self._added)
            position = position + self.lanes * goes_on
            last = position % self.capacity
            returns = returns + goes_on * weight * rows.rewards[last]
            weight = torch.where(goes_on, weight * discount, weight)
        bootstrap = weight * (1 - rows.terminated[last])
        return Batch(rows.observations[first], rows.actions[first], returns, rows.next_observations[last], bootstrap)


def minibatches(samples: Sequence[Batch], count: int) -> Iterator[Batch]:
    """Deal large samples into `count` batches, each with an equal share of every sample."""
    for index in range(count):
        yield Batch(*(torch.cat([part[index::count] for part in parts]) for parts in zip(*samples, strict=True)))
