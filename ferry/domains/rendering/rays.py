"""Drawing by casting a ray through each pixel, for machines without OpenGL."""

from typing import NamedTuple

import mujoco
import numpy as np

from ferry.data.optics import Eye, pixel_rays
from ferry.domains.rendering.look import Look, colours_of
from ferry.domains.rendering.rig import planes

SKY = (0.72, 0.8, 0.88)
LIGHT = (0.3, -0.4, 0.87)
TILE_METRES = 0.5
HAZE_METRES = 25.0
SHOWN_GROUPS = mujoco.MjvOption().geomgroup.copy()


class Hits(NamedTuple):
    """One row for each ray."""

    geoms: np.ndarray
    """-1 for a miss."""
    distances: np.ndarray
    """In lengths of the direction."""
    normals: np.ndarray
    directions: np.ndarray


def cast(model: mujoco.MjModel, data: mujoco.MjData, eye: Eye, rays: np.ndarray) -> Hits:
    """Follow (count, 3) `pixel_rays` from an `eye` in the world's frame."""
    directions, count = rays @ (eye.axes * (eye.spread, eye.spread, 1)).T, len(rays)
    geoms, distances, normals = np.empty(count, np.int32), np.empty(count), np.zeros((count, 3))
    mujoco.mj_multiRay(
        model, data, eye.position, directions.ravel(), SHOWN_GROUPS, True, -1,
        geoms, distances, normals.ravel(), count, mujoco.mjMAXVAL,
    )  # fmt: skip
    return Hits(geoms, distances, normals, directions)


class RayRenderer:
    """Flat colours and diffuse light. Textured planes get a plain check, so that motion over them shows."""

    def __init__(self, model: mujoco.MjModel, look: Look) -> None:
        self._model, self._size, self._rays = model, look.size, pixel_rays(*look.size)
        model.geom_size[planes(model), :2] = 0  # Endless, since a good runner soon leaves the drawn part.
        self._sky = 255 * np.array(look.background or SKY, np.float32)
        self._light = np.array(look.light or LIGHT) / (np.linalg.norm(look.light or LIGHT) or 1)
        plain = np.vstack([255 * colours_of(model), self._sky])  # A miss is geom -1, and so the last row.
        is_floor, checked = np.append(planes(model), False), plain.copy()
        checked[is_floor & np.append(model.geom_matid >= 0, False)] *= 0.7
        if look.floor_check:
            plain[is_floor], checked[is_floor] = 255 * np.array([look.floor or (1, 1, 1), look.floor_check])
        self._colours = np.stack([plain, checked], axis=1).reshape(-1, 3).astype(np.float32)

    def draw(self, data: mujoco.MjData, eye: Eye) -> np.ndarray:
        """Return (height, width, 3) uint8, top row first."""
        geoms, distances, normals, directions = cast(self._model, data, eye, self._rays)
        brightness = 0.35 + 0.45 * (normals @ self._light).clip(min=0) + 0.3 * np.abs(normals @ eye.axes[:, 2])
        across, along = (
            np.floor((eye.position[axis] + distances * directions[:, axis]) / TILE_METRES).astype(np.int32)
            for axis in (0, 1)
        )
        clarity = (np.exp(-np.square(distances / HAZE_METRES, dtype=np.float32)) * (geoms >= 0))[:, None]
        image = self._colours.take(2 * geoms + ((across ^ along) & 1), axis=0)
        image *= brightness.astype(np.float32)[:, None]
        image = self._sky + clarity * (image - self._sky)
        return np.minimum(image, 255).astype(np.uint8).reshape(*self._size, 3)
