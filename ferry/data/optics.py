"""A pinhole camera, and the ways in which it may have been moved from its usual place.

Points are in the usual camera's frame: x to the right, y up and z backwards, in metres. Places in a picture run from
-1 at the bottom to 1 at the top, and in the same units to the right.

A view is (..., 7): azimuth, elevation and roll in radians, about the subject; a slide to the right and one upwards, in
half heights of the picture; the log of how much more of the subject's plane it takes in; and the log of how much wider
its lens is. Zeros are the usual view.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

VIEW_SIZE = 7
NEAREST = 0.05
"""As a share of the subject's distance. Nearer points, and those behind the camera, are projected as if there."""


class Eye(NamedTuple):
    position: np.ndarray
    """(..., 3)"""
    axes: np.ndarray
    """(..., 3, 3), with right, up and backwards as columns."""
    spread: np.ndarray
    """(...,): the tangent of half the vertical field of view."""


class Lens(NamedTuple):
    """The usual camera."""

    distance: float
    """Metres to the subject."""
    spread: float
    vertical: np.ndarray
    """(3,): the axis of the azimuth."""

    def eye(self, views: np.ndarray) -> Eye:
        azimuth, elevation, roll, right, up, scale, width = np.moveaxis(views, -1, 0)
        turns = (azimuth, self.vertical), (-elevation, (1, 0, 0)), (roll, (0, 0, 1))
        first, second, third = (Rotation.from_rotvec(np.multiply.outer(angle, axis)) for angle, axis in turns)
        axes = (first * second * third).as_matrix()
        offset = np.stack([right * self.spread, up * self.spread, np.exp(-width)], axis=-1) * np.exp(scale)[..., None]
        position = self.distance * ((axes @ offset[..., None])[..., 0] - (0, 0, 1))
        return Eye(position, axes, self.spread * np.exp(width))

    def project(self, points: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Map (rows, count, 3) to (rows, count, 2), through one view or one for each row."""
        eye = self.eye(views)
        seen = (points - eye.position[..., None, :]) @ eye.axes
        depth = np.maximum(-seen[..., 2:], NEAREST * self.distance)
        return seen[..., :2] / (depth * eye.spread[..., None, None])


def pixel_places(height: int, width: int) -> np.ndarray:
    """Return (height, width, 2): the place of each pixel's centre, top row first."""
    across, down = np.meshgrid(np.arange(width) + (1 - width) / 2, np.arange(height) + (1 - height) / 2)
    return np.stack([across, -down], axis=-1) * 2 / height


def pixel_rays(height: int, width: int) -> np.ndarray:
    """Return (height * width, 3): each pixel's direction in the frame of a camera with a spread of 1."""
    return np.pad(pixel_places(height, width).reshape(-1, 2), ((0, 0), (0, 1)), constant_values=-1)
