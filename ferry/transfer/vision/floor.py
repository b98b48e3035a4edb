"""The height of a camera that follows the robot, read from the floor.

Such a camera holds the robot in the middle of the picture, so landmarks cannot tell how high it is, and a gait depends
on that. The floor's pattern can. It is learned from the target's own frames, warped as if taken from other heights.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.optics import pixel_rays
from ferry.models.backbones import FloorReader
from ferry.models.encoder import Encoder
from ferry.models.fitting import fit_pairs
from ferry.transfer.effort import Effort
from ferry.transfer.vision.finding import Footage

STEPS = 1000
RATE = 3e-3
BATCH_SIZE = 16
WARPS = 128
LEAST_BOBBING = 0.003
LONGEST_SLIDE = 0.06
FARTHEST_FLOOR = 2.5
"""These three are in distances of the subject."""
RISES = (-1.0, 3.0)
"""In deviations of the height. A robot under random actions slumps, and one that runs may leap."""
SILHOUETTES = 300
RARELY_COVERED = 0.03
LEAST_FLOOR = 0.03
"""Of the picture."""
NEIGHBOURS = 8
GUESS_WEIGHT = 0.3
LEAST_CORRELATION = 0.4
LEAST_ERROR = 0.1


class Heights(NamedTuple):
    """For each row of the footage, in deviations from their mean."""

    true: np.ndarray
    error: float
    """How well the floor gives them."""


def learn_floor(
    encoder: Encoder, footage: Footage, view: np.ndarray, pixels: Tensor, found: Tensor, effort: Effort
) -> Heights | None:
    """Give `encoder` a floor reader, if the camera bobs and the floor in the probe's `pixels` shows it."""
    studio = footage.studio
    if (mounts := studio.over_floor(footage.shots)) is None:
        return None
    places, normal = mounts
    metres = places @ normal
    low, high = np.quantile(metres, [0.16, 0.84])
    deviation = (high - low) / 2
    if deviation < LEAST_BOBBING * studio.lens.distance:
        return None
    heights = (metres - np.median(metres)) / deviation

    rises = torch.empty(WARPS).uniform_(*RISES).numpy()
    moves = _slides(places, normal, footage, studio.lens.distance) + np.outer(deviation * rises, normal)
    grids, is_near = _warps(encoder, footage, view, normal, float(np.median(metres)), moves)
    is_clear = (is_near & ~_often_covered(encoder, footage, view)).float().expand(WARPS, 1, -1, -1)
    # One mask for all warps, or its outline would give the height away.
    mask = functional.grid_sample(is_clear, grids, align_corners=False).amin(dim=0) > 0.99
    if mask.float().mean() < LEAST_FLOOR:
        return None

    reader, guesses = (
        FloorReader(pixels.shape[1], encoder.size).to(pixels.device),
        _guess(footage, view, found, heights),
    )
    reader.mask.copy_(mask)
    rise_of = pixels.new_tensor(rises)

    def unwarped_readings(frames: Tensor) -> Tensor:
        """Return (2, frames): each frame's height, as read through two warps."""
        warps = torch.randint(WARPS, (2 * len(frames),), device=frames.device)
        warped = functional.grid_sample(pixels[frames.repeat(2)], grids[warps], align_corners=False)
        return (reader(warped) - rise_of[warps]).view(2, -1)

    def loss(frames: Tensor, guesses: Tensor) -> Tensor:
        # The difference is exact, and the pose's rough guess only has to fix the level.
        first, second = unwarped_readings(frames)
        return (first - second).abs().mean() + GUESS_WEIGHT * ((first + second) / 2 - guesses).abs().mean()

    frames = torch.arange(len(pixels), device=pixels.device)
    learned, tested = frames.tensor_split([len(frames) * 7 // 8])
    fit_pairs(reader, loss, learned, guesses[learned], effort.of(STEPS), RATE, effort.advance, BATCH_SIZE)
    with torch.no_grad():
        reader.eval()
        # For Gaussian errors, the median gap between two readings is about the deviation of one.
        error = float(unwarped_readings(tested).diff(dim=0).abs().median())
        agreement = torch.corrcoef(torch.stack([reader(pixels[tested]), guesses[tested]]))[0, 1]
    if not agreement > LEAST_CORRELATION:
        return None
    encoder.read_floor(reader)
    return Heights(heights, max(error, LEAST_ERROR))


def _slides(places: np.ndarray, normal: np.ndarray, footage: Footage, distance: float) -> np.ndarray:
    """Return (WARPS, 3) moves along the floor, in the directions in which the camera travels."""
    steps = np.diff(places, axis=0)[~footage.data.ended[:-1]]
    steps = steps[torch.randint(len(steps), (WARPS,)).numpy()]
    steps -= np.outer(steps @ normal, normal)
    lengths = LONGEST_SLIDE * distance * (2 * torch.rand(WARPS, 1).numpy() - 1)
    return steps * lengths / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)


def _warps(
    encoder: Encoder, footage: Footage, view: np.ndarray, normal: np.ndarray, height: float, moves: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Return the grids that show the floor as if the camera had made `moves`, and a mask of the floor that is near."""
    lens, (rows, columns), aspect = footage.studio.lens, encoder.size, encoder.picture.aspect
    eye = lens.eye(view)
    directions = pixel_rays(rows, columns) @ (eye.axes * (eye.spread * aspect * rows / columns, eye.spread, 1)).T
    descent, above = np.maximum(-directions @ normal, 1e-6), height + eye.position @ normal
    depths = (above + moves @ normal)[:, None] / descent
    places = lens.project(eye.position + moves[:, None] + depths[..., None] * directions, view) / (aspect, -1)
    is_near = encoder.cells.new_tensor(above / descent < FARTHEST_FLOOR * lens.distance) > 0
    return encoder.cells.new_tensor(places).view(-1, rows, columns, 2), is_near.view(rows, columns)


def _often_covered(encoder: Encoder, footage: Footage, view: np.ndarray) -> Tensor:
    shots = footage.shots[torch.randint(len(footage.shots), (SILHOUETTES,)).numpy()]
    views, lights = np.tile(view, (SILHOUETTES, 1)), np.ones((SILHOUETTES, 4))
    classes, _ = footage.studio.layers(shots, views, encoder.size, lights, encoder.picture.aspect)
    return encoder.cells.new_tensor((classes > 0).mean(axis=0)) > RARELY_COVERED


def _guess(footage: Footage, view: np.ndarray, found: Tensor, heights: np.ndarray) -> Tensor:
    """Return the mean height of the source's random steps whose landmarks are likest each frame's."""
    expected = found.new_tensor(footage.studio.lens.project(footage.points[footage.is_random], view)).flatten(1)
    nearest = torch.cdist(found.flatten(1), expected).topk(NEIGHBOURS, largest=False).indices
    return found.new_tensor(heights[footage.is_random])[nearest].mean(dim=1)
