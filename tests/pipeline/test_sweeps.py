"""`ferry sweep` on real processes, and on a real Ray cluster of two nodes."""

import csv
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import TESTS, write_task

from ferry.pipeline.sweeps.plan import SweepSettings, plan

TINY = [("steps = 4000", "steps = 600"), ("= 3000", "= 300"), ("effort = 0.05", "effort = 0.002"), ("= 10\n", "= 2\n")]
TARGET = 'env = "toys:Point"\nhardware'
LOOPBACK = "127.0.0.2"
"""Ray takes 127.0.0.1 to mean the machine's outer address."""
OUT = Path("runs/sweeps/many")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FERRY_CACHE", str(tmp_path / "cache"))
    shutil.copy(TESTS / "toys.py", folder)
    write_task(folder, *TINY)


def sweep_file(text):
    Path("many.toml").write_text(text)
    return "many.toml"


def rows():
    return list(csv.DictReader((OUT / "runs.csv").read_text().splitlines()))


def origins():
    return sorted(json.loads(path.read_text())["results"]["origin"] for path in OUT.rglob("stages/train-source.json"))


def test_a_plan_is_every_combination_each_in_a_folder_of_its_own():
    settings = {"Target": {"steps": [500, 900], "shift": {"action_scale": [[1, -1]]}}, "translate.noise": 0.2}
    given = {"tasks": ["point.toml", "Sawyer-Push"], "methods": ["ferry", "DCC", "dcc"], "settings": settings}
    jobs = plan(SweepSettings.parse(given, ""), Path.cwd())
    assert len(jobs) == len({job.place for job in jobs}) == 2 * 2 * 3 * 2
    assert len({job.source_name(Path.cwd()) for job in jobs}) == 2 * 3
    task = jobs[0].load(Path.cwd()).settings
    assert (task.target.steps, task.target.shift.action_scale, task.translate.noise) == (500, [1, -1], 0.2)
    assert task.target.shift.action_rotation == 120


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('task = "point.toml"', "tasks"),
        ('tasks = "pointe.toml"', "no task file"),
        ('tasks = "point.toml"\nsettings.target.stepz = [1]', "with target.stepz = 1 is not valid"),
        ('tasks = "point.toml"\nsettings.target.steps = []', "Give each setting a value"),
        ('tasks = "point.toml"\nsettings.target.hardware = true', "may not move"),
        (f'tasks = "point.toml"\nseeds = {list(range(10_001))}', "at most 10,000"),
    ],
)
def test_a_mistake_is_refused_before_any_run(ferry, text, message):
    assert message in ferry("sweep", sweep_file(text), fails=True)
    assert not Path("runs").exists()


def test_a_killed_run_is_tried_again_a_failed_one_stops_none_and_the_same_command_goes_on(ferry, tmp_path):
    dying = f'env = "toys:dying_point"\nenv_kwargs.mark = "{tmp_path / "mark"}"\nhardware'
    write_task(Path(), *TINY, (TARGET, dying), name="dying.toml")
    write_task(Path(), *TINY, (TARGET, 'env = "toys:unborn"\nhardware'), name="=bad.toml")
    given = sweep_file('tasks = ["=bad.toml", "point.toml", "dying.toml"]\nmethods = "direct"\nseeds = 0')
    ferry("sweep", given, "--workers", 2, fails=True)
    bad, *good = rows()
    assert bad["task"] == "'=bad.toml"
    assert "Cannot build the environment 'toys:unborn'" in bad["error"]
    assert [row["error"] for row in good] == ["", ""]
    assert good[0]["translated_return"] == good[1]["translated_return"] != ""
    assert origins() == ["td3, from the cache", "td3, trained"]
    assert "| all tasks | direct |  | 3 | 1 |" in (OUT / "table.md").read_text()
    assert "toys:unborn" in (OUT / "report.html").read_text()

    finished = OUT / good[0]["folder"] / "translated"
    before = finished.stat().st_mtime_ns
    ferry("sweep", sweep_file('tasks = "point.toml"\nmethods = "direct"\nseeds = 0'))
    assert rows() == good[:1]
    assert finished.stat().st_mtime_ns == before


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """Yield the address and each node's process. They have one CPU each, and caches that the caller cannot see."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        address = f"{LOOPBACK}:{probe.getsockname()[1]}"
    ray, nodes = Path(sys.executable).with_name("ray"), {}
    common = ["--block", "--num-cpus=1", f"--node-ip-address={LOOPBACK}", "--object-store-memory=100000000"]
    roles = {
        "head": ["--head", f"--port={address.partition(':')[2]}", "--include-dashboard=false"],
        "second": [f"--address={address}"],
    }
    try:
        for name, role in roles.items():
            environment = os.environ | {"TEST_NODE": name, "RAY_USAGE_STATS_ENABLED": "0", "PYTHONUNBUFFERED": "1"}
            environment |= {"RAY_health_check_period_ms": "300"}
            nodes[name] = subprocess.Popen(
                [ray, "start", *common, *role],
                env=environment,
                cwd=tmp_path_factory.mktemp(name),
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            assert any("Ray runtime started" in line for line in nodes[name].stdout)
        yield address, nodes
    finally:
        for node in nodes.values():
            stop(node)


def stop(node):
    if node.poll() is None:
        os.killpg(node.pid, signal.SIGKILL)
        node.communicate()


@pytest.mark.slow
def test_a_cluster_shares_one_source_and_survives_the_loss_of_a_node(cluster, tmp_path):
    address, nodes = cluster
    waiting = f'env = "toys:waiting_point"\nenv_kwargs.folder = "{tmp_path}"\nhardware'
    write_task(Path(), *TINY, (TARGET, waiting))
    given = sweep_file('tasks = "point.toml"\nmethods = "direct"\nseeds = 0\nsettings.target.steps = [300, 400, 500]')
    command = [sys.executable, "-m", "ferry", "sweep", given, "--ray", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as sweep:
        while not (tmp_path / "waiting").exists() and sweep.poll() is None:
            time.sleep(0.1)
        stop(nodes["second"])
        printed = sweep.communicate(timeout=240)[0]
    assert (tmp_path / "waiting").exists(), printed
    assert sweep.returncode == 0, printed
    assert [row["error"] for row in rows()] == [""] * 3
    assert origins() == ["td3, from the cache", "td3, from the cache", "td3, trained"]
    assert all((OUT / row["folder"] / "translated").is_dir() for row in rows())
    assert not (tmp_path / "cache").exists()
