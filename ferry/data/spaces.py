"""What a domain's observations and actions look like, stated without any simulator."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from ferry.base.errors import FerryError
from ferry.data.limits import Limits, held

SMALLEST_SIDE, LARGEST_SIDE = 16, 4096
MOST_COLUMNS = 10_000
IMAGE_KEY, READINGS_KEY = "image", "readings"
"""Of an observation to which ferry gives both."""
GREY_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_NO_READINGS = np.zeros(0, np.float32)


def is_image(shape: Sequence[int]) -> bool:
    """An image has two long sides, and at most two short ones for channels and a stack."""
    return len(shape) <= 4 and sum(side >= SMALLEST_SIDE for side in shape) == 2


def box_fields(low: np.ndarray, high: np.ndarray) -> dict[str, Any]:
    """Return the fields of `Spaces` for nameless continuous actions."""
    return {
        "action_names": tuple(f"action[{index}]" for index in range(low.size)),
        "action_low": tuple(map(float, low.flat)),
        "action_high": tuple(map(float, high.flat)),
        "action_shape": low.shape,
        "action_dtype": low.dtype.name,
    }


def choice_fields(first: int, count: int) -> dict[str, Any]:
    """Return the fields of `Spaces` for one discrete action."""
    choices = tuple(range(first, first + count))
    named = {"action_names": tuple(f"choice {choice}" for choice in choices), "action_shape": (), "choices": choices}
    return box_fields(np.zeros(count, np.float32), np.ones(count, np.float32)) | named


def _pick(observation: Any, keys: tuple[str, ...], dtype: Any, expected: object) -> tuple[np.ndarray, str]:
    """Return the array that `keys` leads to, and its name for an error."""
    name = f"The observation's {'.'.join(keys)!r}" if keys else "The observation"
    try:
        for key in keys:
            observation = observation[key]
        return np.asarray(observation, dtype), name
    except LookupError, TypeError, ValueError:
        raise FerryError(f"{name} is missing or is not an array of numbers. Expected {expected}.") from None


class Part(BaseModel, frozen=True):
    """One array in an observation. `keys` leads to it through nested dictionaries, and is empty for a plain vector."""

    keys: tuple[str, ...]
    size: int

    @property
    def name(self) -> str:
        return ".".join(self.keys) or "observation"

    @property
    def names(self) -> list[str]:
        """For columns that have none of their own."""
        return [f"{self.name}[{index}]" for index in range(self.size)]

    def take(self, observation: Any) -> np.ndarray:
        """Return this part of one observation, as (size,) float32."""
        values, name = _pick(observation, self.keys, np.float32, self.size)
        if values.size != self.size:
            raise FerryError(f"{name} has {values.size} numbers. Expected {self.size}.")
        return values.reshape(-1)


class Picture(BaseModel, frozen=True):
    """The image in an observation, as the environment gives it: from `low` for black to `high` for white."""

    keys: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float
    renderer: str
    """Pixels differ between renderers."""

    @property
    def name(self) -> str:
        return ".".join(self.keys) or "observation"

    def look_up(self, observation: Any) -> np.ndarray:
        expected = f"an image of shape {self.shape} and type {self.dtype}"
        values, name = _pick(observation, self.keys, None, expected)
        if values.shape != self.shape or (values.dtype.kind == "f") != (np.dtype(self.dtype).kind == "f"):
            raise FerryError(f"{name} has shape {values.shape} and type {values.dtype}. Expected {expected}.")
        return values

    def take(self, observation: Any) -> np.ndarray:
        """Return a copy of one observation's image, since an environment may draw the next in the same array."""
        values = self.look_up(observation)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise FerryError(f"The image {self.name!r} has pixels that are not finite. Check the camera.")
        return values.astype(self.dtype, order="C")

    def arrange(self, frames: Any) -> Any:
        """View an array or tensor, (count, *shape), as (count, height, width, 1 or 3), with the last of a stack."""
        if frames.ndim == 5:
            frames = frames[:, -1]
        if frames.ndim == 3:
            return frames[..., None]
        is_planar = frames.shape[1] < SMALLEST_SIDE
        frames = frames.swapaxes(1, 3).swapaxes(1, 2) if is_planar else frames
        if frames.shape[-1] == 4 and not is_planar:
            return frames[..., :3]
        return frames[..., -1:] if frames.shape[-1] % 3 else frames[..., -3:]

    def for_eyes(self, frame: np.ndarray) -> np.ndarray:
        """Return one frame as (height, width, 3) uint8."""
        levels = 255 * (self.arrange(frame[None])[0].astype(float) - self.low) / (self.high - self.low)
        return np.broadcast_to(levels.round().clip(0, 255), (*levels.shape[:2], 3)).astype(np.uint8)

    @property
    def layout(self) -> tuple[int, ...]:
        """Height, width and channels."""
        return self.arrange(np.empty((0, *self.shape))).shape[1:]

    @property
    def aspect(self) -> float:
        return self.layout[1] / self.layout[0]


class Spaces(BaseModel):
    """Column names, bounds and control period. Bounds are in the environment's units, one for each column."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    observation_parts: tuple[Part, ...]
    observation_names: tuple[str, ...]
    observation_low: tuple[float, ...]
    observation_high: tuple[float, ...]
    action_names: tuple[str, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    action_shape: tuple[int, ...]
    action_dtype: str
    control_period: float | None
    """Seconds from one action to the next; None if the environment does not say."""
    picture: Picture | None = None
    """The observation's image, which is not among its columns."""
    observation_units: dict[str, str] = {}
    action_units: dict[str, str] = {}
    """By name, where they are known."""
    choices: tuple[int, ...] = ()
    """The values of a discrete action. Each has a column from 0 to 1, and the largest is the one that is taken."""
    observation_values: tuple[tuple[int, int], ...] = ()
    """Where every reading is discrete: each one's first value, and how many it has."""
    limits: Limits | None = None
    """A target's, which every policy for it keeps."""

    @property
    def observation_size(self) -> int:
        return len(self.observation_names)

    @property
    def action_size(self) -> int:
        return len(self.action_names)

    def with_readings(self, names: Sequence[str], keys: tuple[str, ...] = ()) -> Self:
        """Return these spaces with one unbounded vector of other readings, at `keys`."""
        readings = {
            "observation_parts": (Part(keys=keys, size=len(names)),) * bool(names),
            "observation_names": tuple(names),
            "observation_low": (-np.inf,) * len(names),
            "observation_high": (np.inf,) * len(names),
            "observation_units": {},
            "observation_values": (),
        }
        return self.model_copy(update=readings)

    def flatten(self, observation: Any) -> np.ndarray:
        """Turn one observation, as the environment gives it, into (observation_size,) float32."""
        return np.concatenate([_NO_READINGS, *(part.take(observation) for part in self.observation_parts)])

    def unflatten(self, readings: np.ndarray, frames: Any = None) -> Any:
        """Turn (..., observation_size), and any frames, into the environment's layout. Each array is flat."""
        pieces = np.split(readings, np.cumsum([part.size for part in self.observation_parts]), axis=-1)
        leaves = [(part.keys, piece) for part, piece in zip(self.observation_parts, pieces, strict=False)]
        tree: dict[str, Any] = {}
        for keys, leaf in leaves + ([(self.picture.keys, frames)] if self.picture else []):
            path = ["", *keys]
            reduce(lambda branch, key: branch.setdefault(key, {}), path[:-1], tree)[path[-1]] = leaf
        return tree[""]

    def feasible(self, actions: np.ndarray) -> np.ndarray:
        """Return the nearest actions to (count, action_size) that can be taken, in [-1, 1]."""
        return 2 * np.eye(self.action_size)[actions.argmax(axis=1)] - 1 if self.choices else actions.clip(-1, 1)

    def command(self, wanted: np.ndarray, last: np.ndarray, starting: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what is sent for `wanted`, (count, action_size) in [-1, 1]: on that scale, and in its own units.

        `last` is what was sent a step before, in its own units, for the rows that are not `starting`.
        """
        taken = self.feasible(wanted)
        if not self.limits:
            return taken, self.denormalise(taken)
        last = np.where(starting[:, None], self.limits.start_action, last)
        sent = held(self.denormalise(taken), last, np.array(self.limits.bounds)).astype(self.action_dtype)
        return self.normalise(sent), sent

    def stop(self, last: np.ndarray | None) -> np.ndarray:
        """Return the limits' stop action, (action_size,), after the command `last` if there was one."""
        assert self.limits
        command = self.limits.stop_action or (self.limits.start_action if last is None else last)
        return np.clip(command, self.limits.bounds[0], self.limits.bounds[1]).astype(self.action_dtype)

    def for_step(self, action: np.ndarray) -> Any:
        """Turn (action_size,), in the environment's units, into a new object of the kind that its `step` takes."""
        return self.choices[action.argmax()] if self.choices else action.reshape(self.action_shape).copy()

    def normalise(self, actions: np.ndarray) -> np.ndarray:
        """Map (..., action_size) from the environment's units to [-1, 1]."""
        centre, reach = self.action_range
        return ((actions - centre) / np.where(reach > 0, reach, 1)).astype(np.float32)

    def from_user(self, action: Any) -> np.ndarray:
        """Check an action from a user's function, and map it to (action_size,) in [-1, 1]."""
        values = np.asarray(action, float).ravel()
        if self.choices and values.size == 1:
            if values[0] not in self.choices:
                raise FerryError(f"The action is {values[0]}. Give one of {self.choices}.")
            values = np.equal(self.choices, values)
        if values.size != self.action_size or not np.isfinite(values).all():
            raise FerryError(f"The action is {values}. Give {self.action_size} finite numbers.")
        return self.normalise(values).clip(-1, 1)

    def denormalise(self, actions: np.ndarray) -> np.ndarray:
        """Map (..., action_size) from [-1, 1] to the environment's units and type, never past the bounds."""
        centre, reach = self.action_range
        return (centre + reach * actions).clip(self.action_low, self.action_high).astype(self.action_dtype)

    @property
    def action_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each action's range, and half its width."""
        low, high = np.array(self.action_low), np.array(self.action_high)
        return (high + low) / 2, (high - low) / 2
