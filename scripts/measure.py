"""Run tasks through the command line, and keep a row for each run in results/transfer.csv."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import lab
import tyro
from raw import RawFile, Row

from ferry.base.files import read_json, remove, write_text
from ferry.pipeline.catalogue import built_in_tasks
from ferry.pipeline.request import STAGE_NAMES
from ferry.transfer.settings import Part

STUDIED = ("cheetah-armature", "cheetah-three-legs")
RIVALS = ("randomized", "finetune", "scratch")
FILMED = tuple(task for task in built_in_tasks() if "pixels" in task)
QUADRUPED = "quadruped-realistic"
OF_OTHER_LEARNERS = ("bit-flip", "cartpole-swapped", "sawyer-goal-push", "sawyer-goal-reach")
SOURCE_LEARNERS = ("sac", "ppo")
SMALLER_BUDGETS = (5000, 10_000)
PAPERS_BUDGET = 57_000
"""50,000 steps for DCC, after the share that predicts its return."""
# Each rival gets the first target rows that suit it: DCC's are random, and rows without reward are no use to TD3.
COLLECTING = {
    "dcc": ["--policy", "random"],
    "finetune": ["--target-transitions", "200"],
    "scratch": ["--target-transitions", "2"],
}

LOGGED_TASK = "cheetah-armature"
RECORDINGS = {"logs-once": [20_000], "logs-in-rounds": [5000] * 3, "logs-untidy": [20_000], "logs-noise-free": [20_000]}
"""The steps of each recording, with a translation after it."""

Suite = Literal[
    "benchmark",
    "dcc",
    "rivals",
    "budgets",
    "parts",
    "cameras",
    "imported",
    "from-sac",
    "from-ppo",
    "logs",
    "sighted",
    "unseen",
    "hopeless",
]


class Job(NamedTuple):
    suite: str
    task: str
    method: str = "ferry"
    without: str = ""
    budget: str = ""
    """Empty for the task's own."""
    seed: str = "0"


def own_tasks(suite: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / suite).glob("*.toml"))}


JOBS = [
    *(Job("benchmark", task, seed=seed) for task in built_in_tasks() for seed in "012"),
    *(
        Job("dcc", task, "dcc")
        for task in built_in_tasks()
        if task not in (*FILMED, QUADRUPED, *OF_OTHER_LEARNERS) or task == "cheetah-pixels"
    ),
    *(Job("rivals", task, method) for task in STUDIED for method in RIVALS),
    *(Job("rivals", task, "dcc", budget=str(PAPERS_BUDGET)) for task in STUDIED),
    *(Job("budgets", task, budget=str(budget)) for task in STUDIED for budget in SMALLER_BUDGETS),
    *(Job("parts", task, without=part) for task in STUDIED for part in get_args(Part) if part != "renders"),
    *(Job("imported", "cheetah-armature", seed=seed) for seed in "012"),
    *(Job(f"from-{learner}", "cheetah-armature", seed=seed) for learner in SOURCE_LEARNERS for seed in "012"),
    *(Job("cameras", task, "unadapted") for task in FILMED),
    Job("cameras", "cheetah-pixels", without="renders"),
    *(Job("logs", task, seed=seed) for task in RECORDINGS for seed in "012"),
    *(Job("sighted", QUADRUPED, "direct", seed=seed) for seed in "012"),
    *(Job(suite, task) for suite in ("unseen", "hopeless") for task in own_tasks(suite)),
]
RAW = RawFile("transfer.csv", JOBS)


def main(
    suites: tuple[Suite, ...] = get_args(Suite),
    tasks: tuple[str, ...] = (),
    seeds: tuple[str, ...] = (),
    workers: int = 2,
    again: bool = False,
) -> None:
    """Make the runs that the file lacks.

    Args:
        suites: The groups of runs to make.
        tasks: Only these tasks.
        seeds: Only these seeds.
        workers: Runs at a time; each takes one core.
        again: Also repeat the runs that the file has.
    """
    RAW.fill(RAW.chosen(again, suite=suites, task=tasks, seed=seeds), measure, ThreadPoolExecutor(workers))


def measure(job: Job) -> Row:
    folder = Path("runs/table", "-".join(filter(None, job)))
    remove(folder)  # A skipped stage would give a false time. Sources and their models still come from the cache.
    text = (built_in_tasks() | own_tasks(job.suite))[LOGGED_TASK if job.suite == "logs" else job.task].read_text()
    text = text.replace("[target]\n", f"[target]\nsteps = {job.budget}\n") if job.budget else text
    task = folder / f"{job.task}.toml"
    if job.suite == "imported":
        # As ONNX, the same source policy has no critic and no gradient.
        run_command(["train-source", job.task, "--seed", job.seed, "--out", str(folder / "original")])
        run_command(["export", str(folder / "original/source"), "--out", str(folder / "source.onnx")])
        text = text.replace("[source]\n", '[source]\npolicy = "source.onnx"\n')
    if job.suite == "sighted":
        # Direct transfer needs every reading, so here it is lent those that the target lacks.
        text = re.sub("reading_drop = .*", "", text)
    if job.suite == "logs":
        commands = ', commands = "commands-log-*.csv"' * (job.task == "logs-untidy")
        text = text.replace("[target]\n", f'[target]\nsteps = 0\nlogs = {{ path = "log-*.csv"{commands} }}\n')
    write_text(task, text + (f'\n[translate]\nwithout = ["{job.without}"]\n' if job.without else ""))
    options = {"collect-data": COLLECTING.get(job.method, []), "evaluate": ["--videos", "0"]}
    if job.suite.startswith("from-"):
        options["train-source"] = ["--learner", job.suite.removeprefix("from-")]
    common = [str(task), "--seed", job.seed, "--method", job.method, "--out", str(folder), "--device", "cpu"]
    if job.suite == "logs":
        record_logs(job, task, common)
    costs = {stage: run_command([stage, *common, *options.get(stage, [])]) for stage in STAGE_NAMES}
    report, row = read_json(folder / "report.json"), Row()
    for name, result in report["results"].items():
        row[f"{name}_return"] = round(result["return"]["mean"], 1) if result else ""
        row[f"{name}_success"] = result["success"]["mean"] if result and result["success"] else ""
    return row | {
        "predicted_return": round(report["predicted_return"], 1),
        "verdict": report["verdict"],
        "chosen": report["chosen"],
        "target_steps": report["target_steps"],
        "translate_seconds": costs["translate"][0],
        "translate_mebibytes": costs["translate"][1],
        **{f"{name}_rate": each and round(each["action_rate"], 4) for name, each in report["conduct"].items()},
        "learning_falls": report["learning"]["falls"] + report["learning"]["reading_limit_hits"],
    }


def record_logs(job: Job, task: Path, common: list[str]) -> None:
    """Go round the lab's loop, up to its last translation."""
    recorder = task.with_name("recording.onnx")
    for number, steps in enumerate(RECORDINGS[job.task]):
        run_command(["translate" if number else "train-source", *common])
        exported = [str(task.parent / "source")] if job.task == "logs-noise-free" else [str(task.parent), "--collect"]
        run_command(["export", *exported, "--out", str(recorder), "--force"])
        lab.record(task, recorder, task.with_name(f"log-{number}.csv"), steps, int(job.seed), job.task == "logs-untidy")


def run_command(arguments: list[str]) -> tuple[int, int]:
    """Return the command's wall time in seconds and its peak memory in MiB."""
    command, start = [sys.executable, "-m", "ferry", *arguments], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{printed[-2000:]}")
    return round(time.perf_counter() - start), usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


if __name__ == "__main__":
    tyro.cli(main)
