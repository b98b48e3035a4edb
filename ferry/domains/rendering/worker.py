"""The child process of `film`: reads a model and poses from its working folder, and writes raw frames to stdout."""

import sys

import mujoco
import numpy as np

from ferry.domains.rendering.film import RAYS
from ferry.domains.rendering.opengl import OpenGlRenderer
from ferry.domains.rendering.poses import set_pose
from ferry.domains.rendering.rays import RayRenderer


def main(renderer_name: str, camera_id: int, size: int) -> None:
    mujoco.set_mju_user_warning(lambda message: print(message, file=sys.stderr))
    model = mujoco.MjModel.from_binary_path("model.mjb")
    _draw_planes_without_end(model)
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if camera_id >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera_id
    renderer = (RayRenderer if renderer_name == RAYS else OpenGlRenderer)(model, camera, size)
    for pose in np.load("poses.npy"):
        set_pose(model, data, pose)
        sys.stdout.buffer.write(renderer.draw(data).tobytes())
    sys.stdout.flush()


def _draw_planes_without_end(model: mujoco.MjModel) -> None:
    """A plane's size affects only its picture, and a good runner soon leaves the drawn part."""
    for geom in np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)):
        material, half_sizes = model.geom_matid[geom], model.geom_size[geom, :2]
        if material >= 0 and half_sizes.all() and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= half_sizes
            model.mat_texuniform[material] = True
        half_sizes[:] = 0


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
