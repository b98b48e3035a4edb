"""What every method is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from ferry.base.randomness import stream
from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import Simulator, uniform
from ferry.domains.target_view import TargetView
from ferry.models.critic import Critic
from ferry.models.dynamics import Dynamics
from ferry.models.policy import Policy
from ferry.models.world import World
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.direct import direct_policy
from ferry.transfer.effort import Effort
from ferry.transfer.exploring import exploring
from ferry.transfer.fence import fence_of
from ferry.transfer.lag import find_lag
from ferry.transfer.probing import EPISODE_STEPS, find_delay, probe_target
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.source_models import SourceModels, fit_critic, new_critic
from ferry.transfer.variation import FEWEST_STEPS, Variation, find_variation


def _learn_anew(name: str, settings: dict[str, Any], module: nn.Module, learn: Callable[[], object]) -> None:
    learn()


@dataclass(frozen=True)
class Source:
    policy: Policy
    critic: Critic | None
    data: Transitions
    """The policy's steps, with rewards."""
    reference: Transitions
    """Short episodes of random actions."""
    simulator: Simulator
    models: SourceModels
    remember: Callable[[str, dict[str, Any], nn.Module, Callable[[], object]], object] = _learn_anew
    """Given a name, settings, a module and what trains it, fills the module; from a cache if another run has."""


@dataclass(frozen=True)
class Problem:
    source: Source
    target: TargetView
    first: Transitions
    """The target transitions from collect-data, and the logs."""
    correspondence: Correspondence
    """As the task file, names and skeletons give it."""
    settings: TranslateSettings
    seed: int
    effort: Effort
    earlier: Policy | None = None
    """What came of fewer of the same logs."""

    @property
    def is_gentle(self) -> bool:
        """Whether random actions are out of the question, as the target has limits or cannot be moved."""
        return bool(self.target.spaces.limits) or not self.target.is_live

    def world(self, dynamics: Dynamics, rows: Rows, *more_states: Tensor) -> World:
        """Return a model of the target, with its limits, around translated `rows`."""
        world = World.around(dynamics, self.source.models.reward, rows, *more_states)
        fence = fence_of(self.correspondence, self.source.models.device)
        return replace(world, fence=fence, is_discrete=bool(self.target.spaces.choices))

    @cached_property
    def direct(self) -> Policy | None:
        return direct_policy(self.source.policy, self.correspondence)

    @cached_property
    def variation(self) -> Variation:
        """Of the logs."""
        drivers = [each for each in (self.direct, self.earlier) if each and each.spaces == self.first.spaces]
        return find_variation(self.first, [each for each in drivers if not each.encoder])

    @cached_property
    def generator(self) -> np.random.Generator:
        return stream(self.seed, "target noise")

    @cached_property
    def critic(self) -> Critic:
        """The source policy's; one is learned if it came without."""
        source, policy = self.source, self.source.policy
        if source.critic:
            return source.critic
        critic = new_critic(policy, source.models)
        learn = partial(fit_critic, critic, policy, source.models.rows, self.effort)
        # Rows of random actions are the same for any policy, so the key also holds some of its own.
        key = {"discount": policy.notes["discount"], "actions": policy.act(source.data.observations[:100]).tolist()}
        source.remember("critic", key, critic, learn)
        return critic

    def probe(self, steps: int) -> Transitions:
        """Spend `steps` on varied actions: random ones if they may be sent. With no budget, return the logs."""
        view = self.target
        if not view.is_live:
            return self.first
        if self.is_gentle:
            return probe_target(view, steps, lambda: exploring(self.direct, view, self.settings, self.generator), None)
        return probe_target(view, steps, lambda: uniform(view.spaces, self.generator), EPISODE_STEPS)

    def delay(self, probe: Transitions) -> int | None:
        """Return how many steps later than the source the target answers an action, or None if it never does."""
        if not self.is_gentle:
            return find_delay(probe, self.source.reference)
        lag = find_lag(probe, self.source.reference, self.correspondence)
        if self.target.is_live or (not probe.spaces.picture and self.variation.is_enough.any()):
            return lag.steps if lag.is_sure or len(probe) < FEWEST_STEPS else None
        return 0

    def target_data(self) -> Transitions:
        """Return every target transition so far."""
        return concatenate([self.first, *self.target.episodes])
