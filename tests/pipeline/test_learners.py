"""Learners as users reach them: through the task file and the command line."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, random_data, recipe
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ferry import export, load_policy, run
from ferry.data.store import write_dataset
from ferry.models.imports.onnx_file import OnnxPolicy

CORRIDOR = {"env": "toys:Corridor"}
QUICK = {"collect": {"source_transitions": 2000}, "translate": {"rounds": 3, "effort": 0.05}}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def task(env, *lines):
    Path("task.toml").write_text(
        "\n".join(["[source]", f'env = "{env}"', *lines, f'[target]\nenv = "{env}"\nhardware = false'])
    )
    return "task.toml"


def progress():
    return list(csv.DictReader(Path("runs/task/seed-0/source-training.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("env", "lines", "message"),
    [
        (
            "CartPole-v1",
            ['learner = "SAC"'],
            "needs continuous actions, which the source lacks. These fit it: dqn, ppo",
        ),
        ("toys:Point", ['learner = "dqn"'], "These fit it: td3, sac, ddpg, ppo, trpo, a2c, ars, mpc."),
        ("CartPole-v1", ['learner = "q_learning"'], "needs discrete readings"),
        ("ferry/BitFlip-v0", ['learner = "q-learning"'], "pairs at most"),
        ("toys:Point", ['learner = "ppo"', "settings.hindsight = 'final'"], "ppo has no setting hindsight"),
        ("toys:Point", ["settings.hindsight = 'final'"], "goal interface"),
        ("toys:overpaid_goal_point", [], "compute_reward gives -1 for a step that paid -2"),
        ("toys:Point", ["train_on = true"], "needs a policy"),
        ("toys:Point", ["steps = 0"], "0 to learn from logs alone"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_training(ferry, env, lines, message):
    assert message in ferry("train-source", task(env, *lines), fails=True)


def test_the_curve_goes_to_csv_and_tensorboard_also_from_the_cache(ferry):
    ferry(
        "train-source",
        task("toys:Point", "steps = 5000", "settings.target_rate = 0.1"),
        "--learner",
        "a2c",
        "--steps",
        900,
    )
    rows, theirs = progress(), Path("runs/task/seed-0/tensorboard/notes.txt")
    theirs.parent.mkdir()
    theirs.touch()
    assert all(all(row.values()) for row in rows)
    assert "a2c, from the cache" in ferry(
        "train-source", "task.toml", "--learner", "a2c", "--steps", 900, "--tensorboard"
    )
    assert progress() == rows
    assert theirs.exists()
    board = EventAccumulator("runs/task/seed-0/tensorboard").Reload()
    for name in ("mean_return", "discounted_return", "start_value", "entropy", "success_rate"):
        assert [event.value for event in board.Scalars(name)] == pytest.approx([float(row[name]) for row in rows])


@pytest.mark.parametrize("learner", ["fqi", "lspi"])
def test_it_learns_from_logs_without_a_step_and_needs_their_rewards(ferry, learner):
    data = random_data(recipe("toys:Corridor"), range(100))
    write_dataset(Path("log.h5"), data)
    assert "100% success" in ferry(
        "train-source", task("toys:Corridor", f"learner = '{learner}'", "logs = 'log.h5'", "settings.iterations = 12")
    )
    assert {row["steps"] for row in progress()} == {"0"}
    write_dataset(Path("log.h5"), type(data)(**vars(data) | {"rewards": None}))
    assert "needs rewards" in ferry("train-source", "task.toml", fails=True)


def test_it_trains_on_from_a_policy_folder_and_never_hands_back_a_worse_one(ferry):
    first = ferry(
        "train-source",
        task("toys:Point", "steps = 4000", "settings = { width = 32, discount = 0.9 }"),
        "--out",
        "first",
    )
    reckless = [
        "learner = 'a2c'",
        "steps = 2000",
        "settings.learning_rate = 0.2",
        "policy = 'first/source'",
        "train_on = true",
    ]
    second = ferry("train-source", task("toys:Point", *reckless))
    assert float(progress()[-1]["success_rate"]) < 0.5
    assert first.split("returns")[1] == second.split("returns")[1]


def test_a_killed_training_goes_on_to_the_same_policy(ferry, tmp_path, monkeypatch):
    arguments = ["train-source", task("toys:Point", "learner = 'a2c'", "steps = 15_000")]
    ferry(*arguments, "--out", "whole")
    monkeypatch.setenv("FERRY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    code = f"import ferry.cli; ferry.cli.main({arguments})"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("cache/sources/*.unfinished/training.pt")):
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert "Going on from step" in ferry(*arguments)
    assert Path("whole/source/policy.json").read_text() == Path("runs/task/seed-0/source/policy.json").read_text()
    assert not list(tmp_path.glob("cache/sources/*.unfinished"))


@pytest.mark.parametrize("method", ["finetune", "scratch"])
@pytest.mark.slow
def test_the_rivals_that_see_reward_take_discrete_actions_too(method):
    target = CORRIDOR | {"env_kwargs": {"buttons": [1, 0, -1]}, "steps": 1500, "hardware": False}
    source = CORRIDOR | {"learner": "q-learning", "steps": 4000, "settings": {"discount": 0.9}}
    given = QUICK | {"source": source, "target": target, "translate": {"effort": 0.02}}
    results = run(given, method=method, videos=0, episodes=10)["results"]
    assert results["translated"]["return"]["low"] > results["direct"]["return"]["high"]


@pytest.mark.parametrize(
    ("learner", "steps", "buttons"),
    [
        ("q-learning", 4000, [1, 0, -1]),
        ("fqi", 1000, [1, -1, 0]),
        ("lspi", 1000, [0, 1, -1]),
        ("dqn", 3000, [1, 0, 1, -1, 0]),
    ],
)
@pytest.mark.slow
def test_a_discrete_source_is_carried_to_another_set_of_buttons_and_exported(learner, steps, buttons):
    settings = {"discount": 0.9} | ({"iterations": 12, "trees": 2} if learner == "fqi" else {})
    source = CORRIDOR | {"learner": learner, "steps": steps, "settings": settings}
    target = CORRIDOR | {"env_kwargs": {"buttons": buttons}, "steps": 1500, "hardware": False}
    report = run(QUICK | {"source": source, "target": target}, out="run", videos=0, episodes=20)
    assert report["results"]["translated"]["success"]["mean"] == 1
    assert report["predicted_return"] == pytest.approx(report["results"]["translated"]["return"]["mean"], abs=0.7)
    assert json.loads(Path("run/report.json").read_text())["verdict"] == "transferred"
    policy = load_policy("run/source")
    exported = OnnxPolicy(export("run/source"), policy.spaces)
    assert [exported(np.float32([cell])) for cell in range(-4, 5)] == [policy(cell) for cell in range(-4, 5)]
