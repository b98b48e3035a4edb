"""TD3 on translated reward, fed mostly by rollouts of a target dynamics model."""

import copy

import torch
from torch import Tensor

from ferry.data.replay import Replay, Rows, minibatches
from ferry.learners.actor_critic import BURST_UPDATES, Spring
from ferry.learners.choosing import actor_critic_for
from ferry.learners.settings import LearnerSettings
from ferry.models.checkpoints import resumable
from ferry.models.critic import Critic
from ferry.models.dynamics import Dynamics
from ferry.models.links import Actor, Chain
from ferry.models.world import imagine, rollout_steps
from ferry.transfer.effort import Effort
from ferry.transfer.problem import Problem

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
FALL_COST_SHARE = 1.5
STRIDE, STUCK_STRIDE = 0.2, 0.35
"""How far a typical action moves in one round, as a share of half its range."""


class ValueLearning:
    """`critic` and `dynamics` read the target's states and actions, and `source_states` are in the same columns."""

    def __init__(
        self, problem: Problem, start: Actor, critic: Critic, dynamics: Dynamics, source_states: Tensor
    ) -> None:
        self._problem, self._effort, self._models = problem, problem.effort, problem.source.models
        self._dynamics, self._source_states, self._last = dynamics, source_states, Chain([start])
        self._discount = problem.source.policy.notes["discount"]
        self._rollout_steps = rollout_steps(self._discount)
        self._return_steps = max(self._rollout_steps // RETURNS_PER_ROLLOUT, FEWEST_RETURN_STEPS)
        self._learner = actor_critic_for(problem.target.spaces)(copy.deepcopy(self._last), critic, LearnerSettings())
        self._full_fall_cost = FALL_COST_SHARE * return_lost_by_ending(self._models.rows)
        if (limits := problem.target.spaces.limits) and limits.readings:
            # Where steps cost reward, running into a limit must not pay.
            self._full_fall_cost += max(-float(self._models.reference.rewards.mean()), 0) / (1 - self._discount)
        self._stiffness: float | None = None
        self._fall_cost, self._stride = self._full_fall_cost, STRIDE

    def expect(self, is_stuck: bool) -> None:
        """A robot that gets stuck has no return to lose. Charged for falls, it would only learn to stay as it is."""
        terms = (0.0, STUCK_STRIDE) if is_stuck else (self._full_fall_cost, STRIDE)
        if terms != (self._fall_cost, self._stride):
            # The critic warms up to its new values, and the spring is set afresh.
            (self._fall_cost, self._stride), self._stiffness = terms, None

    def improve(self, rows: Rows, pace: float) -> Actor:
        effort, learner = self._effort, self._learner
        learner.set_learning_rates(pace * ACTOR_RATE, pace * CRITIC_RATE)
        real = Replay.holding(self._with_fall_cost(rows))
        self._world = self._problem.world(self._dynamics, rows, self._source_states)
        # On such narrow data, a critic that bootstraps from its own guesses elsewhere runs away within a few rounds.
        low, high = (reward / (1 - self._discount) for reward in self._world.rewards)
        learner.bounds = low.clamp(max=0) - self._fall_cost, high.clamp(min=0)
        if self._stiffness is None:
            # Until the critic knows the target's values, its gradient would only do harm.
            for _ in resumable(effort.of(WARM_UP_BURSTS), effort.advance_bursts, learner=learner):
                self._burst(rows, real, None)
        # A critic grows steeper as it learns of falls, and would overpower a spring that was set once.
        pull = learner.pull(rows.draw(1024).observations)
        self._stiffness = max(self._stiffness or 0.0, pull / self._stride)
        # The model can be trusted only near data, and so near the last round's actions.
        average, spring = copy.deepcopy(self._last), Spring(self._last, self._stiffness)
        for _ in resumable(effort.of(ROUND_BURSTS), effort.advance_bursts, learner=learner, average=average):
            self._burst(rows, real, spring)
            # The learner wanders from burst to burst; its running average acts more steadily.
            for mean, current in zip(average.parameters(), learner.actor.parameters(), strict=True):
                mean.data.lerp_(current.data, AVERAGING)
        self._last = average
        return average.actor

    def _burst(self, rows: Rows, real: Replay, spring: Spring | None) -> None:
        """Without a `spring`, the actor stays as it is."""
        if "imagination" in self._problem.settings.without:
            samples = [real.sample(BURST_UPDATES * (REAL_ROWS + IMAGINED_ROWS), self._discount, self._return_steps)]
        else:
            samples = [
                real.sample(BURST_UPDATES * REAL_ROWS, self._discount, self._return_steps),
                self._imagine(rows).sample(BURST_UPDATES * IMAGINED_ROWS, self._discount, self._return_steps),
            ]
        self._learner.train(minibatches(samples, BURST_UPDATES), spring is not None, spring)

    def _imagine(self, rows: Rows) -> Replay:
        count = BURST_UPDATES * IMAGINED_ROWS // self._rollout_steps
        borrowed = torch.randint(len(self._source_states), (int(SOURCE_START_SHARE * count),))
        starts = torch.cat([rows.draw(count - len(borrowed)).observations, self._source_states[borrowed]])
        steps = imagine(self._learner.actor, self._world, starts, self._rollout_steps)
        return Replay.holding(self._with_fall_cost(steps), lanes=count)

    def _with_fall_cost(self, rows: Rows) -> Rows:
        """Charge for ending early. Under a discount alone, it pays to sprint for a few seconds and then fall."""
        return rows._replace(rewards=rows.rewards - self._fall_cost * rows.terminated)


def planned_updates(effort: Effort, rounds: int) -> int:
    return (effort.of(WARM_UP_BURSTS) + rounds * effort.of(ROUND_BURSTS)) * BURST_UPDATES


def return_lost_by_ending(rows: Rows) -> float:
    """Return how much less a terminated episode earns than one that runs on; 0 where ending is the aim."""
    is_last = rows.ended > 0
    totals = rows.rewards.double().cumsum(dim=0)[is_last]
    returns, terminated = totals.diff(prepend=totals.new_zeros(1)), rows.terminated[is_last] > 0
    if terminated.all() or not terminated.any():
        return 0.0
    return max(float(returns[~terminated].mean() - returns[terminated].mean()), 0.0)
