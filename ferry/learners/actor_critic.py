"""The actor-critic update, shared by the off-policy learners and refinement. Its own losses are TD3's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ferry.data.replay import Batch
from ferry.learners.settings import LearnerSettings
from ferry.learners.slow_copy import SlowCopy
from ferry.models.critic import Critic
from ferry.models.descent import Descent, require_finite
from ferry.models.graphs import Graphs
from ferry.models.links import Chain

SMOOTHING_NOISE = 0.2
SMOOTHING_LIMIT = 0.5
BURST_UPDATES = 125
"""How many batches to sample at once, where the data does not change in between."""

Bounds = tuple[Tensor, Tensor] | None
"""The lowest and highest value that any state can have."""
Restraint = Callable[[Tensor, Tensor], Tensor]
"""Maps a batch of observations and the actor's actions to a scalar penalty."""


@dataclass(frozen=True, eq=False)
class Spring:
    """A restraint that holds actions near those of `anchor`."""

    anchor: Chain
    stiffness: float

    def __call__(self, observations: Tensor, actions: Tensor) -> Tensor:
        with torch.no_grad():
            anchored, _ = self.anchor(observations)
        return self.stiffness / 2 * (actions - anchored).square().sum(dim=1).mean()


def bootstrapped(batch: Batch, later_values: Tensor, unit: Tensor, bounds: Bounds) -> Tensor:
    """Return (batch,) targets. They and `later_values` are in multiples of `unit`, a reward."""
    if bounds:
        later_values = later_values.clamp(bounds[0] / unit, bounds[1] / unit)
    return batch.returns / unit + batch.bootstrap * later_values


class ActorCritic:
    """Trains a critic, and the actor's parameters that require gradients, in place.

    Slow copies of both give the value of what follows. A learner replaces `later_values` and the losses.
    """

    updates_per_actor_step = 2
    saved: tuple[str, ...] = ("actor", "critic", "_slow", "_actor_descent", "_critic_descent", "_updates", "bounds")

    def __init__(self, actor: Chain, critic: Critic, settings: LearnerSettings, *extras: nn.Parameter) -> None:
        """`extras` are further parameters of the actor's loss."""
        self.actor, self.critic, self.settings = actor, critic, settings
        self._slow = SlowCopy(nn.ModuleList([actor, critic]), settings.target_rate)
        self.slow_actor, self.slow_critic = self._slow.module
        trained = [*(parameter for parameter in actor.parameters() if parameter.requires_grad), *extras]
        self._actor_descent = Descent(trained, settings.learning_rate)
        self._critic_descent = Descent(critic.parameters(), settings.learning_rate)
        self._updates, self._graphs = 0, Graphs()
        self.bounds: Bounds = None

    def later_values(self, observations: Tensor) -> Tensor:
        """Return (batch,): the more cautious critic's value of the slow actor's action, smoothed by noise."""
        actions, _ = self.slow_actor(observations)
        noise = (SMOOTHING_NOISE * torch.randn_like(actions)).clamp(-SMOOTHING_LIMIT, SMOOTHING_LIMIT)
        return self.slow_critic(observations, (actions + noise).clamp(-1, 1)).amin(dim=0)

    @torch.no_grad()
    def wanted_values(self, batch: Batch) -> Tensor:
        return bootstrapped(batch, self.later_values(batch.later_observations), self.critic.reward_unit, self.bounds)

    def critic_loss(self, batch: Batch) -> Tensor:
        return (self.critic(batch.observations, batch.actions) - self.wanted_values(batch)).square().mean()

    def actor_loss(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        """Return the scalar negative value of the actor's actions, plus the penalties on them."""
        observations = batch.observations
        actions, strain = self.actor(observations)
        penalty = self.settings.saturation_penalty * strain.square().mean()
        loss = penalty - self.critic(observations, actions, first_only=True).mean()
        return loss + restraint(observations, actions) if restraint else loss

    def pull(self, observations: Tensor) -> float:
        """Return the mean size of the value's slope along one action."""
        actions = self.actor(observations)[0].detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(observations, actions, first_only=True).sum(), actions)
        return float(slope.abs().mean())

    def values(self, observations: Tensor) -> Tensor:
        """Return the (batch,) values of the actor's actions, in the reward's units."""
        return self.critic(observations, self.actor(observations)[0]).mean(dim=0) * self.critic.reward_unit

    def calibrate(self, rewards: Tensor) -> None:
        self.critic.calibrate(rewards)

    def set_learning_rates(self, actor: float, critic: float) -> None:
        self._actor_descent.set_rate(actor)
        self._critic_descent.set_rate(critic)

    def train(self, batches: Iterable[Batch], move_actor: bool = True, restraint: Restraint | None = None) -> None:
        """Update once for each batch. With `move_actor` off, the critic learns the value of the actor as it is."""
        self._slow.take_statistics()
        for batch in batches:
            self._updates += 1
            plan = self._updates % self.updates_per_actor_step == 0, move_actor, restraint
            loss = self._graphs.run(partial(self._update, *plan), batch, (plan, self.bounds))
        require_finite(loss, "the actor or its critic")

    def _update(self, is_actors_turn: bool, move_actor: bool, restraint: Restraint | None, *columns: Tensor) -> Tensor:
        loss = self._step_critic(batch := Batch(*columns))
        if is_actors_turn:
            if move_actor:
                loss = self._step_actor(batch, restraint)
            self._slow.follow()
        return loss

    def _step_critic(self, batch: Batch) -> Tensor:
        return self._critic_descent.step(self.critic_loss(batch))

    def _step_actor(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        return self._actor_descent.step(self.actor_loss(batch, restraint))
