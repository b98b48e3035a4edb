"""A 12 kg four-legged robot under PD position control at 50 Hz, which should walk forward."""

from pathlib import Path

import numpy as np

from ferry.domains.robot import RobotEnv

MODEL = Path(__file__).parent / "assets/quadruped.xml"
TOP_SPEED = 1.5
"""Metres a second. Going faster earns nothing more."""
STEEPEST_TILT = 0.7
"""Radians."""


def quadruped() -> RobotEnv:
    robot = RobotEnv(MODEL, _observe, _reward, is_over=lambda robot: _attitude(robot)[2, 2] < np.cos(STEEPEST_TILT))
    vars(robot)["action_units"] = dict.fromkeys(robot.action_names, "rad")
    return robot


def _attitude(robot: RobotEnv) -> np.ndarray:
    return robot.data.xmat[1].reshape(3, 3)


def _observe(robot: RobotEnv) -> dict[str, float | np.ndarray]:
    """What encoders and an inertial unit give, and the trunk's velocity, which only a simulator knows."""
    attitude, speeds = _attitude(robot), robot.data.qvel
    legs = {name: value for name, value in robot.joints().items() if not name.startswith("trunk")}
    return {**legs, "gravity": -attitude[2], "gyro": speeds[3:6], "base_velocity": speeds[:3] @ attitude}


def _reward(robot: RobotEnv, action: np.ndarray) -> float:
    attitude, speeds = _attitude(robot), robot.data.qvel
    forward, sideways, upward = speeds[:3] @ attitude
    wobble = sideways**2 + upward**2 + attitude[2, :2] @ attitude[2, :2] + 0.05 * speeds[3:6] @ speeds[3:6]
    return min(forward, TOP_SPEED) + 0.2 - 0.3 * wobble - 5e-4 * speeds[6:] @ speeds[6:]
