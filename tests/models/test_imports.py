import json
import os
import pickle
import zipfile
from collections import OrderedDict

import gymnasium
import numpy as np
import onnx
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import plain_spaces
from torch import nn

import ferry
from ferry.models.imports.layers import read_bare_actor
from ferry.models.imports.onnx_file import OnnxPolicy

OFF_POLICY = {"learning_starts": 40, "buffer_size": 500, "batch_size": 16, "train_freq": 16}
ON_POLICY = {"n_steps": 64}
HER = OFF_POLICY | {"replay_buffer_class": sb3.HerReplayBuffer}


def lopsided():
    """Bounds that are neither ±1 nor centred."""
    return gymnasium.wrappers.RescaleAction(gymnasium.make("Reacher-v5"), np.float32([-0.5, 0]), np.float32([3, 0.4]))


def unsorted():
    space = Dict(OrderedDict(speed=Box(-8, 8, (1,)), angle=Box(-1, 1, (2,))))
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("Pendulum-v1"), lambda x: {"speed": x[2:], "angle": x[:2]}, space
    )


def cart():
    return gymnasium.make("CartPole-v1")


ARCHIVES = {
    "td3": (sb3.TD3, lopsided, OFF_POLICY),
    "ddpg": (sb3.DDPG, lopsided, OFF_POLICY | {"policy_kwargs": {"net_arch": [16] * 6, "activation_fn": nn.ELU}}),
    "sac": (sb3.SAC, lopsided, OFF_POLICY | {"learning_rate": lambda left: 1e-3 * left}),
    "sac with gSDE": (sb3.SAC, lopsided, OFF_POLICY | {"use_sde": True, "policy_kwargs": {"clip_mean": 0.3}}),
    "ppo": (sb3.PPO, lopsided, ON_POLICY),
    "ppo, squashed": (sb3.PPO, lopsided, ON_POLICY | {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
    "ppo, discrete": (sb3.PPO, cart, ON_POLICY),
    "a2c, on a dictionary": (sb3.A2C, unsorted, {"policy_kwargs": {"net_arch": {"pi": [8], "vf": [4]}}}),
    "dqn": (sb3.DQN, cart, OFF_POLICY),
    "dqn with HER": (sb3.DQN, lambda: BitFlippingEnv(4), HER),
    "sac with HER": (sb3.SAC, lambda: BitFlippingEnv(4, continuous=True), HER),
}


def trained(name, normalised=False):
    learner, make, options = ARCHIVES[name]
    env = DummyVecEnv([make])
    is_dict = isinstance(env.observation_space, Dict)
    keys = ["speed"] if make is unsorted else None
    env = VecNormalize(env, clip_obs=1.5, norm_obs_keys=keys) if normalised and "HER" not in name else env
    model = learner("MultiInputPolicy" if is_dict else "MlpPolicy", env, seed=0, **options).learn(64)
    # A new network's output hardly moves, which would hide a mistake.
    for parameter in model.policy.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter) / parameter.shape[-1] ** 0.5
    return model, env, make()


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("name", ARCHIVES)
def test_an_import_acts_as_sb3_does(tmp_path, name, normalised):
    model, trained_in, env = trained(name, normalised)
    model.save(tmp_path / "model.zip")
    normalizer = tmp_path / "statistics.pkl" if isinstance(trained_in, VecNormalize) else None
    if normalizer:
        trained_in.save(normalizer)
    if normalizer and isinstance(model, sb3.PPO | sb3.A2C):
        with pytest.raises(ferry.FerryError, match=r"source\.normalizer"):
            ferry.load_policy(tmp_path / "model.zip")
    policy = ferry.load_policy(tmp_path / "model.zip", normalizer=normalizer)
    env.action_space.seed(0)
    for seed in range(40):
        env.reset(seed=seed)
        observation = env.step(env.action_space.sample())[0]
        wanted, _ = model.predict(
            trained_in.normalize_obs(observation) if normalizer else observation, deterministic=True
        )
        assert env.action_space.contains(policy(observation))
        np.testing.assert_allclose(policy(observation), wanted, atol=1e-5, rtol=0)


ARS = {"zero_policy": False}
SDE = {"buffer_size": 10, "use_sde": True}


@pytest.mark.parametrize(
    ("learner", "kind", "make", "options"),
    [
        (sb3_contrib.ARS, "MlpPolicy", lopsided, ARS),
        (sb3_contrib.ARS, "MlpPolicy", lopsided, ARS | {"policy_kwargs": {"net_arch": []}}),
        (sb3_contrib.ARS, "MlpPolicy", cart, ARS),
        (sb3_contrib.ARS, "LinearPolicy", lopsided, ARS),
        (sb3_contrib.TQC, "MlpPolicy", lopsided, SDE),
        (sb3_contrib.TRPO, "MlpPolicy", lopsided, {"gamma": np.float32(0.5)}),
        (sb3.SAC, "MlpPolicy", lopsided, SDE | {"policy_kwargs": {"clip_mean": -1.0}}),
    ],
)
def test_rarer_learners_and_settings_act_as_sb3_does(tmp_path, learner, kind, make, options):
    model = learner(kind, make(), seed=0, **options)
    model.save(tmp_path / "model.zip")
    policy = ferry.load_policy(tmp_path / "model.zip")
    assert policy.notes["discount"] == options.get("gamma", 0.99)
    for observation in np.random.default_rng(0).normal(size=(20, *model.observation_space.shape)):
        np.testing.assert_allclose(policy(observation), model.predict(observation, deterministic=True)[0], atol=1e-5)


def test_ars_under_vecnormalize_asks_for_its_statistics(tmp_path):
    model = sb3_contrib.ARS("LinearPolicy", VecNormalize(DummyVecEnv([cart])), n_delta=1).learn(1)
    model.save(tmp_path / "model.zip")
    with pytest.raises(ferry.FerryError, match=r"source\.normalizer"):
        ferry.load_policy(tmp_path / "model.zip")


def test_choices_that_sb3_counted_from_zero_are_not_moved(tmp_path):
    env = gymnasium.Wrapper(cart())
    env.action_space = Discrete(2, start=-1)
    sb3.PPO("MlpPolicy", env).save(tmp_path / "model.zip")
    with pytest.raises(ferry.FerryError, match="start at -1"):
        ferry.load_policy(tmp_path / "model.zip")


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("float16", [1, 2]), ("int64", [2]), ("float32", ["n"]), ("float32", ["batch", "time", "n"]), ("float32", None)],
)
def test_an_onnx_input_gets_the_type_and_shape_that_it_declares(tmp_path, dtype, shape):
    helper = onnx.helper
    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)] for name in "xy"
    ]
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "policy", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), tmp_path / "a.onnx")
    assert OnnxPolicy(tmp_path / "a.onnx", plain_spaces())(np.array([1.0, -2.0])).ravel().tolist() == [-1, 2]


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def rewritten(archive, name, change):
    with zipfile.ZipFile(archive) as old:
        members = {each: old.read(each) for each in old.namelist()}
    with zipfile.ZipFile(archive, "w") as new:
        for each, content in (members | {name: change(members[name])}).items():
            new.writestr(each, content)


def test_no_code_runs_from_an_archive_its_statistics_or_bare_weights(tmp_path):
    archive, mark = tmp_path / "model.zip", tmp_path / "mark"
    trained("ppo")[0].save(archive)
    (tmp_path / "statistics.pkl").write_bytes(pickle.dumps(MakesAFolder(mark)))
    torch.save(MakesAFolder(mark), tmp_path / "actor.pt")
    with pytest.raises(ferry.FerryError, match="allow-list"):
        ferry.load_policy(archive, normalizer=tmp_path / "statistics.pkl")
    with pytest.raises(ferry.FerryError, match="more than tensors"):
        read_bare_actor(tmp_path / "actor.pt", plain_spaces())
    rewritten(archive, "policy.pth", lambda _: (tmp_path / "actor.pt").read_bytes())
    with pytest.raises(ferry.FerryError, match="more than tensors"):
        ferry.load_policy(archive)
    assert not mark.exists()


def test_pickled_settings_from_another_python_change_nothing(tmp_path):
    def spoil(text):
        settings = json.loads(text)
        for key in ("policy_class", "policy_kwargs", "lr_schedule", "ep_info_buffer"):
            settings[key][":serialized:"] = "AAAA"
        return json.dumps(settings)

    model, _, env = trained("ddpg")
    model.save(tmp_path / "model.zip")
    rewritten(tmp_path / "model.zip", "data", spoil)
    observation, _ = env.reset(seed=0)
    np.testing.assert_allclose(
        ferry.load_policy(tmp_path / "model.zip")(observation), model.predict(observation)[0], atol=1e-5
    )


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("Pendulum-v1", {"features_extractor_class": Doubling}, "features extractor of its own.*ONNX"),
        ("Pendulum-v1", {"activation_fn": lambda: nn.LeakyReLU(0.3)}, "activation.*ONNX"),
        ("FrozenLake-v1", {}, "observes a Discrete"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_the_remedy(tmp_path, env, options, message):
    sb3.PPO("MlpPolicy", env, policy_kwargs=options).save(tmp_path / "model.zip")
    with pytest.raises(ferry.FerryError, match=message):
        ferry.load_policy(tmp_path / "model.zip")


def test_a_bare_actor_acts_as_its_own_module_does(tmp_path):
    layers = OrderedDict(
        l1=nn.Linear(2, 9), a=nn.ReLU(), l2=nn.Linear(9, 7, bias=False), b=nn.ReLU(), l3=nn.Linear(7, 2), c=nn.Tanh()
    )
    module, states = nn.Sequential(layers), torch.randn(9, 2)
    torch.save(module.state_dict(), tmp_path / "TD3_actor")
    torch.testing.assert_close(
        read_bare_actor(tmp_path / "TD3_actor", plain_spaces())(states, states)[0], module(states)
    )
    with pytest.raises(ferry.FerryError, match="maps 2 numbers to 2, and the environment has 3"):
        read_bare_actor(tmp_path / "TD3_actor", plain_spaces(3))
