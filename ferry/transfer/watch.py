"""Noticing, while an episode runs, that it goes clearly worse than the best policy's did."""

import numpy as np
import torch

from ferry.data.history import History, Moment
from ferry.data.transitions import Transitions
from ferry.domains.target_view import Behaviour
from ferry.models.dynamics import RewardModel
from ferry.models.links import StateTranslator

WINDOW_SHARE = 0.1
FEWEST_STEPS = 10
CLEARLY_WORSE = 0.4
"""Of the way from a random policy's reward to the best one's."""


def window_steps(episode_steps: int) -> int:
    return max(int(WINDOW_SHARE * episode_steps), FEWEST_STEPS)


class Watch:
    """Acts as `behaviour` does. `best` holds the translated rewards of the best policy's episodes."""

    def __init__(
        self,
        behaviour: Behaviour,
        reader: StateTranslator,
        reward: RewardModel,
        best: list[np.ndarray],
        random: float,
        window: int,
    ) -> None:
        self._behaviour, self._reader, self._reward, self._window = behaviour, reader, reward, window
        self._history, self._rewards = History(reader.sizes["history"]), list[float]()
        padded = np.full((len(best), max(map(len, best))), np.nan)
        for row, rewards in zip(padded, best, strict=True):
            row[: len(rewards)] = rewards
        self._best_return, self._best_steps = np.mean([(rewards.sum(), len(rewards)) for rewards in best], axis=0)
        usual = np.nanmean(padded, axis=0)
        # The margin covers an episode's opening, where the best is no better than random either.
        self._bar = usual - (1 - CLEARLY_WORSE) * np.maximum(usual - random, abs(usual.mean() - random))

    @torch.no_grad()
    def __call__(self, moment: Moment) -> np.ndarray:
        like = self._reader.linear.weight
        state = self._reader.translate(like.new_tensor(self._history.advance(moment)))
        if not moment.starting[0]:
            self._rewards.append(float(self._reward(self._state, like.new_tensor(moment.last_actions), state)[0]))
        self._state: torch.Tensor = state
        return self._behaviour(moment)

    def has_fallen_early(self, episode: Transitions) -> bool:
        """Whether it ended with far less than the best policy collects before it does."""
        is_short = len(episode) < CLEARLY_WORSE * self._best_steps
        return bool(episode.terminated[-1]) and is_short and sum(self._rewards) < CLEARLY_WORSE * self._best_return

    def is_clearly_worse(self) -> bool:
        if (steps := len(self._rewards)) < self._window:
            return False
        bar = self._bar[:steps][-self._window :]
        return bool(np.mean(self._rewards[-self._window :]) < bar.mean())
