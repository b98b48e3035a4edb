"""Offline learners, imitation and planning, through `train-source`. The rows go to results/offline.csv.

Run make_datasets.py first.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tyro
from make_datasets import path_of
from raw import RawFile, Row
from solve import domain_of, fresh_folder

import ferry
from ferry.base.files import read_json
from ferry.base.settings import read_toml
from ferry.data.store import write_dataset
from ferry.domains.rollout import score
from ferry.learners.exploration import greedy
from ferry.pipeline.catalogue import find_task

CHEETAH, PENDULUM = "HalfCheetah-v5", "Pendulum-v1"
STARTS = range(20)
DEMONSTRATIONS = 10
PLANNED_STEPS = {PENDULUM: 3000, CHEETAH: 30_000}


class Job(NamedTuple):
    suite: str
    learner: str
    given: str
    """A dataset, or for the planner an environment."""
    variant: str
    seed: str


_CASES = [
    *(("offline", name, "medium-replay", "") for name in ("bc", "td3-bc", "cql", "bcq", "awac", "mopo", "offline-sac")),
    ("imitation", "bc", "expert", ""),
    ("imitation", "gail", "expert", f"{DEMONSTRATIONS} episodes"),
    *(("planning", "mpc", env, variant) for env in PLANNED_STEPS for variant in ("guided", "unguided")),
    ("transfer", "td3-bc", "medium-replay", ""),
]
RAW = RawFile("offline.csv", [Job(*case, seed) for case in _CASES for seed in "012"])


def source_of(job: Job, folder: Path) -> dict[str, Any]:
    if job.suite == "planning":
        return {"env": job.given, "steps": PLANNED_STEPS[job.given], "settings": {"guided": job.variant == "guided"}}
    path = path_of(CHEETAH, job.given).resolve()
    if job.variant:
        data = ferry.load_dataset(path)
        write_dataset(path := folder.resolve() / "few.h5", data[: np.flatnonzero(data.ended)[DEMONSTRATIONS - 1] + 1])
    return {"logs": str(path)} | ({} if job.suite == "transfer" else {"env": CHEETAH})


def measure(job: Job) -> Row:
    folder = fresh_folder(job)
    source, row, start = source_of(job, folder) | {"learner": job.learner}, Row(), time.perf_counter()
    env, options = source.get("env", CHEETAH), {"out": folder / "run", "seed": int(job.seed), "device": "cpu"}
    if job.suite == "transfer":
        report = ferry.run(read_toml(find_task("cheetah-armature")) | {"source": source}, videos=0, **options)
        row = {f"{name}_return": report["results"][name]["return"]["mean"] for name in ("direct", "translated")}
    else:
        ferry.train_source({"source": source, "target": {"env": env}}, **options)
    trained = read_json(folder / "run/stages/train-source.json")["results"]
    row |= {"seconds": time.perf_counter() - start, "logged_return": trained["logged_return"]}
    with domain_of(env) as domain:
        row["return"] = score(domain, greedy(ferry.load_policy(folder / "run/source")), STARTS).mean_return
    row["planner_return"] = trained["findings"].get("planner_return")
    return {key: None if value is None else round(value, 1) for key, value in row.items()}


def main(
    suites: tuple[str, ...] = (),
    learners: tuple[str, ...] = (),
    variants: tuple[str, ...] = (),
    seeds: tuple[str, ...] = (),
    workers: int = 2,
    again: bool = False,
) -> None:
    """Make the runs that the file lacks, or all `again`. The suites are offline, imitation, planning and transfer."""
    jobs = RAW.chosen(again, suite=suites, learner=learners, variant=variants, seed=seeds)
    RAW.fill(jobs, measure, ProcessPoolExecutor(workers))


if __name__ == "__main__":
    tyro.cli(main)
