"""Tasks for the Sawyer and Panda arms. Lengths are in metres, and angles in radians."""

import math
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.spaces import Box

from ferry.domains.hand_control import HandController

ASSETS = Path(__file__).parent / "assets"
JOINTS = 7
POSTURES = {
    "sawyer": np.array([-0.35, -1.0, 0.0, 2.2, 0.0, 0.37, 0.0]),
    "panda": np.array([0.0, 0.0, 0.0, -2.3, 0.0, 2.3, 0.785]),
}
PHYSICS_STEPS = 15
HAND_TRAVEL = 0.05
"""The farthest that one action moves the hand along each axis."""
JOINT_SPEED = 0.6
"""The fastest that an action turns a joint, in radians a second."""


class Arm(MujocoEnv):
    """An arm under end-effector control: inverse kinematics sets the joints' servos, and physics does the rest."""

    scene: str
    workspace: np.ndarray
    """(2, 3): the lowest and highest hand position that may be commanded."""
    hand_start: np.ndarray
    success_radius: float
    action_names: tuple[str, ...]
    observation_names: tuple[str, ...]

    def __init__(self, arm: str, **rendering: Any) -> None:
        self.metadata = {"render_modes": ["human", "rgb_array", "depth_array"], "render_fps": 7}
        readings = Box(-np.inf, np.inf, (len(self.observation_names),), np.float64)
        super().__init__(str(ASSETS / f"{arm}_{self.scene}.xml"), PHYSICS_STEPS, readings, **rendering)
        self.action_space = Box(-1, 1, (len(self.action_names),), np.float32)
        self._controller = HandController(self.model, POSTURES[arm])
        self._start_angles = self._controller.solve(POSTURES[arm], self.hand_start, iterations=50)
        self._hand = self.data.site("hand").xpos
        self._goal = self.data.mocap_pos[0]

    def reset_model(self) -> np.ndarray:
        self.data.qpos[:JOINTS] = self.data.ctrl[:] = self._start_angles
        self._place_objects()
        mujoco.mj_forward(self.model, self.data)
        return self._observe(hand_velocity=np.zeros(3))

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        before = self._hand.copy()
        self.data.ctrl[:] = self._set_points(action.clip(-1, 1))
        mujoco.mj_step(self.model, self.data, nstep=self.frame_skip)
        mujoco.mj_kinematics(self.model, self.data)
        success = self._distance_left() < self.success_radius
        # Success never ends an episode: an end would tell a reward-free learner where the reward is.
        observation = self._observe(hand_velocity=(self._hand - before) / self.dt)
        return observation, success - self._cost(), False, False, {"is_success": success}

    def _set_points(self, action: np.ndarray) -> np.ndarray:
        wanted = self._hand.copy()
        wanted[: len(action)] += HAND_TRAVEL * action
        return self._controller.solve(self.data.qpos[:JOINTS], wanted.clip(*self.workspace), iterations=2)

    def _place_objects(self) -> None:
        raise NotImplementedError

    def _observe(self, hand_velocity: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _distance_left(self) -> float:
        raise NotImplementedError

    def _cost(self) -> float:
        return 5 * self._distance_left()


def _columns(quantities: str, axes: str) -> tuple[str, ...]:
    return tuple(f"{quantity}.{axis}" for quantity in quantities.split() for axis in axes)


class Push(Arm):
    """Push a puck to within 6 cm of a goal, with the hand held at the height of the puck's middle."""

    scene = "push"
    workspace = np.array([[0.35, -0.3, 0.022], [0.8, 0.3, 0.022]])
    hand_start = np.array([0.42, 0.0, 0.022])
    success_radius = 0.06
    action_names = _columns("move", "xy")
    observation_names = _columns("hand hand_velocity puck puck_velocity hand_to_puck puck_to_goal", "xy")

    PUCK_AREA = ((0.5, -0.06), (0.6, 0.06))
    GOAL_AREA = ((0.62, -0.15), (0.74, 0.15))
    LEAST_START_DISTANCE = 0.1

    @property
    def _puck(self) -> np.ndarray:
        return self.data.qpos[JOINTS : JOINTS + 2]

    def _place_objects(self) -> None:
        while True:
            self._puck[:] = self.np_random.uniform(*self.PUCK_AREA)
            self._goal[:2] = self.np_random.uniform(*self.GOAL_AREA)
            if self._distance_left() >= self.LEAST_START_DISTANCE:
                return

    def _observe(self, hand_velocity: np.ndarray) -> np.ndarray:
        hand, puck, puck_velocity = self._hand[:2], self._puck, self.data.qvel[JOINTS : JOINTS + 2]
        return np.concatenate([hand, hand_velocity[:2], puck, puck_velocity, puck - hand, self._goal[:2] - puck])

    def _distance_left(self) -> float:
        return math.dist(self._puck, self._goal[:2])

    def _cost(self) -> float:
        return super()._cost() + 3 * math.dist(self._hand[:2], self._puck)


class Reach(Arm):
    """Bring the hand to within 3 cm of a point in the air."""

    scene = "reach"
    workspace = np.array([[0.35, -0.3, 0.03], [0.75, 0.3, 0.35]])
    hand_start = np.array([0.5, 0.0, 0.15])
    success_radius = 0.03
    action_names = _columns("move", "xyz")
    observation_names = _columns("hand hand_velocity hand_to_goal", "xyz")

    GOAL_AREA = ((0.4, -0.25, 0.05), (0.7, 0.25, 0.3))
    LEAST_START_DISTANCE = 0.1

    def _place_objects(self) -> None:
        while True:
            self._goal[:] = self.np_random.uniform(*self.GOAL_AREA)
            if math.dist(self._goal, self.hand_start) >= self.LEAST_START_DISTANCE:
                return

    def _observe(self, hand_velocity: np.ndarray) -> np.ndarray:
        return np.concatenate([self._hand, hand_velocity, self._goal - self._hand])

    def _distance_left(self) -> float:
        return math.dist(self._hand, self._goal)


class JointReach(Reach):
    """Reach by setting the joints' velocities, reading the joints and the goal but not where the hand is."""

    START_SPREAD = 0.05
    EFFORT_COST = 0.05

    action_names = tuple(map(str, range(JOINTS)))
    observation_names = (*action_names, *action_names, *_columns("goal", "xyz"))

    def __init__(self, arm: str, **rendering: Any) -> None:
        super().__init__(arm, **rendering)
        joints = self.action_names = tuple(self.model.joint(index).name for index in range(JOINTS))
        readings = (f"{joint}.{quantity}" for quantity in ("position", "velocity") for joint in joints)
        self.observation_names = (*readings, *_columns("goal", "xyz"))
        # A position servo without its spring is a velocity servo.
        self.model.actuator_gainprm[:, 0] = -self.model.actuator_biasprm[:, 2]
        self.model.actuator_biasprm[:, 1] = 0

    def _set_points(self, action: np.ndarray) -> np.ndarray:
        return JOINT_SPEED * action

    def _place_objects(self) -> None:
        self.data.qpos[:JOINTS] += self.np_random.uniform(-self.START_SPREAD, self.START_SPREAD, JOINTS)
        super()._place_objects()

    def _observe(self, hand_velocity: np.ndarray) -> np.ndarray:
        return np.concatenate([self.data.qpos, self.data.qvel, self._goal])

    def _cost(self) -> float:
        return super()._cost() + self.EFFORT_COST * float(np.square(self.data.ctrl / JOINT_SPEED).sum())
