"""Short ways to build what the tests need."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from ferry.data.spaces import Part, Spaces
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import record, rollout
from ferry.domains.settings import EnvironmentSettings, Shift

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
