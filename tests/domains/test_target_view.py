import inspect

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from support import random_actions, recipe

from ferry import FerryError
from ferry.base.randomness import seed_stream
from ferry.domains.target_view import TargetView


def view_of(built, budget):
    return TargetView(built, budget, 0, seed_stream(0, "target"), expected_steps=1000)


@given(st.integers(2, 100), st.none() | st.integers(1, 30))
def test_every_step_and_reset_is_charged_and_the_budget_holds(budget, limit):
    toys.CALLS.update(step=0, reset=0)
    view = view_of(recipe("toys:Point", counted=True), budget)
    while view.remaining > 1:
        data, whole = view.episode(random_actions(2), limit)
        assert whole == (len(data) == 20)
    with pytest.raises(FerryError, match="is spent"):
        view.episode(random_actions(2))
    assert toys.CALLS["step"] + toys.CALLS["reset"] == view.spent <= budget


def test_an_undeclared_time_limit_is_learned_from_the_first_whole_episode():
    view = view_of(recipe("toys:Point", length=7), 100)
    view.episode(random_actions(2), limit=5)
    assert view.episode_steps == 1000
    view.episode(random_actions(2))
    assert view.episode_steps == 7


def test_it_pays_no_reward_takes_no_seed_and_offers_no_environment():
    view = view_of(recipe("toys:garbage_point"), 100)
    first, second = (view.episode(random_actions(2)).transitions for _ in range(2))
    assert first.rewards is None
    assert (first.observations[0] != second.observations[0]).all()
    assert list(inspect.signature(view.episode).parameters) == ["behaviour", "limit", "give_up"]
    offered = {name for name in dir(view) if not name.startswith("_")}
    assert offered == {
        "spent",
        "remaining",
        "charge",
        "keeping",
        "spaces",
        "skeleton",
        "episode_steps",
        "episode",
        "episodes",
        "run",
        "incidents",
        "is_live",
        "is_hardware",
        "overhead",
        "share_spent",
    }


def test_the_skeleton_does_not_show_a_shift_of_the_physics():
    shift = {"mass_scale": 3, "armature": 2, "gear_scale": 0.5, "joint_range_scale": 0.5}
    plain, shifted = (view_of(recipe("Hopper-v5", each), 100).skeleton for each in (None, shift))
    assert repr(plain) == repr(shifted)
    assert [plain.joints[joint].name for joint in plain.lineage(plain.motors["leg_joint"])][-2:] == [
        "thigh_joint",
        "leg_joint",
    ]
    assert view_of(recipe("toys:Point"), 100).skeleton is None


def test_steps_that_are_kept_back_cannot_be_spent_until_afterwards():
    view = view_of(recipe("toys:Point"), 30)
    with view.keeping(21):
        assert len(view.run(lambda observation: [0, 0])) == 8
    assert len(view.run(lambda observation: [0, 0])) == 20
