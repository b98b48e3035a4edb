import ctypes.util

import mujoco
import numpy as np
import pytest
from support import need, python

from ferry.domains.rendering.film import RAYS, film
from ferry.domains.rendering.poses import resample

BALL = """
<mujoco>
  <worldbody>
    <camera name="front" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <body><freejoint/><geom size="0.3" rgba="1 0 0 1"/></body>
  </worldbody>
</mujoco>
"""
UP_RIGHT, DOWN_LEFT = [0.6, 0, 0.6, 1, 0, 0, 0], [-0.6, 0, -0.6, 0, 0, 0, 1]


@pytest.mark.parametrize("renderer", [RAYS, "osmesa"])
def test_frames_are_upright_and_do_not_depend_on_the_frame_before(renderer):
    need(renderer == RAYS or ctypes.util.find_library("OSMesa"), "OSMesa")
    poses = np.array([UP_RIGHT, DOWN_LEFT, UP_RIGHT])
    frames = list(film(mujoco.MjModel.from_xml_string(BALL), poses, "front", 64, renderer))
    offset = 32 * 0.6 / (3 * np.tan(np.radians(22.5)))
    for frame, sign in zip(frames, (1, -1, 1), strict=True):
        red = np.argwhere(frame[..., 0] > 2 * frame[..., 1].astype(int) + 10)
        np.testing.assert_allclose(red.mean(axis=0), [31.5 - sign * offset, 31.5 + sign * offset], atol=1.5)
    np.testing.assert_array_equal(frames[0], frames[2])


def test_filming_leaves_an_environments_own_frames_alone():
    need(ctypes.util.find_library("OSMesa"), "OSMesa")
    code = """
import gymnasium, numpy as np
from ferry.domains.rendering.film import best_renderer, film
env = gymnasium.make("Hopper-v5", render_mode="rgb_array", width=64, height=64)
env.reset(seed=0)
before = env.render().copy()
list(film(env.unwrapped.model, np.zeros((1, 6)), None, 32, best_renderer()))
print(best_renderer(), before.any(), (env.render() == before).all())
"""
    assert python(code, MUJOCO_GL="osmesa").split() == ["osmesa", "True", "True"]


def test_without_opengl_rays_are_used():
    code = "from ferry.domains.rendering.film import best_renderer; print(best_renderer())"
    assert python(code, MUJOCO_GL="disable").strip() == RAYS


def test_poses_between_steps_are_blended():
    poses = resample(mujoco.MjModel.from_xml_string(BALL), np.array([UP_RIGHT, DOWN_LEFT]), np.array([0, 0.5, 1.5]))
    np.testing.assert_allclose(
        np.abs(poses), np.abs([UP_RIGHT, [0, 0, 0, 0.5**0.5, 0, 0, 0.5**0.5], DOWN_LEFT]), atol=1e-9
    )
