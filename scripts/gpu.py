"""Time the same work on a GPU and on one core of its machine. The rows go to results/gpu.csv."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import tyro
from raw import RawFile, Row
from solve import started

import ferry
from ferry.base.files import read_json
from ferry.base.settings import read_toml
from ferry.data.replay import minibatches
from ferry.learners.actor_critic import BURST_UPDATES
from ferry.learners.off_policy import OffPolicy
from ferry.models.compute import repeatable
from ferry.pipeline.catalogue import find_task

ENV, SECONDS = "HalfCheetah-v5", 5
WIDE = {"width": 256, "batch_size": 256, "steps_per_update": 1}
LEARNING: dict[str, tuple[str, dict[str, Any]]] = {
    "td3 at width 256, updates alone": ("td3", WIDE),
    "td3 at width 256, an update a step": ("td3", WIDE),
    "td3": ("td3", {}),
    "ppo": ("ppo", {}),
}
TRANSLATING: dict[str, tuple[str, dict[str, Any]]] = {
    "cheetah-armature": ("cheetah-armature", {}),
    "cheetah-pixels": ("cheetah-pixels", {}),
    "cheetah-pixels with resnet18": ("cheetah-pixels", {"encoder": "resnet18"}),
}


class Job(NamedTuple):
    work: str
    device: str


RAW = RawFile(
    "gpu.csv",
    [Job(work, "cuda") for work in (*LEARNING, *TRANSLATING)]
    + [Job(work, "cpu") for work in (*LEARNING, "cheetah-armature")],
)


def learning_pace(job: Job) -> Row:
    name, settings = LEARNING[job.work]
    with repeatable(0, "timing"), started(name, ENV, 0, torch.device(job.device), **settings) as (learner, experience):

        def advance() -> int:
            before = learner.done
            learner.advance(experience)
            return learner.done - before

        def update() -> int:
            assert isinstance(learner, OffPolicy)
            sample = learner.replay.sample(BURST_UPDATES * settings["batch_size"], 0.99, 1)
            # It ends by reading the loss, and so waits for the GPU.
            learner.update.train(minibatches([sample], BURST_UPDATES))
            return BURST_UPDATES

        for _ in range(3):
            advance()
        work, count, start = update if "alone" in job.work else advance, 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < SECONDS:
            count += work()
    return {"per_second": round(count / seconds)}


def translation(job: Job, source: Path) -> Row:
    """Nothing but the source policy comes from the cache. `seeing` is the image translator's part of `translate`."""
    from ferry.transfer import method

    name, settings = TRANSLATING[job.work]
    task, row, learn_to_see = read_toml(find_task(name)), Row(), method.learn_to_see
    task |= {"source": {"env": ENV, "policy": str(source)}, "translate": task.get("translate", {}) | settings}

    def timed(problem: Any) -> Any:
        start, sight = time.perf_counter(), learn_to_see(problem)
        row["seeing_seconds"] = round(time.perf_counter() - start)
        return sight

    with (
        TemporaryDirectory() as folder,
        patch.dict("os.environ", FERRY_CACHE=folder),
        patch.object(method, "learn_to_see", timed),
    ):
        report = ferry.run(task, out=Path(folder, "run"), device=job.device, videos=0, episodes=16)
        row["seconds"] = round(read_json(Path(folder, "run/stages/translate.json"))["seconds"])
    return row | {
        f"{name}_return": round(report["results"][name]["return"]["mean"]) for name in ("source", "translated")
    }


def measure(job: Job) -> Row:
    row = learning_pace(job) if job.work in LEARNING else translation(job, Path("runs/table/gpu/source").resolve())
    return {"gpu": torch.cuda.get_device_name()} | row


def main(works: tuple[str, ...] = (), devices: tuple[str, ...] = (), again: bool = False) -> None:
    """Make the runs that the file lacks, or all `again`, one at a time. All translate one source policy."""
    jobs = RAW.chosen(again, work=works, device=devices)
    if any(job.work in TRANSLATING for job in jobs) and not Path("runs/table/gpu/source").exists():
        ferry.train_source("cheetah-armature", out="runs/table/gpu")
    RAW.fill(jobs, measure, ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1))


if __name__ == "__main__":
    tyro.cli(main)
