"""Drawing with MuJoCo's own renderer."""

import mujoco
import numpy as np

from ferry.data.optics import Eye
from ferry.domains.rendering.look import Look


class OpenGlRenderer:
    """Leaves out the effects that make software OpenGL many times slower. Changes `model`'s visual settings."""

    def __init__(self, model: mujoco.MjModel, look: Look) -> None:
        model.vis.global_.offheight, model.vis.global_.offwidth = look.size
        quality = model.vis.quality
        quality.offsamples, quality.shadowsize = 0, 0
        quality.numslices, quality.numstacks, quality.numquads = 16, 8, 1
        effects = {"SHADOW": False, "REFLECTION": False, "HAZE": False}
        if look.background:
            # Only fog sets the colour behind everything. It starts too far away to touch the scene.
            model.vis.rgba.fog[:3], effects = look.background, effects | {"SKYBOX": False, "FOG": True}
            model.vis.map.fogstart, model.vis.map.fogend = 1e4, 2e4
        if look.light:
            model.light_dir[:], model.light_type[:] = np.negative(look.light), mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_USER
        self._renderer = mujoco.Renderer(model, *look.size)
        for effect, is_on in effects.items():
            self._renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = is_on
        self._clips = model.stat.extent * model.vis.map.znear, model.stat.extent * model.vis.map.zfar

    def draw(self, data: mujoco.MjData, eye: Eye) -> np.ndarray:
        """Return (height, width, 3) uint8, top row first."""
        for camera in self._renderer.scene.camera:
            camera.pos, camera.up, camera.forward = eye.position, eye.axes[:, 1], -eye.axes[:, 2]
            camera.frustum_near, camera.frustum_far = self._clips
            camera.frustum_top = camera.frustum_near * eye.spread
            camera.frustum_bottom = -camera.frustum_top
        self._renderer.update_scene(data, self._camera)
        return self._renderer.render()
