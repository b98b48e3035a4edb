import copy

import pytest
import torch
from support import CPU, recipe

from ferry import FerryError
from ferry.data.replay import Batch
from ferry.domains.domain import Domain
from ferry.domains.rollout import score
from ferry.learners.actor_critic import ActorCritic, critic_loss
from ferry.learners.catalogue import LEARNERS
from ferry.learners.exploration import greedy
from ferry.learners.settings import LearnerSettings
from ferry.learners.training import Checkpoint, train
from ferry.models.compute import repeatable
from ferry.models.critic import Critic
from ferry.models.links import Actor, Chain

SETTINGS = LearnerSettings(width=32, discount=0.9)


def learn(name, steps, seed):
    with repeatable(seed, "test"):
        learning = LEARNERS[name](Domain(recipe("toys:Point"), 16), steps, SETTINGS, seed, CPU)
        return train(learning, steps, Domain(recipe("toys:Point"), 16), seed)


@pytest.mark.parametrize("name", LEARNERS)
def test_it_solves_a_toy_task_and_draws_its_curve(name):
    best, curve = learn(name, 6000, seed=0)
    assert score(Domain(recipe("toys:Point")), greedy(best.policy), range(20)).success_rate >= 0.9
    assert curve[-1].steps >= 6000
    assert curve[-1].success_rate >= 0.9


@pytest.mark.parametrize("name", LEARNERS)
def test_it_repeats_from_a_seed(name):
    first, again, other = (learn(name, 500, seed)[0].policy.chain.state_dict() for seed in (1, 1, 2))
    assert all(torch.equal(first[key], again[key]) for key in first)
    assert not torch.equal(first["0.network.2.weight"], other["0.network.2.weight"])


def test_the_best_policy_is_kept_when_training_later_collapses():
    good = learn("td3", 3000, seed=0)[0].policy

    def collapsing():
        live = copy.deepcopy(good)
        yield Checkpoint(5000, live, None)
        live.chain.links[0].network.start_at_zero()
        yield Checkpoint(10_000, live, None)

    best, curve = train(collapsing(), 10_000, Domain(recipe("toys:Point"), 16), seed=0)
    assert curve[1].mean_return < curve[0].mean_return
    torch.testing.assert_close(best.policy.chain.state_dict(), good.chain.state_dict())


def constant_critic(first, second):
    critic = Critic(1, 1, 4)
    weight, bias = critic.layers[-1]
    weight.data.zero_()
    bias.data[:, 0, 0] = torch.tensor([first, second])
    return critic


def batch_paying(reward):
    zero = torch.zeros(1, 1)
    return Batch(zero, zero, torch.tensor([reward]), zero, torch.tensor([0.5]))


@pytest.mark.parametrize(("bounds", "wanted"), [(None, 5), ((-1.0, 2.0), 4), ((6.0, 9.0), 6)])
def test_critics_learn_toward_the_more_cautious_value_within_its_bounds(bounds, wanted):
    critics, actor = (constant_critic(1.0, 2.0), constant_critic(10.0, 4.0)), Chain([Actor(1, 1, 4)])
    loss = critic_loss(*critics, actor, batch_paying(3.0), bounds and tuple(torch.tensor(bounds)))
    assert loss.item() == ((1 - wanted) ** 2 + (2 - wanted) ** 2) / 2


def test_a_diverging_loss_stops_training():
    with pytest.raises(FerryError, match="diverged"):
        ActorCritic(Chain([Actor(1, 1, 4)]), Critic(1, 1, 4), SETTINGS).train([batch_paying(torch.inf)])


@pytest.mark.parametrize(
    ("given", "period", "steps"), [(None, 0.008, 5), (None, 0.02, 2), (None, 0.5, 1), (None, None, 3), (7, 0.5, 7)]
)
def test_returns_span_a_like_time_at_any_control_rate(given, period, steps):
    assert LearnerSettings(return_steps=given).return_steps_for(period) == steps
