import numpy as np
import pytest
import torch
from support import random_actions, recipe

from ferry.base.randomness import seed_stream
from ferry.data.frames import Frame, handles, load
from ferry.data.spaces import Picture
from ferry.domains.rendering.film import RAYS, best_renderer
from ferry.domains.simulator import FULL_LIGHT, Simulator
from ferry.models.encoder import Encoder
from ferry.transfer.effort import Effort
from ferry.transfer.vision.aligning import fit_appearance, fit_view
from ferry.transfer.vision.finding import Footage
from ferry.transfer.vision.floor import learn_floor
from ferry.transfer.vision.tuning import fit_physics

VIEW = np.array([0.5, 0.15, -0.05, 0.1, -0.05, -0.1, 0.15])


def shoot(seed, shift=None):
    with Simulator(recipe("HalfCheetah-v5", shift), seed_stream(seed, "")) as simulator:
        studio = simulator.studio(None, seed_stream(seed, ""))
    return studio, studio.shoot(random_actions(6, seed), 1280, 40)


@pytest.fixture(scope="module")
def footage():
    studio, data = shoot(0)
    studio.settle(data.frames[::10], 1)
    return Footage(studio, data, studio.landmarks(data.frames), np.ones(len(data), bool))


def test_the_view_is_found_from_other_steps_under_other_physics(footage):
    lens, points = footage.studio.lens, footage.studio.landmarks(shoot(1, {"armature": 0.3})[1].frames)
    exact, errors = lens.project(points, VIEW), 0.01 * torch.randn(*points.shape[:2], 2)
    view = fit_view(footage, torch.tensor(exact) + errors, footage.data.ages, errors, None)
    missed, unmoved = (np.abs(lens.project(points, each) - exact).mean() for each in (view, 0 * view))
    assert missed < unmoved / 5


@pytest.mark.slow
def test_heavier_motors_are_found_from_the_landmarks_motion(footage):
    def centre(shift):
        probe = shoot(1, shift)[1]
        found = torch.tensor(footage.studio.lens.project(footage.studio.landmarks(probe.frames), VIEW))
        return fit_physics(footage, VIEW, probe, found, np.random.default_rng(0))

    assert np.abs(centre({"action_rewiring": [1, 2, 0, 5, 4, 3]})).max() < 0.35
    assert 0.7 < centre({"armature": 0.3})[1] < 1.3


def test_a_puck_is_drawn_apart_from_its_goal_and_the_hand(footage):
    with Simulator(recipe("ferry/SawyerPush-v0"), seed_stream(0, "")) as simulator:
        studio = simulator.studio(None, seed_stream(0, ""))
    shots = studio.shoot(random_actions(2), 32, 2).frames
    before, after = load(shots), load(studio.rearranged(shots))
    for columns, shift in ((slice(7), 0), (slice(7, 14), 1), (slice(14, None), 2)):
        np.testing.assert_array_equal(after[:, columns], np.roll(before[:, columns], shift, axis=0))
    assert footage.studio.rearranged(footage.shots) is None


def test_colours_and_the_background_are_read_off_the_frames(footage):
    studio, shots, palette = footage.studio, footage.shots[::20], torch.rand(len(footage.studio.colours), 3)
    classes, shades = studio.layers(shots, np.tile(VIEW, (64, 1)), (96, 96), np.tile([0, 0, 0, 1], (64, 1)), 1)
    assert shades.max() == FULL_LIGHT
    found = torch.tensor(studio.lens.project(footage.points[::20], VIEW)).float()
    known = fit_appearance(footage, VIEW, palette[torch.tensor(classes).long()].permute(0, 3, 1, 2), found, 1)
    assert min(known.agreements) > 0.9
    torch.testing.assert_close(known.colours[2:], palette[2:])
    torch.testing.assert_close(known.backgrounds, palette[0, :, None, None].expand_as(known.backgrounds))


@pytest.mark.slow
def test_a_following_cameras_height_is_read_from_a_checked_floor_and_not_from_a_plain_one(footage):
    if best_renderer() == RAYS:
        pytest.skip("Only OpenGL draws the floor's check.")
    encoder = Encoder(Picture(keys=(), shape=(64, 64, 3), dtype="uint8", low=0, high=255, renderer=""), "small", 1, 1)
    states, view, effort = footage.data.observations[:400], 0 * VIEW, Effort(0.2)
    pixels = encoder.pixels(handles(map(Frame.holding, footage.studio.pictures(footage.data, states, 64))))
    found = torch.tensor(footage.studio.lens.project(footage.points[:400], view)).float()
    assert learn_floor(encoder, footage, view, 0.5 + 0.01 * torch.randn_like(pixels), found, effort) is None
    assert encoder.floor is None
    assert learn_floor(encoder, footage, view, pixels, found, effort)
    assert np.corrcoef(encoder.floor(pixels).detach(), states[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize("shape", [(16, 16), (480, 640, 3), (3, 40, 256)])
@pytest.mark.parametrize("backbone", ["small", "resnet18"])
def test_an_encoder_takes_frames_of_any_size_on_any_device(shape, backbone):
    if backbone == "resnet18":
        pytest.importorskip("torchvision")
    picture = Picture(keys=(), shape=shape, dtype="uint8", low=0, high=255, renderer="")
    encoder = Encoder(picture, backbone, 5, 7).to("meta")
    assert encoder(encoder.prepare(torch.empty(2, *shape, device="meta"))).shape == (2, 7)
