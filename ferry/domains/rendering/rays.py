"""Drawing by casting a ray through each pixel, for machines without OpenGL."""

import mujoco
import numpy as np

SKY = (0.72, 0.8, 0.88)
LIGHT = np.array([0.3, -0.4, 0.87])
TILE_METRES = 0.5
HAZE_METRES = 25.0
DEFAULT_GREY = (0.5, 0.5, 0.5, 1.0)


class RayRenderer:
    """Flat colours and diffuse light. Textured planes get a plain check, so that motion over them shows."""

    def __init__(self, model: mujoco.MjModel, camera: mujoco.MjvCamera, size: int) -> None:
        self._model, self._camera, self._size = model, camera, size
        self._scene = mujoco.MjvScene(model, maxgeom=1)
        self._groups = mujoco.MjvOption().geomgroup.copy()
        offsets = (np.arange(size) + 0.5) / size * 2 - 1
        across, down = np.meshgrid(offsets, offsets)
        self._pixels = np.stack([across.ravel(), -down.ravel(), np.ones(size * size)], axis=1)
        # A ray that hits nothing reports geom -1, which is the last row.
        self._colours = np.array([*(_colour(model, geom) for geom in range(model.ngeom)), SKY], np.float32)
        is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
        self._checked = np.append(is_plane & (model.geom_matid >= 0), False)

    def draw(self, data: mujoco.MjData) -> np.ndarray:
        """Return (size, size, 3) uint8, top row first."""
        origin, directions = self._rays(data)
        count = len(directions)
        geoms, distances, normals = np.empty(count, np.int32), np.empty(count), np.zeros((count, 3))
        mujoco.mj_multiRay(
            self._model, data, origin, directions.ravel(), self._groups, True, -1,
            geoms, distances, normals.ravel(), count, mujoco.mjMAXVAL,
        )  # fmt: skip
        facing = np.abs(np.einsum("ij,ij->i", normals, directions))
        brightness = 0.35 + 0.45 * (normals @ LIGHT).clip(min=0) + 0.3 * facing
        tiles = np.floor((origin[:2] + distances[:, None] * directions[:, :2]) / TILE_METRES).astype(int)
        brightness[self._checked[geoms] & ((tiles[:, 0] ^ tiles[:, 1]) & 1 == 1)] *= 0.7
        clarity = np.where(geoms < 0, 0, np.exp(-((distances / HAZE_METRES) ** 2)))
        image = self._colours[geoms] * (brightness * clarity)[:, None] + np.outer(1 - clarity, SKY)
        return (255 * image.clip(max=1)).astype(np.uint8).reshape(self._size, self._size, 3)

    def _rays(self, data: mujoco.MjData) -> tuple[np.ndarray, np.ndarray]:
        """Return the camera's position, (3,), and each pixel's unit direction, (size * size, 3)."""
        mujoco.mjv_updateCamera(self._model, data, self._camera, self._scene)
        eye = mujoco.mjv_averageCamera(*self._scene.camera)
        spread = eye.frustum_top / eye.frustum_near
        directions = self._pixels @ np.stack([spread * np.cross(eye.forward, eye.up), spread * eye.up, eye.forward])
        return eye.pos.astype(float), directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _colour(model: mujoco.MjModel, geom: int) -> np.ndarray:
    material = model.geom_matid[geom]
    uses_material = material >= 0 and tuple(model.geom_rgba[geom]) == DEFAULT_GREY
    return (model.mat_rgba[material] if uses_material else model.geom_rgba[geom])[:3]
