"""What every method is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from ferry.base.randomness import stream
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import Simulator
from ferry.domains.target_view import TargetView
from ferry.models.critic import Critic
from ferry.models.policy import Policy
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.effort import Effort
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.source_models import SourceModels, fit_critic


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
    """The target transitions from collect-data."""
    correspondence: Correspondence
    """As the task file, names and skeletons give it."""
    settings: TranslateSettings
    seed: int
    effort: Effort

    @cached_property
    def generator(self) -> np.random.Generator:
        return stream(self.seed, "target noise")

    @cached_property
    def critic(self) -> Critic:
        """The source policy's; one is learned if it came without."""
        return self.source.critic or fit_critic(self.source.policy, self.source.models.rows, self.effort)

    def target_data(self) -> Transitions:
        """Return every target transition so far."""
        return concatenate([self.first, *self.target.episodes])
