"""Where a MuJoCo scene is seen from."""

from typing import Any

import mujoco
import numpy as np

from ferry.base.errors import require_choice
from ferry.data.optics import Eye, Lens
from ferry.domains.rendering.poses import read_pose, set_pose

STEEPEST = 0.87
"""The sine of the angle down from which a camera counts as overhead."""
FREE_FIELDS = ("azimuth", "elevation", "distance", "lookat")


def camera_names(model: mujoco.MjModel) -> list[str]:
    return [name for index in range(model.ncam) if (name := model.camera(index).name)]


def free_view(core: Any) -> dict[str, Any]:
    """Return what a Gymnasium environment changes in its model's free view."""
    config = getattr(getattr(core, "mujoco_renderer", None), "default_cam_config", None) or {}
    return {key: np.asarray(config[key]).tolist() for key in FREE_FIELDS if key in config}


def planes(model: mujoco.MjModel) -> np.ndarray:
    return model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)


class Rig:
    """The camera `name`. Without one it is "track", or else the model's free view with the fields in `free` set."""

    def __init__(self, model: mujoco.MjModel, name: str | None, free: dict[str, Any]) -> None:
        self._model, self._camera, self._scene = model, mujoco.MjvCamera(), mujoco.MjvScene(model, maxgeom=1)
        mujoco.mjv_defaultFreeCamera(model, self._camera)
        if name or "track" in camera_names(model):
            self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self._camera.fixedcamid = model.camera(require_choice("camera", name or "track", camera_names(model))).id
        for field, value in free.items():
            setattr(self._camera, field, value)
        data = mujoco.MjData(model)
        set_pose(model, data, read_pose(data))
        position, axes, spread = self.usual_eye(data)
        parts = data.geom_xpos[~planes(model)]
        is_free = self._camera.type == int(mujoco.mjtCamera.mjCAMERA_FREE)
        distance = self._camera.distance if is_free or not len(parts) else (position - parts.mean(axis=0)) @ axes[:, 2]
        vertical = axes[2] if abs(axes[2, 2]) < STEEPEST else np.array([0.0, 1.0, 0.0])
        distance, index = max(float(distance), 0.01 * model.stat.extent), self._camera.fixedcamid
        if index >= 0 and model.cam_projection[index] == int(mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC):
            # Its fovy is the view's height in metres, which perspective matches at the robot's distance.
            spread = model.cam_fovy[index] / 2 / distance
        self.lens = Lens(distance, float(spread), vertical)

    def usual_eye(self, data: mujoco.MjData) -> Eye:
        """Return the camera in the world's frame."""
        if (index := self._camera.fixedcamid) >= 0:
            spread = np.tan(np.radians(self._model.cam_fovy[index] / 2))
            return Eye(data.cam_xpos[index].copy(), data.cam_xmat[index].reshape(3, 3).copy(), spread)
        if not hasattr(self, "_free_eye"):
            mujoco.mjv_updateCamera(self._model, data, self._camera, self._scene)
            eye = mujoco.mjv_averageCamera(*self._scene.camera)
            axes = np.column_stack([np.cross(eye.forward, eye.up), eye.up, -eye.forward]).astype(float)
            self._free_eye = Eye(eye.pos.astype(float), axes, np.array(eye.frustum_top / eye.frustum_near))
        return self._free_eye

    def in_world(self, data: mujoco.MjData, moved: Eye) -> Eye:
        """Take an eye from the usual camera's frame to the world's."""
        position, axes, _ = self.usual_eye(data)
        return Eye(position + axes @ moved.position, axes @ moved.axes, moved.spread)
