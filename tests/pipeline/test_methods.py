import json
from pathlib import Path

import numpy as np
import pytest
import toys
from support import recipe, write_task

from ferry import load_policy
from ferry.base.files import hash_path
from ferry.domains.randomized import RandomisedDomain

TARGET = '[target]\nenv = "toys:Point"'
TINY_CHEETAH = """
source = { env = "HalfCheetah-v5", steps = 300, episode_steps = 30 }
target = { env = "HalfCheetah-v5", steps = 400, episode_steps = 30, shift.extra_limbs = [{ like = "bthigh" }] }
collect = { source_transitions = 300 }
translate = { rounds = 3, effort = 0.005 }
evaluate = { episodes = 2, videos = 0 }
"""


def report(folder):
    return json.loads(Path(folder, "report.json").read_text())


def mean_return(folder, name="translated"):
    return report(folder)["results"][name]["return"]["mean"]


@pytest.mark.parametrize("method", ["dcc", "finetune", "scratch", "toys:reverse_the_turn"])
@pytest.mark.slow
def test_a_rival_learns_within_the_budget_in_a_folder_of_its_own(finished, ferry, method):
    counted, effort = TARGET + "\nenv_kwargs = { counted = true }", "= 0.07" if method == "dcc" else "= 0.05"
    task = write_task(finished, (TARGET, counted), ("= 120", "= 70"), ("= 0.05", effort))
    toys.CALLS.update(step=0, reset=0)
    ferry("translate", task, "--method", method)
    folder = Path("runs/point", method.replace(":", "-"), "seed-0")
    assert toys.CALLS["step"] + toys.CALLS["reset"] == report(folder)["target_steps"] <= 1000
    ferry("evaluate", task, "--method", method)
    assert mean_return(folder) > mean_return(folder, "direct") + 1
    assert report(folder)["predicted_return"] == pytest.approx(mean_return(folder), abs=3)
    is_marked = "learns from the target's reward" in (folder / "report.html").read_text()
    assert is_marked == report(folder)["saw_target_reward"] == (method in ("finetune", "scratch"))


def test_one_methods_results_are_not_replaced_by_anothers_unless_told(finished, ferry):
    before, arguments = hash_path(Path("run")), ("point.toml", "--out", "run")
    for stage in ("run", "translate", "evaluate"):
        assert "holds the results of the method ferry" in ferry(stage, *arguments, "--method", "direct", fails=True)
    assert hash_path(Path("run")) == before
    ferry("translate", *arguments, "--method", "Direct", "--overwrite")
    ferry("evaluate", *arguments)
    assert mean_return("run") == mean_return("run", "direct")
    assert report("run/replaced/1")["method"] == "ferry"


@pytest.mark.parametrize(
    ("name", "message"), [("spend_too_much", "budget is spent"), ("return_nothing", "returned NoneType")]
)
def test_a_users_faulty_method_is_named(finished, ferry, name, message):
    assert message in ferry("run", "point.toml", "--method", f"toys:{name}", fails=True)


@pytest.mark.parametrize("method", ["ferry", "dcc", "direct", "randomized", "finetune", "scratch"])
@pytest.mark.usefixtures("hasty")
def test_every_method_gives_a_policy_for_another_body(tmp_path, ferry, method):
    (tmp_path / "legs.toml").write_text(TINY_CHEETAH)
    ferry("run", tmp_path / "legs.toml", "--method", method, "--out", tmp_path / "run")
    assert load_policy(tmp_path / "run/translated")(np.zeros(23)).shape == (9,)
    assert report(tmp_path / "run")["target_steps"] <= 400
    assert "<td>copy1_bshin.position</td>" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_a_target_without_velocities_gets_a_policy_with_a_memory(tmp_path, ferry):
    changes = (
        ("toys:Point", "toys:Springs"),
        ("action_rotation = 120", 'reading_drop = "*.velocity"'),
        ("= 0.05", "= 0.15"),
    )
    ferry("run", write_task(tmp_path, *changes), "--out", tmp_path / "run")
    assert report(tmp_path / "run")["results"]["direct"] is None
    assert report(tmp_path / "run")["verdict"] == "transferred"
    assert mean_return(tmp_path / "run") > mean_return(tmp_path / "run", "source") - 1
    policy, answers = load_policy(tmp_path / "run/translated"), []
    for _ in range(2):
        policy.reset()
        answers.append([policy([0.48, 0.1]), policy([0.52, 0.1]), policy([0.48, 0.1])])
    np.testing.assert_array_equal(*answers)
    assert not np.allclose(answers[0][0], answers[0][2], atol=1e-3)


@pytest.mark.slow
def test_a_translated_policy_can_be_the_source_of_another_transfer(finished, ferry):
    source = 'env = "toys:turned_point"\nenv_kwargs = { degrees = 120 }\npolicy = "run/translated"'
    task = write_task(finished, ('env = "toys:Point"\nsteps = 4000', source), name="onward.toml")
    assert "copied into one network" in ferry("train-source", task)
    original, copy = (load_policy(folder)([0.5, -0.4]) for folder in ("run/translated", "runs/onward/seed-0/source"))
    np.testing.assert_allclose(copy, original, atol=0.4)


def test_a_randomised_source_draws_its_physics_from_each_episodes_seed():
    with RandomisedDomain(recipe("Hopper-v5"), 1) as domain:
        model, masses = domain.instances[0].env.unwrapped.model, []
        for seed in (0, 1, 0):
            domain.reset(0, seed)
            masses.append(model.body_subtreemass[0])
    assert masses[0] == masses[2] != masses[1]
