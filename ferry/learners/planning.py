"""Choosing each action by trying many in a model, and teaching a network what was chosen."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ferry.data.history import Moment
from ferry.data.replay import Rows
from ferry.domains.rollout import Behaviour
from ferry.learners.bc import imitate
from ferry.learners.settings import LearnerSettings
from ferry.models.graphs import Graphs
from ferry.models.links import Actor
from ferry.models.networks import chosen
from ferry.models.world import World, episode_returns

SPREADS = {"fine": 0.25, "coarse": 0.8, "discrete": 1.5}
"""Of the candidates about the plan, as shares of half the action range."""
SMOOTHNESS = 0.2
"""The correlation of a candidate's successive changes."""
CEM_PASSES = 3
ELITE_SHARE = 0.12
GREED = 3.0
"""Of MPPI's weights, for each deviation of the candidates' returns."""
CARRIED_SHARE = 0.9
"""Of a plan, from one step to the next."""
REMEMBERED_STEPS = 3000
TEACHING_STEPS = 300


def candidate_weights(returns: Tensor, planner: str) -> Tensor:
    """Map (plans, candidates) to weights that add up to 1 for each plan."""
    if planner == "mppi":
        return (GREED * returns / (returns.std(dim=1, keepdim=True) + 1e-9)).softmax(dim=1)
    count = 1 if planner == "shooting" else max(round(ELITE_SHARE * returns.shape[1]), 2)
    return torch.zeros_like(returns).scatter(1, returns.topk(count, dim=1).indices, 1 / count)


class Planner:
    """A plan is (horizon, action_size) changes to what the guide would do at each state, or else to doing nothing.

    `actor` learns from the plans in either case, and is what gets saved.
    """

    saved = ("_lessons",)

    def __init__(self, actor: Actor, settings: LearnerSettings) -> None:
        self._actor, self._settings = actor, settings
        self._lessons: list[tuple[Tensor, Tensor]] = []
        lags = torch.arange(settings.horizon)
        self._smoothing = torch.linalg.cholesky(SMOOTHNESS ** (lags - lags[:, None]).abs()).to(actor.standardise.mean)

    def behaviour(
        self, world: World, copies: int, read: Callable[[Moment], Tensor] | None = None, teaches: bool = True
    ) -> Behaviour:
        """Plan in `world`, from the states that `read` gives, or else from the observations."""
        plans = self._smoothing.new_zeros(copies, self._settings.horizon, self._actor.sizes["action_size"])
        graphs = Graphs()

        @torch.no_grad()
        def behave(moment: Moment) -> np.ndarray:
            states, lanes = read(moment) if read else plans.new_tensor(moment.observations), moment.copies
            given = states, plans[lanes] * plans.new_tensor(~moment.starting)[:, None, None]
            improve = partial(self._improve, world)
            # A user's reward function runs on the CPU.
            plan = improve(*given) if self._settings.reward else graphs.run(improve, given)
            actions = self._acted(world, states, plan[:, 0])
            plans[lanes, :-1] = CARRIED_SHARE * plan[:, 1:] * (self._settings.planner != "shooting")
            self._lessons += [(states, actions)] * teaches
            return actions.cpu().numpy()

        return behave

    def teach(self, share: float = 1.0) -> None:
        """Train the actor on the latest planned actions, for `share` of the usual gradient steps."""
        states, actions = (torch.cat(column)[-REMEMBERED_STEPS:] for column in zip(*self._lessons, strict=True))
        self._lessons = [(states, actions)]
        imitate(self._actor, states, actions, max(round(share * TEACHING_STEPS), 1))

    def _acted(self, world: World, states: Tensor, changes: Tensor) -> Tensor:
        wanted = self._actor(states, states)[0] + changes if self._settings.guided else changes
        return chosen(wanted) if world.is_discrete else wanted.clamp(-1, 1)

    def _improve(self, world: World, states: Tensor, plans: Tensor) -> Tensor:
        """Return better `plans`, (count, horizon, action_size), for (count, state_size)."""
        settings, passes = self._settings, CEM_PASSES if self._settings.planner == "cem" else 1
        # Small changes add up only in a plan that is carried over.
        is_fine = settings.guided and settings.planner != "shooting"
        kind = "discrete" if world.is_discrete else "fine" if is_fine else "coarse"
        plans, spreads = plans[:, None], torch.full_like(plans[:, None], SPREADS[kind])
        for _ in range(passes):
            noise = plans.new_empty(len(plans), max(settings.candidates // passes, 2), *plans.shape[2:]).normal_()
            noise[:, 0] = 0
            candidates = plans + spreads * (self._smoothing @ noise)
            weights = candidate_weights(self._returns(world, states, candidates), settings.planner)[..., None, None]
            plans = (weights * candidates).sum(dim=1, keepdim=True)
            spreads = (spreads + (weights * (candidates - plans).square()).sum(dim=1, keepdim=True).sqrt()) / 2
        return plans[:, 0]

    def _returns(self, world: World, states: Tensor, candidates: Tensor) -> Tensor:
        """Score (count, candidates, horizon, action_size) in one batch. Return (count, candidates)."""
        changes, starts = iter(candidates.flatten(0, 1).unbind(dim=1)), states.repeat_interleave(candidates.shape[1], 0)

        def act(reached: Tensor) -> Tensor:
            return self._acted(world, reached, next(changes))

        # At the data's edge every candidate would be lost alike, and none would lead back.
        returns = episode_returns(act, world, starts, self._settings.horizon, 0, may_stray=True)
        return returns.view(len(states), -1)


@torch.no_grad()
def errors_by_horizon(world: World, rows: Rows, horizon: int) -> list[float]:
    """Return the model's root mean square error after 1 to `horizon` recorded actions, in deviations of the states.

    Each of `rows`' episodes is together and in order. The list is shorter if they all are.
    """
    places, states, errors = torch.arange(rows.size, device=rows.ended.device), rows.observations, list[float]()
    scale = rows.observations.std(dim=0, correction=0).clamp(min=1e-6)
    while len(errors) < horizon and len(places):
        now = rows.take(places)
        states = world.step(states, now.actions, 0)[0].next_observations
        errors.append(float(((states - now.next_observations) / scale).square().mean().sqrt()))
        places, states = places[now.ended == 0] + 1, states[now.ended == 0]
    return errors
