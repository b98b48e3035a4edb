"""Make the runs of the sweep files in scripts/sweeps, and keep a row for each in results/transfer.csv.

A file's name, up to its first dot, is its suite. Two more suites, `imported` and `logs`, have steps between stages.
"""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import lab
import tyro
from raw import RawFile, Row, mebibytes

import ferry
from ferry.base.files import read_json, remove, write_text
from ferry.base.settings import read_toml
from ferry.pipeline.catalogue import find_task
from ferry.pipeline.request import STAGE_NAMES
from ferry.pipeline.sweeps import plan
from ferry.pipeline.sweeps.worker import Order, carry_out

SWEEPS = Path(__file__).with_name("sweeps")
OWN_TASK = "cheetah-armature"
RECORDINGS = {"logs-once": [20_000], "logs-in-rounds": [5000] * 3, "logs-untidy": [20_000], "logs-noise-free": [20_000]}
"""The steps of each recording, with a translation after it."""


class Job(NamedTuple):
    suite: str
    task: str
    method: str
    without: str
    budget: str
    """Empty for the task's own."""
    seed: str


def planned() -> Iterator[tuple[Job, plan.Job]]:
    for path in sorted(SWEEPS.glob("*.toml")):
        for run in plan.plan(plan.SweepSettings.parse(read_toml(path), str(path)), SWEEPS):
            variant = "".join(run.changes.get("translate.without", [])), str(run.changes.get("target.steps", ""))
            yield Job(path.name.split(".")[0], Path(run.task).stem, run.method, *variant, str(run.seed)), run
    for suite, task in [("imported", OWN_TASK), *(("logs", task) for task in RECORDINGS)]:
        for seed in range(3):
            yield Job(suite, task, "ferry", "", "", str(seed)), plan.Job(OWN_TASK, "ferry", seed, {})


RUNS = dict(planned())
RAW = RawFile("transfer.csv", list(RUNS))


def main(
    suites: tuple[str, ...] = (),
    tasks: tuple[str, ...] = (),
    seeds: tuple[str, ...] = (),
    workers: int = 2,
    again: bool = False,
) -> None:
    """Make the runs that the file lacks, or all `again`. Each worker takes one core."""
    pool = ProcessPoolExecutor(workers, get_context("spawn"), max_tasks_per_child=1)
    RAW.fill(RAW.chosen(again, suite=suites, task=tasks, seed=seeds), measure, pool)


def measure(job: Job) -> Row:
    folder, run = Path("runs/table", "-".join(filter(None, job))).resolve(), RUNS[job]
    remove(folder)  # A skipped stage would give a false time. Sources and their models still come from the cache.
    if job.suite == "imported":
        # As ONNX, the same source policy has no critic and no gradient.
        original = ferry.train_source(job.task, seed=run.seed, out=folder / "original", device="cpu")
        run = replace(run, changes={"source.policy": str(ferry.export(original / "source", folder / "source.onnx"))})
    if job.suite == "logs":
        run = replace(run, task=str(record_logs(job, folder)))

    def seconds(*stages: str) -> int:
        start = time.perf_counter()
        if failure := carry_out(Order(run, stages, "cpu", videos=0), SWEEPS, folder):
            raise SystemExit(f"{folder} failed. {failure}")
        return round(time.perf_counter() - start)

    seconds(*STAGE_NAMES[:2])
    costs = {"translate_seconds": seconds("translate")}
    costs["translate_mebibytes"] = mebibytes(resource.getrusage(resource.RUSAGE_CHILDREN))
    seconds("evaluate")
    report, row = read_json(folder / "report.json"), Row()
    for name, result in report["results"].items():
        row[f"{name}_return"] = round(result["return"]["mean"], 1) if result else ""
        row[f"{name}_success"] = result["success"]["mean"] if result and result["success"] else ""
    return row | {
        "predicted_return": round(report["predicted_return"], 1),
        "verdict": report["verdict"],
        "chosen": report["chosen"],
        "target_steps": report["target_steps"],
        **costs,
        **{f"{name}_rate": each and round(each["action_rate"], 4) for name, each in report["conduct"].items()},
        "learning_falls": report["learning"]["falls"] + report["learning"]["reading_limit_hits"],
    }


def record_logs(job: Job, folder: Path) -> Path:
    """Go round the lab's loop, up to its last translation. Return the task file."""
    task, recorder, seed = folder / f"{job.task}.toml", folder / "recording.onnx", int(job.seed)
    is_untidy, is_noisy = job.task == "logs-untidy", job.task != "logs-noise-free"
    commands = ', commands = "commands-log-*.csv"' * is_untidy
    logged = f'[target]\nsteps = 0\nlogs = {{ path = "log-*.csv"{commands} }}\n'
    write_text(task, find_task(OWN_TASK).read_text().replace("[target]\n", logged))
    for number, steps in enumerate(RECORDINGS[job.task]):
        (ferry.translate if number else ferry.train_source)(task, seed=seed, out=folder, device="cpu")
        ferry.export(folder if is_noisy else folder / "source", recorder, force=True, collect=is_noisy)
        lab.record(task, recorder, folder / f"log-{number}.csv", steps, seed, is_untidy)
    return task


if __name__ == "__main__":
    tyro.cli(main)
