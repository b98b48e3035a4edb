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
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ferry.base.errors import FerryError
from ferry.base.files import write_json
from ferry.domains.rendering.look import Look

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


class Renderer:
    """Draws poses of one model in one look. `free` changes the model's free view. The child starts at the first."""

    def __init__(self, model: mujoco.MjModel, look: Look, backend: str, free: dict[str, Any] | None = None) -> None:
        self._model, self._look, self._backend, self._free = model, look, backend, free or {}
        self._worker: subprocess.Popen[bytes] | None = None
        self._opened = ExitStack()

    def draw(self, pose: np.ndarray) -> np.ndarray:
        """Return (height, width, 3) uint8."""
        self.request(pose)
        return self.receive()

    def request(self, pose: np.ndarray) -> None:
        worker = self._worker = self._worker or self._start()
        assert worker.stdin
        with suppress(BrokenPipeError):
            os.write(worker.stdin.fileno(), pose.tobytes())

    def receive(self) -> np.ndarray:
        frame = np.empty((*self._look.size, 3), np.uint8)
        if self._worker.stdout.readinto(frame) < frame.nbytes:  # type: ignore[union-attr]
            self._errors.seek(0)
            cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise FerryError(f"The {self._backend} renderer stopped ({cause}). Try MUJOCO_GL=disable.")
        return frame

    def _start(self) -> subprocess.Popen[bytes]:
        folder = Path(self._opened.enter_context(tempfile.TemporaryDirectory()))
        self._errors = self._opened.enter_context((folder / "errors").open("w+b"))
        mujoco.mj_saveModel(self._model, str(folder / "model.mjb"))
        write_json(folder / "look.json", [self._look.model_dump(), self._free])
        command, pipe = [sys.executable, "-m", "ferry.domains.rendering.worker", self._backend], subprocess.PIPE
        worker = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._errors, cwd=folder, env=_environment(self._backend)
        )
        # It has nothing to save, and a graphics driver is slow to shut down.
        self._opened.callback(self._opened.enter_context(worker).kill)
        return worker

    def close(self) -> None:
        self._opened.close()
        self._worker = None


def film(model: mujoco.MjModel, poses: np.ndarray, camera: str | None, size: int, backend: str) -> Iterator[np.ndarray]:
    """Yield one (size, size, 3) uint8 frame for each pose. With no `camera`, use "track" or the model's free view."""
    with closing(Renderer(model, Look(size=(size, size), name=camera), backend)) as renderer:
        # The next frame is drawn while the caller is busy, so a video's panels share the cores.
        renderer.request(poses[0])
        for pose in poses[1:]:
            frame = renderer.receive()
            renderer.request(pose)
            yield frame
        yield renderer.receive()


def _environment(renderer: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    # Software OpenGL's threads cost more than they gain on frames this small.
    one_thread = {"OPENBLAS_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}
    return inherited | one_thread | {"MUJOCO_GL": "disable" if renderer == RAYS else renderer}
