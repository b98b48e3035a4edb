"""Each learner's arithmetic, against values worked out by hand or by another library."""

import copy
import math

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor
from support import CPU, plain_spaces, recipe
from torch import distributions, nn

from ferry import FerryError
from ferry.data.history import Moment
from ferry.data.replay import Batch, Rows
from ferry.domains.domain import Domain
from ferry.learners.actor_critic import ActorCritic, Spring
from ferry.learners.ddpg import DdpgUpdate
from ferry.learners.distributions import Categorical, Gaussian
from ferry.learners.experience import Experience
from ferry.learners.exploration import Drift, varied
from ferry.learners.fqi import Fit
from ferry.learners.fused import FusedTd3
from ferry.learners.learner import Lesson
from ferry.learners.lspi import policy_values
from ferry.learners.on_policy import advantages_of
from ferry.learners.ppo import clipped_gain
from ferry.learners.q_learning import QLearning
from ferry.learners.sac import SacUpdate, squashed
from ferry.learners.settings import LearnerSettings
from ferry.learners.trpo import trust_region_step
from ferry.models.critic import Critic
from ferry.models.descent import Descent
from ferry.models.links import Actor, Chain

SETTINGS = LearnerSettings()


def constant_critic(first, second):
    critic = Critic(1, 1, 4)
    weight, bias = critic.layers[-1]
    weight.data.zero_()
    bias.data[:, 0, 0] = torch.tensor([first, second])
    return critic


@given(st.integers(0, 99), st.integers(1, 5), st.integers(1, 3), st.integers(1, 20), st.booleans(), st.booleans())
def test_the_fused_update_equals_the_plain_one(seed, readings, actions, rows, is_bounded, is_held):
    torch.manual_seed(seed)
    actor, anchor = (Chain([Actor(readings, actions, 8)]) for _ in range(2))
    critic = Critic(readings, actions, 6, value_scale=3.0)
    for network in (actor.actor, anchor.actor, critic):
        network.standardise.observe(0.1 * torch.randn(9, readings))
    critic.calibrate(torch.tensor([2.0]))
    sizes = (readings,), (actions,), (), (readings,), ()
    batches = [Batch(*(torch.randn(rows, *size) for size in sizes)) for _ in range(6)]

    def gradients(kind):
        """Adam's running means of them, since its steps would hide a wrong scale."""
        torch.manual_seed(0)
        update = kind(*copy.deepcopy((actor, critic)), LearnerSettings(learning_rate=1e-5))
        update.bounds = tuple(torch.tensor([-0.5, 0.2])) if is_bounded else None
        update.train(batches, restraint=Spring(anchor, 0.7) if is_held else None)
        return [*update._actor_descent._means, *update._critic_descent._means, *update.slow_critic.parameters()]

    torch.testing.assert_close(gradients(FusedTd3), gradients(ActorCritic), rtol=1e-3, atol=1e-4)


def test_descent_is_torchs_adam():
    ours, theirs = nn.Parameter(torch.randn(5)), nn.Parameter(torch.zeros(5))
    theirs.data.copy_(ours)
    descent, adam = Descent([ours], 0.1), torch.optim.Adam([theirs], 0.1)
    for _ in range(5):
        descent.step(ours.sin().sum())
        theirs.grad = theirs.detach().cos()
        adam.step()
    torch.testing.assert_close(ours, theirs)


def batch_paying(reward):
    zero = torch.zeros(1, 1)
    return Batch(zero, zero, torch.tensor([reward]), zero, torch.tensor([0.5]))


@pytest.mark.parametrize(
    ("kind", "bounds", "wanted"),
    [(ActorCritic, None, 5), (ActorCritic, (-1.0, 2.0), 4), (ActorCritic, (6.0, 9.0), 6), (DdpgUpdate, None, 8)],
)
def test_critics_learn_toward_the_slow_value_within_its_bounds(kind, bounds, wanted):
    update = kind(Chain([Actor(1, 1, 4)]), constant_critic(10.0, 4.0), SETTINGS)
    update.critic, update.bounds = constant_critic(1.0, 2.0), bounds and tuple(torch.tensor(bounds))
    assert update.critic_loss(batch_paying(3.0)).item() == ((1 - wanted) ** 2 + (2 - wanted) ** 2) / 2


def test_a_diverging_loss_stops_training():
    with pytest.raises(FerryError, match="diverged"):
        ActorCritic(Chain([Actor(1, 1, 4)]), Critic(1, 1, 4), SETTINGS).train([batch_paying(torch.inf)])


@pytest.mark.parametrize(
    ("given", "period", "steps"), [(None, 0.008, 5), (None, 0.02, 2), (None, 0.5, 1), (None, None, 3), (7, 0.5, 7)]
)
def test_returns_span_a_like_time_at_any_control_rate(given, period, steps):
    assert LearnerSettings(return_steps=given).return_steps_for(period) == steps


def test_a_squashed_draw_has_the_density_that_pytorch_gives_it():
    centres, log_spreads, noise = torch.randn(3, 20, 2, dtype=torch.float64) / 2
    actions, log_densities = squashed(centres, log_spreads, noise)
    normal = distributions.Normal(centres, log_spreads.exp())
    expected = distributions.TransformedDistribution(normal, distributions.TanhTransform()).log_prob(actions)
    torch.testing.assert_close(log_densities, expected.sum(dim=1))


@pytest.mark.parametrize(("spread", "rises"), [(0.02, True), (0.8, False)])
def test_the_temperature_rises_only_while_the_entropy_is_under_its_goal(spread, rises):
    update = SacUpdate(Chain([Actor(1, 1, 4)]), Critic(1, 1, 4), SETTINGS, is_finished=False)
    update.spread.bias.data.fill_(np.log(spread))
    before = update.temperature
    update.train([Batch(*(column.expand(200, *column.shape[1:]) for column in batch_paying(0.0)))] * 4)
    assert (update.temperature > before) == rises


def test_advantages_stop_at_an_ending_and_bootstrap_only_past_a_time_limit():
    # Two lanes of three steps. The first is cut by time after its second step, and the second falls on its first.
    rewards, terminated, ended = torch.tensor([[1.0, 2, 3, 4, 5, 6], [0, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0]])
    rows = Rows(*[torch.zeros(6, 1)] * 3, rewards, terminated, ended)
    found = advantages_of(rows, torch.ones(6), torch.full((6,), 4.0), lanes=2, discount=0.5, decay=0.5)
    # Each surprise is reward + 2 - 1, or reward - 1 at the fall; a later one counts a quarter.
    assert found.tolist() == [2 + 4 / 4, 1, 4, 5 + 7 / 4, 6, 7]


def test_the_clip_stops_gains_but_never_hides_a_loss():
    gains = clipped_gain(0.25, torch.tensor([2.0, 0.5, 2.0, 0.5]), torch.tensor([1.0, 1, -1, -1]))
    assert gains.tolist() == [1.25, 0.5, -2, -0.75]


@pytest.mark.parametrize("kind", [Gaussian, Categorical])
def test_distributions_agree_with_pytorchs(kind):
    old, new = torch.randn(2, 5, 4)
    if kind is Gaussian:
        draws = torch.randn(5, 2)
        first, second = (
            distributions.Independent(distributions.Normal(each[:, :2], each[:, 2:].exp()), 1) for each in (old, new)
        )
    else:
        old, new, draws = old.log_softmax(1), new.log_softmax(1), torch.eye(4)[[0, 1, 2, 3, 0]]
        first, second = (distributions.OneHotCategorical(logits=each) for each in (old, new))
    torch.testing.assert_close(kind.log_chance(old, draws), first.log_prob(draws))
    torch.testing.assert_close(kind.entropy(old), first.entropy().mean())
    torch.testing.assert_close(kind.divergence(old, new), distributions.kl_divergence(first, second).mean())


def test_discrete_draws_follow_their_chances():
    chances, noise = np.array([0.1, 0.2, 0.7]), np.random.default_rng(0).standard_normal((20_000, 4))
    draws, _ = Categorical().draw(np.log(np.tile(chances, (20_000, 1))), noise)
    assert draws.mean(axis=0) == pytest.approx(chances, abs=0.01)


def stepped(objective, extra_divergence=lambda point: 0):
    """The mean of a Gaussian with deviations 1 and 1/2 starts at 0, so its divergence is (x² + 4y²) / 2."""
    point = nn.Parameter(torch.zeros(2, dtype=torch.float64))

    def divergence(every):
        return (point[0] ** 2 + 4 * point[1] ** 2) / 2 + extra_divergence(point)

    trust_region_step([point], lambda: objective(point), divergence, largest=0.01, damping=0)
    return point.tolist()


def test_the_trust_region_step_follows_the_natural_gradient_to_its_edge():
    # The gradient (1, 4) becomes (1, 1), and (t² + 4t²) / 2 = 0.01.
    edge = math.sqrt(0.004)
    assert stepped(lambda point: point[0] + 4 * point[1]) == pytest.approx([edge, edge])
    # With 200 t⁴ more, the divergence there is 0.0132, and 0.0077 at 0.8 of the way.
    assert stepped(lambda point: point[0] + 4 * point[1], lambda point: 200 * point[0] ** 4) == pytest.approx(
        [0.8 * edge] * 2
    )


def test_a_step_that_gains_nothing_is_taken_back():
    assert stepped(lambda point: point[0] - 1e4 * point[0] ** 2) == [0, 0]


@pytest.mark.parametrize("env", ["toys:Point", "toys:Corridor"])
def test_smooth_noise_is_standard_normal_with_each_lanes_own_memory(env):
    drift = Drift(Domain(recipe(env)).spaces, 8, np.random.default_rng(0))
    moment = Moment(*[np.zeros(8, bool)] * 4)
    smooth, white = (np.array([drift.draw(moment, each) for _ in range(6000)]) for each in (True, False))
    assert smooth.std() == pytest.approx(1, abs=0.05)
    memory = (smooth[1:] * smooth[:-1]).mean(axis=(0, 2)) / np.square(smooth).mean(axis=(0, 2))
    assert memory == pytest.approx(np.exp(-1 / drift._steps[:, 0]), abs=0.03)
    assert abs((white[1:] * white[:-1]).mean()) < 0.02


def test_noise_on_a_discrete_action_is_the_chance_of_a_random_one():
    spaces, noise = (
        plain_spaces().model_copy(update={"choices": (0, 1)}),
        np.random.default_rng(0).standard_normal((9000, 3)),
    )
    taken = varied(spaces, np.tile([1.0, -1.0], (9000, 1)), np.array([[0.3]]), noise).argmax(axis=1)
    assert taken.mean() == pytest.approx(0.15, abs=0.015)


def test_q_learning_finds_the_values_and_the_policy_of_value_iteration():
    layout = ["...G", ".#.X", "...."]
    domain, outcomes = (
        Domain(recipe("ferry/GridWorld-v0", layout=layout), 16),
        gymnasium.make("ferry/GridWorld-v0", layout=layout).unwrapped.P,
    )
    learner = QLearning(Lesson(domain.spaces, 60_000, LearnerSettings(discount=0.8), 0, CPU))
    experience, exact = Experience(domain, 0, CPU), np.zeros((12, 4))
    while learner.done < learner.total:
        learner.advance(experience)
    for _ in range(100):
        for cell, actions in outcomes.items():
            exact[cell] = [sum(p * (reward + 0.8 * exact[to].max()) for p, to, reward, _ in each) for each in actions]
    cells = list(outcomes)
    assert learner.values(torch.tensor(cells)[:, None].float()).numpy() == pytest.approx(
        exact[cells].max(axis=1), abs=0.03
    )
    assert exact[cells, [learner.policy(cell) for cell in cells]] == pytest.approx(exact[cells].max(axis=1))


def test_lstd_solves_a_chain_exactly():
    # In state 0, action 0 stays and pays 1, and action 1 goes to state 1. There, either ends it, and pays 3 or 5.
    states, reached, actions = torch.eye(2)[[0, 0, 1, 1]], torch.eye(2)[[0, 1, 1, 1]], torch.eye(2)[[0, 1, 0, 1]]
    ends = torch.tensor([0.0, 0, 1, 1])
    rows = Rows(states, actions, reached, torch.tensor([1.0, 0, 3, 5]), ends, ends)
    weights = policy_values(states.double(), reached.double(), rows, torch.tensor([0, 1, 1, 1]), discount=0.5)
    assert weights.flatten().tolist() == pytest.approx([2, 2.5, 3, 5], abs=1e-3)


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 4))
def test_a_forest_of_tensors_predicts_as_scikit_learn_does(seed, rows, columns):
    generator = np.random.default_rng(seed)
    states = generator.standard_normal((rows + 20, columns)).astype(np.float32)
    fit = Fit([ExtraTreesRegressor(3, random_state=seed).fit(states[:rows], generator.random(rows)) for _ in range(2)])
    forest, *others = fit.forests()
    forest.become([forest, *others])
    np.testing.assert_allclose(forest.values(torch.tensor(states)), fit.values(states), atol=1e-5)
