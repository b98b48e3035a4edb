"""Improving the translated policy for value, where the target cannot copy the source's motion and needs its own."""

import copy

import torch
from torch import Tensor

from ferry.data.replay import Replay, Rows, minibatches
from ferry.learners.actor_critic import BURST_UPDATES, ActorCritic
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.fitting import fit
from ferry.models.links import Actor, Chain, StateTranslator
from ferry.models.policy import Policy
from ferry.transfer import imagination
from ferry.transfer.effort import Effort
from ferry.transfer.matching import Translators
from ferry.transfer.merging import merge
from ferry.transfer.problem import Problem

FIRST_MODEL_STEPS = 1200
MODEL_STEPS = 300
MODEL_RATE = 1e-3
WARM_UP_BURSTS = 8
ROUND_BURSTS = 14
REAL_ROWS = 24
IMAGINED_ROWS = 104
"""Of each batch."""
SOURCE_START_SHARE = 0.2
"""Rollouts that start from the source's states, so that the critic remembers falls that the target has not shown."""
RETURNS_PER_ROLLOUT = 6
FEWEST_RETURN_STEPS = 3
ACTOR_RATE = 3e-4
CRITIC_RATE = 1e-3
AVERAGING = 0.2
FALL_COST_SHARE = 0.5
STRIDE = 0.2
"""How far a typical action moves in one round, as a share of half its range."""


class Refinement:
    """TD3 on translated reward, fed mostly by rollouts of a target dynamics model.

    It trains one actor that starts as the source's followed by H. That actor also reads the target's extra columns and
    drives each of its motors apart. The model and the critic begin as the source's, reading actions through P.
    """

    def __init__(
        self, problem: Problem, reader: StateTranslator, start: Translators, critic: Critic, rows: Rows
    ) -> None:
        self._problem, self._reader, self._effort, self._models = problem, reader, problem.effort, problem.source.models
        self._discount = problem.source.policy.notes["discount"]
        self._rollout_steps = imagination.rollout_steps(self._discount)
        self._return_steps = max(self._rollout_steps // RETURNS_PER_ROLLOUT, FEWEST_RETURN_STEPS)
        # The source's states have no extra columns, and borrow them from the target's.
        ours = self._models.rows.observations
        self._source_states = torch.cat([ours, rows.draw(len(ours)).observations[:, ours.shape[1] :]], dim=1)
        (source_actor,) = problem.source.policy.chain.links
        assert isinstance(source_actor, Actor)
        states = torch.cat([rows.draw(len(ours) // 2).observations, self._source_states])
        self._last = Chain([merge(source_actor, start.to_target, states, self._effort)])
        self.dynamics = self._models.dynamics.adapted(rows, start.to_source.linear)
        critic = critic.adapted(rows.observations, start.to_source.linear)
        self._learner = ActorCritic(copy.deepcopy(self._last), critic, LearnerSettings())
        self._fall_cost = FALL_COST_SHARE * return_lost_by_ending(self._models.rows)
        self._stiffness: Tensor | None = None

    def improve(self, rows: Rows, pace: float) -> Policy:
        """Learn from all target `rows` so far, which carry translated rewards, at `pace` times the full rate."""
        effort, learner = self._effort, self._learner
        steps = effort.of(FIRST_MODEL_STEPS if self._stiffness is None else MODEL_STEPS)
        fit(self.dynamics.parameters(), self.dynamics.loss, rows, steps, MODEL_RATE, effort.advance)
        learner.set_learning_rates(pace * ACTOR_RATE, pace * CRITIC_RATE)
        real = Replay.holding(self._with_fall_cost(rows))
        if self._stiffness is None:
            # Until the critic knows the target's values, its gradient would only do harm.
            for _ in range(effort.of(WARM_UP_BURSTS)):
                self._burst(rows, real, move_actor=False)
            self._stiffness = _typical_pull(learner.critic, learner.actor, rows.draw(1024).observations) / STRIDE
        average = copy.deepcopy(self._last)
        for _ in range(effort.of(ROUND_BURSTS)):
            self._burst(rows, real, move_actor=True)
            # The learner wanders from burst to burst; its running average acts more steadily.
            for mean, current in zip(average.parameters(), learner.actor.parameters(), strict=True):
                mean.data.lerp_(current.data, AVERAGING)
        self._last = average
        return Policy(Chain([self._reader, *average.links]), self._problem.target.spaces, {"discount": self._discount})

    def _burst(self, rows: Rows, real: Replay, move_actor: bool) -> None:
        if "imagination" in self._problem.settings.without:
            samples = [real.sample(BURST_UPDATES * (REAL_ROWS + IMAGINED_ROWS), self._discount, self._return_steps)]
        else:
            samples = [
                real.sample(BURST_UPDATES * REAL_ROWS, self._discount, self._return_steps),
                self._imagine(rows).sample(BURST_UPDATES * IMAGINED_ROWS, self._discount, self._return_steps),
            ]
        self._learner.train(minibatches(samples, BURST_UPDATES), move_actor, self._spring)
        self._effort.advance(BURST_UPDATES)

    def _imagine(self, rows: Rows) -> Replay:
        count = BURST_UPDATES * IMAGINED_ROWS // self._rollout_steps
        borrowed = torch.randint(len(self._source_states), (int(SOURCE_START_SHARE * count),))
        starts = torch.cat([rows.draw(count - len(borrowed)).observations, self._source_states[borrowed]])
        steps = imagination.imagine(
            self._learner.actor, self.dynamics, self._models.reward, starts, self._rollout_steps
        )
        return Replay.holding(self._with_fall_cost(steps), lanes=count)

    def _with_fall_cost(self, rows: Rows) -> Rows:
        """Charge for ending early. Under a discount alone, it pays to sprint for a few seconds and then fall."""
        return rows._replace(rewards=rows.rewards - self._fall_cost * rows.terminated)

    def _spring(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Hold actions near the last round's, since the model can be trusted only near data."""
        assert self._stiffness is not None
        with torch.no_grad():
            last_actions, _ = self._last(observations)
        return self._stiffness / 2 * (actions - last_actions).square().sum(dim=1).mean()


def planned_updates(effort: Effort, rounds: int) -> int:
    each_round = effort.of(MODEL_STEPS) + effort.of(ROUND_BURSTS) * BURST_UPDATES
    return effort.of(FIRST_MODEL_STEPS) + effort.of(WARM_UP_BURSTS) * BURST_UPDATES + max(rounds, 0) * each_round


def return_lost_by_ending(rows: Rows) -> float:
    """Return how much less a terminated episode earns than one that runs on; 0 where ending is the aim."""
    is_last = rows.ended > 0
    totals = rows.rewards.double().cumsum(dim=0)[is_last]
    returns, terminated = totals.diff(prepend=totals.new_zeros(1)), rows.terminated[is_last] > 0
    if terminated.all() or not terminated.any():
        return 0.0
    return max(float(returns[~terminated].mean() - returns[terminated].mean()), 0.0)


def _typical_pull(critic: Critic, actor: Chain, observations: Tensor) -> Tensor:
    """Return the mean size of the value's slope along one action, which sets the scale for the spring."""
    actions = actor(observations)[0].detach().requires_grad_()
    (slope,) = torch.autograd.grad(critic(observations, actions, first_only=True).sum(), actions)
    return slope.abs().mean()
