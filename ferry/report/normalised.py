"""D4RL's normalised score (Fu et al., 2020): 0 at a random policy's return, and 100 at an expert's."""

from collections.abc import Mapping
from typing import Any

D4RL_RETURNS = {
    "HalfCheetah": (-280.178953, 12135.0),
    "Hopper": (-20.272305, 3234.3),
    "Walker2d": (1.629008, 4592.3),
    "Ant": (-325.6, 3879.7),
}
"""D4RL's own, which are for episodes of 1,000 steps and the default rewards."""


def known_returns(env: str, env_kwargs: Mapping[str, Any], episode_steps: int | None) -> tuple[float, float] | None:
    return None if env_kwargs or episode_steps not in (None, 1000) else D4RL_RETURNS.get(env.rpartition("-v")[0])


def normalised_score(mean_return: float, reference: tuple[float, float]) -> float:
    return 100 * (mean_return - reference[0]) / (reference[1] - reference[0])
