"""Deep Q-learning (Mnih et al., 2015), with double estimates, a duelling head and returns of several steps."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.replay import Batch
from ferry.learners.actor_critic import Bounds, bootstrapped
from ferry.learners.learner import needs_discrete
from ferry.learners.off_policy import OffPolicy, Update
from ferry.learners.settings import LearnerSettings
from ferry.learners.slow_copy import SlowCopy
from ferry.models.critic import typical_size
from ferry.models.descent import Descent, require_finite
from ferry.models.graphs import Graphs
from ferry.models.links import Actor
from ferry.models.policy import Policy

RETURN_STEPS = 2
"""Longer returns take in the random actions on the way, and the policy then stops short of the best."""


class ActionValues(nn.Module):
    """The policy's drives are advantages, and a further head gives the state's value, in units of `reward_unit`."""

    reward_unit: Tensor

    def __init__(self, actor: Actor, value_scale: float) -> None:
        super().__init__()
        self.actor, self.level, self._scale = actor, nn.Linear(actor.sizes["width"], 1), value_scale
        self.register_buffer("reward_unit", torch.ones(()))

    def forward(self, observations: Tensor) -> Tensor:
        """Return (batch, actions)."""
        features = self.actor.features(observations)
        advantages = self.actor.network.layers[-1](features)
        return advantages - advantages.mean(dim=1, keepdim=True) + self._scale * self.level(features)


class DqnUpdate:
    saved = ("network", "_slow", "_descent", "bounds")

    def __init__(self, network: ActionValues, settings: LearnerSettings, start: Policy | None) -> None:
        self.network, self._slow, self._start = network, SlowCopy(network, settings.target_rate), start
        self._descent, self._graphs = Descent(network.parameters(), settings.learning_rate), Graphs()
        self.bounds: Bounds = None

    def loss(self, batch: Batch, following: Policy | None = None) -> Tensor:
        """Later actions are the network's best, or else those of the policy that it is `following`."""
        with torch.no_grad():
            later = batch.later_observations
            picks = (following.chain(later)[0] if following else self.network(later)).argmax(dim=1, keepdim=True)
            later_values = self._slow.module(later).gather(1, picks)[:, 0]
            wanted = bootstrapped(batch, later_values, self.network.reward_unit, self.bounds)
        values = self.network(batch.observations).gather(1, batch.actions.argmax(dim=1, keepdim=True))[:, 0]
        return functional.mse_loss(values, wanted)

    def train(self, batches: Iterable[Batch], move_actor: bool = True) -> None:
        def update(*columns: Tensor) -> Tensor:
            loss = self._descent.step(self.loss(Batch(*columns), None if move_actor else self._start))
            self._slow.follow()
            return loss

        self._slow.take_statistics()
        for batch in batches:
            loss = self._graphs.run(update, batch, (move_actor, self.bounds))
        require_finite(loss, "the values")

    def values(self, observations: Tensor) -> Tensor:
        return self.network(observations).amax(dim=1) * self.network.reward_unit

    def calibrate(self, rewards: Tensor) -> None:
        self.network.reward_unit.copy_(typical_size(rewards))

    def set_learning_rates(self, actor: float, critic: float) -> None:
        self._descent.set_rate(critic)


class Dqn(OffPolicy):
    defaults = OffPolicy.defaults | {"noise": "ornstein-uhlenbeck", "noise_scale": 0.3, "steps_per_update": 8}
    default_steps = 200_000
    misfit = staticmethod(needs_discrete)

    def _usual_return_steps(self) -> int:
        return RETURN_STEPS

    def _make_update(self) -> Update:
        network = ActionValues(self.actor, self.settings.chosen_value_scale()).to(self.lesson.device)
        return DqnUpdate(network, self.settings, self.lesson.start)
