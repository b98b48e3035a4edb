import numpy as np
import pytest
from support import random_data, recipe, robot

from ferry import FerryError

FOURTH_LINK = {"like": "back", "parent": "back", "offset": [-1, 0, 0]}


def test_a_doubled_leg_has_its_own_readings_and_motors_and_the_total_mass_stays():
    built = recipe("HalfCheetah-v5", {"extra_limbs": [{"like": "bthigh"}], "gear_scale": {"copy1_bfoot": 0.5}})
    model, spaces = built.build()[0].unwrapped.model, robot(built).spaces
    assert (spaces.observation_size, spaces.action_size) == (23, 9)
    assert model.body_mass.sum() == pytest.approx(14)
    assert model.actuator_gear[6:, 0].tolist() == [120, 90, 30]
    assert model.joint("copy1_bshin").stiffness == model.joint("bshin").stiffness


def test_a_limb_can_be_moved_and_turned():
    swimmer = robot(recipe("Swimmer-v5", {"extra_limbs": [FOURTH_LINK]})).skeleton
    np.testing.assert_allclose([joint.anchor[0] for joint in swimmer.joints[3:]], [0.5, -0.5, -1.5])
    ant = robot(recipe("Ant-v5", {"extra_limbs": [{"like": "front_left_leg", "turn": 45}]})).skeleton
    np.testing.assert_allclose(ant.joints[-2].anchor[:2], [0, 0.08**0.5], atol=1e-5)


def test_readings_are_scaled_offset_and_reordered_and_lose_their_names():
    shift = {"reading_scale": [2, -3, 1, 1], "reading_offset": 0.5, "reading_order": [1, 0, 3, 2]}
    plain, shifted = (random_data(recipe("toys:Springs", each)) for each in (None, shift))
    np.testing.assert_allclose(
        shifted.observations, (plain.observations * [2, -3, 1, 1] + 0.5)[:, [1, 0, 3, 2]], atol=1e-6
    )
    np.testing.assert_array_equal(shifted.rewards, plain.rewards)
    assert shifted.spaces.observation_names[0] == "observation[0]"


def test_dropped_readings_go_and_noise_follows_the_seed():
    built = recipe("toys:Springs", {"reading_drop": "*.Velocity", "reading_noise": [0, 0.1]})
    plain, first, second = random_data(recipe("toys:Springs"), range(9)), *(random_data(built, range(9)) for _ in "12")
    assert first.spaces.observation_names == ("big.position", "small.position")
    np.testing.assert_allclose((first.observations - plain.observations[:, :2]).std(axis=0), [0, 0.1], atol=0.015)
    np.testing.assert_array_equal(first.observations, second.observations)


def test_mixtures_are_fixed_and_not_linear():
    plain = random_data(recipe("toys:Springs"), range(9))
    mixed, again = (random_data(recipe("toys:Springs", {"reading_mixtures": 9}), range(9)) for _ in "12")
    np.testing.assert_array_equal(mixed.observations, again.observations)
    assert np.linalg.matrix_rank(mixed.observations, 0.05) > np.linalg.matrix_rank(plain.observations) + 1


@pytest.mark.parametrize(
    ("env", "shift", "message"),
    [
        ("Hopper-v5", {"extra_limbs": [{"like": "arm"}]}, "Choose from: foot, leg, thigh, torso"),
        ("toys:Sled", {"extra_limbs": [{"like": "sled"}]}, "takes xml_file"),
        ("toys:Springs", {"reading_drop": "*.speed"}, "Unknown reading"),
        ("toys:Springs", {"reading_drop": "*"}, "leaves no reading"),
        ("toys:Springs", {"reading_order": [0, 1]}, "each of 0 to 3 once"),
        ("toys:Springs", {"reading_scale": [1, 2]}, "Give 1 or 4"),
    ],
)
def test_mistakes_are_named(env, shift, message):
    with pytest.raises(FerryError, match=message):
        robot(recipe(env, shift))
