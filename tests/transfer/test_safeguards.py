from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CPU, learned_models, plain_spaces, problem, recipe

from ferry.data.replay import Rows
from ferry.domains.limit_settings import LimitSettings
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.models.world import imagine
from ferry.transfer import matching
from ferry.transfer.calming import Calming
from ferry.transfer.refinement import Refinement
from ferry.transfer.trials import Candidate, Trials

POINT = recipe("toys:Point")
LIMITED = replace(POINT, limits=LimitSettings(action_change=0.5, readings={"observation[0]": (-9, 1.1)}))


@pytest.fixture(scope="module")
def models():
    return learned_models(POINT, 0.05)


@torch.no_grad()
def steering(gain):
    """A policy that pushes with `gain` times the position."""
    actor = Actor(2, 2, 4)
    weights = torch.cat([torch.eye(2), -torch.eye(2)]), torch.eye(4), gain * torch.cat([torch.eye(2), -torch.eye(2)], 1)
    for layer, weight in zip(actor.network.layers, weights, strict=True):
        layer.weight.copy_(weight)
        layer.bias.zero_()
    return Policy(Chain([actor]), plain_spaces(2, (-2, -2), (2, 2)), {"discount": 0.9})


def test_a_round_that_goes_clearly_worse_is_cut_short(models):
    target = replace(POINT, limits=LimitSettings())
    with problem(POINT, target, steering(-3), models) as given:
        trials = Trials(given, given.direct.chain.state_translator)
        best, fair, bad = (Candidate(str(gain), steering(gain)) for gain in (-3, -2.5, 3))
        for candidate in (best, fair, bad):
            trials.explore(candidate, 110)
    assert [(each.was_cut_short, len(each.trials)) for each in (fair, bad)] == [(False, 4), (True, 1)]
    assert (len(bad.trials[0].data) < 15, given.target.incidents["cut_short"]) == (True, 1)


def test_a_robot_that_is_stuck_far_from_its_goal_starts_again_and_one_that_rests_near_it_does_not(models):
    target = replace(recipe("toys:Point", {"action_scale": 0}), limits=LimitSettings())
    with problem(POINT, target, steering(-3), models) as given:
        trials = Trials(given, given.direct.chain.state_translator)
        trials.explore(dead := Candidate("dead", steering(-3)), 900)
    stuck, resting = ([trial for trial in dead.trials[:-1] if trial.is_stuck == flag] for flag in (True, False))
    assert ({len(trial.data) for trial in stuck}, {len(trial.data) for trial in resting}) == ({11}, {20})
    distances = [[np.linalg.norm(trial.data.observations[0]) for trial in group] for group in (stuck, resting)]
    assert min(distances[0]) > max(distances[1]) - 0.1
    assert [trial.translated_return for trial in stuck] == pytest.approx(-20 * np.array(distances[0]), rel=0.15)
    assert not dead.was_cut_short
    assert [trials.is_stuck(Candidate("", policy=None, trials=group)) for group in (stuck, resting)] == [True, False]


@pytest.mark.slow
def test_a_stuck_robot_is_refined_in_longer_strides_and_without_fear_of_falling(models):
    moved, lowest = [], []
    for is_stuck in (False, True):
        with problem(POINT, LIMITED, steering(-0.2), models, effort=0.07, action_rate=100) as given:
            start = matching.corresponding(given.correspondence, models)
            refinement = Refinement(given, given.direct.chain.state_translator, start, models.rows)
            policy, states = refinement.improve(models.rows, 1, is_stuck), given.source.data.observations
        moved.append(np.abs(policy.act(states) - given.source.policy.act(states)).mean())
        lowest.append(float(refinement._learning._learner.bounds[0]))
    assert lowest[0] < lowest[1] - 1
    assert moved[0] < moved[1]


def test_rollouts_in_the_model_keep_the_limits(models):
    with problem(POINT, LIMITED, steering(-3), models) as given:
        rows = imagine(steering(9).chain, given.world(models.dynamics, models.rows), torch.tensor([[0.3, 0]]), 40)
    goes_on = rows.ended[:-1] == 0
    assert rows.actions.diff(dim=0)[goes_on].abs().max() <= 0.25
    assert torch.equal(rows.terminated > 0, rows.next_observations[:, 0] > 1.1)
    assert rows.terminated.any()


@pytest.mark.parametrize(("allowed", "is_changed"), [(5, False), (1.5, True)])
def test_an_actor_is_calmed_only_if_it_is_faster_than_allowed(models, allowed, is_changed):
    def rate(policy):
        return np.abs(policy.act(data.next_observations) - policy.act(data.observations)).mean()

    with problem(POINT, POINT, steering(-1), models, action_rate=allowed) as given:
        data, policy = given.source.data, steering(-2)
        before = rate(policy)
        Calming(given).calm(policy.chain.actor, Rows.of(data, CPU))
    assert rate(policy) < 0.7 * before if is_changed else rate(policy) == before
