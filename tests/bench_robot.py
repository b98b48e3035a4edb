"""A simulated machine behind the interface of a real one. It records every call."""

import numpy as np
from toys import Point

CALLS = []
FAULT = {}
"""What goes wrong, by the count of steps at which it does: an exception to raise, or a function to call."""


def calls(kind):
    return [call[1:] for call in CALLS if call[0] == kind]


class Bench(Point):
    """A point whose motors are turned by `turn` degrees, and which pays `reward` unless that is "true"."""

    dt = 0.5
    observation_names, action_names = ("x", "y"), ("left", "right")

    def __init__(self, turn=0.0, reward="true", strict=False):
        super().__init__(success_key=None)
        cosine, sine = np.cos(np.radians(turn)), np.sin(np.radians(turn))
        self.turn, self.reward, self.strict = np.float32([[cosine, -sine], [sine, cosine]]), reward, strict
        CALLS.append(("build",))

    def reset(self, *, seed=None, options=None):
        CALLS.append(("reset",))
        return super().reset(seed=seed)

    def step(self, action):
        CALLS.append(("step", action.copy(), self.position.copy()))
        if self.strict and self.steps >= self.length:
            raise RuntimeError("Call reset first.")
        observation, reward, *rest = super().step((self.turn @ action).clip(-2, 2))
        if fault := FAULT.pop(len(calls("step")) if FAULT else 0, None):
            if isinstance(fault, BaseException):
                raise fault
            observation = fault(observation)
        return observation, {"true": reward, "none": None, "zero": 0.0}[self.reward], *rest

    def close(self):
        CALLS.append(("close",))


class NamedPoint(Point):
    dt = Bench.dt
    observation_names, action_names = Bench.observation_names, Bench.action_names
