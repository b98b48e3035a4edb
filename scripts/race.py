"""Time each learner, with its defaults, beside Stable-Baselines3 or d3rlpy. The rows go to results/race.csv.

The peer runs one seed for 15 minutes, or to the end of its schedule. Its best evaluation is the return to reach.
Both sides get one thread, whose processor time is the clock, and are scored on the same starts, off the clock.

For the offline learners, run make_datasets.py first, and install d3rlpy and gymnasium[mujoco] in .venv-d3rlpy.
"""

import json
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import tyro
from make_datasets import path_of
from raw import RawFile, Row
from solve import domain_of, started

from ferry.data.history import Moment
from ferry.data.logs.formats import read_log
from ferry.data.replay import Rows
from ferry.domains.rollout import Behaviour, score
from ferry.learners.exploration import greedy
from ferry.models.compute import CPU, repeatable
from ferry.pipeline.datasets import layout_of

PEER, OFFLINE_PEER, OURS = "sb3", "d3rlpy", "ferry"
OFFLINE = ("td3-bc", "cql", "bcq", "awac")
OFFLINE_ENV = "HalfCheetah-v5"
OFFLINE_LOG = path_of(OFFLINE_ENV, "medium-replay")
PEER_SECONDS = 900
STARTS = range(10)
CHECKING_SHARE, SHORTEST_GAP = 0.08, 0.25
"""Of the time so far, and in seconds, between two evaluations."""
WIDE, DEEP = {"net_arch": [256, 256]}, {"net_arch": [400, 300]}


class Published(NamedTuple):
    """RL Baselines3 Zoo 2.9.2's settings. Those of its MuJoCo tasks are for version 4, and are used here on 5."""

    env: str
    steps: int
    settings: dict[str, Any]
    environments: int = 1
    normalised: bool = False
    noise: float = 0


PUBLISHED = {
    "sac": Published("HalfCheetah-v5", 1_000_000, {"learning_starts": 10_000}),
    "ddpg": Published("HalfCheetah-v5", 1_000_000, {"learning_starts": 10_000, "policy_kwargs": DEEP}, noise=0.1),
    "ppo": Published(
        "HalfCheetah-v5",
        1_000_000,
        {"batch_size": 64, "n_steps": 512, "gamma": 0.98, "learning_rate": 2.0633e-5, "ent_coef": 0.000401762}
        | {"clip_range": 0.1, "n_epochs": 20, "gae_lambda": 0.92, "max_grad_norm": 0.8, "vf_coef": 0.58096}
        | {"policy_kwargs": WIDE | {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU}},
        normalised=True,
    ),
    "trpo": Published(
        "Hopper-v5",
        1_000_000,
        {"n_steps": 1024, "cg_max_steps": 25, "n_critic_updates": 20},
        environments=2,
        normalised=True,
    ),
    "a2c": Published("CartPole-v1", 500_000, {}, environments=8),
    "dqn": Published(
        "Acrobot-v1",
        100_000,
        {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0, "policy_kwargs": WIDE}
        | {"target_update_interval": 250, "gradient_steps": -1}
        | {"exploration_fraction": 0.12, "exploration_final_eps": 0.1},
    ),
}
"""Values that equal the library's defaults are left out."""


class Job(NamedTuple):
    learner: str
    side: str
    seed: str


def peer_of(name: str) -> Job:
    return Job(name, OFFLINE_PEER if name in OFFLINE else PEER, "0")


RAW = RawFile(
    "race.csv",
    [job for name in (*PUBLISHED, *OFFLINE) for job in (peer_of(name), *(Job(name, OURS, s) for s in "012"))],
)


class Stopwatch:
    """Counts training time, and keeps the first evaluation that was the best so far."""

    def __init__(self, env: str) -> None:
        self.testing = domain_of(env, len(STARTS))
        self.seconds, self._checked_at, self._since = 0.0, 0.0, time.process_time()
        self.best: Row = {"env": env, "best_return": -np.inf}

    def check(self, behaviour: Callable[[], Behaviour], steps: int, is_last: bool) -> None:
        self.seconds += time.process_time() - self._since
        if is_last or self.seconds - self._checked_at >= max(CHECKING_SHARE * self.seconds, SHORTEST_GAP):
            # A reset seeds NumPy's global generator, from which the peer samples.
            state, self._checked_at = np.random.get_state(), self.seconds
            found = round(score(self.testing, behaviour(), STARTS).mean_return, 1)
            np.random.set_state(state)
            if found > self.best["best_return"]:
                self.best |= {"best_return": found, "seconds": round(self.seconds, 1), "steps": steps}
        self._since = time.process_time()


def run_peer(kind: Any, published: Published, seconds: float = PEER_SECONDS, goal: float = np.inf) -> Row:
    """Train one seed of a class with Stable-Baselines3's interface, for `seconds` or until it reaches `goal`."""
    from stable_baselines3.common import env_util, noise, vec_env

    watch, settings = Stopwatch(published.env), dict(published.settings)
    spaces, envs = watch.testing.spaces, env_util.make_vec_env(published.env, published.environments, seed=0)
    if published.normalised:
        envs = vec_env.VecNormalize(envs, gamma=settings.get("gamma", 0.99))
    if published.noise:
        ones = np.ones(spaces.action_size)
        settings["action_noise"] = noise.NormalActionNoise(0 * ones, published.noise * ones)
    model = kind("MlpPolicy", envs, seed=0, device="cpu", **settings)

    def behave(moment: Moment) -> np.ndarray:
        is_normalised = isinstance(envs, vec_env.VecNormalize)
        seen: Any = envs.normalize_obs(moment.observations) if is_normalised else moment.observations  # type: ignore[attr-defined]
        return np.array([spaces.from_user(action) for action in model.predict(seen, deterministic=True)[0]])

    def goes_on(*_: object) -> bool:
        is_last = watch.seconds >= seconds
        watch.check(lambda: behave, model.num_timesteps, is_last)
        return not is_last and watch.best["best_return"] < goal

    model.learn(published.steps, goes_on)
    watch.check(lambda: behave, model.num_timesteps, is_last=True)
    return watch.best | {"total_seconds": round(watch.seconds, 1)}


def run_offline_peer(name: str) -> Row:
    script = Path(__file__).with_name("d3rlpy_peer.py")
    command = [".venv-d3rlpy/bin/python", str(script), name, OFFLINE_ENV, str(OFFLINE_LOG), str(PEER_SECONDS)]
    return {"env": OFFLINE_ENV} | json.loads(subprocess.check_output(command).splitlines()[-1])


def run_ours(name: str, env: str, seed: int, goal: float, **settings: Any) -> Row:
    logged = None
    if name in OFFLINE:
        with domain_of(env, 1) as domain:
            logged = Rows.of(read_log(layout_of(OFFLINE_LOG), domain.spaces).data, CPU)
    watch = Stopwatch(env)
    with started(name, env, seed, logged=logged, **settings) as (learner, experience):
        while learner.done < learner.total and watch.best["best_return"] < goal:
            learner.advance(experience)
            watch.check(lambda: greedy(learner.policy), learner.done, learner.done >= learner.total)
    return watch.best | {"total_seconds": round(watch.seconds, 1)}


def measure(job: Job) -> Row:
    # The first optimiser that a process builds imports a second's worth of PyTorch, which is not charged to the peer.
    torch.optim.Adam([torch.zeros(1)])
    with repeatable(int(job.seed), "source training"):
        if job.side == PEER:
            library = import_module("sb3_contrib" if job.learner == "trpo" else "stable_baselines3")
            return run_peer(getattr(library, job.learner.upper()), PUBLISHED[job.learner])
        if job.side == OFFLINE_PEER:
            return run_offline_peer(job.learner)
        peer = RAW.read()[peer_of(job.learner)]
        return run_ours(job.learner, peer["env"], int(job.seed), float(peer["best_return"]))


def main(
    learners: tuple[str, ...] = (),
    sides: tuple[str, ...] = (PEER, OFFLINE_PEER, OURS),
    seeds: tuple[str, ...] = (),
    workers: int = 2,
    again: bool = False,
) -> None:
    """Make the runs that the file lacks, or all `again`. Each worker takes one core."""
    for side in sides:
        RAW.fill(RAW.chosen(again, learner=learners, side=[side], seed=seeds), measure, ProcessPoolExecutor(workers))


if __name__ == "__main__":
    tyro.cli(main)
