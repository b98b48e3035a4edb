"""Offline learners and the planner, as sources and as rivals, through the command line."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from lessons import CORRIDOR, POINT, demonstrations, success
from support import random_data, recipe, write_task

from ferry import load_dataset, load_policy
from ferry.data.logs.formats import write_log

SOURCE = 'env = "toys:Point"\nsteps = 4000\nsettings = { width = 32, discount = 0.9 }'
SMALL = "settings = { width = 32, discount = 0.9 }"
LESS_EFFORT = "effort = 0.05", "effort = 0.025"
RUN = Path("runs/point/seed-0")


@pytest.fixture(autouse=True)
def with_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log(Path("paid.hdf5"), demonstrations(POINT), "d4rl")
    write_log(Path("unpaid.npz"), replace(demonstrations(POINT), rewards=None), "npz")


def task(*source, more=()):
    return write_task(Path(), (SOURCE, "\n".join(source)), *more)


def report():
    return json.loads((RUN / "report.json").read_text())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (['env = "toys:Point"', 'learner = "cql"'], "cql learns from logs. Add source.logs, or choose from: td3,"),
        (['logs = "unpaid.npz"', 'learner = "TD3_BC"'], "needs rewards, and source.logs have none"),
        (['logs = ["paid.hdf5", "unpaid.npz"]', 'learner = "mopo"'], "choose from: bc, gail."),
        (['env = "toys:Point"', 'logs = "paid.hdf5"', 'learner = "sac"'], "does not learn from source.logs"),
        (['logs = "paid.hdf5"', 'learner = "gail"'], "would take steps in the source. Add source.env"),
        (['logs = "paid.hdf5"', 'learner = "awac"', "settings.online_steps = 500"], "remove online_steps"),
        (['env = "toys:Point"', 'logs = "paid.hdf5"', 'learner = "mpc"', "steps = 0"], "must act in the source"),
        (['env = "toys:unpaid_point"', 'logs = "paid.hdf5"', 'learner = "mpc"'], "source.env pays none"),
        (['learner = "bc"'], "env is missing"),
        (['env = "toys:Point"', 'learner = "mpc"', 'settings.reward = "toys:nothing"'], "Cannot find the reward"),
        (['env = "toys:Point"', "reference_returns = [5, 1]"], "the lower first"),
    ],
)
def test_what_cannot_work_is_refused_at_once(ferry, source, message):
    assert message in ferry("train-source", task(*source), fails=True)
    assert not (RUN / "source").exists()


def test_demonstrations_without_rewards_give_a_policy_but_no_translation(ferry):
    given = task('logs = "unpaid.npz"', "steps = 400", SMALL)
    assert "paid.npz has no rewards" in ferry("run", given, fails=True)
    assert not (RUN / "source").exists()
    assert "(bc, trained) was not scored" in ferry("train-source", given)
    assert success(load_policy(RUN / "source"), POINT) >= 0.9


def test_whole_numbered_actions_in_logs_alone_are_choices(ferry):
    write_log(Path("corridor.npz"), demonstrations(CORRIDOR, noise=0.2).with_plain_choices(), "npz")
    ferry(
        "train-source", task('logs = "corridor.npz"', 'learner = "bc"', "steps = 200", SMALL, more=[(POINT, CORRIDOR)])
    )
    assert [load_policy(RUN / "source")(cell) for cell in (-3, 0, 3)] == [2, 1, 0]


def test_a_table_of_choices_is_discrete_too_and_its_forest_exports(ferry):
    data = demonstrations(CORRIDOR).with_plain_choices()
    table = np.column_stack([np.cumsum(data.ages == 0), data.observations, data.actions, data.rewards])
    np.savetxt("log.csv", table, "%g", ",", header="episode,cell,action,reward", comments="")
    ferry("train-source", task('logs = "log.csv"', "settings.iterations = 8", more=[(POINT, CORRIDOR)]))
    assert [load_policy(RUN / "source")(cell) for cell in (-3, 0, 3)] == [2, 1, 0]
    ferry("export", RUN / "source", "--out", "policy.onnx")
    assert Path("policy.onnx").stat().st_size


def test_a_given_policy_needs_no_simulator_either(ferry, finished):
    write_log(Path("gentle.hdf5"), demonstrations(POINT, noise=0.1, pull=0.5), "d4rl")
    assert "(imported)" in ferry("train-source", task('logs = "gentle.hdf5"', 'policy = "run/source"'))
    assert success(load_policy(RUN / "source"), POINT) >= 0.9


def test_a_fall_without_a_successor_moves_to_the_row_before_with_its_reward():
    data = demonstrations(POINT)[:4]
    reached = np.vstack([data.next_observations[:3], data.observations[3]])
    kept = replace(data, next_observations=reached, terminated=np.arange(4) == 3).without_stand_ins()
    assert kept.terminated.tolist() == [False, False, True]
    assert kept.rewards.sum() == pytest.approx(data.rewards.sum())


def test_gail_learns_the_same_whatever_the_environment_pays(ferry):
    policies = []
    for env in (POINT, "toys:unpaid_point"):
        given = task(f'env = "{env}"', 'logs = "unpaid.npz"', 'learner = "gail"', "steps = 1200", SMALL)
        ferry("train-source", given, "--overwrite")
        policies.append(load_policy(RUN / "source"))
    assert "source.env pays no reward" in ferry("run", given, fails=True)
    states = demonstrations(POINT).observations
    assert np.array_equal(*(policy.act(states) for policy in policies))
    assert success(policies[1], POINT) >= 0.9


@pytest.mark.slow
def test_source_logs_alone_carry_to_a_live_target(ferry):
    given = task('logs = "paid.hdf5"', "steps = 750", SMALL, more=[LESS_EFFORT])
    assert "no environment, and 2,000 logged steps" in ferry("check", given)
    printed = ferry("run", given)
    assert "estimates, from a model of the logs" in printed
    assert "td3-bc" in printed
    results = report()["results"]
    assert results["source"] is None
    assert results["direct"]["success"]["mean"] <= 0.3 < 0.9 <= results["translated"]["success"]["mean"]
    assert report()["verdict"] == "partial"
    assert "there is no source environment" in (RUN / "report.html").read_text()
    logged = {row.tobytes() for row in demonstrations(POINT).observations}
    assert all(row.tobytes() in logged for row in load_dataset(RUN / "data/source.h5").observations)


@pytest.mark.slow
def test_source_logs_carry_to_target_logs_with_no_environment_at_all(ferry):
    turned = recipe("toys:turned_point", degrees=120)
    write_log(Path("target.npz"), replace(random_data(turned, range(60)), rewards=None), "npz")
    target = ('env = "toys:Point"\nhardware = false\nsteps = 1000', 'logs = "target.npz"')
    changes = [target, ("action_rotation = 120", ""), LESS_EFFORT]
    ferry("run", task('logs = "paid.hdf5"', "steps = 750", SMALL, more=changes))
    assert report()["results"] == {"source": None, "direct": None, "translated": None}
    assert (RUN / "report.html").exists()
    with turned.opened() as env:
        policy, (position, _) = load_policy(RUN / "translated"), env.reset(seed=3)
        for _ in range(20):
            position = env.step(policy(position))[0]
    assert np.linalg.norm(position) < 0.25


def test_reports_give_a_normalised_score_where_reference_returns_are_known(ferry):
    given = task(f'env = "{POINT}"', 'logs = "paid.hdf5"', "steps = 300", "reference_returns = [-20, 0]", SMALL)
    assert "a normalised score of" in ferry("run", given, "--method", "direct", "--out", RUN)
    returned = report()["results"]["source"]["return"]["mean"]
    assert report()["normalised_scores"]["source"] == pytest.approx(5 * (returned + 20))
    assert "Normalised score" in (RUN / "report.html").read_text()


def test_the_planner_follows_a_given_reward_and_reports_its_model_and_its_copy(ferry):
    Path("aims.py").write_text("def east(states, actions, next_states):\n    return next_states[:, 0]\n")
    settings = 'settings = { width = 32, horizon = 4, candidates = 24, reward = "aims:east" }'
    printed = ferry("train-source", task(f'env = "{POINT}"', 'learner = "mpc"', "steps = 300", settings))
    assert "the network that is saved in its place" in printed
    assert "at 1, " in printed
    assert load_policy(RUN / "source")(np.array([0.5, 0]))[0] > 0.5
    Path("aims.py").write_text("def east(states, actions, next_states):\n    return 0 * next_states[:, 0]\n")
    assert "train-source, which is out of date" in ferry("collect-data", "point.toml", fails=True)


@pytest.mark.parametrize(("method", "effort"), [("mpc", "0.05"), ("td3-bc", "0.01")])
@pytest.mark.slow
def test_they_are_rivals_in_the_target_within_its_budget(ferry, finished, method, effort):
    given = write_task(finished, ("effort = 0.05", f"effort = {effort}"), ("rotation = 120", "rotation = 70"))
    ferry("run", given, "--method", method, "--out", RUN)
    results = report()["results"]
    assert results["translated"]["return"]["mean"] > results["direct"]["return"]["mean"]
    assert report()["target_steps"] <= 1000
    assert not report()["saw_target_reward"]
