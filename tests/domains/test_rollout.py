import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_actions, random_data, recipe

from ferry import FerryError
from ferry.domains.domain import Domain
from ferry.domains.horizon import find_episode_steps
from ferry.domains.rollout import record, rollout, score


def home_in(moment):
    return -5 * moment.observations


@given(st.integers(1, 4), st.integers(1, 90))
def test_no_row_joins_two_episodes(copies, limit):
    data = random_data(recipe("toys:Point", length=7), range(100), limit, copies)
    assert len(data) == sum(map(len, data.episodes())) == limit
    np.testing.assert_allclose(data.next_observations, data.observations + 0.1 * data.actions, atol=1e-6)
    for episode in data.episodes():
        assert len(episode) <= 7
        np.testing.assert_array_equal(episode.observations[1:], episode.next_observations[:-1])


def test_scores_belong_to_their_seeds_whatever_the_number_of_copies():
    one, three = (score(Domain(recipe("toys:Point"), copies), home_in, range(7)).returns for copies in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert len(set(one)) == 7


@pytest.mark.parametrize(
    "env", ["Hopper-v5", "ferry/SawyerPush-v0", "ferry/SawyerReach-v0", "toys:OldPoint", "toys:Careless"]
)
def test_a_used_environment_agrees_with_a_fresh_one(env):
    used = Domain(recipe(env, {"action_delay": 2}))
    size = used.spaces.action_size
    record(rollout(used, random_actions(size, seed=5), [1, 2]))
    again = record(rollout(used, random_actions(size), [3]))
    np.testing.assert_equal(again.columns(), random_data(recipe(env, {"action_delay": 2}), [3]).columns())


@pytest.mark.parametrize("key", ["is_success", "success", "first_success", "episode_success"])
def test_success_counts_once_an_episode_even_if_it_does_not_last(key):
    def visit_and_leave(moment):
        steps.append(None)
        return home_in(moment) if len(steps) < 10 else np.ones_like(moment.observations)

    steps = []
    assert score(Domain(recipe("toys:Point", success_key=key), 4), visit_and_leave, range(4)).success_rate == 1


def test_success_is_none_without_a_key_and_zero_with_one():
    def flee(moment):
        return np.sign(moment.observations)

    assert score(Domain(recipe("toys:Point", success_key=None)), home_in, range(2)).success_rate is None
    assert score(Domain(recipe("toys:Point")), flee, range(2)).success_rate == 0


def test_an_old_style_environment_gives_the_same_rows():
    old, new = (random_data(recipe(env), range(3)) for env in ("toys:OldPoint", "toys:Point"))
    np.testing.assert_equal(old.columns(), new.columns())


def test_dictionaries_are_flattened_in_sorted_order_with_names():
    nested, flat = (random_data(recipe(env)) for env in ("toys:dictionary_point", "toys:Point"))
    assert nested.spaces.observation_names == ("inner.x[0]", "y[0]")
    np.testing.assert_array_equal(nested.observations, flat.observations)


@pytest.mark.parametrize(
    ("built", "steps"),
    [
        (recipe("Pendulum-v1"), 200),
        (recipe("Pendulum-v1", episode_steps=300), 300),
        (recipe("toys:Point", length=1500), 1500),
        (recipe("toys:Point", length=-1), 1000),
        (recipe("toys:Careless"), 1000),
        (recipe("toys:OldPoint", flags_time_limit=False), 20),
    ],
)
def test_the_time_limit_is_found(built, steps):
    assert find_episode_steps(built) == steps


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raises", "on fire"), ("nan", "not finite"), ("shape", "5 numbers. Expected 2"), ("reward", "reward is inf")],
)
def test_a_broken_environment_is_named_with_the_step(fault, cause):
    with pytest.raises(FerryError, match=f"toys:Broken.*step 3.*{cause}"):
        random_data(recipe("toys:Broken", fault=fault))


def test_an_unstable_physics_step_never_becomes_a_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FerryError, match="unstable"):
        random_data(recipe("toys:Sled", force=1e15))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("HalfCheeta-v5", "closest Gymnasium ids are: HalfCheetah-v5"),
        ("toys:two_dials", "a Box of floats, or one Discrete"),
        ("no_such_module:make", "Cannot import 'no_such_module'"),
        ("toys:nothing", "no attribute 'nothing'"),
        ("builtins:dict", "returned dict, not an environment"),
    ],
)
def test_what_cannot_be_used_is_refused(env, message):
    with pytest.raises(FerryError, match=message):
        Domain(recipe(env))
