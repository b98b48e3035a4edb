"""Short ways to build what the tests need."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ferry.base.randomness import seed_stream
from ferry.data.replay import Rows
from ferry.data.spaces import Part, Spaces
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import record, rollout
from ferry.domains.settings import EnvironmentSettings, Shift
from ferry.domains.simulator import Simulator
from ferry.domains.target_view import TargetView
from ferry.models.compute import repeatable
from ferry.transfer.correspondence import Robot, correspond
from ferry.transfer.effort import Effort
from ferry.transfer.probing import probe_source
from ferry.transfer.problem import Problem, Source
from ferry.transfer.settings import Corrections, TranslateSettings
from ferry.transfer.source_models import SourceModels

TESTS = Path(__file__).parent
CPU = torch.device("cpu")

QUICK_TASK = """
[source]
env = "toys:Point"
steps = 4000
settings = { width = 32, discount = 0.9 }

[target]
env = "toys:Point"
hardware = false
steps = 1000

[target.shift]
action_rotation = 120

[collect]
source_transitions = 3000

[translate]
rounds = 3
effort = 0.05

[evaluate]
episodes = 10
"""


def recipe(env, shift=None, episode_steps=None, **env_kwargs):
    settings = EnvironmentSettings(env=env, env_kwargs=env_kwargs, episode_steps=episode_steps)
    return Recipe(settings, TESTS, Shift.parse(shift or {}, "The shift"))


def random_actions(size, seed=0):
    generator = np.random.default_rng(seed)
    return lambda moment: generator.uniform(-1, 1, (len(moment.copies), size))


def random_data(built, seeds=(0,), limit=None, copies=1):
    with Domain(built, copies) as domain:
        return record(rollout(domain, random_actions(domain.spaces.action_size), seeds), limit)


def robot(built):
    with Domain(built) as domain:
        return Robot(domain.spaces, domain.skeleton)


def corresponding(source, target, **corrections):
    return correspond(robot(source), robot(target), Corrections.parse(corrections, "The corrections"))


def probe(built, steps, seed=0):
    with Simulator(built, seed_stream(seed, "starts")) as simulator:
        return probe_source(simulator, steps, np.random.default_rng(seed))


@contextmanager
def problem(source, target, policy, models, budget=3000, effort=0.1, **settings):
    """Yield what a method is given, with random steps standing in for the source policy's."""
    data, first = probe(source, 2000, seed=1), replace(probe(target, 40, seed=2), rewards=None)
    with (
        repeatable(0, "test"),
        Simulator(source, seed_stream(0, "source")) as simulator,
        TargetView(target, budget, 0, seed_stream(0, "target"), 1000) as view,
    ):
        given = Source(policy, None, data, data, simulator, models)
        yield Problem(
            given, view, first, corresponding(source, target), TranslateSettings(**settings), 0, Effort(effort)
        )


def learned_models(source, effort):
    with repeatable(0, "test"):
        rows = Rows.of(probe(source, 6000), CPU)
        return SourceModels(rows, rows).learn(Effort(effort))


def plain_spaces(readings=2, low=(-1.0, -1.0), high=(1.0, 1.0)):
    return Spaces(
        observation_parts=(Part(keys=(), size=readings),),
        observation_names=tuple(f"reading{index}" for index in range(readings)),
        observation_low=(-np.inf,) * readings,
        observation_high=(np.inf,) * readings,
        action_names=tuple(f"motor{index}" for index in range(len(low))),
        action_low=low,
        action_high=high,
        action_shape=(len(low),),
        action_dtype="float32",
        control_period=0.05,
    )


def write_task(folder, *replacements, name="point.toml"):
    """Write QUICK_TASK with each (old, new) pair replaced."""
    text = QUICK_TASK
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def python(code, **environment):
    """Run `code` in a new interpreter and return what it printed."""
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, cwd=TESTS)
    assert result.returncode == 0, result.stderr
    return result.stdout


def need(present, what):
    """Skip a test whose system package is missing. In CI, which installs it, fail instead."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
