from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ferry.base.errors import FerryError
from ferry.domains.domain import Domain, Recipe
from ferry.domains.herd import RULES, Herd, quickest_domain
from ferry.domains.rollout import merged, rollout, uniform
from ferry.domains.settings import EnvironmentSettings, Shift


def recipe(env="Hopper-v5", **settings):
    return Recipe(EnvironmentSettings(env=env, episode_steps=40, **settings), Path())


@pytest.mark.parametrize("env", RULES)
def test_it_gives_what_gymnasium_does_bit_for_bit(env):
    def steps(domain):
        return merged(rollout(domain, uniform(domain.spaces, np.random.default_rng(0)), range(14)))

    ours, theirs = steps(herd := quickest_domain(recipe(env), 4, threads=2)), steps(Domain(recipe(env), 4))
    assert isinstance(herd, Herd)
    assert theirs.transitions.terminated.any() == bool(RULES[env].heights)
    np.testing.assert_equal((ours.transitions.columns(), *ours[1:]), (theirs.transitions.columns(), *theirs[1:]))


def test_an_environment_that_was_changed_in_any_way_is_stepped_by_its_own_code(monkeypatch):
    for changed in (recipe(env_kwargs={"ctrl_cost_weight": 1}), replace(recipe(), shift=Shift(action_delay=1))):
        assert type(quickest_domain(changed, 2)) is Domain
    monkeypatch.setitem(gymnasium.registry, "Hopper-v5", replace(gymnasium.spec("Hopper-v5"), kwargs={"frame_skip": 1}))
    assert type(quickest_domain(recipe(), 2)) is Domain


def test_unstable_physics_is_an_error():
    herd = quickest_domain(recipe(), 2)
    herd.reset(0, 0), herd.reset(1, 1)
    herd._speeds[1] = 1e12
    with pytest.raises(FerryError, match="unstable"):
        herd.step(np.arange(2), np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(
    ("env", "rows", "copies"), [("Swimmer-v5", 80, 4), ("Swimmer-v5", 8000, 100), ("Hopper-v5", 8000, 4)]
)
def test_it_has_more_copies_only_where_that_cuts_no_episode_short(env, rows, copies):
    assert quickest_domain(recipe(env), 4, rows=rows).copies == copies
