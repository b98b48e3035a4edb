"""A learner's steps in its domain."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from ferry.base.randomness import draw_seeds, stream
from ferry.data.replay import Rows
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour, Lanes, Step, merged, rollout


class Experience:
    """Keeps every copy running from one request to the next, and counts the steps."""

    saved = ("steps", "_generator", "_lanes", "_recent_actions")

    def __init__(self, domain: Domain, seed: int, device: torch.device, purpose: str = "training") -> None:
        self._domain, self._device, self._generator = domain, device, stream(seed, purpose)
        self._lanes, self._actions = Lanes(domain), deque[np.ndarray](maxlen=domain.episode_steps)
        self.starts, self.lanes, self.steps = draw_seeds(self._generator), domain.copies, 0

    def gather(self, behaviour: Behaviour, count: int) -> Rows:
        """Return at least `count` rows: whole steps, each with one row for every lane."""
        return Rows.of(self.take(behaviour, count).transitions, self._device)

    def take(self, behaviour: Behaviour, count: int) -> Step:
        """As `gather`, in the environment's units."""
        steps = list(islice(rollout(self._domain, behaviour, self.starts, self._lanes), -(-count // self.lanes)))
        self._actions.extend(step.transitions.actions for step in steps)
        self.steps += len(steps) * self.lanes
        return merged(steps)

    def clear(self, age: int = 0) -> None:
        """Give up the running episodes that have lasted `age` steps."""
        self._lanes.running &= self._lanes.ages < age

    def episodes(self, behaviour: Behaviour, seeds: Sequence[int]) -> Iterator[Step]:
        """Run whole episodes. A learner uses this or `gather`, never both."""
        for step in rollout(self._domain, behaviour, seeds):
            self.steps += len(step.episodes)
            yield step

    @property
    def _recent_actions(self) -> np.ndarray:
        return np.array(self._actions)

    @_recent_actions.setter
    def _recent_actions(self, actions: np.ndarray) -> None:
        self._actions.extend(actions)

    def catch_up(self) -> torch.Tensor:
        """After a restore, replay each running episode. Return the lanes that went another way, and so start anew."""
        lanes, actions, strayed = self._lanes, self._recent_actions, []
        for lane in np.flatnonzero(lanes.running).tolist():
            observation, has_ended = self._domain.reset(lane, int(lanes.seeds[lane])), False
            for action in actions[len(actions) - lanes.ages[lane] :, lane]:
                (observation,), _, terminated, truncated, _ = self._domain.step(np.array([lane]), action[None])
                if has_ended := terminated[0] or truncated[0]:
                    break
            if has_ended or not np.array_equal(observation, lanes.observations[lane]):
                strayed.append(lane)
        lanes.running[strayed] = False
        return torch.tensor(strayed, dtype=torch.long, device=self._device)
