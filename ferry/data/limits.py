"""What a machine may be sent and what it may read, in its own units."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict


class Limits(BaseModel):
    """Each tuple has one entry for each action."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    action_change: tuple[float, ...]
    """The most in one step."""
    start_action: tuple[float, ...]
    """What is in force after a reset."""
    stop_action: tuple[float, ...] | None
    """None holds the last command."""
    readings: dict[str, tuple[float, float]]
    """By name. Outside its range, a reading ends the episode."""

    def reading_ranges(self, names: tuple[str, ...]) -> np.ndarray:
        """Return (2, len(names)): the lowest and highest value of each."""
        return np.array([self.readings.get(name, (-np.inf, np.inf)) for name in names]).reshape(-1, 2).T

    @cached_property
    def bounds(self) -> list[Any]:
        """The lowest action, the highest and the largest change, drawn in so that float32 cannot round past them."""
        low, high, change = np.array([self.action_low, self.action_high, self.action_change])
        rounding = 2 * np.spacing(np.maximum(-low, high).astype(np.float32))
        edges = [
            np.where(np.float32(edge) == edge, edge, edge + inwards * rounding * (low < high))
            for edge, inwards in ((low, 1), (high, -1))
        ]
        return [each.tolist() for each in (*edges, (change - rounding).clip(min=0))]


def held(actions: Any, last: Any, bounds: Any) -> Any:
    """Return the nearest to `actions` that may follow `last`. All are arrays or all tensors, with `Limits.bounds`."""
    low, high, change = bounds
    return actions.clip(last - change, last + change).clip(low, high)


def is_outside(readings: Any, ranges: Any) -> Any:
    """Mark each of (..., readings) that is not finite or is past its `Limits.reading_ranges`."""
    return ~((readings >= ranges[0]) & (readings <= ranges[1]) & (abs(readings) < np.inf))
