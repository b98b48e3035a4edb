"""How a camera sees a MuJoCo scene: the `[target.shift.camera]` table, and what it changes in a model."""

from typing import Annotated, Any

import mujoco
import numpy as np
from PIL import ImageColor
from pydantic import BeforeValidator, Field

from ferry.base.errors import FerryError, require_choice
from ferry.base.settings import Settings, as_list
from ferry.data.optics import Lens
from ferry.data.spaces import LARGEST_SIDE, SMALLEST_SIDE
from ferry.domains.rendering.rig import planes

EVERY_PART = "*"
DEFAULT_GREY = (0.5, 0.5, 0.5, 1.0)


def _as_shares(given: Any) -> Any:
    return [level / 255 for level in ImageColor.getrgb(given.strip())[:3]] if isinstance(given, str) else given


Share = Annotated[float, Field(ge=0, le=1)]
Colour = Annotated[tuple[Share, Share, Share], BeforeValidator(_as_shares)]
Side = Annotated[int, Field(ge=SMALLEST_SIDE, le=LARGEST_SIDE)]


class Look(Settings):
    size: Annotated[
        tuple[Side, Side], BeforeValidator(lambda given: given if isinstance(given, list | tuple) else (given, given))
    ] = (100, 100)
    """Height and width, in pixels."""
    grey: bool = False
    keep: Annotated[list[str], as_list] = Field(default_factory=list)
    """Patterns of the readings that the target still gives."""

    name: str | None = None
    azimuth: float = 0
    elevation: float = 0
    roll: float = 0
    distance: float = Field(default=1, gt=0)
    slide: tuple[float, float] = (0, 0)
    field_of_view: float | None = Field(default=None, gt=1, lt=170)

    colours: dict[str, Colour] = Field(default_factory=dict)
    floor: Colour | None = None
    floor_check: Colour | None = None
    background: Colour | None = None
    light: tuple[float, float, float] | None = None
    brightness: float = Field(default=1, ge=0)
    noise: float = Field(default=0, ge=0)

    def view(self, lens: Lens) -> np.ndarray:
        width = np.log(np.tan(np.radians(self.field_of_view / 2)) / lens.spread) if self.field_of_view else 0
        angles = np.radians([self.azimuth, self.elevation, self.roll])
        return np.array([*angles, *self.slide, np.log(self.distance) + width, width])


def colours_of(model: mujoco.MjModel) -> np.ndarray:
    """Return (ngeom, 3), without textures."""
    return _rgba(model)[:, :3]


def opacities(model: mujoco.MjModel) -> np.ndarray:
    return _rgba(model)[:, 3]


def _rgba(model: mujoco.MjModel) -> np.ndarray:
    rgba = model.geom_rgba.copy()
    uses_material = (model.geom_matid >= 0) & (rgba == DEFAULT_GREY).all(axis=1)
    rgba[uses_material] = model.mat_rgba[model.geom_matid[uses_material]]
    return rgba


def recolour(model: mujoco.MjModel, look: Look) -> None:
    """Give `model` the look's colours. Renderers draw its background and light themselves."""
    names = [(model.geom(geom).name, model.body(body).name) for geom, body in enumerate(model.geom_bodyid)]
    choices, is_floor = {EVERY_PART, *(name for pair in names for name in pair if name)}, planes(model)
    # A geom's own colour overrides its body's, and that the whole model's.
    order = {EVERY_PART: 0} | {body: 1 for _, body in names}
    painted = [(is_floor, look.floor)] if look.floor and not look.floor_check else []
    for part in sorted(look.colours, key=lambda part: order.get(part, 2)):
        require_choice("body or geom", part, choices)
        geoms = ~is_floor if part == EVERY_PART else np.array([part in pair for pair in names])
        painted.append((geoms, look.colours[part]))
    for geoms, colour in painted:
        model.geom_rgba[geoms, :3], model.geom_matid[geoms] = colour, -1
    if look.floor_check:
        _check_floor(model, look.floor or (1, 1, 1), look.floor_check)


def _check_floor(model: mujoco.MjModel, first: tuple[float, ...], second: tuple[float, ...]) -> None:
    materials = model.geom_matid[planes(model)]
    textures = model.mat_texid[materials[materials >= 0], int(mujoco.mjtTextureRole.mjTEXROLE_RGB)]
    if not (textures >= 0).any():
        raise FerryError("floor_check needs a floor with a texture, and this model's has none. Set floor alone.")
    for texture in textures[textures >= 0]:
        shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
        pixels = model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)
        rows, columns = (2 * np.arange(side) // side for side in shape[:2])
        pixels[..., :3] = 255 * np.where((rows[:, None] == columns)[..., None], first, second)
    model.geom_rgba[planes(model), :3] = 1
