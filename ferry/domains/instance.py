"""One environment, new or old in style, behind one checked `reset` and `step`."""

import inspect
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.randomness import seed_global_generators, stream
from ferry.data.frames import Frame
from ferry.data.limits import is_outside
from ferry.data.spaces import Spaces
from ferry.domains.action_shift import ActionShift
from ferry.domains.camera_shift import CameraShift
from ferry.domains.description import joint_state_names
from ferry.domains.loading import mujoco_data, mujoco_model
from ferry.domains.reading_shift import ReadingShift
from ferry.domains.settings import Shift

SUCCESS_KEYS = ("is_success", "success", "first_success", "episode_success")
INSTABILITIES = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
UNSTABLE = "The physics became unstable. Shorten the model's timestep, or soften the shift."


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    success: float
    """1 or 0; NaN where the environment does not say."""


class Instance:
    """One copy of an environment. A `blind` one never reads its reward or `info`.

    A reward that is None or NaN is an error, unless there is a `missing_reward` to give in its place.
    """

    def __init__(
        self,
        env: Any,
        name: str,
        spaces: Spaces,
        shift: Shift,
        episode_steps: int,
        blind: bool,
        missing_reward: float | None,
    ) -> None:
        self.env = env
        self._name, self._spaces = name, spaces
        self._action_shift, self._reading_shift = ActionShift.of(shift, spaces), ReadingShift.of(shift, spaces)
        self.spaces = self._reading_shift.spaces if self._reading_shift else spaces
        """What a policy meets, after the shift."""
        self._camera: CameraShift | None = None
        self.frame: Frame | None = None
        """The latest observation's image."""
        self.episode_steps, self._blind, self._missing_reward = episode_steps, blind, missing_reward
        self._steps, self._is_moving, self._has_warned = 0, False, False
        self._sent: np.ndarray | None = None
        self._ranges: np.ndarray | None = None
        self.stops = 0
        """How many stop actions it has sent."""
        self.is_old_style = False
        """Whether `step` has returned Gym's four values."""
        parameters = inspect.signature(env.reset).parameters
        self._reset_takes_seed = "seed" in parameters or (
            not callable(getattr(env, "seed", None)) and any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        )

    def look_through(self, camera: CameraShift) -> None:
        self._camera, self.spaces = camera, camera.spaces

    def keep_within(self, limited: Spaces) -> None:
        """End an episode at a reading outside the limits, and send the stop action after every episode."""
        assert limited.limits
        self.spaces, self._ranges = limited, limited.limits.reading_ranges(limited.observation_names)

    def halt(self) -> None:
        """Send the stop action, unless that was the last one. Motors keep a command until they get another."""
        if not (self._is_moving and self.spaces.limits):
            return
        try:
            self._send(self.spaces.stop(self._sent))
        except Exception as error:
            # Some environments refuse any step after their own end, and would say so after every episode.
            if not (self._is_over and self._has_warned):
                say(
                    f"warning: The stop action failed ({type(error).__name__}: {error}). Check that the motors stopped."
                )
            self._has_warned = True
        # Only now, so that one which Ctrl-C interrupts is sent again.
        self._is_moving, self.stops = False, self.stops + 1

    def reset(self, seed: int) -> np.ndarray:
        """Start an episode and return its first observation, (observation_size,)."""
        self.halt()
        self._steps, self._sent, self._is_moving, self._is_over = 0, None, True, False
        seed_global_generators(seed)
        if self._action_shift:
            self._action_shift.reset()
        if self._reading_shift:
            self._reading_shift.reset(seed)
        if self._camera:
            self._pixel_noise = stream(seed, "pixel noise")
        try:
            if self._reset_takes_seed:
                result = self.env.reset(seed=seed)
            else:
                if hasattr(self.env, "seed"):
                    self.env.seed(seed)
                result = self.env.reset()
            data = mujoco_data(self.env)
            self._instabilities = data.warning.number[INSTABILITIES] if data else np.zeros(0)
            self._instabilities_before = self._instabilities.tobytes()
            readings = self._read(result[0] if isinstance(result, tuple) else result)
            if self._ranges is not None and (outside := np.flatnonzero(is_outside(readings, self._ranges))).size:
                raise FerryError(
                    f"The reading {self.spaces.observation_names[outside[0]]!r} starts at {readings[outside[0]]:g}, "
                    "outside target.limits.readings. Check the reset, or widen the range."
                )
            return readings
        except Exception as error:
            raise self._failure("reset", error) from error

    def step(self, action: np.ndarray) -> Outcome:
        """Apply one action, (action_size,) in the environment's units."""
        self._steps, self._sent = self._steps + 1, action
        try:
            outcome = self._interpret(self._send(action))
        except Exception as error:
            raise self._failure(f"step {self._steps} of an episode", error) from error
        if self._ranges is not None:
            if is_outside(outcome.observation, self._ranges).any():
                outcome = outcome._replace(terminated=True)
            if outcome.terminated or outcome.truncated:
                self.halt()
        return outcome

    def _send(self, action: np.ndarray) -> tuple[Any, ...]:
        # A copy, since some environments scale the action in place.
        return self.env.step(self._spaces.for_step(self._action_shift(action) if self._action_shift else action))

    def render(self) -> Any:
        """Return what the environment draws. Old Gym's takes the mode here, and would otherwise open a window."""
        takes_mode = "mode" in inspect.signature(self.env.render).parameters
        return self.env.render(mode="rgb_array") if takes_mode else self.env.render()

    def truth(self) -> dict[str, float]:
        """Return, for evaluation alone, the joints' state and the latest readings before any shift, by name."""
        data = mujoco_data(self.env)
        joints = np.concatenate([data.qpos, data.qvel]).tolist() if data else []
        names = [*self._joint_names, *self._spaces.observation_names]
        return dict(zip(names, joints + self._unshifted.tolist(), strict=True))

    @cached_property
    def _joint_names(self) -> list[str]:
        return joint_state_names(mujoco_model(self.env)) if mujoco_data(self.env) else []

    def _interpret(self, result: tuple[Any, ...]) -> Outcome:
        out_of_time = self._steps >= self.episode_steps
        info = result[-1] if not self._blind and isinstance(result[-1], Mapping) else {}
        self.is_old_style = len(result) == 4
        if self.is_old_style:
            observation, reward, done, _ = result
            truncated = bool(done) and bool(info.get("TimeLimit.truncated", out_of_time))
            terminated = bool(done) and not truncated
        else:
            observation, reward, terminated, truncated, _ = result
        self._is_over = bool(terminated) or bool(truncated)
        # MuJoCo answers an unstable step by silently resetting, which would be stored as a transition.
        if self._instabilities.tobytes() != self._instabilities_before:
            raise FerryError(UNSTABLE)
        reward = 0.0 if self._blind else np.asarray(reward, float).item()
        if math.isnan(reward) and self._missing_reward is not None:
            reward = self._missing_reward
        elif not math.isfinite(reward):
            raise FerryError(f"The reward is {reward}. Make it finite.")
        flags = [bool(info[key]) for key in SUCCESS_KEYS if info.get(key) is not None]
        success = float(any(flags)) if flags else math.nan
        return Outcome(self._read(observation), reward, bool(terminated), bool(truncated) or out_of_time, success)

    def _read(self, observation: Any) -> np.ndarray:
        readings = self._spaces.flatten(observation)
        finite = np.isfinite(readings)
        if not finite.all():
            raise FerryError(f"The reading {self._spaces.observation_names[finite.argmin()]!r} is not finite. Mend it.")
        self._unshifted = readings
        readings = self._reading_shift(readings) if self._reading_shift else readings
        if self._camera:
            self.frame = Frame.holding(self._camera.draw(self.env, self._pixel_noise))
            return readings[self._camera.kept]
        if self._spaces.picture:
            self.frame = Frame.holding(self._spaces.picture.take(observation))
        return readings

    def _failure(self, moment: str, error: Exception) -> FerryError:
        cause = error if isinstance(error, FerryError) else f"It raised {type(error).__name__}: {error}"
        return FerryError(f"The environment {self._name!r} failed at {moment}. {cause}")
