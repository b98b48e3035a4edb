"""Train the learners on small, sparse and classical tasks. The rows go to results/learners.csv."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
import tyro
from raw import RawFile, Row

import ferry
from ferry.base.files import remove
from ferry.data.replay import Rows
from ferry.data.store import write_dataset
from ferry.domains.classic import GridWorld
from ferry.domains.domain import Domain, Recipe
from ferry.domains.herd import quickest_domain
from ferry.domains.rollout import record, rollout, score, uniform
from ferry.domains.settings import EnvironmentSettings
from ferry.learners.catalogue import LEARNERS, settings_for
from ferry.learners.experience import Experience
from ferry.learners.exploration import greedy
from ferry.learners.learner import Learner, Lesson
from ferry.learners.settings import LearnerSettings
from ferry.models.compute import CPU, repeatable
from ferry.models.policy import Policy
from ferry.pipeline.task import load_task

STARTS = range(100)
CHECKS = 40
ON_POLICY = ("ppo", "trpo", "a2c")
SMALL = {
    **dict.fromkeys(("CartPole-v1", "Acrobot-v1", "MountainCar-v0"), ("dqn", *ON_POLICY)),
    **dict.fromkeys(("Pendulum-v1", "MountainCarContinuous-v0"), ("sac", "ddpg", *ON_POLICY)),
}
PENDULUM_SOLVED = -200.0
"""Gymnasium states a return that solves each of the others."""
SPARSE = {"bit-flip": ("dqn",), "sawyer-goal-reach": ("sac", "td3", "ddpg"), "sawyer-goal-push": ("sac",)}
LOGGED_EPISODES = 1000
"""Of random actions, as in both papers."""
SLIPS = {"firm": 0.0, "slippery": 0.1}
HILL_DISCOUNT = 0.95
HILL_STARTS = list(product(np.linspace(-1, 1, 17), np.linspace(-3, 3, 17)))


class Job(NamedTuple):
    suite: str
    task: str
    learner: str
    variant: str
    seed: str


_CASES = [
    *(("small", env, name, "") for env, names in SMALL.items() for name in names),
    *(("hindsight", task, name, each) for task in SPARSE for name in SPARSE[task] for each in ("future", "none")),
    *(("classical", "ferry/GridWorld-v0", "q-learning", floor) for floor in SLIPS),
    *(("classical", "ferry/CarOnHill-v0", "fqi", variant) for variant in ("plain", "boosted", "double")),
    ("classical", "ferry/PoleBalance-v0", "lspi", ""),
]
RAW = RawFile("learners.csv", [Job(*case, seed) for case in _CASES for seed in "012"])


def domain_of(env: str, copies: int = 16, **env_kwargs: Any) -> Domain:
    return quickest_domain(Recipe(EnvironmentSettings(env=env, env_kwargs=env_kwargs), Path()), copies)


@contextmanager
def started(
    name: str, env: str, seed: int, device: torch.device = CPU, logged: Rows | None = None, **given: Any
) -> Iterator[tuple[Learner, Experience]]:
    """Yield a learner on its default schedule, to be advanced by hand."""
    kind, settings = LEARNERS[name], settings_for(name, LearnerSettings(**given))
    with domain_of(env, settings.environments) as domain:
        lesson = Lesson(domain.spaces, kind.default_steps, settings, seed, device, logged=logged)
        yield kind(lesson), Experience(domain, seed, device)


def solved_return(env: str) -> float:
    return gymnasium.spec(env).reward_threshold or PENDULUM_SOLVED


def until_solved(job: Job) -> Row:
    """Train on the default schedule, and stop at the first check that solves the task."""
    best, goal, seed = -np.inf, solved_return(job.task), int(job.seed)
    with (
        repeatable(seed, "source training"),
        started(job.learner, job.task, seed) as (learner, experience),
        domain_of(job.task) as testing,
    ):
        for stop in np.geomspace(learner.total / 100, learner.total, CHECKS).astype(int):
            while learner.done < stop:
                learner.advance(experience)
            # Most checks need only a few episodes to fail.
            found = score(testing, greedy(learner.policy), STARTS[: testing.copies]).mean_return
            if found >= goal or stop == learner.total:
                best = max(best, score(testing, greedy(learner.policy), STARTS).mean_return)
            if best >= goal:
                break
    return {"steps": learner.done, "return": round(best, 1)}


def trained(job: Job, source: dict[str, Any], folder: Path) -> tuple[Policy, Row]:
    """Go through `train-source`, and score what it hands back on new starts."""
    task = {"source": source | {"learner": job.learner}, "target": {"env": source["env"]}}
    ferry.train_source(task, out=folder / "run", seed=int(job.seed), device="cpu")
    policy = ferry.load_policy(folder / "run/source")
    with domain_of(source["env"], **source.get("env_kwargs", {})) as domain:
        scores = score(domain, greedy(policy), STARTS)
    return policy, {"return": round(scores.mean_return, 2), "success": scores.success_rate}


def grid_errors(policy: Policy, slip: float) -> Row:
    """Compare with value iteration: the table's largest error, and the most that its policy loses from any cell."""
    outcomes, discount = GridWorld(slip=slip).P, policy.notes["discount"]
    cells, table = list(outcomes), policy.chain.links[0].state_dict()["entries"].numpy()

    def action_values(picks: np.ndarray | None) -> np.ndarray:
        values = np.zeros(table.shape)
        for _ in range(500):
            later = values.max(axis=1) if picks is None else values[np.arange(len(values)), picks]
            for cell, action in product(cells, range(table.shape[1])):
                values[cell, action] = sum(p * (r + discount * later[to]) for p, to, r, _ in outcomes[cell][action])
        return values[cells]

    optimal, own = action_values(None), action_values(table.argmax(axis=1))
    loss = optimal.max(axis=1) - own[np.arange(len(cells)), table[cells].argmax(axis=1)]
    return {"value_error": round(np.abs(table[cells].max(1) - optimal.max(1)).max(), 4), "regret": round(loss.max(), 5)}


def hill_score(policy: Policy) -> Row:
    """Return the paper's measure: the mean discounted return from a grid of starts."""
    with domain_of("ferry/CarOnHill-v0", len(HILL_STARTS)) as domain:
        for instance, start in zip(domain.instances, HILL_STARTS, strict=True):
            instance.env.unwrapped.start = start
        scores = score(domain, greedy(policy), range(domain.copies))
    return {"score": round(float(np.mean(scores.returns * HILL_DISCOUNT ** (scores.lengths - 1))), 3)}


def classical(job: Job, folder: Path) -> Row:
    if job.learner == "q-learning":
        policy, row = trained(job, {"env": job.task, "env_kwargs": {"slip": SLIPS[job.variant]}}, folder)
        return row | grid_errors(policy, SLIPS[job.variant])
    with domain_of(job.task) as domain:
        first, random = (
            LOGGED_EPISODES * (1 + int(job.seed)),
            uniform(domain.spaces, np.random.default_rng(int(job.seed))),
        )
        write_dataset(
            log := folder.resolve() / "random.h5",
            data := record(rollout(domain, random, range(first, first + LOGGED_EPISODES))),
        )
    source = {"env": job.task, "logs": str(log), "settings": {"variant": job.variant} if job.variant else {}}
    policy, row = trained(job, source, folder)
    return {"steps": len(data)} | row | (hill_score(policy) if "Hill" in job.task else {})


def fresh_folder(job: tuple[str, ...]) -> Path:
    """Return an empty folder for the job, and set this process up to time it."""
    remove(folder := Path("runs/table", "-".join(filter(None, job)).replace("/", "-")))
    torch.set_num_threads(1)  # Beside another worker, more threads would wait for each other at every step.
    os.environ["FERRY_CACHE"] = str(folder.resolve() / "cache")  # A cached policy would give a false time.
    return folder


def measure(job: Job) -> Row:
    folder, start = fresh_folder(job), time.perf_counter()
    if job.suite == "hindsight":
        source = load_task(job.task).settings.source.model_dump(exclude_unset=True)
        source["settings"]["hindsight"] = job.variant
        row = {"steps": source["steps"]} | trained(job, source, folder)[1]
    else:
        row = until_solved(job) if job.suite == "small" else classical(job, folder)
    return row | {"seconds": round(time.perf_counter() - start)}


def main(
    suites: tuple[str, ...] = (),
    tasks: tuple[str, ...] = (),
    learners: tuple[str, ...] = (),
    variants: tuple[str, ...] = (),
    seeds: tuple[str, ...] = (),
    workers: int = 2,
    again: bool = False,
) -> None:
    """Make the runs that the file lacks, or all `again`. The suites are small, hindsight and classical."""
    jobs = RAW.chosen(again, suite=suites, task=tasks, learner=learners, variant=variants, seed=seeds)
    RAW.fill(jobs, measure, ProcessPoolExecutor(workers))


if __name__ == "__main__":
    tyro.cli(main)
