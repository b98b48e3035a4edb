import numpy as np
import pytest
import torch
from support import CPU, plain_spaces, random_data, recipe

from ferry.data.replay import Rows
from ferry.models.compute import repeatable
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.transfer.direct import direct_policy
from ferry.transfer.effort import Effort
from ferry.transfer.matching import cycle_fit, direct_translators, explained_rows, first_guess, match_effects
from ferry.transfer.refinement import Refinement, return_lost_by_ending
from ferry.transfer.source_models import fit_critic, fit_source_models

SPACES = plain_spaces(low=(-2.0, -2.0), high=(2.0, 2.0))


def point_data(shift=None):
    return random_data(recipe("toys:Point", shift), range(150))


@pytest.fixture(scope="module")
def models():
    with repeatable(0, "test"):
        return fit_source_models(Rows.of(point_data(), CPU), Effort(0.05))


def test_translated_rewards_match_the_ones_that_were_withheld(models):
    data = point_data({"action_rotation": 90})
    assert np.abs(models.with_translated_rewards(data).rewards - data.rewards).mean() < 0.15 * data.rewards.std()


def test_matching_undoes_rewiring_reversal_and_bias(models):
    rows = Rows.of(point_data({"action_rewiring": [1, 0], "action_scale": [0.8, -0.8], "action_bias": 0.1}), CPU)
    start = direct_translators(SPACES, SPACES, models)
    with repeatable(0, "test"):
        to_target, to_source = match_effects(first_guess(start, rows, models), rows, models, Effort(0.5))
    wanted = torch.tensor([[0.5, -0.3]])
    sent, _ = to_target(torch.zeros(1, 2), wanted)
    torch.testing.assert_close(sent, torch.tensor([[0.5, 0.5]]), atol=0.05, rtol=0)
    torch.testing.assert_close(to_source(torch.zeros(1, 2), sent)[0], wanted, atol=0.05, rtol=0)
    assert cycle_fit(start.to_source, rows, models) < 0.1 < 0.95 < cycle_fit(to_source, rows, models)


def test_stretches_that_the_source_cannot_explain_are_left_out_of_matching(models):
    rows = Rows.of(point_data(), CPU).take(slice(200))
    rows.next_observations[50:100] = rows.next_observations[50:100].flip(0)
    kept = explained_rows(direct_translators(SPACES, SPACES, models).to_source, rows, models)
    assert torch.equal(Rows.join(kept).actions, torch.cat([rows.actions[:50], rows.actions[100:]]))


def test_refinement_raises_value_in_short_strides_and_leaves_the_source_policy_alone(models):
    with repeatable(0, "test"):
        actor = Actor(2, 2, 32)
        actor.network.start_at_zero()
        idle = Policy(Chain([actor]), SPACES, {"discount": 0.9})
        critic = fit_critic(idle, models.rows, Effort(0.05))
        to_source = direct_translators(SPACES, SPACES, models).to_source
        refinement = Refinement(direct_policy(idle, SPACES), to_source, critic, models, Effort(0.3))
        away = np.array([[0.8, 0.8]], np.float32)
        first, second = (refinement.improve(models.rows, pace=1).act(away) for _ in range(2))
    assert (first > -0.5).all()
    assert (second < first).all()
    assert (first < -0.02).all()
    assert not idle.act(away).any()


@pytest.mark.parametrize(("reward", "lost"), [(1.0, 3), (-1.0, 0)])
def test_ending_early_is_charged_only_where_it_loses_return(reward, lost):
    terminated, ended = torch.tensor([0, 1, 0, 0, 0, 0, 0.0]), torch.tensor([0, 1, 0, 0, 0, 0, 1.0])
    assert return_lost_by_ending(Rows(None, None, None, torch.full((7,), reward), terminated, ended)) == lost


def test_direct_transfer_sends_the_same_action_within_the_targets_bounds():
    source = Policy(Chain([Actor(2, 2, 8)]), plain_spaces(low=(0.0, -2.0), high=(4.0, 2.0)), {"discount": 0.9})
    direct = direct_policy(source, plain_spaces(low=(-1.0, -9.0), high=(1.0, 3.0)))
    np.testing.assert_allclose(direct([0.1, 0.2]), [1, source([0.1, 0.2])[1]], atol=1e-5)
