"""A simulated robot that runs an exported policy and writes logs, as a lab's recording loop would."""

from pathlib import Path

import numpy as np
import onnxruntime

from ferry.base.randomness import seed_stream, stream
from ferry.domains.domain import Domain
from ferry.models.imports.onnx_file import OnnxPolicy
from ferry.pipeline.run import Run
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.task import load_task

READING_PERIOD = 0.002
READING_JITTER, COMMAND_JITTER = 0.0003, 0.001
"""Deviations of the timestamps, in seconds."""
DROPPED_SHARE = 0.01
PAUSE = 7.0
EPOCH = 1.8e9


def record(task: Path, policy_file: Path, log: Path, steps: int, seed: int, untidy: bool = False) -> None:
    """Write a row for each step. An `untidy` robot writes fast readings there, and its commands beside them."""
    run = Run(load_task(str(task)), seed, "ferry", RunFolder(task.parent))
    generator, starts = stream(seed, log.name), seed_stream(seed, log.name)
    onnxruntime.set_seed(int(generator.integers(2**31)))
    readings, commands, clock = [], [], EPOCH
    with Domain(run.target, blind=True) as domain:
        spaces, robot, policy = domain.spaces, domain.instances[0].env.unwrapped, OnnxPolicy(policy_file, domain.spaces)
        # One physics step at a time, to have readings between commands.
        substeps, robot.frame_skip = robot.frame_skip, 1
        for _ in range(steps // domain.episode_steps):
            policy.reset()
            states, actions = [domain.reset(0, next(starts))], []
            for _ in range(domain.episode_steps):
                actions.append(policy(states[-1]))
                states += [robot.step(actions[-1])[0] for _ in range(substeps)]
            times = clock + robot.dt * np.arange(len(states))
            readings.append(np.column_stack([times, states]))
            commands.append(np.column_stack([times[:-1:substeps], actions]))
            clock = times[-1] + PAUSE
    motors = [f"{name}_cmd" for name in spaces.action_names]
    if not untidy:
        rows = [np.hstack([seen[:-1:substeps], sent[:, 1:]]) for seen, sent in zip(readings, commands, strict=True)]
        _write(log, ["time", *spaces.observation_names, *motors], np.vstack(rows))
        return
    fast = np.vstack([_resampled(each, generator) for each in readings])
    names = list(spaces.observation_names)
    for column, name in enumerate(names):
        if spaces.observation_units[name] == "rad":
            names[column], fast[:, column + 1] = f"{name} [deg]", np.degrees(fast[:, column + 1]) % 360
    _write(log, ["time", *names], _worn(fast, READING_JITTER, generator))
    _write(commands_of(log), ["time", *motors], _worn(np.vstack(commands), COMMAND_JITTER, generator))


def commands_of(log: Path) -> Path:
    return log.with_name(f"commands-{log.name}")


def _resampled(rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Interpolate between physics steps, on a clock that is out of phase with the commands."""
    times = np.arange(rows[0, 0] - generator.uniform(0, READING_PERIOD), rows[-1, 0], READING_PERIOD)
    return np.column_stack([times, *(np.interp(times, rows[:, 0], column) for column in rows[:, 1:].T)])


def _worn(rows: np.ndarray, jitter: float, generator: np.random.Generator) -> np.ndarray:
    rows[:, 0] += jitter * generator.standard_normal(len(rows))
    return rows[generator.random(len(rows)) >= DROPPED_SHARE]


def _write(path: Path, names: list[str], rows: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.6f", ",", header=",".join(names), comments="")
