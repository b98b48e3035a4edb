from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from support import plain_spaces, random_data, recipe

from ferry import FerryError
from ferry.domains.action_shift import ActionShift
from ferry.domains.domain import Domain
from ferry.domains.physics_shift import shift_physics
from ferry.domains.rollout import record, rollout
from ferry.domains.settings import Shift

# Each shift of the hopper, beside the edit of its model file that means the same.
EDITS = [
    ({"mass_scale": {"torso": 0.25}}, 'name="torso_geom"', 'name="torso_geom" density="250"'),
    ({"mass_scale": 2}, '<geom conaffinity="1" condim="1"', '<geom density="2000" conaffinity="1" condim="1"'),
    ({"armature": 0.3}, '<joint armature="1"', '<joint armature="0.3"'),
    (
        {"armature": {"leg_joint": 3}},
        '<joint axis="0 -1 0" name="leg_joint"',
        '<joint armature="3" axis="0 -1 0" name="leg_joint"',
    ),
    ({"damping_scale": 4}, 'damping="1"', 'damping="4"'),
    ({"gravity": 5}, "<option ", '<option gravity="0 0 -5" '),
    ({"gravity": [1, 0, -9]}, "<option ", '<option gravity="1 0 -9" '),
    ({"gear_scale": {"leg_joint": 0.5}}, 'gear="200.0" joint="leg_joint"', 'gear="100" joint="leg_joint"'),
    ({"joint_range_scale": {"foot_joint": 0.125}}, 'range="-45 45"', 'range="-5.625 5.625"'),
    ({"friction_scale": {"foot": 0.125}}, 'friction="2.0"', 'friction="0.25" priority="1" condim="3"'),
]


def hopper(shift=None, **arguments):
    return random_data(recipe("Hopper-v5", shift, terminate_when_unhealthy=False, **arguments), limit=40).observations


@pytest.mark.parametrize(("shift", "old", "new"), EDITS)
def test_a_shift_equals_a_model_compiled_with_its_values(tmp_path, shift, old, new):
    text = Path(gymnasium.make("Hopper-v5").unwrapped.fullpath).read_text()
    assert old in text
    (tmp_path / "edited.xml").write_text(text.replace(old, new))
    source, shifted = hopper(), hopper(shift)
    np.testing.assert_allclose(shifted, hopper(xml_file=str(tmp_path / "edited.xml")), atol=1e-5)
    assert np.abs(shifted - source).max() > 0.01
    np.testing.assert_array_equal(hopper(), source)


def test_the_cheetahs_total_mass_does_not_undo_a_shift():
    model = recipe("HalfCheetah-v5", {"mass_scale": 2, "armature": 0.3}).build()[0].unwrapped.model
    assert model.body_subtreemass[0] == pytest.approx(28)
    assert model.dof_armature.tolist() == [0] * 3 + [0.3] * 6


@pytest.mark.parametrize("scale", [0.5, {"sled": 0.5}, {"floor": 0.5}])
def test_friction_changes_the_contact_whichever_geom_is_named(scale):
    domain = Domain(recipe("toys:Sled", {"friction_scale": scale}))
    speeds = record(rollout(domain, lambda *_: np.ones((1, 1)), [0]), 100).next_observations[:, 0]
    assert speeds[-1] / 2 == pytest.approx(10 - 0.25 * 9.81, rel=0.02)


def test_a_model_that_a_factory_shares_is_left_alone():
    domain = Domain(recipe("toys:Sled", {"mass_scale": 3}, shared=True), copies=2)
    assert [instance.env.model.body("sled").mass[0] for instance in domain.instances] == [3, 3]
    assert toys.SHARED_MODEL.body("sled").mass[0] == 1


def test_a_shift_that_reset_overwrites_is_refused():
    assert len(random_data(recipe("toys:Sled", {"gravity": 5}, reweighs=True), limit=3)) == 3
    with pytest.raises(FerryError, match="reset overwrites"):
        random_data(recipe("toys:Sled", {"mass_scale": 3}, reweighs=True), limit=3)


def test_a_weaker_servo_keeps_its_set_point():
    env = recipe("ferry/SawyerReach-v0", {"gear_scale": 0.5}).build()[0]
    start, _ = env.reset(seed=0)
    np.testing.assert_allclose(env.step(np.zeros(3))[0][:3], start[:3], atol=1e-3)
    assert env.unwrapped.model.actuator("joint0").forcerange.tolist() == [-40, 40]


@pytest.mark.parametrize(
    ("env", "shift", "message"),
    [
        ("Hopper-v5", {"mass_scale": {"toros": 2}}, "Unknown body 'toros'.*foot, leg, thigh, torso"),
        ("Hopper-v5", {"armature": {"thigh": 2}}, "Unknown joint 'thigh'.*thigh_joint"),
        ("Hopper-v5", {"gear_scale": {"rootx": 2}}, "Unknown motor"),
        ("Hopper-v5", {"damping_scale": {"rootx": 2}}, "would change nothing"),
        ("Hopper-v5", {"joint_range_scale": {"rootx": 2}}, "would change nothing"),
        ("Hopper-v5", {"mass_scale": {"world": 2}}, "would change nothing"),
        ("Hopper-v5", {"mass_scale": -1}, "greater than 0"),
        ("Hopper-v5", {"gravity": -9.81}, "downward pull"),
        ("Hopper-v5", {"action_rewiring": [0, 0, 1]}, "each of 0 to 2 once"),
        ("Hopper-v5", {"action_bias": [0, 1]}, "Give 1 or 3"),
        ("Pendulum-v1", {"action_rotation": 90}, "needs two actions"),
        ("Pendulum-v1", {"gravity": 5}, "no MuJoCo model"),
    ],
)
def test_a_shift_that_cannot_work_is_refused(env, shift, message):
    with pytest.raises(FerryError, match=message):
        Domain(recipe(env, shift))


def test_action_shifts_combine_in_the_documented_order():
    shift = Shift(action_rewiring=[1, 0], action_rotation=90, action_scale=[0.5, -1], action_bias=[0.1, 0])
    spaces = plain_spaces(low=(-2.0, -2.0), high=(2.0, 2.0))
    # (0.2, 0.4) of the range; rewired (0.4, 0.2); rotated (-0.2, 0.4); scaled (-0.1, -0.4); biased (0, -0.4).
    np.testing.assert_allclose(ActionShift(shift, spaces)(np.array([0.4, 0.8])), [0, -0.8], atol=1e-6)


@given(st.integers(1, 5))
def test_a_delay_is_exact_and_ends_with_the_episode(delay):
    for episode in random_data(recipe("toys:Point", {"action_delay": delay}), range(2)).episodes():
        applied = (episode.next_observations - episode.observations) / 0.1
        np.testing.assert_allclose(applied[:delay], 0)
        np.testing.assert_allclose(applied[delay:], episode.actions[:-delay], atol=1e-4)


SLED = """<mujoco><option fricmix="{mixing}"/><worldbody><geom type="plane" size="1 1 1" friction=".8"/>
<body name="sled" pos="0 0 .09"><joint name="x" type="slide"/><geom size=".1" friction=".2"/></body></worldbody>
<actuator><motor joint="x" armature="{armature}" damping="{damping}"/></actuator></mujoco>"""


def sled(shift, mixing="max", armature=1, damping=2):
    model = mujoco.MjModel.from_xml_string(SLED.format(mixing=mixing, armature=armature, damping=damping))
    shift_physics(model, Shift.parse(shift, "The shift"))
    data = mujoco.MjData(model)
    data.qvel = 1
    mujoco.mj_forward(model, data)
    return data


@pytest.mark.parametrize("mixing", ["max", "min", "geometric"])
def test_friction_is_scaled_from_what_the_contact_had_however_it_is_mixed(mixing):
    before, after = (sled(shift, mixing).contact.friction[0, 0] for shift in ({}, {"friction_scale": {"sled": 0.5}}))
    assert after == pytest.approx(before / 2)


def test_a_motors_own_armature_and_damping_are_shifted_with_its_joints():
    shifted, compiled = sled({"armature": 3, "damping_scale": 2}), sled({}, armature=3, damping=4)
    assert shifted.qacc == pytest.approx(compiled.qacc)
    assert shifted.qacc != pytest.approx(sled({}).qacc)
