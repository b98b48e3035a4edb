import json
import os
import shutil
import signal
from pathlib import Path

import bench_robot
import numpy as np
import onnxruntime
import pytest
from bench_robot import CALLS, FAULT, calls
from support import write_task

import ferry as package
from ferry.cli import main

LIMITS = """[target.limits]
actions = [-1.5, 1.5]
action_change = 1.0
readings = { x = [-1.6, 1.6] }
stop_action = [0.125, 0]
"""
STOP = [0.125, 0]


def hardware_task(folder, *changes, **env_kwargs):
    arguments = ", ".join(f"{key} = {value!r}" for key, value in ({"turn": 50} | env_kwargs).items())
    return write_task(
        folder,
        (
            'env = "toys:Point"\nhardware = false',
            f'env = "bench_robot:Bench"\nhardware = true\nenv_kwargs = {{ {arguments} }}',
        ),
        ("[target.shift]\naction_rotation = 120\n", LIMITS),
        ("episodes = 10", "episodes = 4"),
        *changes,
    )


@pytest.fixture(scope="module")
def moved_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved")
    CALLS.clear()
    assert main(["run", str(hardware_task(folder)), "--out", str(folder / "run"), "--allow-motion"]) == 0
    return folder, list(CALLS)


@pytest.fixture
def moved(moved_once, tmp_path, monkeypatch):
    shutil.copytree(moved_once[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    CALLS.clear()
    FAULT.clear()
    return tmp_path


def report():
    return json.loads(Path("run/report.json").read_text())


def episodes_of(recorded):
    starts = [index for index, call in enumerate(recorded) if call[0] == "reset"]
    pieces = (recorded[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True))
    return [np.array([call[1] for call in piece if call[0] == "step"], float) for piece in pieces]


def assert_within_limits(recorded):
    for *actions, stop in episodes_of(recorded):
        assert stop.tolist() == STOP
        assert np.abs(actions).max() <= 1.5
        assert np.abs(np.diff([STOP, *actions], axis=0)).max() <= 1


def test_a_whole_run_uses_one_instance_keeps_the_limits_and_counts_every_call(moved_once, moved):
    recorded, found = moved_once[1], report()
    assert [call[0] for call in recorded if call[0] in ("build", "close")] == ["build", "close"]
    assert recorded[-1] == ("close",)
    assert_within_limits(recorded)
    learning = episodes_of(recorded)[:-4]
    assert sum(len(episode) + 1 for episode in learning) == found["target_steps"] <= 1000
    assert found["learning"]["episodes"] == len(learning)
    stored = [package.load_dataset(f"run/data/{name}.h5").actions for name in ("target", "rounds")]
    np.testing.assert_array_equal(np.vstack(stored), np.vstack([episode[:-1] for episode in learning]))
    assert (found["results"]["direct"], found["verdict"]) == (None, "transferred")
    assert "only with --policies direct" in Path("run/report.html").read_text()
    assert 0 < found["conduct"]["translated"]["action_rate"] < 1.5 * found["conduct"]["source"]["action_rate"]
    tried = {trial["candidate"] for trial in found["trials"]}
    assert {package.load_policy(path).notes["round"] for path in Path("run/rounds").iterdir()} == tried


def test_exploration_starts_small_and_smooth(moved):
    data, direct = package.load_dataset("run/data/target.h5"), package.load_policy("run/rounds/direct")
    surprises = []
    for episode in data.episodes():
        direct.reset()
        for observation, action in zip(episode.observations, episode.actions, strict=True):
            surprises.append((action - direct(observation)) / 2)
            direct.remember(action)
    assert 0.02 < np.std(surprises) < 0.08
    assert np.corrcoef(np.ravel(surprises[1:]), np.ravel(surprises[:-1]))[0, 1] > 0.3


@pytest.mark.parametrize("command", ["run", "collect-data", "check", "train-source"])
def test_nothing_moves_without_the_flag(ferry, moved, command):
    task = hardware_task(moved, turn=51)
    printed = ferry(command, task, "--out", "run", fails=command in ("run", "collect-data"))
    assert [call[0] for call in CALLS] == ["build", "close"] * (command != "train-source")
    if command == "run":
        assert "collect-data moves bench_robot:Bench for up to 100 steps: 0:00:50 of robot time" in printed
        assert "The stop action is [0.125, 0]" in printed
        assert "--allow-motion" in printed


def test_finished_stages_need_no_flag(ferry, moved):
    assert ferry("run", "point.toml", "--out", "run").count("up to date") == 4
    assert not calls("step")


def test_other_policies_run_only_by_name(ferry, moved):
    ferry("evaluate", "point.toml", "--out", "run", "--allow-motion", "--policies", "direct", "random")
    results = report()["results"]
    assert (results["translated"], results["direct"]["episodes"], len(calls("reset"))) == (None, 4, 8)
    assert results["random"]["return"]["mean"] < results["direct"]["return"]["mean"]
    assert_within_limits(CALLS)


def test_a_failed_policy_is_not_run(ferry, moved):
    task = hardware_task(moved, ("rounds = 3", "method = 'direct'"), turn=180)
    assert "a failed policy runs on hardware only" in ferry("run", task, "--out", "other", "--allow-motion")
    steps = json.loads(Path("other/report.json").read_text())["target_steps"]
    ferry("evaluate", task, "--out", "other", "--episodes", 3)
    assert len(calls("step")) + len(calls("reset")) == steps


@pytest.mark.parametrize(
    "fault",
    [
        RuntimeError("The bus is down."),
        KeyboardInterrupt(),
        lambda observation: observation * np.nan,
        lambda observation: os.kill(os.getpid(), signal.SIGTERM),
    ],
)
def test_a_fault_stops_the_motors_closes_and_keeps_the_steps(ferry, moved, fault):
    FAULT[30] = fault
    assert main(["collect-data", "point.toml", "--out", "run", "--target-transitions", "90", "--allow-motion"])
    assert (len(calls("step")), calls("step")[-1][0].tolist(), CALLS[-1]) == (31, STOP, ("close",))
    resets = len(calls("reset"))
    assert report()["verdict"] == "transferred"
    assert "add run/data/unfinished-1.h5 to target.logs" in ferry(
        "collect-data", "point.toml", "--out", "run", "--allow-motion"
    )
    kept = package.load_dataset("run/data/unfinished-1.h5")
    assert (len(kept), np.isfinite(kept.next_observations).all()) == (30 - resets, True)


@pytest.mark.parametrize("step", [1, 20, 22, 333, 790])
def test_after_a_fault_the_same_command_goes_on_within_the_budget(ferry, moved, step):
    FAULT[step] = RuntimeError("The bus is down.")
    command = "translate", hardware_task(moved, ("effort = 0.05", "effort = 0.01")), "--out", "run", "--allow-motion"
    assert "The bus is down" in ferry(*command, fails=True)
    assert "going on from where" in ferry(*command)
    collected = json.loads(Path("run/stages/collect-data.json").read_text())["results"]["target_steps"]
    assert collected + len(calls("step")) + len(calls("reset")) <= report()["target_steps"] <= 1000
    stops = sum(action.tolist() == STOP for action, _ in calls("step"))
    assert len(package.load_dataset("run/data/rounds.h5")) == len(calls("step")) - stops - 1


@pytest.mark.parametrize("reward", ["none", "zero"])
def test_a_target_without_reward_gives_null_results(ferry, moved, reward):
    task = hardware_task(moved, ("rounds = 3", "method = 'direct'"), turn=0, reward=reward)
    assert "the target pays no reward" in ferry("run", task, "--out", "other", "--allow-motion")
    found = json.loads(Path("other/report.json").read_text())
    assert (found["results"]["translated"], found["conduct"]["translated"]["action_size"] > 0) == (None, True)


@pytest.mark.parametrize("method", ["dcc", "toys:reverse_the_turn"])
def test_rivals_keep_the_limits_too(ferry, moved, method):
    task = hardware_task(moved, ("effort = 0.05", "effort = 0.01"))
    ferry("run", task, "--out", "other", "--allow-motion", "--method", method, "--policies", "translated")
    assert_within_limits(CALLS)
    assert len(calls("build")) == 1
    learning = episodes_of(CALLS)[:-4]
    assert (
        sum(len(episode) + 1 for episode in learning)
        == json.loads(Path("other/report.json").read_text())["target_steps"]
        <= 1000
    )


def test_a_rival_that_trains_in_mid_episode_refuses_hardware_and_keeps_a_simulations_limits(ferry, moved):
    arguments = "--out", "other", "--method", "scratch", "--allow-motion"
    assert "works in mid-episode" in ferry("run", "point.toml", *arguments, fails=True)
    task = hardware_task(moved, ("hardware = true", "hardware = false"))
    for stage in ("train-source", "collect-data", "translate"):
        ferry(stage, task, *arguments)
    assert_within_limits(CALLS)
    assert len(calls("step")) + len(calls("reset")) == json.loads(Path("other/report.json").read_text())["target_steps"]


@pytest.mark.parametrize("fault", [[np.nan, 0], [0, np.inf], [1.7, 0]])
def test_saved_and_exported_policies_keep_the_limits_and_stay_stopped(ferry, moved, fault):
    ferry("export", "run", "--out", "policy.onnx")
    policy, session = package.load_policy("run/translated"), onnxruntime.InferenceSession("policy.onnx")
    state = json.loads(session.get_modelmeta().custom_metadata_map["state"])["history"]["reset"]
    readings = np.float32([[1.5, 1.5], [1.5, 1.5], [-1.5, -1.5], [1.5, -1.5], fault, [0.5, 0.5]])
    history, sent, stops = np.float32([state]), [], []
    for reading in readings:
        action, history, stopped = session.run(None, {"observation": reading[None], "history": history})
        np.testing.assert_allclose(action[0], policy(reading), atol=1e-4)
        sent.append(action[0].astype(float))
        stops.append((bool(stopped[0]), bool(policy.stopped)))
    assert stops == [(False, False)] * 4 + [(True, True)] * 2
    assert (np.array(sent[4:]).tolist(), np.abs(sent).max() <= 1.5) == ([STOP] * 2, True)
    assert 0.99 < np.abs(np.diff([STOP, *sent[:4]], axis=0)).max() <= 1
    policy.reset()
    assert policy(readings[0]).tolist() != STOP
    assert not bench_robot.calls("step")
