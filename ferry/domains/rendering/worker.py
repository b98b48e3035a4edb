"""The child process of `Renderer`: reads poses from stdin, and writes a raw frame for each to stdout."""

import json
import sys
from pathlib import Path

import mujoco
import numpy as np

from ferry.domains.rendering.film import RAYS
from ferry.domains.rendering.look import Look, recolour
from ferry.domains.rendering.opengl import OpenGlRenderer
from ferry.domains.rendering.poses import read_pose, set_pose
from ferry.domains.rendering.rays import RayRenderer
from ferry.domains.rendering.rig import Rig, planes


def main(backend: str) -> None:
    mujoco.set_mju_user_warning(lambda message: print(message, file=sys.stderr))
    model, (settings, free) = mujoco.MjModel.from_binary_path("model.mjb"), json.loads(Path("look.json").read_bytes())
    look, data = Look.model_validate(settings), mujoco.MjData(model)
    _draw_planes_without_end(model)
    recolour(model, look)
    rig, renderer = Rig(model, look.name, free), (RayRenderer if backend == RAYS else OpenGlRenderer)(model, look)
    moved, pose = rig.lens.eye(look.view(rig.lens)), read_pose(data)
    while sys.stdin.buffer.readinto(pose) == pose.nbytes:  # type: ignore[attr-defined]
        set_pose(model, data, pose)
        sys.stdout.buffer.write(renderer.draw(data, rig.in_world(data, moved)).tobytes())
        sys.stdout.flush()


def _draw_planes_without_end(model: mujoco.MjModel) -> None:
    """A plane's size affects only its picture, and a good runner soon leaves the drawn part."""
    for geom in np.flatnonzero(planes(model)):
        material, half_sizes = model.geom_matid[geom], model.geom_size[geom, :2]
        if material >= 0 and half_sizes.all() and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= half_sizes
            model.mat_texuniform[material] = True
        half_sizes[:] = 0


if __name__ == "__main__":
    main(sys.argv[1])
