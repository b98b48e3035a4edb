"""An environment from a model file and a function or two."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box

from ferry.base.errors import FerryError, explained
from ferry.domains.description import control_names, driven_joints, joint_state_names
from ferry.domains.urdf import read_urdf

FLOOR_CLEARANCE = 0.01


class RobotEnv(gymnasium.Env):
    """Runs an MJCF or URDF model. Each function is given this object, with its `model`, `data` and `joints()`.

    Args:
        observe: Returns readings by name, each a number or a vector.
        reward: Is also given the action, after the step.
        start: Changes `data` at a reset, drawing from `np_random`. By default, joints get a little noise.
        control_period: Seconds; it is rounded to whole steps of the model.
        floating: Frees the root and puts a floor under it, for a URDF of a robot that walks or drives.
        effort: For a URDF's joints that state no limit.
    """

    def __init__(
        self,
        model_file: str | Path,
        observe: Callable[[RobotEnv], Mapping[str, Any]],
        reward: Callable[[RobotEnv, np.ndarray], float],
        *,
        is_over: Callable[[RobotEnv], bool] = lambda robot: False,
        is_success: Callable[[RobotEnv], bool] | None = None,
        start: Callable[[RobotEnv], None] | None = None,
        control_period: float = 0.02,
        floating: bool = False,
        effort: float | None = None,
    ) -> None:
        self.model = load_model(Path(model_file), floating, effort)
        self.data = mujoco.MjData(self.model)
        self._observe, self._reward, self._is_over, self._is_success = observe, reward, is_over, is_success
        self._start, self._joint_names = start or _jitter, joint_state_names(self.model)
        self._substeps = max(round(control_period / self.model.opt.timestep), 1)
        self.dt = self._substeps * self.model.opt.timestep
        self.action_names = control_names(self.model)
        ranges = [_command_range(self.model, control, name) for control, name in enumerate(self.action_names)]
        self.action_space = Box(*np.array(ranges, np.float32).T)
        self.reset(seed=0)
        self.observation_names = [
            f"{name}[{index}]" if np.ndim(value) else name
            for name, value in observe(self).items()
            for index in range(np.size(value))
        ]
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),), np.float64)

    def joints(self) -> dict[str, float]:
        """Return every joint's position and velocity, named like "elbow.position"."""
        return dict(zip(self._joint_names, [*self.data.qpos.tolist(), *self.data.qvel.tolist()], strict=True))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0 if self.model.nkey else -1)
        self._start(self)
        mujoco.mj_forward(self.model, self.data)
        return self._readings(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self._substeps)
        # A step leaves the bodies' places and the sensors one step behind the joints.
        mujoco.mj_forward(self.model, self.data)
        info = {"is_success": self._is_success(self)} if self._is_success else {}
        return self._readings(), self._reward(self, action), self._is_over(self), False, info

    def _readings(self) -> np.ndarray:
        return np.concatenate(list(self._observe(self).values()), axis=None, dtype=np.float64)


def load_model(path: Path, floating: bool = False, effort: float | None = None) -> mujoco.MjModel:
    with explained(f"MuJoCo cannot load {path}", "Mend the model."):
        spec = read_urdf(path, effort) if is_urdf(path) else mujoco.MjSpec.from_file(str(path))
        if floating:
            _set_free(spec)
        model = spec.compile()
    if not model.nu:
        raise FerryError(f"{path} has no motors. Add an <actuator> for each joint that is driven.")
    return model


def is_urdf(path: Path) -> bool:
    return next(ElementTree.iterparse(path, ["start"]))[1].tag == "robot"


def _command_range(model: mujoco.MjModel, control: int, name: str) -> np.ndarray:
    """Return its ctrlrange; failing that, its joint's range for a position servo, or what its force limit allows."""
    if model.actuator_ctrllimited[control]:
        return model.actuator_ctrlrange[control]
    motor = int(np.repeat(np.arange(model.nactuator), model.actuator_ctrlnum)[control])
    joint, gain, bias = driven_joints(model).get(motor), model.actuator_gainprm[motor, 0], model.actuator_biasprm[motor]
    if joint is not None and model.jnt_limited[joint] and bias[1] == -gain:
        return np.sort(model.actuator_gear[model.actuator_outadr[motor], 0] * model.jnt_range[joint])
    if model.actuator_forcelimited[motor] and not bias.any():
        return np.sort(model.actuator_forcerange[motor] / gain)
    raise FerryError(f"The motor {name!r} has no ctrlrange, and ferry needs bounded actions. Give it one in the model.")


def _set_free(spec: mujoco.MjSpec) -> None:
    root, model = spec.worldbody.first_body(), spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    upward = data.geom_xmat[:, 6:]
    bottoms = data.geom_xpos[:, 2] + (upward * model.geom_aabb[:, :3] - np.abs(upward) * model.geom_aabb[:, 3:]).sum(
        axis=1
    )
    root.pos[2] += FLOOR_CLEARANCE - bottoms.min(initial=0)
    root.add_freejoint(name="root")
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])


def _jitter(robot: RobotEnv) -> None:
    """Move each joint by up to 0.02 rad or m, and into its range."""
    model, places = robot.model, robot.data.qpos
    mujoco.mj_integratePos(model, places, robot.np_random.uniform(-0.02, 0.02, model.nv), 1)
    is_limited = model.jnt_limited.astype(bool) & (model.jnt_type != int(mujoco.mjtJoint.mjJNT_BALL))
    places[model.jnt_qposadr[is_limited]] = places[model.jnt_qposadr[is_limited]].clip(*model.jnt_range[is_limited].T)
