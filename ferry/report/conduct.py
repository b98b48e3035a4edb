"""How a policy treats the motors, and how its episodes end."""

import numpy as np

from ferry.data.spaces import Spaces
from ferry.domains.rollout import Step
from ferry.domains.target_view import hit_a_limit

SATURATED_WITHIN = 0.02
"""Of half an action's range."""


class Conduct:
    """Sums over steps and motors, on the scale where the action space's bounds are ±1."""

    def __init__(self, spaces: Spaces, episodes: int) -> None:
        self._spaces, self._last = spaces, np.full((episodes, spaces.action_size), np.nan)
        self._edges = spaces.normalise(np.array(spaces.limits.bounds[:2])) if spaces.limits else np.array([-1, 1])
        self._sums, self._steps, self._falls, self._limit_hits = np.zeros(3), 0, 0, 0
        self.was_paid = False
        """Whether any reward was other than 0."""

    def keep(self, step: Step) -> None:
        data = step.transitions
        actions = self._spaces.normalise(data.actions)
        is_saturated = np.minimum(actions - self._edges[0], self._edges[1] - actions) < SATURATED_WITHIN
        self._sums += np.abs(actions).sum(), np.nansum(np.abs(actions - self._last[step.episodes])), is_saturated.sum()
        self._last[step.episodes], self._steps = actions, self._steps + len(actions)
        hits = sum(hit_a_limit(data[row : row + 1]) for row in np.flatnonzero(data.terminated))
        self._falls, self._limit_hits = self._falls + int(data.terminated.sum()) - hits, self._limit_hits + hits
        self.was_paid |= data.rewards is not None and bool(data.rewards.any())

    def figures(self) -> dict[str, float]:
        episodes, motors = self._last.shape
        size, rate, saturation = self._sums / motors / [self._steps, max(self._steps - episodes, 1), self._steps]
        return {
            "action_size": float(size),
            "action_rate": float(rate),
            "saturation": float(saturation),
            "falls": self._falls,
            "reading_limit_hits": self._limit_hits,
        }
