import json
import re
import shlex
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import TESTS, random_data, recipe

import ferry as package

QUICK = {
    "collect": {"source_transitions": 3000},
    "translate": {"effort": 0.01, "rounds": 3},
    "evaluate": {"episodes": 4, "videos": 0},
}
POLE = 'env = "InvertedPendulum-v5"\n'
SHORTER = {
    '"steps": 30_000': '"steps": 1_000',
    '"steps": 5_000': '"steps": 2_000',
    "steps = 30_000": "steps = 6_000",
    "steps = 20_000": "steps = 4_000",
    POLE: POLE + "episode_steps = 150\n",
}


@pytest.fixture
def follow(ferry, tmp_path, monkeypatch):
    """Write a guide's files and run its commands and programs, with less training. Return what they print."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        text, printed = (TESTS.parent / "docs/guides" / name).read_text(), []
        for old, new in SHORTER.items():
            text = text.replace(old, new)
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if file := re.match(r"# (\S+)\n", block):
                tables = [
                    f"[{table}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
                    for table, keys in QUICK.items()
                ]
                Path(file[1]).write_text(block + "".join(tables) * (language == "toml"))
            elif language == "sh":
                printed += [ferry(*shlex.split(line)[1:]) for line in block.splitlines()]
            elif language == "python":
                exec(block.replace("ferry.run(task)", f"ferry.run(task | {QUICK})"), {})
        return "".join(printed)

    return run


def results(name):
    return json.loads(Path(f"runs/{name}/seed-0/report.json").read_text())["results"]


@pytest.mark.slow
def test_your_own_simulator(follow):
    shutil.copytree(TESTS / "files/arm_description", "arm_description")
    assert "masses: forearm 0.5 to 1.5" in follow("own-simulator.md")
    assert results("arm")["translated"]["return"]["mean"] > results("arm")["direct"]["return"]["mean"] + 3
    assert results("heavy-pendulum")["translated"]["episodes"] == 4


@pytest.mark.slow
def test_an_sb3_policy_to_onnx(follow):
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("InvertedPendulum-v5")]))
    env.obs_rms.var[:] = 0.01
    model = sb3.PPO("MlpPolicy", env, policy_kwargs={"net_arch": []})
    model.policy.action_net.weight.data = torch.tensor([[0.03, 0.5, 0.05, 0.08]])
    model.save("ppo")
    env.save("vecnormalize.pkl")
    assert "Policy: ppo.zip has return 150.0" in follow("sb3-to-onnx.md")
    assert results("pole")["translated"]["return"]["mean"] == results("pole")["source"]["return"]["mean"] == 150
    assert results("pole")["direct"]["return"]["mean"] < 50
    assert Path("ppo.onnx").exists()


def test_datasets_in_and_out(follow):
    pole = recipe("InvertedPendulum-v5")
    for name, seeds in (("expert", range(40)), ("random", range(40, 80))):
        package.save_dataset(random_data(pole, seeds), f"{name}.hdf5")
    data, guide = random_data(pole, range(80, 110)), (TESTS.parent / "docs/guides/datasets.md").read_text()
    table = np.column_stack([40 * data.ages, data.observations * ([1000, 180 / np.pi] * 2), data.actions])
    rows = [";".join(map(str, row)).replace(".", ",") for row in table]
    Path("monday.csv").write_text("\n".join([*guide.partition("```text\n")[2].splitlines()[:2], *rows]))
    assert f"Log: monday.csv has {len(data) - 30} transitions in 30 episodes" in follow("datasets.md")
    converted = package.load_dataset("monday.h5")
    np.testing.assert_allclose(converted.next_observations, data.next_observations[~data.ended], rtol=1e-5)


MY_ROBOT = """
import gymnasium


class Robot:
    "A cart with a weaker motor, on a clock that runs on between episodes."

    def __enter__(self):
        self.env, self.clock = gymnasium.make("InvertedPendulum-v5").unwrapped, 1.8e9
        self.env.model.actuator_gear[:] *= 0.5
        self.env.reset(seed=0)
        return self

    def go_to_start(self):
        self.reading, self.clock = self.env.reset()[0], self.clock + 5

    def wait_for_reading(self):
        self.clock += self.env.dt
        return self.clock, self.reading

    def send(self, action):
        assert abs(action[0]) <= 2.5
        self.reading = self.env.step(action)[0]

    def stop(self):
        self.send([0.0])

    def __exit__(self, *error):
        self.stop()
"""


@pytest.mark.slow
def test_from_simulation_to_your_robot(follow, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_robot.py").write_text(MY_ROBOT)
    printed = follow("real-robot.md")
    header = (TESTS.parent / "docs/guides/real-robot.md").read_text().partition("```text\n")[2].splitlines()[0]
    assert Path("logs/2.csv").read_text().splitlines()[0] == header
    for text in ("the motors answer 0 step(s)", "slide  enough", "steps are from 2.csv", "nothing was measured"):
        assert text in printed
    assert (results("cart")["translated"], Path("cart.onnx").exists()) == (None, True)
