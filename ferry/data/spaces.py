"""What a domain's observations and actions look like, stated without any simulator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from ferry.base.errors import FerryError


class Part(BaseModel, frozen=True):
    """One array in an observation. `keys` leads to it through nested dictionaries, and is empty for a plain vector."""

    keys: tuple[str, ...]
    size: int

    def take(self, observation: Any) -> np.ndarray:
        """Return this part of one observation, as (size,) float32."""
        name = f"The observation's {'.'.join(self.keys)!r}" if self.keys else "The observation"
        try:
            for key in self.keys:
                observation = observation[key]
            values = np.asarray(observation, np.float32).reshape(-1)
        except (LookupError, TypeError, ValueError):
            raise FerryError(f"{name} is missing or is not an array of numbers. Expected {self.size}.") from None
        if values.size != self.size:
            raise FerryError(f"{name} has {values.size} numbers. Expected {self.size}.")
        return values


class Spaces(BaseModel):
    """Column names, bounds and control period. Bounds are in the environment's units, one for each column."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    observation_parts: tuple[Part, ...]
    observation_names: tuple[str, ...]
    observation_low: tuple[float, ...]
    observation_high: tuple[float, ...]
    action_names: tuple[str, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    action_shape: tuple[int, ...]
    action_dtype: str
    control_period: float | None
    """Seconds from one action to the next; None if the environment does not say."""

    @property
    def observation_size(self) -> int:
        return len(self.observation_names)

    @property
    def action_size(self) -> int:
        return len(self.action_names)

    def with_readings(self, names: Sequence[str]) -> Self:
        """Return these spaces with a plain, unbounded vector of other readings."""
        readings = {
            "observation_parts": (Part(keys=(), size=len(names)),),
            "observation_names": tuple(names),
            "observation_low": (-np.inf,) * len(names),
            "observation_high": (np.inf,) * len(names),
        }
        return self.model_copy(update=readings)

    def flatten(self, observation: Any) -> np.ndarray:
        """Turn one observation, as the environment gives it, into (observation_size,) float32."""
        return np.concatenate([part.take(observation) for part in self.observation_parts])

    def normalise(self, actions: np.ndarray) -> np.ndarray:
        """Map (..., action_size) from the environment's units to [-1, 1]."""
        centre, reach = self._action_range
        return ((actions - centre) / np.where(reach > 0, reach, 1)).astype(np.float32)

    def denormalise(self, actions: np.ndarray) -> np.ndarray:
        """Map (..., action_size) from [-1, 1] to the environment's units and type, never past the bounds."""
        centre, reach = self._action_range
        return (centre + reach * actions).clip(self.action_low, self.action_high).astype(self.action_dtype)

    @property
    def _action_range(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(self.action_low), np.array(self.action_high)
        return (high + low) / 2, (high - low) / 2
