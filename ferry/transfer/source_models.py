"""What is learned once, from the source's own transitions."""

from dataclasses import dataclass, replace

import torch

from ferry.data.replay import Replay, Rows, minibatches
from ferry.data.transitions import Transitions
from ferry.learners.actor_critic import ActorCritic
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.dynamics import Dynamics, InverseDynamics, RewardModel
from ferry.models.fitting import explained_share, fit
from ferry.models.policy import Policy
from ferry.transfer.effort import Effort

DYNAMICS_STEPS = 8000
INVERSE_STEPS = 1500
REWARD_STEPS = 5000
CRITIC_BURSTS = 100
BURST_UPDATES = 125
RATE = 3e-3
HELD_OUT_EVERY = 20


@dataclass(frozen=True)
class SourceModels:
    rows: Rows
    dynamics: Dynamics
    inverse: InverseDynamics
    reward: RewardModel
    dynamics_fit: float
    reward_fit: float
    """Shares of the variance explained on held-out source rows."""

    @torch.no_grad()
    def with_translated_rewards(self, data: Transitions) -> Transitions:
        """Return target rows with the rewards that the source would have paid for them."""
        rows = Rows.of(data, self.rows.rewards.device)
        rewards, _ = self.reward(rows.observations, rows.next_observations)
        return replace(data, rewards=rewards.cpu().numpy())


def fit_source_models(rows: Rows, effort: Effort) -> SourceModels:
    held_out = torch.arange(rows.size, device=rows.rewards.device) % HELD_OUT_EVERY == 0
    training, test = rows.take(~held_out), rows.take(held_out)
    dynamics, inverse, reward = Dynamics(training), InverseDynamics(training), RewardModel(training)
    for model, steps in ((dynamics, DYNAMICS_STEPS), (inverse, INVERSE_STEPS), (reward, REWARD_STEPS)):
        model.to(rows.rewards.device)
        fit(model.parameters(), model.loss, training, effort.of(steps), RATE, effort.advance)
    with torch.no_grad():
        dynamics_fit = explained_share(dynamics(test.observations, test.actions), dynamics.change(test))
        predicted, _ = reward(test.observations, test.next_observations)
        reward_fit = explained_share(reward.standardise_reward(predicted), reward.standardise_reward(test.rewards))
    return SourceModels(rows, dynamics, inverse, reward, dynamics_fit, reward_fit)


def fit_critic(policy: Policy, rows: Rows, effort: Effort) -> Critic:
    """Learn the value of a source policy that came without a critic."""
    settings = LearnerSettings(discount=policy.notes["discount"])
    sizes = policy.spaces.observation_size, policy.spaces.action_size, settings.width
    critic = Critic(*sizes, settings.chosen_value_scale()).to(policy.device)
    critic.standardise.observe(rows.observations)
    critic.calibrate(rows.rewards)
    learner, replay = ActorCritic(policy.chain, critic, settings), Replay.holding(rows)
    return_steps = settings.return_steps_for(policy.spaces.control_period)
    for _ in range(effort.of(CRITIC_BURSTS)):
        sample = replay.sample(BURST_UPDATES * settings.batch_size, settings.discount, return_steps)
        learner.train(minibatches([sample], BURST_UPDATES), move_actor=False)
        effort.advance(BURST_UPDATES)
    return critic


def planned_updates(effort: Effort, needs_critic: bool) -> int:
    critic_updates = effort.of(CRITIC_BURSTS) * BURST_UPDATES
    return sum(map(effort.of, (DYNAMICS_STEPS, INVERSE_STEPS, REWARD_STEPS))) + needs_critic * critic_updates
