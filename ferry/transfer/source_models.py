"""What is learned once, from the source's own transitions."""

from functools import cached_property

import torch
from torch import Tensor, nn

from ferry.data.replay import Replay, Rows, minibatches
from ferry.learners.actor_critic import BURST_UPDATES
from ferry.learners.choosing import actor_critic_for
from ferry.learners.settings import LearnerSettings
from ferry.models.checkpoints import resumable
from ferry.models.critic import Critic
from ferry.models.dynamics import Dynamics, InverseDynamics, RewardModel
from ferry.models.fitting import explained_share, fit, regress
from ferry.models.policy import Policy
from ferry.transfer.effort import Effort

STEPS = {Dynamics: 8000, InverseDynamics: 1500, RewardModel: 5000}
CRITIC_BURSTS = 400
"""After a quarter as many, its slopes are still so rough that refinement wanders and gains nothing."""
RATE = 3e-3
HELD_OUT_EVERY = 20
LEAST_ERROR = 0.02
"""In deviations of a step's change."""


class SourceModels(nn.Module):
    """The forward model F, the inverse model and the reward model, with what they learn from.

    `rows` are the source policy's steps, and `reference` those of short episodes of random actions.
    """

    def __init__(self, rows: Rows, reference: Rows) -> None:
        super().__init__()
        self.rows, self.reference, self.device = rows, reference, rows.rewards.device
        both = Rows.join([rows, reference])
        held_out = torch.arange(both.size, device=self.device) % HELD_OUT_EVERY == 0
        self._training, self._test = both.take(~held_out), both.take(held_out)
        self.dynamics, self.inverse, self.reward = Dynamics(both), InverseDynamics(both), RewardModel(both)
        self.to(self.device)

    def learn(self, effort: Effort) -> SourceModels:
        learn_models([self.dynamics, self.inverse, self.reward], self._training, effort)
        return self

    @torch.no_grad()
    def read_actions(self, rows: Rows) -> nn.Linear:
        """Return a first guess at P, however the motors are wired: the inverse model's view of translated `rows`."""
        rows = rows.narrowed(self.dynamics.state_size)
        return regress(rows.actions, self.inverse(rows.observations, rows.next_observations).clamp(-1, 1))

    @torch.no_grad()
    def cycle_fit(self, rows: Rows) -> float:
        """Return how well F explains translated `rows`, whose actions are the source's; 1 is as well as its own."""
        rows = rows.narrowed(self.dynamics.state_size)
        share = explained_share(self.dynamics(rows.observations, rows.actions), self.dynamics.change(rows))
        return min(share / max(self.dynamics_fit, 0.1), 1.0)

    @torch.no_grad()
    def reward_rests_on(self, columns: list[int]) -> bool:
        """Whether most of the reward's variance goes unexplained once those states are another row's."""
        if not columns:
            return False
        test, standardise = self._test, self.reward.standardise_reward
        before, after = test.observations.clone(), test.next_observations.clone()
        for states in (before, after):
            states[:, columns] = states[:, columns].roll(len(states) // 2, dims=0)
        predicted, _ = self.reward(before, test.actions, after)
        return explained_share(standardise(predicted), standardise(test.rewards)) < self.reward_fit / 2

    @cached_property
    @torch.no_grad()
    def dynamics_fit(self) -> float:
        """The share of the variance of held-out changes of state that F explains."""
        test = self._test
        return explained_share(self.dynamics(test.observations, test.actions), self.dynamics.change(test))

    @cached_property
    @torch.no_grad()
    def reward_fit(self) -> float:
        """The share of the variance of held-out rewards that the reward model explains."""
        test, standardise = self._test, self.reward.standardise_reward
        predicted, _ = self.reward(test.observations, test.actions, test.next_observations)
        return explained_share(standardise(predicted), standardise(test.rewards))

    @cached_property
    @torch.no_grad()
    def whitening(self) -> Tensor:
        """(state_size, state_size): turns rows of F's typical errors of state into independent ones of size 1."""
        test = self._test
        errors = self.dynamics(test.observations, test.actions) - self.dynamics.change(test)
        # Each error counts for its direction alone, or a few hard contacts would decide.
        sizes = errors.norm(dim=1, keepdim=True) + 1e-9
        errors = errors / sizes * sizes.median()
        variances, axes = torch.linalg.eigh(errors.T @ errors / len(errors))
        return axes / (variances + LEAST_ERROR**2).sqrt() / self.dynamics.standardise_change.scale[:, None]


def new_critic(policy: Policy, models: SourceModels) -> Critic:
    settings = LearnerSettings(discount=policy.notes["discount"])
    sizes = policy.spaces.observation_size, policy.spaces.action_size, settings.width
    critic = Critic(*sizes, settings.chosen_value_scale()).to(policy.device)
    critic.standardise.observe(models.rows.observations)
    # The unit that our own learners take. A larger one would make the penalty on saturated actions weigh more.
    critic.calibrate(models.reference.rewards)
    return critic


def fit_critic(critic: Critic, policy: Policy, rows: Rows, effort: Effort) -> None:
    """Learn the value of a source policy that came without a critic."""
    settings = LearnerSettings(discount=policy.notes["discount"])
    learner, replay = actor_critic_for(policy.spaces)(policy.chain, critic, settings), Replay.holding(rows)
    return_steps = settings.return_steps_for(policy.spaces.control_period)
    for _ in resumable(effort.of(CRITIC_BURSTS), effort.advance_bursts, learner=learner):
        sample = replay.sample(BURST_UPDATES * settings.batch_size, settings.discount, return_steps)
        learner.train(minibatches([sample], BURST_UPDATES), move_actor=False)


def learn_models(models: list[Dynamics | InverseDynamics | RewardModel], rows: Rows, effort: Effort) -> None:
    for model in models:
        fit(model.parameters(), model.loss, rows, effort.of(STEPS[type(model)]), RATE, effort.advance)


def planned_updates(effort: Effort, has_inverse: bool = True) -> int:
    return sum(effort.of(steps) for kind, steps in STEPS.items() if has_inverse or kind is not InverseDynamics)
