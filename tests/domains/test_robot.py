import shutil

import gymnasium
import numpy as np
import pytest
from support import TESTS, random_data, recipe

import ferry
from ferry.domains.objects import name_environment


@pytest.fixture
def urdf(tmp_path):
    return shutil.copytree(TESTS / "files/arm_description", tmp_path / "renamed") / "urdf/arm.urdf"


def arm(path, **options):
    return ferry.RobotEnv(path, lambda robot: robot.joints(), lambda robot, action: 0.0, **options)


def test_a_urdf_gets_motors_within_its_limits_its_meshes_and_its_coupled_joint(urdf):
    env = arm(urdf)
    assert (env.action_names, env.action_space.high.tolist(), env.model.nmesh) == (["shoulder", "elbow"], [4, 2], 1)
    for _ in range(100):
        env.step(np.array([40.0, 0.5]))
    joints = env.joints()
    assert (env.data.actuator_force[0], env.data.ncon) == (4, 0)
    assert joints["elbow.position"] > 0.4
    assert joints["wrist.position"] == pytest.approx(0.1 - 0.5 * joints["elbow.position"], abs=0.01)


def test_a_floating_urdf_comes_to_rest_on_a_floor(urdf):
    env = arm(urdf, floating=True)
    for _ in range(50):
        env.step(np.zeros(2))
    assert env.joints()["root.z"] == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('effort="2"', 'effort="0"', "'elbow' has no effort limit"),
        ("link.obj", "lost.stl", "Cannot find the mesh 'package://arm_description/meshes/lost.stl'"),
        ('name="arm">', 'xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:arm/>', "Expand them first"),
        ("</robot>", "", "Cannot read"),
    ],
)
def test_a_bad_urdf_is_refused_with_the_remedy(urdf, old, new, message):
    urdf.write_text(urdf.read_text().replace(old, new))
    with pytest.raises(ferry.FerryError, match=message):
        arm(urdf)


def test_an_object_is_copied_with_its_changes_and_named_for_them():
    env = gymnasium.make("Hopper-v5")
    plain = name_environment(env)
    assert plain == name_environment(gymnasium.make("Hopper-v5"))
    env.unwrapped.model.opt.gravity[2] = -3
    changed = name_environment(env)
    for name, shift in ((plain, None), (changed, {"gravity": 3})):
        np.testing.assert_array_equal(
            random_data(recipe(name)).observations, random_data(recipe("Hopper-v5", shift)).observations
        )
    assert env.unwrapped.data.time == 0
    assert name_environment(gymnasium.make("Pendulum-v1")) != name_environment(gymnasium.make("Pendulum-v1", g=3))
