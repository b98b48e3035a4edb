"""A camera in place of a MuJoCo robot's readings."""

import copy
from typing import Any

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.names import matching_columns
from ferry.data.spaces import GREY_WEIGHTS, IMAGE_KEY, READINGS_KEY, Picture, Spaces
from ferry.domains.loading import innermost, mujoco_data, mujoco_model
from ferry.domains.rendering.film import Renderer, best_renderer
from ferry.domains.rendering.look import Look, recolour
from ferry.domains.rendering.poses import read_pose
from ferry.domains.rendering.rig import Rig, free_view


class CameraShift:
    """Draws the copies of one environment. `spaces` are its spaces after any shift of the readings."""

    def __init__(self, look: Look, env: Any, spaces: Spaces) -> None:
        model, free = mujoco_model(env), free_view(innermost(env))
        if model is None or mujoco_data(env) is None:
            raise FerryError(
                "target.shift.camera needs a MuJoCo model and data at env.unwrapped.model and .data. "
                "For any other target, leave it out and let the environment observe its own images."
            )
        try:
            Rig(model, look.name, free)
            recolour(copy.copy(model), look)
            self.kept = matching_columns(look.keep, spaces.observation_names)
        except FerryError as error:
            raise FerryError(f"In target.shift.camera: {error}") from None
        self._look, self._renderer = look, Renderer(model, look, best_renderer(), free)
        keys, shape = (IMAGE_KEY,) * bool(self.kept), (*look.size, *(3,) * (not look.grey))
        picture = Picture(keys=keys, shape=shape, dtype="uint8", low=0, high=255, renderer=best_renderer())
        names = [spaces.observation_names[column] for column in self.kept]
        self.spaces = spaces.with_readings(names, (READINGS_KEY,)).model_copy(update={"picture": picture})

    def draw(self, env: Any, generator: np.random.Generator) -> np.ndarray:
        look, frame = self._look, self._renderer.draw(read_pose(mujoco_data(env)))
        if not (look.grey or look.noise or look.brightness != 1):
            return frame
        levels = np.float32(look.brightness) * (frame @ GREY_WEIGHTS if look.grey else frame)
        if look.noise:
            # Uniform noise of the same deviation is drawn five times as fast as Gaussian.
            levels += (generator.random(levels.shape, np.float32) - 0.5) * (255 * 12**0.5 * look.noise)
        return levels.round().clip(0, 255).astype(np.uint8)

    def close(self) -> None:
        self._renderer.close()
