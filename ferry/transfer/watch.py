"""Noticing, while an episode runs, that it goes clearly worse than the best policy's did, or has got stuck."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ferry.data.history import History, Moment
from ferry.data.transitions import Transitions
from ferry.domains.target_view import Behaviour
from ferry.models.links import StateTranslator
from ferry.transfer.problem import Source

WINDOW_SHARE = 0.1
FEWEST_STEPS = 10
CLEARLY_WORSE = 0.4
"""Of the way from a random policy's reward to the best one's."""
STILL = 0.4
"""Of how far the source's states usually range in as many steps."""


def window_steps(episode_steps: int) -> int:
    return max(int(WINDOW_SHARE * episode_steps), FEWEST_STEPS)


class Standstill(NamedTuple):
    """A robot is stuck once `steps` steps fall under both `spread` and `reward`."""

    steps: int
    scale: Tensor
    spread: float
    reward: float

    @classmethod
    def of(cls, source: Source, episode_steps: int) -> Standstill:
        steps, data, scale = window_steps(episode_steps // 2), source.data, source.models.dynamics.standardise.scale
        ends = np.flatnonzero(data.ages % steps == steps - 1)
        stretches = scale.new_tensor(data.observations[ends[:, None] - np.arange(steps)])
        usual = float(_spread(stretches, scale).median()) if len(ends) else 0.0
        assert data.rewards is not None
        random, own = float(source.models.reference.rewards.mean()), float(data.rewards.mean())
        return cls(steps, scale, STILL * usual, random + CLEARLY_WORSE * (own - random))

    def holds(self, states: list[Tensor], rewards: list[float]) -> bool:
        if len(rewards) < self.steps or np.mean(rewards[-self.steps :]) >= self.reward:
            return False
        return bool(_spread(torch.stack(states[-self.steps :], dim=1), self.scale) < self.spread)


def _spread(stretches: Tensor, scale: Tensor) -> Tensor:
    """Return (count,) mean deviations over (count, steps, columns), leaving out any columns that the source lacks."""
    return (stretches[..., : len(scale)] / scale).std(dim=1).mean(dim=1)


class Pace:
    """What the best policy earns, from the translated `rewards` of each of its episodes."""

    def __init__(self, rewards: list[np.ndarray], random: float, window: int) -> None:
        padded, self._window = np.full((len(rewards), max(map(len, rewards))), np.nan), window
        for row, episode in zip(padded, rewards, strict=True):
            row[: len(episode)] = episode
        self._return, self._steps = np.mean([(episode.sum(), len(episode)) for episode in rewards], axis=0)
        usual = np.nanmean(padded, axis=0)
        # The margin covers an episode's opening, where the best is no better than random either.
        self._bar = usual - (1 - CLEARLY_WORSE) * np.maximum(usual - random, abs(usual.mean() - random))

    def is_early_fall(self, episode: Transitions, rewards: list[float]) -> bool:
        """Whether it ended with far less than the best policy collects before it does."""
        is_short = len(episode) < CLEARLY_WORSE * self._steps
        return bool(episode.terminated[-1]) and is_short and sum(rewards) < CLEARLY_WORSE * self._return

    def is_clearly_above(self, rewards: list[float]) -> bool:
        if len(rewards) < self._window:
            return False
        return bool(np.mean(rewards[-self._window :]) < self._bar[: len(rewards)][-self._window :].mean())


class Watch:
    """Acts as `behaviour` does. The first policy to run has no `best` to be held to."""

    def __init__(
        self, behaviour: Behaviour, reader: StateTranslator, source: Source, best: Pace | None, standstill: Standstill
    ) -> None:
        self._behaviour, self._reader, self._reward = behaviour, reader, source.models.reward
        self._best, self._standstill = best, standstill
        self._history, self._states, self._rewards = History(reader.sizes["history"]), list[Tensor](), list[float]()

    @torch.no_grad()
    def __call__(self, moment: Moment) -> np.ndarray:
        like = self._reader.linear.weight
        state = self._reader.translate(like.new_tensor(self._history.advance(moment)))
        if not moment.starting[0]:
            self._rewards.append(float(self._reward(self._states[-1], like.new_tensor(moment.last_actions), state)[0]))
        self._states.append(state)
        return self._behaviour(moment)

    def has_fallen_early(self, episode: Transitions) -> bool:
        return bool(self._best and self._best.is_early_fall(episode, self._rewards))

    def is_clearly_worse(self) -> bool:
        return bool(self._best and self._best.is_clearly_above(self._rewards))

    def is_stuck(self) -> bool:
        return self._standstill.holds(self._states, self._rewards)
