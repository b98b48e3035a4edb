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
from ferry.domains.rendering.rig import Rig


def main(backend: str) -> None:
    mujoco.set_mju_user_warning(lambda message: print(message, file=sys.stderr))
    model, (settings, free) = mujoco.MjModel.from_binary_path("model.mjb"), json.loads(Path("look.json").read_bytes())
    look, data = Look.model_validate(settings), mujoco.MjData(model)
    recolour(model, look)
    rig, renderer = Rig(model, look.name, free), (RayRenderer if backend == RAYS else OpenGlRenderer)(model, look)
    moved, pose_bytes = rig.lens.eye(look.view(rig.lens)), read_pose(data).nbytes
    while pose := sys.stdin.buffer.read(pose_bytes):
        set_pose(model, data, np.frombuffer(pose))
        sys.stdout.buffer.write(renderer.draw(data, rig.in_world(data, moved)).tobytes())
        sys.stdout.flush()


if __name__ == "__main__":
    main(sys.argv[1])
