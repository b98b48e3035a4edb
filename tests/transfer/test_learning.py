from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CPU, corresponding, learned_models, plain_spaces, problem, random_data, recipe

from ferry.data.replay import Rows
from ferry.domains.domain import Domain
from ferry.domains.rollout import score
from ferry.learners.exploration import greedy
from ferry.models.compute import repeatable
from ferry.models.dynamics import RewardModel
from ferry.models.fitting import fit
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.models.world import World, imagine
from ferry.transfer import matching
from ferry.transfer.correspondence import Robot, correspond
from ferry.transfer.direct import corresponding_actions, direct_policy
from ferry.transfer.effort import Effort
from ferry.transfer.matching import explained_rows, first_guess, match_effects
from ferry.transfer.merging import merge
from ferry.transfer.refinement import Refinement
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.source_models import SourceModels
from ferry.transfer.state_map import linear_translator
from ferry.transfer.trials import Trials
from ferry.transfer.value_learning import return_lost_by_ending

SPACES = plain_spaces(low=(-2.0, -2.0), high=(2.0, 2.0))
POINT = recipe("toys:Point")
UNCHANGED = linear_translator((np.eye(2), np.zeros(2)), SPACES)


def point_data(shift=None):
    return random_data(recipe("toys:Point", shift), range(150))


@pytest.fixture(scope="module")
def models():
    return learned_models(POINT, 0.05)


@pytest.fixture
def start(models):
    return matching.corresponding(corresponding(POINT, POINT), models)


def test_translated_rewards_match_the_ones_that_were_withheld(models):
    data = point_data({"action_rotation": 90})
    with problem(POINT, POINT, None, models) as given:
        translated = Trials(given, UNCHANGED).rows(replace(data, rewards=None)).rewards
    assert np.abs(translated.numpy() - data.rewards).mean() < 0.15 * data.rewards.std()


def test_the_cost_of_effort_carries_over_to_more_motors():
    rows = Rows.of(point_data({"action_scale": 0}), CPU)
    rows = rows._replace(rewards=-0.5 * rows.actions.square().sum(dim=1))
    model = RewardModel(rows)
    fit(model.parameters(), model.loss, rows, 500, 3e-2)
    rewards, _ = model(rows.observations[:1], torch.ones(1, 5), rows.next_observations[:1])
    assert rewards.item() == pytest.approx(-2.5, abs=0.1)


def test_matching_undoes_rewiring_reversal_and_bias(models, start):
    rows = Rows.of(point_data({"action_rewiring": [1, 0], "action_scale": [0.8, -0.8], "action_bias": 0.1}), CPU)
    with repeatable(0, "test"):
        to_target, to_source = match_effects(first_guess(start, rows, models), rows, models, Effort(0.5))
    wanted = torch.tensor([[0.5, -0.3]])
    sent, _ = to_target(torch.zeros(1, 2), wanted)
    torch.testing.assert_close(sent, torch.tensor([[0.5, 0.5]]), atol=0.05, rtol=0)
    torch.testing.assert_close(to_source(torch.zeros(1, 2), sent)[0], wanted, atol=0.05, rtol=0)
    matched = rows._replace(actions=to_source.unbounded(rows.observations, rows.actions))
    assert models.cycle_fit(rows) < 0.1 < 0.95 < models.cycle_fit(matched)


def test_stretches_that_the_source_cannot_explain_are_left_out_of_matching(models, start):
    rows = Rows.of(point_data(), CPU).take(slice(200))
    rows.next_observations[50:100] = rows.next_observations[50:100].flip(0)
    kept = explained_rows(start.to_source, rows, models)
    assert torch.equal(Rows.join(kept).actions, torch.cat([rows.actions[:50], rows.actions[100:]]))


def test_refinement_raises_value_in_short_strides_and_leaves_the_source_policy_alone(models, start, monkeypatch):
    monkeypatch.setattr("ferry.transfer.source_models.CRITIC_BURSTS", 30)
    actor = Actor(2, 2, 32)
    actor.network.start_at_zero()
    idle = Policy(Chain([actor]), SPACES, {"discount": 0.9})
    with problem(POINT, POINT, idle, models, effort=0.3) as given:
        refinement = Refinement(given, UNCHANGED, start, models.rows)
        away = np.array([[0.8, 0.8]], np.float32)
        first, second = (refinement.improve(models.rows, pace=1).act(away) for _ in range(2))
    assert (first > -0.5).all()
    assert (second < first).all()
    assert (first < -0.02).all()
    assert not idle.act(away).any()


@pytest.mark.slow
def test_search_raises_the_return_where_the_discount_looks_far_ahead(models, start):
    actor = Actor(2, 2, 32)
    actor.network.start_at_zero()
    idle = Policy(Chain([actor]), SPACES, {"discount": 0.999})
    with problem(POINT, POINT, idle, models, effort=0.4) as given:
        improved = Refinement(given, UNCHANGED, start, models.rows).improve(models.rows, pace=1)
    before, after = (score(Domain(POINT), greedy(policy), range(20)).mean_return for policy in (idle, improved))
    assert after > 0.7 * before


def test_a_rollout_ends_where_it_leaves_the_data(models):
    world, pusher = World.around(models.dynamics, models.reward, models.rows), Actor(2, 2, 4)
    pusher.network.layers[-1].bias.data[:] = 9
    steps = imagine(Chain([pusher]), world, torch.zeros(5, 2), 60)
    assert steps.ended.sum() >= 5
    assert not steps.terminated.any()
    assert (steps.next_observations <= world.states[1]).all()


def test_a_goal_that_never_moved_stays_put_in_noisy_rollouts():
    rows = Rows.of(random_data(recipe("toys:GoalPoint"), range(5)), CPU)
    untrained = SourceModels(rows, rows)
    world = World.around(untrained.dynamics, untrained.reward, rows)
    steps = imagine(Chain([Actor(4, 2, 4)]), world, rows.observations[:5], 3)
    assert (steps.next_observations != steps.observations).any(dim=0).tolist() == [True, True, False, False]


@pytest.mark.parametrize(("reward", "lost"), [(1.0, 3), (-1.0, 0)])
def test_ending_early_is_charged_only_where_it_loses_return(reward, lost):
    terminated, ended = torch.tensor([0, 1, 0, 0, 0, 0, 0.0]), torch.tensor([0, 1, 0, 0, 0, 0, 1.0])
    assert return_lost_by_ending(Rows(None, None, None, torch.full((7,), reward), terminated, ended)) == lost


def test_direct_transfer_sends_the_same_action_within_the_targets_bounds():
    source = Policy(Chain([Actor(2, 2, 8)]), plain_spaces(low=(0.0, -2.0), high=(4.0, 2.0)), {"discount": 0.9})
    target = Robot(plain_spaces(low=(-1.0, -9.0), high=(1.0, 3.0)), None)
    direct = direct_policy(source, correspond(Robot(source.spaces, None), target, TranslateSettings().correspondence))
    np.testing.assert_allclose(direct([0.1, 0.2]), [1, source([0.1, 0.2])[1]], atol=1e-5)


def test_merging_is_exact_where_motors_are_only_copied_and_ignores_extra_columns_at_first():
    found = corresponding(recipe("HalfCheetah-v5"), recipe("HalfCheetah-v5", {"extra_limbs": [{"like": "bthigh"}]}))
    actor, states = Actor(17, 6, 16), torch.randn(50, 23)
    merged = merge(actor, corresponding_actions(found)[0], states, Effort(1))
    torch.testing.assert_close(merged(states, states)[0], actor(states, states)[0][:, [0, 1, 2, 3, 4, 5, 0, 1, 2]])
