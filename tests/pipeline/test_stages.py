import json
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import toys
from filelock import FileLock
from support import write_task

from ferry import load_dataset, load_policy
from ferry.base.files import hash_path, write_text
from ferry.pipeline.run_folder import STAGE_NAMES

LEAST_EFFORT = "effort = 0.05", "effort = 0.002"
RUN = ("point.toml", "--out", "run")
TARGET = '[target]\nenv = "toys:Point"'


def report(folder="run"):
    return json.loads(Path(folder, "report.json").read_text())


def success(name, folder="run"):
    return report(folder)["results"][name]["success"]["mean"]


def test_a_run_carries_the_policy_where_direct_transfer_fails(finished):
    assert success("source") >= 0.9
    assert success("direct") <= 0.3
    assert success("translated") >= 0.9
    translated = report()["results"]["translated"]
    assert translated["episodes"] == 10
    assert translated["return"]["low"] < translated["return"]["mean"] < translated["return"]["high"]
    assert report()["verdict"] == "transferred"
    assert report()["predicted_return"] == pytest.approx(translated["return"]["mean"], abs=1.5)
    assert report()["evidence"]["chosen_return"] >= report()["evidence"]["direct_return"]
    assert report()["evidence"]["held_out"]
    assert "cannot render" in report()["video_note"]


def test_the_translated_policy_works_alone_in_the_users_own_loop(finished):
    shutil.move("run/translated", "elsewhere")
    shutil.rmtree("run")
    policy, position, (cos, sin) = load_policy("elsewhere"), np.array([0.8, -0.6]), (-0.5, 0.75**0.5)
    policy.reset()
    for _ in range(20):
        position += 0.1 * np.array([[cos, -sin], [sin, cos]]) @ policy(position)
    assert np.linalg.norm(position) < 0.25
    assert policy.notes["verdict"] == "transferred"


def test_target_data_holds_no_reward(finished):
    assert load_dataset("run/data/source.h5").rewards.shape == (3000,)
    assert load_dataset("run/data/target.h5").rewards is None
    assert load_dataset("run/data/rounds.h5").rewards is None


def test_garbage_rewards_and_info_give_the_same_policy_bit_for_bit(finished, ferry):
    task = write_task(finished, (TARGET, '[target]\nenv = "toys:garbage_point"'), name="garbage.toml")
    for stage in STAGE_NAMES[:3]:
        ferry(stage, task, "--out", "garbage")
    assert report("garbage")["chosen"] != "direct"
    assert hash_path(Path("garbage/translated")) == hash_path(Path("run/translated"))


def test_single_stages_repeat_a_whole_run_and_report_the_true_steps(finished, ferry, monkeypatch):
    monkeypatch.setenv("FERRY_CACHE", str(finished / "empty-cache"))
    write_task(finished, (TARGET, TARGET + "\nenv_kwargs = { counted = true }"), name="counted.toml")
    toys.CALLS.update(step=0, reset=0)
    for stage, following in pairwise(STAGE_NAMES):
        printed = ferry(stage, "counted.toml")
        assert "wrote runs/counted/seed-0/" in printed
        assert f"Next: ferry {following} counted.toml" in printed
    folder = Path("runs/counted/seed-0")
    assert toys.CALLS["step"] + toys.CALLS["reset"] == report(folder)["target_steps"] <= 1000
    assert report(folder)["results"] == {"source": None, "direct": None, "translated": None}
    ferry("evaluate", "counted.toml")
    assert report(folder)["results"] == report()["results"]
    for name in ("source", "data", "translated"):
        assert hash_path(folder / name) == hash_path(finished / "run" / name)


def test_an_unchanged_run_is_skipped_and_an_option_redoes_only_its_stage(finished, ferry):
    before = hash_path(Path("run"))
    assert ferry("run", *RUN).count("skipped") == 4
    assert hash_path(Path("run")) == before
    assert ferry("run", *RUN, "--episodes", 4).count("skipped") == 3
    assert report()["results"]["direct"]["episodes"] == 4


def test_a_changed_shift_is_never_served_from_old_results_and_loses_none(finished, ferry):
    old_policy = hash_path(Path("run/translated"))
    write_task(finished, ("= 120", "= 60"))
    assert "collect-data, which is out of date (changed since it ran: target)" in ferry("evaluate", *RUN, fails=True)
    ferry("collect-data", *RUN)
    assert not any(Path("run", name).exists() for name in ("translated", "report.json", "report.html"))
    assert hash_path(Path("run/replaced/1/translated")) == old_policy


@pytest.mark.parametrize("edited", ["lab/limits.py", "tasks/notes.txt"])
def test_editing_what_the_factory_imports_or_is_given_makes_results_stale(finished, ferry, edited):
    for name in ("lab", "lab.robot", "lab.limits"):
        sys.modules.pop(name, None)
    write_text(Path("lab/limits.py"), "LENGTH = 20\n")
    write_text(Path("lab/robot.py"), "import toys\nfrom lab.limits import LENGTH\nmake = lambda files: toys.Point()\n")
    write_text(Path("tasks/notes.txt"), "LENGTH = 20\n")
    target = '[target]\nenv = "lab.robot:make"\nenv_kwargs = { files = ["notes.txt"] }'
    task = write_task(finished / "tasks", (TARGET, target))
    ferry("train-source", task)
    ferry("collect-data", task)
    Path("lab/unrelated.py").write_text("")
    assert "skipped" in ferry("collect-data", task)
    Path(edited).write_text("LENGTH = 30\n")
    assert "out of date" in ferry("translate", task, fails=True)


def test_a_changed_source_is_noticed_even_when_the_given_policy_is_the_same(finished, ferry):
    for length in (20, 10):
        task = write_task(finished, ("steps = 4000", f'policy = "run/source"\nenv_kwargs = {{ length = {length} }}'))
        ferry("train-source", task, "--out", "given")
        assert "skipped" not in ferry("collect-data", task, "--out", "given")
    assert "this run would replace" in ferry("run", *RUN, fails=True)


def test_altered_outputs_are_noticed(finished, ferry):
    shutil.copy("run/data/source.h5", "run/data/target.h5")
    assert "changed or deleted" in ferry("translate", *RUN, fails=True)
    assert ferry("run", *RUN).count("skipped") == 3


def test_another_runs_folder_is_left_alone_unless_told(finished, ferry):
    before = hash_path(Path("run"))
    other = write_task(finished, ("= 120", "= 60"), name="other.toml")
    assert "--overwrite" in ferry("run", other, "--out", "run", fails=True)
    assert "seed 0" in ferry("run", *RUN, "--seed", 1, fails=True)
    assert "seed 0" in ferry("evaluate", *RUN, "--seed", 1, "--overwrite", fails=True)
    assert "--overwrite" in ferry("run", write_task(finished, name="twin.toml"), "--out", "run", fails=True)
    assert hash_path(Path("run")) == before
    assert "from the cache" in ferry("train-source", other, "--out", "run", "--overwrite")
    assert Path("run/replaced/1/report.html").exists()


def test_a_folder_with_the_users_own_files_in_the_way_is_left_alone(finished, ferry):
    Path("mine/videos").mkdir(parents=True)
    assert "from no ferry run" in ferry("run", "point.toml", "--out", "mine", fails=True)


def test_two_commands_cannot_share_a_folder(finished, ferry):
    with FileLock("run/.lock"):
        assert "Another ferry command" in ferry("run", *RUN, fails=True)


def test_a_stage_run_too_early_says_what_to_run(finished, ferry):
    message = ferry("translate", "point.toml", "--seed", 3, fails=True)
    assert "train-source, collect-data, translate, evaluate" in message
    assert "`ferry train-source point.toml --seed 3`" in message
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (("steps = 4000", 'learner = "ppo2"'), (), "Did you mean 'ppo'?"),
        (("steps = 4000", 'policy = "nowhere"'), (), "no source.policy at"),
        ((TARGET, '[target]\nenv = "Hopper-v5"'), ("--method", "direct"), "needs a counterpart"),
        (("", ""), ("--method", "ddc"), "Did you mean 'dcc'?"),
        (("", ""), ("--method", "toys:absent"), "Cannot find the method"),
        (("", ""), ("--method", "randomized"), "needs a source with a MuJoCo model"),
        (("[evaluate]", "correspondence.readings.knee = 'hip'\n[evaluate]"), (), "Unknown target reading 'knee'"),
        (("", ""), ("--camera", "top"), "Unknown camera 'top'"),
        (("", ""), ("--target-transitions", 1000), "budget"),
        (("", ""), ("--episodes", 1), "episodes"),
        (("", ""), ("--device", "tpu"), "Choose from: auto, cpu"),
    ],
)
def test_mistakes_show_before_any_training(finished, ferry, change, options, message):
    assert message in ferry("run", write_task(finished, change), *options, fails=True)
    assert not list(Path().glob("runs/*/*/source"))


@pytest.mark.parametrize("policy", ["random", "trained"])
@pytest.mark.usefixtures("hasty")
def test_collection_follows_its_options_and_later_stages_accept_it(finished, ferry, policy):
    write_task(finished, LEAST_EFFORT)
    ferry("collect-data", *RUN, "--policy", policy, "--source-transitions", 777, "--target-transitions", 55)
    source, target = load_dataset("run/data/source.h5"), load_dataset("run/data/target.h5")
    assert (len(source), len(target)) == (777, 55)
    assert policy in target.origin
    own_actions = np.array([load_policy("run/source")(observation) for observation in target.observations[:9]])
    assert np.allclose(target.actions[:9], own_actions, atol=1e-5) == (policy == "trained")
    assert "Verdict" in ferry("translate", *RUN)


@pytest.mark.usefixtures("hasty")
def test_a_given_policy_without_a_critic_transfers_to_dictionaries_and_other_bounds(finished, ferry):
    shutil.copytree("run/source", "tasks/given", ignore=shutil.ignore_patterns("critic*"))
    for name, target in (
        ("wide", TARGET + "\nenv_kwargs = { bound = 3 }"),
        ("nested", '[target]\nenv = "toys:dictionary_point"'),
    ):
        changes = ("steps = 4000", 'policy = "given"'), (TARGET, target), ("effort = 0.05", "effort = 0.02")
        assert "imported" in ferry("run", write_task(finished / "tasks", *changes), "--out", name)
        assert success("translated", name) >= 0.9
    assert load_policy("nested/translated")({"y": [0.5], "inner": {"x": [0.1]}}).shape == (2,)


def test_dead_motors_are_called_failed(finished, ferry):
    write_task(finished, ("action_rotation = 120", "action_scale = 0"))
    ferry("run", *RUN)
    assert report()["verdict"] == "failed"


def test_a_budget_under_a_few_episodes_is_kept_and_never_called_transferred(finished, ferry):
    write_task(finished, ("steps = 1000", "steps = 100\nepisode_steps = 200\nenv_kwargs = { length = 200 }"))
    ferry("run", *RUN)
    assert report()["target_steps"] <= 100
    assert report()["verdict"] != "transferred"


def test_a_damaged_cache_entry_is_trained_again(finished, ferry, monkeypatch):
    monkeypatch.setenv("FERRY_CACHE", "cache")
    write_task(finished, ("steps = 4000", "steps = 300"))
    ferry("train-source", "point.toml", "--out", "first")
    next(Path("cache").rglob("weights.safetensors")).write_bytes(b"")
    assert "(td3, trained)" in ferry("train-source", "point.toml", "--out", "second")
    assert hash_path(Path("second/source")) == hash_path(Path("first/source"))


@pytest.mark.usefixtures("hasty")
def test_an_evaluation_that_repeats_one_start_says_so(finished, ferry):
    assert report()["start_note"] is None
    write_task(finished, (TARGET, '[target]\nenv = "toys:FixedStart"'), LEAST_EFFORT)
    assert "only 1 distinct first observation" in ferry("run", *RUN)


def test_readings_that_are_noise_are_called_failed(finished, ferry):
    write_task(finished, (TARGET, '[target]\nenv = "toys:NoisyReadings"'))
    ferry("run", *RUN)
    assert report()["evidence"]["predicted_return"] > report()["results"]["source"]["return"]["mean"] - 1
    assert report()["verdict"] == "failed"
    assert "moved none of the target's readings" in report()["reason"]


@pytest.mark.usefixtures("hasty")
def test_a_time_limit_that_only_a_good_policy_reaches_sets_the_prediction(finished, ferry):
    write_task(finished, ("toys:Point", "toys:Balance"), ("action_rotation = 120", ""), ("steps = 1000", "steps = 200"))
    ferry("run", *RUN)
    assert report()["predicted_return"] == pytest.approx(report()["results"]["translated"]["return"]["mean"], rel=0.2)


def test_short_target_episodes_do_not_flatter_a_robot_that_cannot_move(finished, ferry):
    write_task(
        finished, ("action_rotation = 120", "action_scale = 0"), (TARGET, TARGET + "\nenv_kwargs = { length = 4 }")
    )
    ferry("run", *RUN)
    assert report()["predicted_score"] < 0.5
    assert report()["verdict"] == "failed"
