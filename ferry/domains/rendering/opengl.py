"""Drawing with MuJoCo's own renderer."""

import mujoco
import numpy as np

from ferry.data.optics import Eye
from ferry.domains.rendering.look import Look
from ferry.domains.rendering.rig import planes

MOST_GEOMS = 10_000
FLOOR_REACH = 10
"""How far a plane is drawn to each side of the camera, in extents of the model."""
FLOOR_SQUARES = 8
"""Along half a side. Light is worked out at their corners."""


class OpenGlRenderer:
    """Leaves out the effects that make software OpenGL many times slower. Changes `model`'s visual settings."""

    def __init__(self, model: mujoco.MjModel, look: Look) -> None:
        self._model, self._size, self._background = model, look.size, look.background
        model.vis.global_.offheight, model.vis.global_.offwidth = look.size
        quality = model.vis.quality
        quality.offsamples, quality.shadowsize = 0, 0
        quality.numslices, quality.numstacks, quality.numquads = 16, 8, 1
        if look.light:
            model.light_dir[:], model.light_type[:] = np.negative(look.light), mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        self._periods = {geom: _widen_plane(model, geom) for geom in np.flatnonzero(planes(model)).tolist()}
        self._camera, self._options = mujoco.MjvCamera(), mujoco.MjvOption()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_USER
        self._scene = mujoco.MjvScene(model, MOST_GEOMS)
        for effect in ("SHADOW", "REFLECTION", "HAZE", *["SKYBOX"] * bool(look.background)):
            self._scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False
        self._window = mujoco.GLContext(*look.size[::-1])
        self._window.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def draw(self, data: mujoco.MjData, eye: Eye) -> np.ndarray:
        """Return (height, width, 3) uint8, top row first."""
        model, scene, area = self._model, self._scene, mujoco.MjrRect(0, 0, *self._size[::-1])
        for geom, period in self._periods.items():
            along = data.geom_xmat[geom].reshape(3, 3)[:, :2]
            data.geom_xpos[geom] += along @ (((eye.position - data.geom_xpos[geom]) @ along / period).round() * period)
        near, far = model.stat.extent * model.vis.map.znear, model.stat.extent * model.vis.map.zfar
        for camera in scene.camera:
            camera.pos, camera.up, camera.forward = eye.position, eye.axes[:, 1], -eye.axes[:, 2]
            camera.frustum_near, camera.frustum_far = near, far
            camera.frustum_top, camera.frustum_bottom = near * eye.spread, -near * eye.spread
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        mujoco.mjr_render(area, scene, self._context)
        pixels, nearness = np.empty((*self._size, 3), np.uint8), np.empty(self._size, np.float32)
        mujoco.mjr_readPixels(pixels, nearness if self._background else None, area, self._context)
        if self._background:
            pixels[nearness == 0] = np.round(255 * np.array(self._background))
        return pixels[::-1]


def _widen_plane(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Make a plane wide, and return the (2,) metres after which its texture repeats.

    A good runner soon leaves a plane's drawn part, and MuJoCo draws an endless one five times as slowly. So the plane
    follows the camera, by whole periods.
    """
    material, half_sizes = model.geom_matid[geom], model.geom_size[geom, :2]
    if material >= 0 and not model.mat_texuniform[material]:
        model.mat_texrepeat[material] /= np.where(half_sizes > 0, half_sizes, 1)
        model.mat_texuniform[material] = True
    reach = FLOOR_REACH * model.stat.extent
    model.geom_size[geom] = reach, reach, reach / FLOOR_SQUARES
    return 2 / np.maximum(model.mat_texrepeat[material], 1e-6) if material >= 0 else np.ones(2)
