"""A few points on a MuJoCo model whose places in a picture give its pose."""

from collections.abc import Callable

import mujoco
import numpy as np

from ferry.base.errors import FerryError
from ferry.data.optics import VIEW_SIZE, Lens
from ferry.domains.rendering.look import opacities
from ferry.domains.rendering.rays import SHOWN_GROUPS
from ferry.domains.rendering.rig import planes

MOST_LANDMARKS = 16
LEAST_GAP = 0.08
"""In half heights of the picture."""
ROUND = [int(mujoco.mjtGeom.mjGEOM_CAPSULE), int(mujoco.mjtGeom.mjGEOM_CYLINDER)]


def choose_landmarks(
    model: mujoco.MjModel, locate: Callable[[np.ndarray, np.ndarray], np.ndarray], lens: Lens, aspect: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return geoms, and metres along the z axis of each: the tips of all limbs and objects, and then a spread.

    `locate` gives such points in typical poses, as (poses, points, 3). The ends of a disc or the corners of a box look
    alike, so only long shapes have more than their centre.
    """
    is_shown = SHOWN_GROUPS[model.geom_group.clip(0, len(SHOWN_GROUPS) - 1)] > 0
    shown = np.flatnonzero(is_shown & ~planes(model) & (opacities(model) > 0))
    if not shown.size:
        raise FerryError("Its model has no visible geom.")
    is_long = np.isin(model.geom_type, ROUND) & (model.geom_size[:, 1] > model.geom_size[:, 0])
    ends = [(geom, side * model.geom_size[geom, 1]) for geom in shown for side in ((-1, 1) if is_long[geom] else (0,))]
    geoms, lengths = (np.array(column) for column in zip(*ends, strict=True))
    points = locate(geoms, lengths)
    in_view = (np.abs(lens.project(points, np.zeros(VIEW_SIZE))) < (aspect, 1)).all(axis=2).mean(axis=0) > 0.5
    usable = np.flatnonzero(in_view) if in_view.any() else np.arange(len(geoms))

    axes = np.array([_z_axis(model.geom_quat[geom]) for geom in geoms])
    reach = np.linalg.norm(model.geom_pos[geoms] + lengths[:, None] * axes, axis=1)
    bodies = model.geom_bodyid[geoms]
    leaves = sorted(set(bodies[usable]) - set(model.body_parentid[bodies]))
    tips = [max(usable[bodies[usable] == leaf], key=reach.__getitem__) for leaf in leaves]
    chosen = tips[:MOST_LANDMARKS] or [usable[0]]
    while len(chosen) < MOST_LANDMARKS:
        offsets = points[:, usable, None] - points[:, None, chosen]
        gaps = np.linalg.norm(offsets, axis=3).mean(axis=0).min(axis=1)
        if gaps.max() < LEAST_GAP * lens.distance * lens.spread:
            break
        chosen.append(usable[gaps.argmax()])
    return geoms[chosen], lengths[chosen]


def _z_axis(quaternion: np.ndarray) -> np.ndarray:
    axis = np.zeros(3)
    mujoco.mju_rotVecQuat(axis, np.array([0.0, 0.0, 1.0]), quaternion)
    return axis
