"""Their parts against values worked out by hand, and what sets each learner apart."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lessons import POINT, demonstrations, learn, prepare, success
from support import CPU, recipe

from ferry.data.replay import Rows
from ferry.domains.domain import Domain
from ferry.domains.rollout import score
from ferry.learners import cql
from ferry.learners.awac import advantage_weights
from ferry.learners.exploration import greedy
from ferry.learners.gail import imitation_reward
from ferry.learners.planning import Planner, candidate_weights, errors_by_horizon
from ferry.learners.settings import LearnerSettings
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.ensemble import Ensemble, Member
from ferry.models.links import Actor
from ferry.models.world import World
from ferry.report.normalised import known_returns, normalised_score


def mean_return(policy):
    return score(Domain(recipe(POINT), 10), greedy(policy), range(20)).mean_return


class Exact(Dynamics):
    """The point's true motion, plus a `drift`."""

    drift = 0.0

    def next_states(self, states, actions, noise):
        return states + 0.2 * actions + self.drift


def exact_world(rows):
    world = World.around(Exact(rows), RewardModel(rows), rows)
    return replace(world, reward=lambda states, actions, reached: (-reached.norm(dim=1), torch.zeros(len(states))))


def test_the_conservative_gap_is_a_soft_maximum_less_the_logged_value():
    drawn, log_densities = torch.tensor([[[1.0], [2.0]]]), torch.tensor([[0.0], [math.log(2)]])
    expected = cql.SOFTNESS * math.log(math.exp(1 / cql.SOFTNESS) + math.exp(2 / cql.SOFTNESS) / 2) - 0.5
    assert float(cql.conservative_gap(torch.tensor([[0.5]]), drawn, log_densities)) == pytest.approx(expected)


def test_advantage_weights_are_exponential_up_to_a_cap():
    weights = advantage_weights(torch.tensor([0.0, 0.5, 50.0]), 0.5)
    assert (weights / weights[0]).tolist() == pytest.approx([1, math.e, math.e**4])


def test_an_imitator_is_paid_to_last_unless_its_demonstrations_end():
    logits = torch.tensor([-3.0, 0.0, 3.0])
    lasting, ending = imitation_reward(logits, False), imitation_reward(logits, True)
    assert (ending < 0).all() and (lasting > 0).all()  # noqa: PT018
    assert (lasting.diff() > 0).all() and (ending.diff() > 0).all()  # noqa: PT018


@pytest.mark.parametrize("name", ["td3-bc", "cql", "bcq", "awac", "mopo"])
@pytest.mark.slow
def test_it_beats_cloning_on_poor_logs(name):
    poor = {"logs": demonstrations(POINT, noise=0.6, pull=0.3)}
    assert (
        mean_return(learn(name, POINT, 750, **poor)[0].policy)
        > mean_return(learn("bc", POINT, 250, **poor)[0].policy) + 1
    )


def test_awac_takes_just_its_online_steps_and_only_after_the_offline_ones():
    run = prepare("awac", POINT, 250, online_steps=1600)
    best = run.run(lambda curve: None)
    assert run.curve[-1].steps == 1600
    assert run._learner.replay.size == 1600
    assert success(best.policy, POINT) >= 0.9
    fresh = prepare("awac", POINT, 250, online_steps=1600)
    while fresh._learner.done < 250:
        fresh._learner.advance(fresh._experience)
    assert fresh._experience.steps == 0


def test_an_ensemble_doubts_what_the_logs_never_showed():
    rows = Rows.of(demonstrations(POINT), CPU)
    ensemble = Ensemble(rows, 3)
    ensemble.learn(rows, 60)
    assert float(ensemble.doubt(rows.observations, rows.actions).mean()) == pytest.approx(1, abs=0.2)
    assert float(ensemble.doubt(rows.observations + 3, rows.actions).mean()) > 2


def test_a_member_stops_early_and_keeps_its_best_weights(monkeypatch):
    rows, rounds = Rows.of(demonstrations(POINT), CPU), []
    member = Member(rows)
    before = member.error(rows)
    monkeypatch.setattr(
        "ferry.models.ensemble.fit", lambda *_: rounds.append(member.network.layers[-1].bias.data.add_(9))
    )
    member.learn(rows, rows, 10)
    assert (len(rounds), member.error(rows)) == (1, before)


@given(st.sampled_from(["mppi", "cem", "shooting"]), st.lists(st.floats(-1e4, 1e4, width=32), min_size=2, max_size=40))
def test_a_better_candidate_never_weighs_less(planner, returns):
    returns = torch.tensor(returns)
    (weights,) = candidate_weights(returns[None], planner)
    assert float(weights.sum()) == pytest.approx(1)
    assert ((returns[:, None] <= returns) | (weights[:, None] >= weights)).all()


@pytest.mark.parametrize("guided", [True, False])
@pytest.mark.parametrize("planner", ["mppi", "cem", "shooting"])
def test_each_planner_solves_the_task_in_an_exact_model_with_one_batch_a_pass(planner, guided):
    world, sizes = exact_world(Rows.of(demonstrations(POINT), CPU)), []
    counted = replace(world, reward=lambda *step: sizes.append(len(step[0])) or world.reward(*step))
    settings = LearnerSettings(planner=planner, guided=guided, horizon=4, candidates=60)
    scores = score(Domain(recipe(POINT), 5), Planner(Actor(2, 2, 8), settings).behaviour(counted, 5), range(5))
    assert scores.success_rate == 1
    assert sum(sizes) == 20 * 5 * 60 * 4
    assert set(sizes) == {5 * (20 if planner == "cem" else 60)}


def test_a_steady_drift_shows_as_an_error_that_grows_with_the_horizon():
    rows = Rows.of(demonstrations(POINT), CPU)
    world = exact_world(rows)
    world.dynamics.drift = 0.01
    unit = float((0.01 / rows.observations.std(dim=0, correction=0)).square().mean().sqrt())
    assert errors_by_horizon(world, rows, 30) == pytest.approx(unit * np.arange(1, 21), rel=1e-3)


def test_d4rls_reference_returns_hold_only_for_its_own_tasks():
    assert normalised_score(12135, known_returns("HalfCheetah-v5", {}, None)) == 100
    assert normalised_score(-20.272305, known_returns("Hopper-v4", {}, 1000)) == 0
    assert known_returns("Hopper-v5", {"healthy_reward": 2}, None) is None
    assert known_returns("Hopper-v5", {}, 200) is None
    assert known_returns("my:Hopper-v5", {}, None) is None
