"""Make random, medium, medium-replay and expert sets by D4RL's recipe (Fu et al., 2020), from one run of our SAC."""

import copy
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import tyro
from solve import domain_of, started

from ferry.data.logs.formats import write_log
from ferry.data.replay import Rows
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.rollout import record, rollout, score, uniform
from ferry.learners.exploration import greedy, noisy
from ferry.learners.off_policy import OffPolicy
from ferry.models.compute import choose_device, repeatable

FOLDER = Path("runs/datasets")
CHECKS, STARTS = 40, range(3)
MEDIUM_SHARE = 1 / 3
"""Of the way from a random policy's return to the expert's."""
NOISE = 0.1
"""D4RL's policies draw their actions. Ours are saved without a spread, so they get this one."""


def path_of(env: str, kind: str) -> Path:
    return FOLDER / f"{env}-{kind}.hdf5"


def by_episode(rows: Rows, lanes: int, spaces: Spaces) -> Transitions:
    """Put each lane's rows of a replay together."""
    order = np.arange(rows.size).reshape(-1, lanes).T
    before, actions, after, rewards, terminated, ended = (column.cpu().numpy()[order.ravel()] for column in rows)
    ended[order.shape[1] - 1 :: order.shape[1]] = 1
    return Transitions(spaces, before, spaces.denormalise(actions), after, rewards, terminated > 0, ended > terminated)


def main(env: str = "HalfCheetah-v5", steps: int = 1_000_000, seed: int = 0, device: str = "cpu") -> None:
    """Write runs/datasets/<env>-<kind>.hdf5, in D4RL's format. All but medium-replay have `steps` rows."""
    generator, stages = np.random.default_rng(seed), []
    with (
        repeatable(seed, "datasets"),
        started("sac", env, seed, choose_device(device)) as (learner, experience),
        domain_of(env) as domain,
    ):
        assert isinstance(learner, OffPolicy)
        for stop in np.linspace(0, 1, CHECKS + 1)[1:] ** 2 * learner.total:
            while learner.done < stop:
                learner.advance(experience)
            policy = copy.deepcopy(learner.policy)
            stages.append((score(domain, greedy(policy), STARTS).mean_return, learner.done, policy))
        random, expert = uniform(domain.spaces, generator), max(stages, key=lambda stage: stage[0])
        floor = score(domain, random, STARTS).mean_return
        medium = next(stage for stage in stages if stage[0] >= floor + MEDIUM_SHARE * (expert[0] - floor))
        replay = Rows(*learner.replay._contents).take(slice(medium[1]))
        sets = {"medium-replay": by_episode(replay, experience.lanes, domain.spaces)}
        behaviours = {"random": random} | {
            kind: noisy(stage[2], np.full(domain.copies, NOISE), generator)
            for kind, stage in (("medium", medium), ("expert", expert))
        }
        for kind, behaviour in behaviours.items():
            sets[kind] = record(rollout(domain, behaviour, count(1000)), steps)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for kind, data in sets.items():
        path_of(env, kind).unlink(missing_ok=True)
        write_log(path_of(env, kind), replace(data, origin=f"{env} {kind}, seed {seed}"), "d4rl")
        print(f"{path_of(env, kind)}: {len(data):,} steps")


if __name__ == "__main__":
    tyro.cli(main)
