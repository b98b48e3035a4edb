import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bench_robot import Bench
from support import CPU, write_task

import ferry as package
from ferry.pipeline.run import Run
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.task import load_task


@pytest.fixture
def lab(ferry, hasty, tmp_path, monkeypatch):
    """A task with no target environment and a trained source."""
    monkeypatch.chdir(tmp_path)
    write_task(
        tmp_path,
        ('env = "toys:Point"\nsteps', 'env = "bench_robot:NamedPoint"\nsteps'),
        ('env = "toys:Point"\nhardware = false\nsteps = 1000', 'logs = "*.csv"'),
        ("[target.shift]\naction_rotation = 120\n", ""),
    )
    ferry("train-source", "point.toml")
    return package.load_policy("runs/point/seed-0/source")


def record(name, policy, noise=(0.0, 0.0), delay=0, late_rows=False, turn=80, header="x,y,left,right"):
    """Write 60 episodes, and return their mean true return."""
    robot, generator, rows, total = Bench(turn), np.random.default_rng(len(name)), [], 0
    for episode in range(60):
        reading, _ = robot.reset(seed=episode + 100 * len(name))
        waiting = [np.zeros(2, np.float32)] * delay
        policy.reset()
        for step in range(robot.length):
            action = np.float32(policy(reading) + generator.normal(0, noise)).clip(-2, 2)
            waiting.append(action)
            after, reward, *_ = robot.step(waiting.pop(0))
            rows.append([100 * episode + step * robot.dt, *(after if late_rows else reading), *action])
            reading, total = after, total + reward
    np.savetxt(name, rows, delimiter=",", header=f"time,{header}", comments="")
    return total / 60


def translated():
    return package.load_policy("runs/point/seed-0/translated")


def test_noisy_logs_give_a_better_policy_that_is_partial_until_it_has_run(ferry, lab):
    direct = record("a.csv", lab, (0.4, 0.4))
    printed = ferry("check", "point.toml")
    assert ("answer 0 step(s)" in printed, printed.count("enough"), "Worth a look:\n  - The logs do" in printed) == (
        True,
        2,
        False,
    )
    report = package.run("point.toml")
    assert (report["verdict"], report["target_steps"], report["logged_steps"]) == ("partial", 0, 60 * 19)
    assert (report["results"]["direct"], report["results"]["translated"]) == (None, None)
    assert "nothing was measured" in Path("runs/point/seed-0/report.html").read_text()
    true = record("bb.csv", translated())
    assert true > direct + 5
    assert report["predicted_return"] == pytest.approx(true, abs=2.5)
    again = package.translate("point.toml")
    assert (again["chosen"], again["verdict"]) == ("the last result", "transferred")
    assert again["predicted_return"] == pytest.approx(true, abs=1)


@pytest.mark.slow
def test_it_goes_on_from_the_last_result_unless_that_did_worse_in_its_own_recording(lab):
    task = Path("point.toml")
    task.write_text(task.read_text().replace("[translate]", '[translate]\nwithout = ["refinement"]'))
    direct = record("a.csv", lab, (0.4, 0.4))
    package.collect_data("point.toml")
    package.translate("point.toml")
    shutil.copytree("runs/point/seed-0", "copy")
    last = translated()
    assert record("bb.csv", last, (0.4, 0.4)) > direct
    assert "It went on from the last result." in package.translate("point.toml", out="copy")["findings"]
    assert record("bb.csv", last, (0.4, 0.4), turn=-60) < direct
    findings = " ".join(package.translate("point.toml")["findings"])
    assert ("set aside" in findings, "went on" in findings) == (True, False)
    assert not Path("runs/point/seed-0/rounds/the-last-result").exists()


def test_noise_free_logs_give_direct_transfer_and_say_what_is_missing(ferry, lab):
    record("a.csv", lab)
    assert "what other commands to left, right would do" in ferry("check", "point.toml")
    assert "vary too little" in ferry("translate", "point.toml")
    readings = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    np.testing.assert_allclose(list(map(translated(), readings)), list(map(lab, readings)), atol=1e-5)


@pytest.mark.parametrize(
    ("faults", "text"),
    [
        ({"noise": (0.4, 0)}, "what other commands to right would do"),
        ({"delay": 2, "turn": 0}, "answer 2 step(s) (1000 ms) later"),
        ({"late_rows": True}, 'action_timing = "before"'),
    ],
)
def test_check_finds_a_still_motor_a_lag_and_actions_in_the_wrong_row(ferry, lab, faults, text):
    record("a.csv", lab, **{"noise": (0.4, 0.4)} | faults)
    assert text in ferry("check", "point.toml")


def test_a_fall_on_a_logs_last_row_still_counts(ferry, lab):
    rows = [f"{step / 2},{step},0,1,1,{int(step % 4 == 3)}" for step in range(12)]
    Path("a.csv").write_text("\n".join(["time,x,y,left,right,terminated", *rows]))
    (logged,) = Run(load_task("point.toml"), 0, "ferry", RunFolder(Path()), CPU).logged
    assert logged.next_observations[logged.terminated, 0].tolist() == [3, 7, 11]
    assert f"a.csv has {len(logged)} transitions in 3 episodes" in str(package.check("point.toml"))


def test_without_logs_it_says_how_to_get_some(ferry, lab):
    assert "ferry export --collect" in ferry("run", "point.toml", fails=True)


def test_logs_that_lack_a_reading_or_have_another_motor(ferry, lab):
    record("a.csv", lab, (0.4, 0.4), turn=0)
    table = np.loadtxt("a.csv", delimiter=",", skiprows=1)
    np.savetxt("a.csv", table[:, [0, 1, 3, 4, 4]], delimiter=",", header="time,x,left,pump_cmd,fan_cmd", comments="")
    assert "Give their ranges in target.limits.actions" in ferry("translate", "point.toml", fails=True)
    Path("point.toml").write_text(Path("point.toml").read_text() + "[target.limits]\nactions = [-2, 2]\n")
    assert "The target lacks y" in ferry("translate", "point.toml")
    assert translated()(np.zeros(1)).shape == (3,)
    assert json.loads(Path("runs/point/seed-0/report.json").read_text())["verdict"] != "transferred"
