"""Time ferry beside its peers, on equal cores. The rows go to results/bench.csv. It needs Linux and a quiet machine."""

import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import gymnasium
import mujoco
import numpy as np
import race
import torch
import tyro
from mujoco import rollout
from raw import RawFile, Row, timed

import ferry
from ferry.base.files import read_json, write_text
from ferry.base.settings import read_toml
from ferry.domains.domain import Domain
from ferry.domains.rendering.film import best_renderer
from ferry.domains.rollout import score
from ferry.learners.exploration import greedy
from ferry.models.compute import repeatable
from ferry.pipeline.catalogue import find_task
from ferry.pipeline.run import COPIES, Run
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.task import load_task
from ferry.transfer.trials import Candidate, Trials

OURS, PUBLISHED_PEER = "ferry", "sb3, published"
MATCHED_PEERS = {"sb3, our settings": "stable_baselines3", "sbx, our settings": "sbx"}
GOALS = {"cheetah-armature": 6000, "hopper-mass": 2800}
"""For these tasks' sources."""
PATIENCE = 10
"""A peer is stopped at this many times our time."""
STATES, FRAMES, PEERS_FRAMES, FRAME_SIZE = 200_000, 4000, 100, 64
RIVALLED = ("cheetah-armature", "sawyer-push")
SMALL_SWEEP = """tasks = ["task.toml"]
seeds = [0, 1, 2, 3]"""
SMALL_TASK = """source = { env = "ferry/SawyerReach-v0", steps = 10_000 }
target = { env = "ferry/SawyerReach-v0", steps = 2000, shift = { action_rotation = 90 } }
collect = { source_transitions = 10_000 }
translate = { effort = 0.1 }"""
BUSY = (
    "import torch; torch.set_num_threads(1); x = torch.rand(128, 128); [(x @ x).tanh().sum() for _ in range(150_000)]"
)


class Job(NamedTuple):
    work: str
    task: str
    side: str
    seed: str = "0"


RAW = RawFile(
    "bench.csv",
    [
        *(Job("learning", task, OURS, seed) for task in GOALS for seed in "012"),
        *(Job("learning", task, side) for task in GOALS for side in (PUBLISHED_PEER, *MATCHED_PEERS)),
        *(Job("states", "cheetah-armature", side) for side in (OURS, "gymnasium", "physics alone")),
        *(Job("frames", "cheetah-pixels", side) for side in (OURS, "gymnasium")),
        *(Job("translating", task, side) for task in RIVALLED for side in ("dcc", OURS)),
        *(Job("starting", command, OURS) for command in ("--help", "tasks")),
        *(Job("sweeping", task, workers) for task in ("sweep", "arithmetic") for workers in "12"),
        Job("demo", "sawyer-push", OURS),
    ],
)
ONE_CORE = ("learning", "translating")


def learning(job: Job, folder: Path) -> Row:
    """The clock is the processor time of training, as in race.py."""
    source, goal = load_task(job.task).settings.source, GOALS[job.task]
    ours = source.settings
    assert source.env
    if job.side == OURS:
        return race.run_ours("td3", source.env, int(job.seed), goal, **ours.model_dump(exclude_unset=True))
    # RL Baselines3 Zoo 2.9.2's.
    peer = race.Published(source.env, 1_000_000, {"learning_starts": 10_000, "policy_kwargs": race.DEEP}, noise=0.1)
    if job.side in MATCHED_PEERS:
        matched = {
            "policy_kwargs": {"net_arch": [ours.width] * 2},
            "gradient_steps": ours.environments // ours.steps_per_update,
            "batch_size": ours.batch_size,
            "learning_rate": ours.learning_rate,
            "gamma": ours.discount,
        }
        peer = peer._replace(settings=peer.settings | matched, environments=ours.environments)
    rows = RAW.read()
    seconds = median(float(rows[job._replace(side=OURS, seed=seed)]["total_seconds"]) for seed in "012")
    kind = import_module(MATCHED_PEERS.get(job.side, "stable_baselines3")).TD3
    return race.run_peer(kind, peer, PATIENCE * seconds, goal)


def collected(task: dict[str, Any], folder: Path, **options: int) -> float:
    start = time.perf_counter()
    ferry.collect_data(task, out=folder, device="cpu", **options)
    return time.perf_counter() - start


def states(job: Job, folder: Path) -> Row:
    task = read_toml(find_task(job.task))
    policy = ferry.load_policy(ferry.train_source(task, out=folder, device="cpu") / "source")
    if job.side == OURS:
        return {"per_second": round(STATES / collected(task, folder, source_transitions=STATES, target_transitions=2))}
    envs: Any = gymnasium.make_vec(task["source"]["env"], COPIES, "sync")
    observations, rows, start = envs.reset(seed=0)[0], [], time.perf_counter()
    for _ in range(STATES // COPIES):
        actions = policy.act(observations.astype(np.float32))
        rows.append((observations, actions, *(outcome := envs.step(actions))[:4]))
        observations = outcome[0]
    if job.side == "physics alone":
        start = time.perf_counter() - physics_seconds(envs, np.stack([row[1] for row in rows[:1000]], axis=1))
    return {"per_second": round(STATES / (time.perf_counter() - start))}


def physics_seconds(envs: Any, actions: np.ndarray) -> float:
    """Return what two threads of MuJoCo's own loop would take, with no policy, reward or Python: a bound on any way."""
    envs.reset(seed=0)
    robots = [env.unwrapped for env in envs.envs]
    model, kind = robots[0].model, mujoco.mjtState.mjSTATE_FULLPHYSICS
    starts = np.empty((len(robots), mujoco.mj_stateSize(model, kind)))
    for robot, state in zip(robots, starts, strict=True):
        mujoco.mj_getState(model, robot.data, state, kind)
    controls, start = actions.repeat(robots[0].frame_skip, axis=1), time.perf_counter()
    rollout.rollout(model, [robot.data for robot in robots[:2]], starts, controls)
    return (time.perf_counter() - start) * STATES / actions[..., 0].size


def frames(job: Job, folder: Path) -> Row:
    task, row = read_toml(find_task(job.task)), {"renderer": best_renderer()}
    if job.side == OURS:
        task["target"]["shift"]["camera"] = [{"size": [FRAME_SIZE] * 2}]
        ferry.train_source(task, out=folder, device="cpu")
        seconds = collected(task, folder, source_transitions=100, target_transitions=FRAMES)
        return row | {"per_second": round(FRAMES / seconds)}
    loop = f"""import gymnasium, time
env = gymnasium.make({task["target"]["env"]!r}, render_mode="rgb_array", width={FRAME_SIZE}, height={FRAME_SIZE})
env.reset(seed=0), env.render()
start = time.perf_counter()
for _ in range({PEERS_FRAMES}):
    env.step(env.action_space.sample()), env.render()
open({str(folder / "seconds")!r}, "w").write(str(time.perf_counter() - start))"""
    timed("-c", loop, MUJOCO_GL=best_renderer(), PYOPENGL_PLATFORM=best_renderer())
    return row | {"per_second": round(PEERS_FRAMES / float((folder / "seconds").read_text()), 1)}


def translating(job: Job, folder: Path) -> Row:
    """Both start from the source policy alone. Our rounds are scored afterwards, with the target's reward."""
    options: dict[str, Any] = {"out": folder / "run", "method": job.side, "device": "cpu"}
    ferry.train_source(job.task, **options)
    ferry.collect_data(job.task, policy="random" if job.side == "dcc" else None, **options)
    made, explore, start = [], Trials.explore, time.process_time()

    def noting(trials: Trials, candidate: Candidate, steps: int) -> None:
        made.append((time.process_time() - start, candidate.policy))
        explore(trials, candidate, steps)

    with patch.dict("os.environ", FERRY_CACHE=str(folder / "cache")), patch.object(Trials, "explore", noting):
        ferry.translate(job.task, **options)
    made.append((total := time.process_time() - start, ferry.load_policy(folder / "run/translated")))
    goal = np.inf if job.side == "dcc" else float(RAW.read()[job._replace(side="dcc")]["best_return"])
    with Domain(Run(load_task(job.task), 0, job.side, RunFolder(folder / "run")).target, COPIES) as target:
        for seconds, policy in made:  # noqa: B007
            if (found := score(target, greedy(policy), range(2 * COPIES)).mean_return) >= goal:
                break
    return {"best_return": round(found, 1), "seconds": round(seconds, 1), "total_seconds": round(total, 1)}


def starting(job: Job, folder: Path) -> Row:
    return {"seconds": median(timed("-m", "ferry", job.task)["seconds"] for _ in range(9))}


def sweeping(job: Job, folder: Path) -> Row:
    """Two equal pieces of arithmetic show what this machine gains from a second process at best."""
    workers, start = int(job.side), time.perf_counter()
    if job.task == "sweep":
        write_text(folder / "task.toml", SMALL_TASK)
        write_text(plan := folder / "small.toml", SMALL_SWEEP)
        options = "--workers", workers, "--out", folder / "out", "--device", "cpu"
        timed("-m", "ferry", "sweep", plan, *options, FERRY_CACHE=str(folder / "cache"))
    else:
        list(ThreadPoolExecutor(workers).map(timed, ["-c"] * 2, [BUSY] * 2))
    return {"seconds": round(time.perf_counter() - start, 1)}


def demo(job: Job, folder: Path) -> Row:
    row = timed("-m", "ferry", "run", job.task, "--out", folder / "run", "--device", "cpu", FERRY_CACHE=str(folder))
    stages = {path.stem: read_json(path)["seconds"] for path in sorted((folder / "run/stages").iterdir())}
    return row | {"renderer": best_renderer()} | stages


WORKS = {work.__name__: work for work in (learning, states, frames, translating, starting, sweeping, demo)}


def measure(job: Job) -> Row:
    torch.optim.Adam([torch.zeros(1)])  # As in race.py.
    work = WORKS[job.work]
    with TemporaryDirectory() as folder, repeatable(int(job.seed), "source training"):
        return work(job, Path(folder))


def main(
    works: tuple[str, ...] = (), tasks: tuple[str, ...] = (), sides: tuple[str, ...] = (), again: bool = False
) -> None:
    """Make the runs that the file lacks, or all `again`, one at a time."""
    cores = sorted(os.sched_getaffinity(0))
    for job in RAW.chosen(again, work=works, task=tasks, side=sides):
        os.sched_setaffinity(0, cores[: 1 if job.work in ONE_CORE else 2])
        RAW.fill([job], measure, ProcessPoolExecutor(1, get_context("spawn")))


if __name__ == "__main__":
    tyro.cli(main)
