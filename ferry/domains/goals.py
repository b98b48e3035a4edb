"""Gymnasium's goal interface: `achieved_goal` and `desired_goal` in the observation, and `compute_reward`."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ferry.base.errors import FerryError, explained
from ferry.data.hindsight import Goals
from ferry.domains.domain import Domain
from ferry.domains.loading import innermost
from ferry.domains.rollout import record, rollout, uniform

KEYS = ("achieved_goal", "desired_goal")
CHECKED_STEPS = 100
WITHOUT = 'or set hindsight = "none" in [source.settings].'


def find_goals(domain: Domain) -> Goals | None:
    """Return the domain's goal interface, if it has one."""
    env, parts = domain.instances[0].env, domain.spaces.observation_parts
    stops = accumulate(part.size for part in parts)
    columns = {part.name: slice(stop - part.size, stop) for part, stop in zip(parts, stops, strict=True)}
    reward, terminated = (_method(env, f"compute_{name}") for name in ("reward", "terminated"))
    if not (reward and columns.keys() >= set(KEYS)):
        return None
    shape = env.observation_space[KEYS[0]].shape
    return Goals(
        columns[KEYS[0]],
        columns[KEYS[1]],
        partial(_call, reward, shape),
        terminated and partial(_call, terminated, shape),
    )


def require_true_rewards(domain: Domain, goals: Goals) -> None:
    """A wrapper that changes rewards or goals would make hindsight teach another task."""
    steps = rollout(domain, uniform(domain.spaces, np.random.default_rng(0)), range(CHECKED_STEPS))
    data = record(steps, CHECKED_STEPS)
    after = torch.as_tensor(data.next_observations)
    computed = goals.reward(after[:, goals.achieved], torch.as_tensor(data.observations)[:, goals.desired]).numpy()
    assert data.rewards is not None
    # Single precision may put a row on the other side of a threshold.
    if (wrong := np.flatnonzero(~np.isclose(computed, data.rewards, rtol=1e-3, atol=1e-4))).size > 1:
        raise FerryError(
            f"compute_reward gives {computed[wrong[0]]:g} for a step that paid {data.rewards[wrong[0]]:g}. "
            f"Hindsight needs a reward that the two goals alone decide: make them agree, {WITHOUT}"
        )


def _method(env: Any, name: str) -> Any:
    if hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(name):
        return env.get_wrapper_attr(name)
    return getattr(env, name, None) or getattr(innermost(env), name, None)


def _call(function: Callable[..., Any], shape: tuple[int, ...], achieved: Tensor, desired: Tensor) -> Tensor:
    goals = [each.cpu().numpy().reshape(-1, *shape) for each in (achieved, desired)]
    try:
        result = np.asarray(function(*goals, np.full(len(achieved), {})), np.float32)
    except Exception:
        result = np.zeros((), np.float32)
    # The interface asks for batches, but many environments take one pair, or give one answer for all.
    if result.shape != (len(achieved),):
        with explained(f"The environment's {function.__name__} failed", f"It gets an empty info: mend it, {WITHOUT}"):
            result = np.array([function(*pair, {}) for pair in zip(*goals, strict=True)], np.float32).reshape(-1)
    return torch.as_tensor(result, device=achieved.device)
