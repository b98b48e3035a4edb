"""G is held to the true state, which only the test knows."""

import mujoco
import numpy as np
import pytest
import torch
from support import CPU, corresponding, learned_models, probe, problem, recipe, robot

from ferry.data.replay import Rows
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.transfer.estimation import find_noise
from ferry.transfer.probing import _chance_of_effect, find_delay
from ferry.transfer.reading import find_reading
from ferry.transfer.retargeting import differing_arms

SPRINGS = recipe("toys:Springs")
SHUFFLED = {"reading_scale": [57, -2, 0.1, -1], "reading_offset": [3, 0, -1, 9], "reading_order": [2, 0, 3, 1]}


@pytest.fixture(scope="module")
def models():
    return learned_models(SPRINGS, 0.12)


def read(models, shift, effort=0.25):
    """Return what was found, and G's error in deviations of each state, on new episodes."""
    policy = Policy(Chain([Actor(4, 2, 8)]), robot(SPRINGS).spaces)
    with problem(SPRINGS, recipe("toys:Springs", shift), policy, models, budget=12_000, effort=effort) as given:
        reading = find_reading(given)
    delay = shift.get("action_delay", 0)
    truth = probe(recipe("toys:Springs", {key: value for key, value in shift.items() if "action" in key}), 600, seed=5)
    windows = Rows.of(probe(recipe("toys:Springs", shift), 600, seed=5), CPU, reading.translator.sizes["history"])
    with torch.no_grad():
        errors = reading.translator.translate(windows.observations).numpy()[:, :4] - np.roll(
            truth.observations, -delay, 0
        )
    return reading, np.abs(errors[(truth.ages > 2) & (truth.ages < 27)]).mean(axis=0) / truth.observations.std(axis=0)


@pytest.mark.parametrize("shift", [{}, {"action_scale": 0.3}, {"action_rotation": 100, "action_bias": 0.3}])
def test_readings_that_agree_are_left_exactly_as_they_are(models, shift):
    reading, errors = read(models, shift)
    assert not errors.any()
    assert not reading.findings


@pytest.mark.parametrize(
    "shift", [SHUFFLED, SHUFFLED | {"action_rewiring": [1, 0]}, {"reading_scale": [57.3, 1, 1, -1]}]
)
def test_order_units_and_signs_are_undone(models, shift):
    reading, errors = read(models, shift)
    assert errors.max() < 0.15
    assert not reading.doubts


def test_buttons_that_toggle_a_reading_are_seen_to_move_it():
    bits, dead = (recipe("ferry/BitFlip-v0", shift) for shift in ({}, {"action_scale": 0}))
    assert _chance_of_effect(probe(bits, 500), 0) < 1e-100 < _chance_of_effect(probe(dead, 500), 0)


def test_mixtures_are_undone(models):
    reading, errors = read(models, {"reading_mixtures": 10})
    assert "mixture" in reading.findings[0]
    assert errors.max() < 0.15


@pytest.mark.parametrize(
    ("shift", "finding", "largest"),
    [
        ({"reading_drop": "*.velocity"}, "lacks big.velocity, small.velocity", 0.1),
        ({"action_delay": 2}, "2 step(s) late", 0.1),
        ({"reading_noise": [0.15, 0.15, 0, 0]}, "noisy", 0.25),
    ],
)
def test_a_history_makes_up_for_what_is_missing_late_or_noisy(models, shift, finding, largest):
    reading, errors = read(models, shift)
    assert finding in reading.findings[0]
    assert errors.max() < largest


@pytest.mark.parametrize(
    ("shift", "delay"),
    [
        ({}, 0),
        ({"action_delay": 3}, 3),
        ({"gear_scale": 0}, None),
        ({"reading_scale": 0}, None),
        ({"reading_noise": 1e4}, None),
    ],
)
def test_the_probe_shows_whether_and_when_a_hopper_answers(shift, delay):
    assert find_delay(probe(recipe("Hopper-v5", shift), 500, seed=1), probe(recipe("Hopper-v5"), 500)) == delay


@pytest.mark.parametrize("seed", range(3))
def test_a_heavy_puck_and_turned_commands_are_not_taken_for_noise(seed):
    source = recipe("ferry/SawyerPush-v0")
    target = recipe(
        "ferry/SawyerPush-v0", {"mass_scale": {"puck": 5}, "action_rotation": 70, "action_bias": [0.2, -0.2]}
    )
    assert not find_noise(corresponding(source, target), probe(target, 500, seed + 1), probe(source, 1500)).any()


@pytest.mark.slow
def test_a_lighter_torso_is_not_taken_for_a_velocity_in_other_units():
    hopper = recipe("Hopper-v5")
    with problem(
        hopper, recipe("Hopper-v5", {"mass_scale": {"torso": 0.4}}), None, learned_models(hopper, 0.2), 20_000, 1
    ) as given:
        assert find_reading(given).correspondence == given.correspondence


def test_an_arms_skeleton_gives_its_true_tip_and_only_other_arms_are_retargeted():
    sawyer, panda = recipe("ferry/SawyerJointReach-v0"), recipe("ferry/PandaJointReach-v0")
    for arm, built in zip(differing_arms(corresponding(sawyer, panda)), (sawyer, panda), strict=True):
        env = built.build()[0].unwrapped
        env.data.qpos[:] = pose = np.random.default_rng(0).uniform(-1, 1, 7)
        mujoco.mj_kinematics(env.model, env.data)
        np.testing.assert_allclose(arm.tips(pose[None])[0], env.data.site("hand").xpos, atol=1e-9)
    assert differing_arms(corresponding(sawyer, sawyer)) is None
    assert differing_arms(corresponding(recipe("Hopper-v5"), recipe("Walker2d-v5"))) is None


def test_g_puts_the_sawyers_tip_where_the_pandas_is():
    sawyer, panda = recipe("ferry/SawyerJointReach-v0"), recipe("ferry/PandaJointReach-v0")
    with problem(sawyer, panda, None, learned_models(sawyer, 0.001), effort=0.15) as given:
        translator, (ours, theirs) = find_reading(given).translator, differing_arms(given.correspondence)
    readings = probe(panda, 200, seed=5).observations
    states = translator.translate(torch.tensor(readings)).detach().numpy()
    assert np.median(np.linalg.norm(ours.tips(states[:, :7]) - theirs.tips(readings[:, :7]), axis=1)) < 0.015
    np.testing.assert_allclose(states[:, 14:], readings[:, 14:], atol=0.01)
