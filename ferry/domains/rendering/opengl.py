"""Drawing with MuJoCo's own renderer."""

import mujoco
import numpy as np


class OpenGlRenderer:
    """Leaves out the effects that make software OpenGL many times slower. Changes `model`'s visual settings."""

    def __init__(self, model: mujoco.MjModel, camera: mujoco.MjvCamera, size: int) -> None:
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        quality = model.vis.quality
        quality.offsamples, quality.shadowsize = 0, 0
        quality.numslices, quality.numstacks, quality.numquads = 16, 8, 1
        self._camera = camera
        self._renderer = mujoco.Renderer(model, size, size)
        for effect in ("SHADOW", "REFLECTION", "HAZE"):
            self._renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False

    def draw(self, data: mujoco.MjData) -> np.ndarray:
        """Return (size, size, 3) uint8, top row first."""
        self._renderer.update_scene(data, self._camera)
        return self._renderer.render()
