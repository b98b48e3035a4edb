"""Train one of d3rlpy's learners, and print how it does. It runs in an environment of its own, without ferry.

The settings are those of its reproduction scripts, in version 2.8.1.
"""

import json
import sys
import time
from typing import Any

import d3rlpy
import gymnasium
import h5py
import numpy as np
import torch

CHECKS, STARTS = 15, range(10)


def layers(*widths: int) -> Any:
    return d3rlpy.models.encoders.VectorEncoderFactory(list(widths))


def configuration(name: str) -> Any:
    """Values that equal the library's defaults are left out."""
    algos = d3rlpy.algos
    if name == "td3-bc":
        return algos.TD3PlusBCConfig(observation_scaler=d3rlpy.preprocessing.StandardObservationScaler())
    widths = {"cql": (256,) * 3, "bcq": (400, 300), "awac": (256,) * 4}[name]
    shapes = {"actor_encoder_factory": layers(*widths), "critic_encoder_factory": layers(*widths)}
    if name == "cql":
        return algos.CQLConfig(alpha_learning_rate=0.0, conservative_weight=5.0, **shapes)
    if name == "bcq":
        return algos.BCQConfig(imitator_encoder_factory=layers(750, 750), **shapes)
    return algos.AWACConfig(actor_optim_factory=d3rlpy.optimizers.AdamFactory(weight_decay=1e-4), **shapes)


def mean_return(learner: Any, name: str) -> float:
    envs = gymnasium.make_vec(name, len(STARTS), "sync")
    observations, total, running = envs.reset(seed=STARTS.start)[0], 0.0, np.ones(len(STARTS), bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = envs.step(learner.predict(observations.astype(np.float32)))
        total, running = total + rewards[running].sum(), running & ~(terminated | truncated)
    return total / len(STARTS)


def main(name: str, env: str, path: str, seconds: str) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(0)
    with h5py.File(path) as file:
        columns = [file[key][:] for key in ("observations", "actions", "rewards", "terminals", "timeouts")]
    dataset, learner = d3rlpy.dataset.MDPDataset(*columns), configuration(name).create("cpu:0")
    if scaler := learner.config.observation_scaler:
        scaler.fit_with_transition_picker(dataset.episodes, dataset.transition_picker)
    learner.build_with_dataset(dataset)
    spent, curve = 0.0, []
    for stop in np.linspace(0, float(seconds), CHECKS + 1)[1:]:
        start = time.process_time() - spent
        while (spent := time.process_time() - start) < stop:
            learner.update(dataset.sample_transition_batch(learner.config.batch_size))
        curve.append({"best_return": mean_return(learner, env), "seconds": spent, "steps": learner.grad_step})
    best = max(curve, key=lambda point: point["best_return"])
    print(json.dumps({key: round(value, 1) for key, value in (best | {"total_seconds": spent}).items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
