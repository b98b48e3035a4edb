"""What every learner is given, and what it provides."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from ferry.data.hindsight import Goals
from ferry.data.replay import Rows
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.rollout import Behaviour, Scores
from ferry.learners.experience import Experience
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.links import Actor, Chain, Chooser, Link
from ferry.models.policy import Policy

FINAL_RATE_SHARE = 0.1

Logs = Literal["none", "with rewards", "without rewards"]
Trial = Callable[[Callable[[int], Behaviour]], tuple[Scores, Transitions]]
"""Runs a few episodes, always from the same starts, of a behaviour that is made for a number of copies."""


@dataclass(frozen=True)
class Lesson:
    spaces: Spaces
    steps: int
    settings: LearnerSettings
    seed: int
    device: torch.device
    start: Policy | None = None
    start_critic: Critic | None = None
    """A finished policy to train on from, and any critic that came with it."""
    goals: Goals | None = None
    logged: Rows | None = None
    reward: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    """The task's own, from states, actions in [-1, 1] and next states."""


class Learner:
    """Holds its networks and orders its updates. `Training` runs it, scores it and saves it."""

    takes: ClassVar[tuple[str, ...]] = ("discount", "environments")
    """Its keys of `[source.settings]`."""
    defaults: ClassVar[dict[str, Any]] = {}
    """Where they are not the table's own."""
    default_steps: ClassVar[int] = 400_000
    is_network: ClassVar[bool] = True
    """Whether a policy that it trains on from must be an Actor. Otherwise any policy can lead its first steps."""
    reads_logs: ClassVar[bool] = False
    needs_logs: ClassVar[bool] = False
    needs_rewards: ClassVar[bool] = True
    fits_a_model: ClassVar[bool] = False
    gains_from_gpu: ClassVar[bool] = False
    converges: ClassVar[bool] = False
    """Whether its last policy is its best, so that a few lucky episodes should not choose."""
    saved: ClassVar[tuple[str, ...]] = ("policy", "done")
    """The attributes that change as it learns."""

    policy: Policy
    critic: Critic | None = None

    def __init__(self, lesson: Lesson) -> None:
        self.lesson, self.settings = lesson, lesson.settings
        self.done, self.total, self.unit = 0, lesson.steps, "step"

    @staticmethod
    def misfit(spaces: Spaces) -> str | None:
        """Say what it needs, if `spaces` lack that."""
        return None

    @classmethod
    def lack(cls, logs: Logs) -> str | None:
        """Say what is wrong with having these logs, and how to mend it."""
        if logs == "none":
            return "learns from logs. Add source.logs" if cls.needs_logs else None
        if not cls.reads_logs:
            return "does not learn from source.logs. Remove them"
        if logs == "without rewards" and cls.needs_rewards:
            return "needs rewards, and source.logs have none. Add a column named reward to each"
        return None

    def advance(self, experience: Experience) -> None:
        """Gather a little, learn from it, and raise `done`."""
        raise NotImplementedError

    def cut(self, lanes: Tensor) -> None:
        """Take the latest step to have been the last of its episode, in these lanes."""

    def values(self, observations: Tensor) -> Tensor | None:
        """Return (batch,) estimates of the discounted return, if it has any."""
        return None

    def entropy(self, observations: Tensor) -> float | None:
        """Return the mean entropy of its actions in nats, if they are random."""
        return None

    def findings(self, trial: Trial) -> dict[str, Any]:
        """Return what else the report should say of it once it has finished, as JSON values."""
        return {}

    def _acting_through(self, link: Link) -> Policy:
        return Policy(Chain([link]).to(self.lesson.device), self.lesson.spaces, {"discount": self.settings.discount})

    def _first_actor(self) -> Actor:
        """Return a new network for the spaces, or a copy of the start's."""
        spaces, start = self.lesson.spaces, self.lesson.start
        kind = Chooser if spaces.choices else Actor
        if not start:
            return kind(spaces.observation_size, spaces.action_size, self.settings.width).to(self.lesson.device)
        actor, given = kind(**start.chain.actor.sizes), copy.deepcopy(start.chain.actor)
        actor.standardise, actor.network = given.standardise, given.network
        return actor

    def _falling_rate(self) -> float:
        """The rate falls over the second half, which settles the gait."""
        return self.settings.learning_rate * max(min(1, 2 - 2 * self.done / self.total), FINAL_RATE_SHARE)


def needs_continuous(spaces: Spaces) -> str | None:
    return "continuous actions" if spaces.choices else None


def needs_discrete(spaces: Spaces) -> str | None:
    return None if spaces.choices else "discrete actions"
