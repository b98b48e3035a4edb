import json

import numpy as np
import pytest
import torch
from support import CPU, plain_spaces, python

import ferry
from ferry.models.critic import Critic
from ferry.models.links import ActionTranslator, Actor, Chain
from ferry.models.networks import linear_layer
from ferry.models.policy import Policy
from ferry.models.policy_file import read_critic, write_policy


@pytest.fixture
def policy():
    actor, translator = Actor(3, 2, 8), ActionTranslator(3, 2, 2, 8)
    actor.standardise.observe(torch.rand(10, 3))
    translator.linear = linear_layer(3 * torch.randn(2, 2), torch.randn(2))
    return Policy(Chain([actor, translator]), plain_spaces(3, (0.0, -5.0), (2.0, 5.0)), {"discount": 0.9})


def test_a_reloaded_policy_acts_the_same_within_its_own_bounds(tmp_path, policy):
    write_policy(tmp_path / "policy", policy)
    loaded = ferry.load_policy(tmp_path / "policy")
    loaded.reset()
    for observation in np.random.default_rng(0).normal(size=(20, 3)):
        action = loaded(observation)
        assert action.tobytes() == policy(observation).tobytes()
        assert 0 <= action[0] <= 2
        assert -5 <= action[1] <= 5
    assert read_critic(tmp_path / "policy", CPU) is None


def test_the_critic_travels_with_the_policy(tmp_path, policy):
    critic, given = Critic(3, 2, 8, value_scale=20), (torch.rand(4, 3), torch.rand(4, 2))
    write_policy(tmp_path / "policy", policy, critic)
    torch.testing.assert_close(read_critic(tmp_path / "policy", CPU)(*given), critic(*given))


def test_acting_needs_no_simulator(tmp_path, policy):
    write_policy(tmp_path / "policy", policy)
    code = f"""
import sys
sys.modules["mujoco"] = sys.modules["gymnasium"] = None
import ferry
print(ferry.load_policy({str(tmp_path / "policy")!r})([1, 2, 3]).tolist())
"""
    assert json.loads(python(code)) == policy([1, 2, 3]).tolist()


@pytest.mark.parametrize(("observation", "message"), [([1, 2], "2 numbers. Expected 3"), ([1, np.nan, 3], "reading1")])
def test_a_bad_observation_is_named(policy, observation, message):
    with pytest.raises(ferry.FerryError, match=message):
        policy(observation)


def test_altered_weights_and_wrong_folders_are_refused(tmp_path, policy):
    write_policy(tmp_path / "policy", policy)
    weights = tmp_path / "policy/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    with pytest.raises(ferry.FerryError, match="altered"):
        ferry.load_policy(tmp_path / "policy")
    with pytest.raises(ferry.FerryError, match="not a ferry policy folder"):
        ferry.load_policy(tmp_path)
