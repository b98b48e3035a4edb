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
        self.totals = np.zeros(7)
        """Actions' sizes and their count, changes and their count, saturated actions, falls and limit hits."""
        self.was_paid = False
        """Whether any reward was other than 0."""

    def keep(self, step: Step) -> Step:
        data = step.transitions
        actions = self._spaces.normalise(data.actions)
        is_saturated = np.minimum(actions - self._edges[0], self._edges[1] - actions) < SATURATED_WITHIN
        changes, self._last[step.episodes] = np.abs(actions - self._last[step.episodes]), actions
        hits = sum(hit_a_limit(data[row : row + 1]) for row in np.flatnonzero(data.terminated))
        motion = np.abs(actions).sum(), actions.size, np.nansum(changes), np.isfinite(changes).sum(), is_saturated.sum()
        self.totals += *motion, data.terminated.sum() - hits, hits
        self.was_paid |= data.rewards is not None and bool(data.rewards.any())
        return step


def conduct_figures(totals: np.ndarray) -> dict[str, float]:
    """Take rows of `Conduct.totals`."""
    size, actions, change, changes, saturated, falls, hits = totals.sum(axis=0).tolist()
    return {
        "action_size": size / actions,
        "action_rate": change / max(changes, 1),
        "saturation": saturated / actions,
        "falls": round(falls),
        "reading_limit_hits": round(hits),
    }
