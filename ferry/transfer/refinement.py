"""Improving the translated policy for value, where the target cannot copy the source's motion and needs its own."""

from functools import partial

import torch

from ferry.data.replay import Rows
from ferry.models.fitting import fit
from ferry.models.links import Chain, StateTranslator
from ferry.models.policy import Policy
from ferry.transfer import value_learning
from ferry.transfer.calming import Calming
from ferry.transfer.effort import Effort
from ferry.transfer.matching import Translators
from ferry.transfer.merging import merge, trainable
from ferry.transfer.problem import Problem
from ferry.transfer.search import Search
from ferry.transfer.value_learning import ValueLearning

FIRST_MODEL_STEPS = 1200
MODEL_STEPS = 300
MODEL_RATE = 1e-3
LONGEST_CRITIC_HORIZON = 300
"""Steps that the discount looks ahead. Past this, a critic learns too slowly for a few rounds."""


class Refinement:
    """Trains one actor that starts as the source's followed by H, through a model of the target that starts as F.

    The actor also reads the target's extra columns, and drives each of its motors apart.
    """

    def __init__(
        self,
        problem: Problem,
        reader: StateTranslator,
        start: Translators,
        rows: Rows,
        model_steps: int = FIRST_MODEL_STEPS,
    ) -> None:
        self._problem, self._reader, self._model_steps = problem, reader, model_steps
        self._calming = Calming(problem)
        source, to_source = problem.source, start.to_source.linear
        self._discount = source.policy.notes["discount"]
        # The source's states have no extra columns, and borrow them from the target's.
        ours = source.models.rows.observations
        ours = torch.cat([ours, rows.draw(len(ours)).observations[:, ours.shape[1] :]], dim=1)
        states = torch.cat([rows.draw(len(ours) // 2).observations, ours])
        first = trainable(source.policy.chain, states[:, : source.models.dynamics.state_size], problem.effort)
        actor = merge(first, start.to_target, states, problem.effort)
        self.dynamics = source.models.dynamics.adapted(rows, to_source)
        self._source_states, self._to_source, self._first = ours, to_source, actor
        self.start_from(None, rows)

    def start_from(self, policy: Policy | None, rows: Rows) -> None:
        """Go on from one of its own policies, or else from the start, and forget what a critic has learned since."""
        problem, actor = self._problem, policy.chain.actor if policy else self._first
        self._learning: Search | ValueLearning
        if 1 / (1 - self._discount) > LONGEST_CRITIC_HORIZON:
            self._learning = Search(actor, partial(problem.world, self.dynamics), problem.effort)
        else:
            critic = problem.critic.adapted(rows.observations, self._to_source)
            self._learning = ValueLearning(problem, actor, critic, self.dynamics, self._source_states)

    def improve(self, rows: Rows, pace: float, is_stuck: bool = False) -> Policy:
        """Learn from target `rows`, with translated states and rewards, at `pace` times the full rate."""
        effort, model = self._problem.effort, self.dynamics
        fit(model.parameters(), model.loss, rows, effort.of(self._model_steps), MODEL_RATE, effort.advance)
        self._model_steps = MODEL_STEPS
        if isinstance(self._learning, ValueLearning):
            self._learning.expect(is_stuck)
        actor = self._learning.improve(rows, pace)
        self._calming.calm(actor, rows)
        chain = Chain([self._reader, actor])
        return Policy(chain, self._problem.target.spaces, {"discount": self._discount})


def planned_updates(effort: Effort, rounds: int) -> int:
    rounds = max(rounds, 0)
    return (
        effort.of(FIRST_MODEL_STEPS) + rounds * effort.of(MODEL_STEPS) + value_learning.planned_updates(effort, rounds)
    )
