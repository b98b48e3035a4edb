"""Frames of a MuJoCo scene, drawn in a child process.

In this process, our OpenGL context would spoil the frames of a user's environment that has its own, and a broken
graphics driver would take the run down with it.
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import mujoco
import numpy as np

from ferry.base.errors import FerryError

RAYS = "rays"
PROBE_SECONDS = 60


@functools.cache
def best_renderer() -> str:
    """Return the first OpenGL backend that can draw, else RAYS. MUJOCO_GL, if set, is the only one tried."""
    usual = {"linux": ["egl", "osmesa", "glfw"], "darwin": ["cgl"]}.get(sys.platform, ["glfw"])
    probe = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).render()"
    for backend in [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else usual:
        with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
            command, environment = [sys.executable, "-c", probe], _environment(backend)
            result = subprocess.run(command, capture_output=True, cwd=folder, env=environment, timeout=PROBE_SECONDS)
            if result.returncode == 0:
                return backend
    return RAYS


def camera_names(model: mujoco.MjModel) -> list[str]:
    return [name for index in range(model.ncam) if (name := model.camera(index).name)]


def film(
    model: mujoco.MjModel, poses: np.ndarray, camera: str | None, size: int, renderer: str
) -> Iterator[np.ndarray]:
    """Yield one (size, size, 3) uint8 frame for each pose. With no `camera`, use "track" or the model's free view."""
    if camera is None and "track" in camera_names(model):
        camera = "track"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        mujoco.mj_saveModel(model, str(Path(folder) / "model.mjb"))
        np.save(Path(folder) / "poses.npy", poses)
        camera_id = model.camera(camera).id if camera else -1
        command = [sys.executable, "-m", "ferry.domains.rendering.worker", renderer, str(camera_id), str(size)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, cwd=folder, env=_environment(renderer)
        ) as worker:
            assert worker.stdout is not None
            for _ in poses:
                pixels = worker.stdout.read(size * size * 3)
                if len(pixels) < size * size * 3:
                    errors.seek(0)
                    cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise FerryError(f"The {renderer} renderer stopped ({cause}). Try MUJOCO_GL=disable.")
                yield np.frombuffer(pixels, np.uint8).reshape(size, size, 3)


def _environment(renderer: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    return inherited | {"MUJOCO_GL": "disable" if renderer == RAYS else renderer, "OPENBLAS_NUM_THREADS": "1"}
