"""Stops, full disks and damaged files, on the real command line."""

import html
import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import TESTS, need, write_task

from ferry import load_dataset
from ferry.base.files import hash_path
from ferry.cli import main
from ferry.domains.target_view import TargetView
from ferry.models import checkpoints

ARM = """
[source]
env = "ferry/SawyerReach-v0"
steps = 3000
settings = { width = 32, discount = 0.9 }
[target]
env = "ferry/SawyerReach-v0"
steps = 900
shift.action_rotation = 90
[collect]
source_transitions = 9000
[translate]
rounds = 3
effort = 0.04
[evaluate]
episodes = 60
videos = 0
"""
RESULTS = ("source", "data", "translated", "rounds", "report.json")
TRANSLATE = ["translate", "point.toml", "--out", "run"]
AGAIN = "evaluate", "point.toml", "--out", "run", "--episodes", "4"


def start(*arguments, before=(), **options):
    command = [*before, sys.executable, "-m", "ferry", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(TESTS)}
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment, **options
    )


def finish(process):
    printed = process.communicate(timeout=200)[0]
    assert "Traceback" not in printed
    return process.returncode, printed


def results(folder):
    return {name: hash_path(Path(folder, name)) for name in RESULTS}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    (folder / "arm.toml").write_text(ARM)
    assert finish(start("run", "arm.toml", "--out", "run", cwd=folder))[0] == 0
    return folder


@pytest.fixture
def arm(whole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRY_CACHE", str(tmp_path / "cache"))
    Path("arm.toml").write_text(ARM)
    return "run", "arm.toml", "--out", "run"


def test_a_run_that_is_stopped_in_every_stage_ends_as_one_that_was_not(arm, whole):
    def grown(pattern, size):
        return lambda: any(path.stat().st_size > size for path in Path().glob(pattern))

    moments = [
        (signal.SIGINT, grown("cache/sources/*.unfinished/training.pt", 0)),
        (signal.SIGKILL, grown("run/unfinished/collect-data/source.pt", 0)),
        (signal.SIGKILL, grown("run/unfinished/translate/[!.]*.pt", 0)),
        (signal.SIGKILL, grown("run/unfinished/translate/target.tape", 100_000)),
        (signal.SIGKILL, grown("run/unfinished/evaluate/direct-0.npz", 0)),
    ]
    for sent, has_come in moments:
        process = start(*arm, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while process.poll() is None and not has_come():
            time.sleep(0.005)
        process.send_signal(sent)
        status, printed = finish(process)
        assert status == (130 if sent == signal.SIGINT else -9), printed
        assert ("run the same command to go on" in printed) == (sent == signal.SIGINT)
    assert "evaluate: going on from where it was stopped" in finish(start(*arm))[1]
    assert results("run") == results(whole / "run")
    assert not [*Path("run").glob("unfinished"), *Path("run").rglob(".partial*"), *Path().glob("cache/*/*.unfinished")]


@pytest.fixture(scope="module")
def stopped_once(finished_once, tmp_path_factory):
    """A folder in which a second translation was stopped at its last episode."""
    folder, episode = tmp_path_factory.mktemp("stopped"), TargetView.episode
    shutil.copytree(finished_once, folder, ignore=shutil.ignore_patterns("translated"), dirs_exist_ok=True)

    def stop_late(view, *arguments):
        if view.spent > 950:
            raise OSError("stopped")
        return episode(view, *arguments)

    with pytest.MonkeyPatch.context() as patches:
        patches.chdir(folder)
        patches.setattr(TargetView, "episode", stop_late)
        patches.setattr(checkpoints, "WORTH_KEEPING", 0)
        assert main(TRANSLATE) == 1
    return folder


@pytest.fixture
def stopped(stopped_once, finished_once, tmp_path, monkeypatch):
    """Work in a copy of it. Return the first translation's results."""
    shutil.copytree(stopped_once, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return results(finished_once / "run")


def test_finished_work_is_not_done_again(stopped, ferry, monkeypatch):
    monkeypatch.setattr("ferry.models.descent.Descent.apply", None)
    ferry(*TRANSLATE)
    assert results("run") == stopped


def test_an_altered_checkpoint_is_noticed_and_made_again(stopped, ferry):
    for path in Path("run/unfinished/translate").glob("*.pt"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2 : len(content) // 2 + 200] = bytes(range(200))
        path.write_bytes(content)
    assert "is damaged" in ferry(*TRANSLATE)
    assert results("run") == stopped


def test_an_altered_tape_is_refused(stopped, ferry):
    content = bytearray((path := Path("run/unfinished/translate/target.tape")).read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert "was altered" in ferry(*TRANSLATE, fails=True)


def test_a_run_that_cannot_be_repeated_keeps_its_steps_as_data(stopped, ferry, monkeypatch):
    tape = Path("run/unfinished/translate/target.tape")
    os.truncate(tape, tape.stat().st_size // 3)
    monkeypatch.setattr("ferry.transfer.matching.LINEAR_STEPS", 2000)
    assert "starts again, with the steps it has" in ferry(*TRANSLATE)
    assert 950 < json.loads(Path("run/report.json").read_text())["target_steps"] <= 1000


@pytest.mark.parametrize(
    ("stage", "option", "room"), [("collect-data", "--policy=random", 60_000), ("evaluate", "--episodes=4", 9000)]
)
def test_a_full_disk_is_named_and_loses_nothing(finished, stage, option, room):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    before = results("run")
    status, printed = finish(start(stage, "point.toml", "--out", "run", option, preexec_fn=fill))
    assert (status, "there is no room" in printed) == (1, True), printed
    assert results("run") == before


def test_a_read_only_folder_is_named_and_loses_nothing(finished):
    before, as_a_user = results("run"), ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    need(not as_a_user or shutil.which("setpriv"), "setpriv")
    Path("run").chmod(0o555)
    status, printed = finish(start(*AGAIN, before=as_a_user))
    Path("run").chmod(0o755)
    assert (status, "Cannot write to run: it is read-only" in printed) == (1, True), printed
    assert results("run") == before


@pytest.mark.usefixtures("hasty")
def test_odd_names_stay_text_in_paths_commands_and_pages(ferry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, readings = "=<b>a 'b' \"c\" $(d) {{e}} 台車 ربات", ["<i>x</i> $\\y$", "=1+1, 'я'"]
    named = f'env = "toys:named_point"\nenv_kwargs.names = {json.dumps(readings)}'
    task = write_task(Path(), ('env = "toys:Point"', named), ("= 0.05", "= 0.002"), name=f"{name}.toml")
    next_command = ferry("train-source", task, "--steps", 200).rpartition("Next: ")[2]
    assert shlex.split(next_command) == ["ferry", "collect-data", task.name]
    ferry("run", task, "--steps", 200, "--episodes", 2, "--videos", 1)
    page = (folder := Path("runs", name, "seed-0")).joinpath("report.html").read_text("utf-8")
    assert all(text not in page and text in html.unescape(page) for text in (name, readings[0]))
    assert (folder / "videos/median.mp4").stat().st_size
    assert load_dataset(folder / "data/target.h5").spaces.observation_names == tuple(readings)


def test_a_second_command_is_kept_out_and_the_first_finishes(finished, ferry):
    write_task(finished, ("source_transitions = 3000", "source_transitions = 20_000"))
    first = start("collect-data", "point.toml", "--out", "run")
    while first.poll() is None and not Path("run/unfinished").exists():
        time.sleep(0.01)
    first.send_signal(signal.SIGSTOP)
    refusal = ferry(*AGAIN, fails=True)
    first.send_signal(signal.SIGCONT)
    assert "Another ferry command is using run" in refusal
    assert finish(first)[0] == 0
