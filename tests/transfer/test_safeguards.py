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
from ferry.transfer.calming import Calming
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
