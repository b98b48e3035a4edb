import ctypes.util
from contextlib import closing

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import need, random_actions, random_data, recipe

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream
from ferry.data.frames import load
from ferry.data.optics import Lens, pixel_places
from ferry.domains.domain import Domain
from ferry.domains.likeness import poses_at
from ferry.domains.rendering.film import RAYS, Renderer
from ferry.domains.rendering.look import Look
from ferry.domains.rendering.rig import Rig
from ferry.domains.settings import Shift
from ferry.domains.simulator import Simulator

BALL = """
<mujoco>
  <asset>
    <texture name="check" type="2d" builtin="checker" width="8" height="8"/><material name="check" texture="check"/>
  </asset>
  <worldbody>
    <light dir="0 0 -1" directional="true"/>
    <camera name="track" pos="0 -3 0.5" xyaxes="1 0 0 0 0 1"/>
    <geom type="plane" size="2 2 1" pos="0 0 -1" material="check"/>
    <body name="ball"><freejoint/><geom size="0.15"/></body>
  </worldbody>
</mujoco>
"""


@pytest.mark.parametrize("backend", [RAYS, "osmesa"])
def test_a_look_is_drawn_where_and_as_it_says(backend):
    need(backend == RAYS or ctypes.util.find_library("OSMesa"), "OSMesa")
    moved = {"azimuth": 30, "elevation": 5, "roll": 10, "distance": 1.2, "slide": [0.1, -0.1], "field_of_view": 55}
    painted = {"colours": {"ball": "red"}, "background": "#0000ff", "floor": "lime", "floor_check": [0, 0.4, 0]}
    look, model = Look.parse({"size": [80, 120], **moved, **painted}, ""), mujoco.MjModel.from_xml_string(BALL)
    with closing(Renderer(model, look, backend)) as renderer:
        frame = renderer.draw(np.array([0.5, 0.3, 0.6, 1, 0, 0, 0])).astype(int)
    lens = Rig(model, None, {}).lens
    expected = lens.project(np.array([[[0.5, 0.1, -3.3]]]), look.view(lens))[0, 0]
    np.testing.assert_allclose(pixel_places(80, 120)[frame.argmax(axis=2) == 0].mean(axis=0), expected, atol=0.015)
    np.testing.assert_array_equal(frame[0, 60], [0, 0, 255])
    assert frame[-1, :, 1].max() > 2 * frame[-1, :, 1].min() > 0


@given(st.lists(st.floats(-0.8, 0.8), min_size=5, max_size=5))
def test_the_subject_stays_in_the_middle_as_the_camera_goes_round_it(numbers):
    lens, view = Lens(2.0, 0.4, np.array([0, 0.8, 0.6])), np.insert(numbers, 3, [0, 0])
    np.testing.assert_allclose(lens.project(np.array([[[0, 0, -2.0]]]), view), 0, atol=1e-9)


def test_a_camera_replaces_all_readings_but_those_kept():
    look = {"size": 32, "grey": True, "noise": 0.05, "keep": "*_joint.position"}
    seen, again = (random_data(recipe("Hopper-v5", {"camera": look}), limit=5) for _ in range(2))
    assert seen.spaces.observation_names == ("thigh_joint.position", "leg_joint.position", "foot_joint.position")
    np.testing.assert_array_equal(seen.observations, random_data(recipe("Hopper-v5"), limit=5).observations[:, 2:5])
    assert load(seen.frames).shape == (5, 32, 32)
    np.testing.assert_array_equal(load(seen.frames), load(again.frames))


def test_the_seed_picks_the_look():
    shift = Shift.parse({"camera": [{"azimuth": 10}, {"azimuth": 20}]}, "")
    assert [shift.for_seed(seed).camera[0].azimuth for seed in range(3)] == [10, 20, 10]


@pytest.mark.parametrize(
    ("env", "look", "message"),
    [
        ("Hopper-v5", {"colours": {"thihg": "red"}}, "Did you mean 'thigh'"),
        ("Hopper-v5", {"name": "nose"}, "Unknown camera"),
        ("Hopper-v5", {"keep": "nose"}, "Unknown reading"),
        ("Hopper-v5", {"floor": "plaid"}, "plaid"),
        ("Hopper-v5", {"size": 5000}, "4096"),
        ("ferry/SawyerPush-v0", {"floor_check": "red"}, "needs a floor with a texture"),
        ("toys:Point", {}, "needs a MuJoCo model"),
    ],
)
def test_a_look_that_cannot_be_drawn_is_refused(env, look, message):
    with pytest.raises(FerryError, match=message):
        Domain(recipe(env, {"camera": look}))


@pytest.mark.parametrize("env", ["ferry/SawyerPush-v0", "toys:PaintedPoint"])
def test_the_studios_landmarks_give_the_state_and_lie_on_the_parts(env):
    with Simulator(recipe(env), seed_stream(0, "")) as simulator:
        studio = simulator.studio(None, seed_stream(0, ""))
    shot = studio.shoot(random_actions(2), 480, 10)
    studio.settle(shot.frames, 1)
    points = studio.landmarks(shot.frames)
    is_place = ["velocity" not in name for name in shot.spaces.observation_names]
    inputs, places = np.column_stack([points.reshape(480, -1), np.ones(480)]), shot.observations[:, is_place]
    assert ((inputs @ np.linalg.lstsq(inputs, places)[0] - places).std(axis=0) < 0.1 * places.std(axis=0)).all()
    views = np.tile([0.3, 0.1, 0.1, 0.1, 0, 0.2, 0], (20, 1))
    classes, _ = studio.layers(shot.frames[:20], views, (200, 200), np.ones((20, 4)), 1)
    x, y = np.moveaxis(studio.lens.project(points[:20], views), -1, 0)
    # The end of a long part is on its very edge.
    struck = ndimage.maximum_filter(classes, (1, 5, 5))[
        np.arange(20)[:, None], (100 - 100 * y).astype(int), (100 + 100 * x).astype(int)
    ]
    assert (struck > 0).mean() > 0.95


def test_a_pose_follows_the_state_and_holds_what_it_does_not_tell():
    generator, model = np.random.default_rng(0), mujoco.MjModel.from_xml_string(BALL)
    states = generator.uniform(-1, 1, (2000, 1))
    poses = np.column_stack([generator.normal(size=2000), states**2, 2 * states, np.tile([1, 0, 0, 0], (2000, 1))])
    found = poses_at(model, states, poses, np.array([[-0.5], [0.8]]))
    np.testing.assert_allclose(found[:, :3], [[poses[0, 0], 0.25, -1], [poses[0, 0], 0.64, 1.6]], atol=0.02)


def test_an_orthographic_cameras_field_is_in_metres():
    scene = '<mujoco><worldbody><geom size=".1"/><camera name="track" pos="0 0 5" projection="orthographic" fovy="2"/>'
    assert Rig(mujoco.MjModel.from_xml_string(scene + "</worldbody></mujoco>"), None, {}).lens.spread == 0.2
