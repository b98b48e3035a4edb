import json
import tomllib
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
import toys
from support import QUICK_TASK, TESTS, random_data, recipe, write_task
from torch import nn

import ferry as package


def with_policy(name):
    return "steps = 4000", f"policy = '{name}'"


def success(folder):
    return json.loads((folder / "report.json").read_text())["results"]["translated"]["success"]["mean"]


def homing(gain=3.0):
    """A bare actor that is tanh(-gain * position)."""
    first, last = nn.Linear(2, 4), nn.Linear(4, 2)
    first.load_state_dict({"weight": torch.cat([torch.eye(2), -torch.eye(2)]), "bias": torch.zeros(4)})
    last.load_state_dict({"weight": -gain * first.weight.T, "bias": torch.zeros(2)})
    return nn.Sequential(first, nn.ReLU(), last)


@pytest.mark.parametrize("kind", ["weights", "onnx", "function"])
@pytest.mark.slow
def test_a_policy_without_a_critic_or_a_gradient_is_carried(ferry, finished, kind):
    torch.save(homing().state_dict(), "actor.pth")
    (finished / "lab.py").write_text("import numpy\ndef make():\n    return lambda xy: 2 * numpy.sign(-xy.round(1))\n")
    if kind == "onnx":
        ferry("export", "run/source", "--out", "actor.onnx")
    name = {"weights": "actor.pth", "onnx": "actor.onnx", "function": "lab:make"}[kind]
    printed = ferry(
        "run",
        write_task(finished, with_policy(name), ("effort = 0.05", "effort = 0.015"), name="given.toml"),
        "--out",
        "given",
        "--videos",
        0,
    )
    assert ("copied into one network" in printed) == (kind != "weights")
    assert success(finished / "given") >= 0.9


def test_an_import_that_is_near_random_stops_with_the_likely_causes(ferry, tmp_path):
    torch.save(homing(0.01).state_dict(), tmp_path / "actor.pth")
    error = ferry("run", write_task(tmp_path, with_policy("actor.pth")), "--out", tmp_path / "run", fails=True)
    assert "near random" in error
    assert "normalizer" in error
    assert not (tmp_path / "run/source").exists()


def test_a_function_whose_weights_changed_is_imported_again(ferry, tmp_path):
    (tmp_path / "gained.py").write_text(f"""
import numpy
def make():
    gain = numpy.loadtxt({str(tmp_path / "gain")!r})
    return lambda xy: -gain * xy
""")
    task = write_task(tmp_path, with_policy("gained:make"), ("effort = 0.05", "effort = 0.002"))
    for gain, is_skipped in ((3, False), (3, True), (4, False)):
        (tmp_path / "gain").write_text(str(gain))
        assert ("skipped" in ferry("train-source", task, "--out", tmp_path / "run")) == is_skipped


@pytest.mark.slow
def test_python_takes_environments_and_a_discrete_policy_as_objects(tmp_path):
    task = tomllib.loads(QUICK_TASK) | {"target": {"env": gymnasium.make("CartPole-v1", 50), "steps": 1000}}
    task["source"] = {
        "env": lambda: gymnasium.make("CartPole-v1", 50),
        "policy": lambda pole: int(pole[2] + pole[3] > 0),
    }
    task["translate"]["effort"] = 0.01
    report = package.run(task, out=tmp_path, videos=0)
    assert report["results"]["source"]["return"]["mean"] == report["results"]["translated"]["return"]["mean"] == 50
    assert package.load_policy(tmp_path / "source")([0, 0, 0.1, 1]) == 1
    with pytest.raises(package.FerryError, match="hardware = false"):
        package.check(task | {"target": toys.Point()})
    with pytest.raises(package.FerryError, match="Did you mean 'episodes'"):
        package.evaluate(task, episode=3)


@pytest.mark.usefixtures("hasty")
def test_logs_join_the_targets_data_without_rewards_or_cost(ferry, finished):
    log = random_data(recipe("toys:Point", {"action_rotation": 120}), range(5))
    terminals = np.arange(100) == 19
    np.savez(
        "log.npz",
        obs=log.observations,
        actions=log.actions,
        rewards=log.rewards,
        terminals=terminals,
        timeouts=log.ended,
    )
    task = write_task(finished, ("steps = 1000", "steps = 1000\nlogs = 'log.npz'"))
    assert "collect-data: up to date" in ferry("collect-data", task, "--out", "run")
    assert "95 steps are from log.npz" in ferry("translate", task, "--out", "run")
    report = json.loads((finished / "run/report.json").read_text())
    assert (report["logged_steps"], 950 < report["target_steps"] <= 1000) == (95, True)
    np.savez("log.npz", obs=log.observations[:50], actions=log.actions[:50])
    assert "changed since it ran: logs" in ferry("evaluate", task, "--out", "run", fails=True)


@pytest.mark.parametrize(
    "source",
    [
        "Hopper-v5",
        "toys:Point",
        TESTS / "files/arm_description/urdf/arm.urdf",
        TESTS.parent / "ferry/domains/assets/panda_reach.xml",
    ],
)
def test_init_writes_a_task_that_checks_and_overwrites_nothing(ferry, tmp_path, source):
    name = tmp_path / f"2 {tmp_path.name}.toml"
    ferry("init", source, "--out", name)
    assert "Nothing is wrong" in ferry("check", name)
    assert "would be overwritten" in ferry("init", source, "--out", name, fails=True)


def test_check_lists_every_problem_and_difference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = random_data(recipe("Hopper-v5"), range(3))
    package.save_dataset(
        replace(log, observations=100 * log.observations, next_observations=100 * log.next_observations), "a.h5"
    )
    shift = {"armature": {"leg_joint": 2}, "reading_drop": "rootz.*"}
    target = {"env": "Hopper-v5", "env_kwargs": {"frame_skip": 8}, "shift": shift, "logs": ["a.h5", "absent.csv"]}
    found = package.check({"source": {"env": "Hopper-v5", "policy": "absent.zip"}, "target": target})
    assert [("absent.csv" in each, "absent.zip" in each) for each in found.problems] == [(True, False), (False, True)]
    for text in (
        "armatures: leg_joint 1 to 2",
        "source's readings rootz.position, rootz.velocity",
        "0.016 s in the target",
    ):
        assert any(text in each for each in found.differences)
    assert any("Check their units" in each for each in found.warnings)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
