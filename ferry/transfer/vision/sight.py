"""The image translator from start to end: find landmarks in any look, adapt to the target's, and read the state."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ferry.base.errors import FerryError
from ferry.base.files import hash_path
from ferry.data.transitions import Transitions
from ferry.models.encoder import Encoder
from ferry.transfer.effort import IMAGE_STEP, Effort
from ferry.transfer.problem import Problem
from ferry.transfer.reading import LONGER_PROBE_STEPS, PROBE_SHARE, Reading
from ferry.transfer.vision import tracking
from ferry.transfer.vision.aligning import fit_appearance, fit_view
from ferry.transfer.vision.filming import shoot, under_like_physics, with_mistakes
from ferry.transfer.vision.finding import Footage, Views, learn_landmarks, typical_errors
from ferry.transfer.vision.floor import learn_floor
from ferry.transfer.vision.painting import Appearance
from ferry.transfer.vision.seen import encoded
from ferry.transfer.vision.unaided import LANDMARKS, learn_unaided

WIDE_STEPS = 2500
WIDE_RATE = 6e-3
NARROWINGS = ((0.3, 500), (0.08, 1000))
"""For each, the share of the widest range of views, and its gradient steps."""
NARROW_RATE = 3e-3
LAST_SHARE = 0.02
"""How far the fitted view is taken to be from the true one."""
LOOSE_FROM = 0.5
"""How far views from the probe's two halves may put the landmarks apart, as a share of how far these move."""
LEAST_AGREEMENT = 0.4


class Sight(NamedTuple):
    encoder: Encoder
    reading: Reading
    """Of the encoded target."""


def learn_to_see(problem: Problem) -> Sight:
    view = problem.target
    steps = min(LONGER_PROBE_STEPS, int(PROBE_SHARE * view.remaining))
    probe = problem.probe(steps)
    if "renders" in problem.settings.without:
        return _without_renders(problem, probe, "The source's renders were left out")
    try:
        footage = shoot(problem)
    except FerryError as error:
        return _without_renders(problem, probe, f"The source cannot be drawn ({error})")
    encoder, footage = any_look_encoder(problem, footage), with_mistakes(problem, footage)
    assert probe.frames is not None
    pixels = encoder.pixels(probe.frames)
    camera, errors, doubts = _adapt(encoder, footage, pixels, probe.ages, problem.effort)
    found = _found(encoder, pixels)
    footage = under_like_physics(problem, footage, camera, probe, found)
    heights = learn_floor(encoder, footage, camera, pixels, found, problem.effort)
    guesses = tracking.learn_head(encoder, footage, Views(camera, LAST_SHARE), errors, heights, problem.effort)
    azimuth, elevation = np.degrees(camera[:2])
    finding = (
        f"G reads the image through {footage.points.shape[1]} landmarks. The camera seems to stand "
        f"{azimuth:.0f}° round and {elevation:.0f}° up from the source's."
        + " Its height is read from the floor."
        * bool(heights)
    )
    reading = tracking.read_state(problem, footage, guesses, encoded(probe, encoder))
    return Sight(encoder, replace(reading, findings=[finding, *reading.findings], doubts=doubts))


def planned_updates(effort: Effort) -> int:
    image_steps = sum(map(effort.of, (WIDE_STEPS, *(steps for _, steps in NARROWINGS))))
    return IMAGE_STEP * image_steps + tracking.planned_updates(effort)


def new_encoder(problem: Problem, landmarks: int) -> Encoder:
    picture, settings, source = problem.target.spaces.picture, problem.settings, problem.source
    assert picture
    state_size = source.simulator.spaces.observation_size
    encoder = Encoder(picture, settings.encoder, landmarks, state_size, pretrained=settings.pretrained)
    encoder.standardise_state = source.models.dynamics.standardise
    return encoder.to(source.models.device)


def any_look_encoder(problem: Problem, footage: Footage) -> Encoder:
    """Return one whose finder has met no target frame. Targets with frames of one shape share it."""
    encoder = new_encoder(problem, footage.points.shape[1])
    key = problem.settings.model_dump(include={"encoder", "pretrained", "camera"}) | {"frame": encoder.picture.layout}
    if isinstance(key["pretrained"], str):
        key["pretrained"] = hash_path(Path(key["pretrained"]))

    def learn() -> None:
        learn_landmarks(encoder, footage, Views(), None, WIDE_STEPS, WIDE_RATE, problem.effort)

    problem.source.remember("landmarks", key, encoder.finder, learn)
    return encoder


def _adapt(
    encoder: Encoder, footage: Footage, pixels: Tensor, ages: np.ndarray, effort: Effort
) -> tuple[np.ndarray, Tensor, list[str]]:
    """Draw the source ever more as the target looks, and learn from that.

    Return the view, the finder's errors, and any reasons to doubt them.
    """

    def align(errors: Tensor, start: np.ndarray | None) -> tuple[Tensor, np.ndarray, Appearance]:
        found = _found(encoder, pixels)
        camera = fit_view(footage, found, ages, errors, start)
        return found, camera, fit_appearance(footage, camera, pixels, found, encoder.picture.aspect)

    errors = typical_errors(encoder, footage, Views(), None)
    found, camera, known = align(errors, None)
    for share, steps in NARROWINGS:
        learn_landmarks(encoder, footage, Views(camera, share), known, steps, NARROW_RATE, effort)
        errors = typical_errors(encoder, footage, Views(camera, share), known)
        found, camera, known = align(errors, camera)

    middle = -(-len(ages) // 2)
    halves = [fit_view(footage, found[half], ages[half], errors, camera) for half in (np.s_[:middle], np.s_[middle:])]
    places = np.array([footage.studio.lens.project(footage.points[::50], view) for view in (halves[0], halves[-1])])
    is_loose = np.abs(places[0] - places[1]).mean() > LOOSE_FROM * places[0].std(axis=0).mean()
    doubts = {
        "The target's frames leave its camera's place unsure; raise target.steps.": is_loose,
        "Some part of the source does not show in the target's frames where G expects it; check the belief in the "
        "videos.": min(known.agreements, default=0) < LEAST_AGREEMENT,
    }
    return camera, errors, [text for text, holds in doubts.items() if holds]


@torch.no_grad()
def _found(encoder: Encoder, pixels: Tensor) -> Tensor:
    return torch.cat([encoder.locate(batch) for batch in pixels.split(64)])


def _without_renders(problem: Problem, probe: Transitions, cause: str) -> Sight:
    encoder = new_encoder(problem, LANDMARKS)
    reading = learn_unaided(encoder, problem, probe)
    return Sight(encoder, replace(reading, findings=[f"{cause}, so G was learned from the target's motion alone."]))
