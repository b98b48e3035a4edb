"""Small environments that learn in seconds, and environments that misbehave."""

import math
import os
import signal
import time
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

CALLS = {"step": 0, "reset": 0}


class Point(gymnasium.Env):
    """A point that should move to the origin, in 20 steps, with actions within ±`bound`."""

    def __init__(self, bound=2.0, success_key="is_success", counted=False, length=20, render_mode=None):
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = Box(-bound, bound, (2,), np.float32)
        self.success_key, self.counted, self.length, self.render_mode = success_key, counted, length, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        CALLS["reset"] += self.counted
        self.position, self.steps = self.np_random.uniform(-1, 1, 2), 0
        return self.position.copy(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        CALLS["step"] += self.counted
        self.position, self.steps = self.position + 0.1 * action, self.steps + 1
        distance = np.linalg.norm(self.position)
        info = {self.success_key: distance < 0.25} if self.success_key else {}
        return self.position.copy(), -distance, False, self.steps == self.length, info


class DrawnPoint(Point):
    def render(self):
        frame = np.zeros((31, 45, 3), np.uint8)
        frame[:, : 2 * self.steps] = 255
        return frame


class Garbage(gymnasium.Wrapper):
    """Replaces everything that transfer must not read."""

    def step(self, action):
        observation, _, terminated, truncated, _ = self.env.step(action)
        reward = np.random.default_rng().choice([np.nan, 1e30, -5.0])
        return observation, reward, terminated, truncated, {"is_success": np.ones(3), "TimeLimit.truncated": False}

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], "garbage"


def garbage_point():
    return Garbage(Point())


def dying_point(mark):
    """The first process that builds it is killed, as by a lack of memory."""
    if not Path(mark).exists():
        Path(mark).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return Point()


def waiting_point(folder):
    """On a cluster's second node, it says so and waits for that to be stopped."""
    if os.environ["TEST_NODE"] == "second":
        Path(folder, "waiting").touch()
        time.sleep(120)
    return Point()


def named_point(names, render_mode=None):
    env = DrawnPoint()
    env.observation_names = names
    return env


def unpaid_point():
    return gymnasium.wrappers.TransformReward(Point(), lambda reward: None)


def two_dials():
    return gymnasium.wrappers.TransformAction(Point(), np.float32, gymnasium.spaces.MultiDiscrete([3, 3]))


def turned_point(degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.float32([[cosine, -sine], [sine, cosine]])
    return gymnasium.wrappers.TransformAction(Point(), lambda action: (turn @ action).clip(-2, 2), None)


def dictionary_point():
    space = Dict({"y": Box(-9, 9, (1,)), "inner": Dict({"x": Box(-9, 9, (1,))})})
    return gymnasium.wrappers.TransformObservation(Point(), lambda xy: {"y": xy[1:], "inner": {"x": xy[:1]}}, space)


class OldPoint:
    """Gym before 0.26: `seed()`, a bare observation from `reset`, and four values from `step`."""

    def __init__(self, flags_time_limit=True):
        self.inner, self.flags_time_limit = DrawnPoint(), flags_time_limit
        self.observation_space, self.action_space = self.inner.observation_space, self.inner.action_space

    def render(self, mode="human"):
        return self.inner.render() if mode == "rgb_array" else None

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        return self.inner.reset(seed=self.next_seed)[0]

    def step(self, action):
        observation, reward, _, done, info = self.inner.step(action)
        return observation, reward, done, info | ({"TimeLimit.truncated": done} if self.flags_time_limit else {})


class Broken(Point):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.steps == 3:
            if self.fault == "raises":
                raise RuntimeError("the motor is on fire")
            observation = {"nan": observation * np.nan, "shape": np.zeros(5)}.get(self.fault, observation)
            reward = np.inf if self.fault == "reward" else reward
        return observation, reward, *rest


SLED = """
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" friction="0.5"/>
    <body name="sled" pos="0 0 0.05">
      <joint name="along" type="slide" axis="1 0 0"/><joint name="up" type="slide" axis="0 0 1"/>
      <geom type="box" size="0.2 0.2 0.05" mass="1" friction="0.2"/>
    </body>
  </worldbody>
  <actuator><motor joint="along"/></actuator>
</mujoco>
"""
SHARED_MODEL = mujoco.MjModel.from_xml_string(SLED)


class Sled(gymnasium.Env):
    """A MuJoCo environment with no model file."""

    observation_space = Box(-np.inf, np.inf, (2,))

    def __init__(self, shared=False, force=10.0, reweighs=False):
        self.reweighs = reweighs
        self.model = SHARED_MODEL if shared else mujoco.MjModel.from_xml_string(SLED)
        self.data, self.action_space = mujoco.MjData(self.model), Box(-force, force, (1,))

    def reset(self, *, seed=None, options=None):
        if self.reweighs:
            self.model.body_mass[1] = np.random.uniform(0.9, 1.1)
        mujoco.mj_resetData(self.model, self.data)
        return self.data.qvel.copy(), {}

    def step(self, action):
        self.data.qfrc_applied[0] = action[0]
        mujoco.mj_step(self.model, self.data, 10)
        return self.data.qvel.copy(), 0.0, False, False, {}


class FixedStart(Point):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


class NoisyReadings(Point):
    """Its sensor reads noise about the goal, wherever the point is."""

    def step(self, action):
        _, *rest = super().step(action)
        return self.np_random.normal(0, 0.05, 2), *rest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(0, 0.05, 2), {}


class Careless(Point):
    """Ignores its seed, and draws its start and its length from NumPy's global generator."""

    def reset(self, *, seed=None, options=None):
        self.position, self.steps, self.length = np.random.uniform(-1, 1, 2), 0, np.random.randint(5, 100)
        return self.position.copy(), {}


class Balance(Point):
    """Pays for each step near the origin. It declares no time limit, and random actions never reach it."""

    def __init__(self):
        super().__init__(length=60)

    def reset(self, *, seed=None, options=None):
        self.position = 0.1 * super().reset(seed=seed)[0]
        return self.position.copy(), {}

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, 1 + reward, reward < -0.5, truncated, info


class Springs(gymnasium.Env):
    """Two unlike masses on springs, pulled down by gravity. The first should hover at a height of 0.5."""

    observation_space, action_space = Box(-np.inf, np.inf, (4,), np.float64), Box(-1, 1, (2,), np.float32)
    observation_names = ("big.position", "small.position", "big.velocity", "small.velocity")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.np_random.uniform(-0.2, 0.2, 4), 0
        return self.state.copy(), {}

    def step(self, action):
        position, velocity = self.state[:2], self.state[2:]
        pull = np.array([[-3, 1.5], [5, -9]]) @ np.sin(position) - np.array([1.5, 3]) * velocity - 1
        velocity += 0.1 * (pull + np.array([5, 8]) * action)
        position += 0.1 * velocity
        self.steps += 1
        gap = abs(position[0] - 0.5)
        return self.state.copy(), -gap, False, self.steps == 30, {}


def reverse_the_turn(problem):
    """A user's method: it finds the target's rotation by least squares, and returns a plain function."""
    data = problem.target.run(lambda observation: problem.generator.uniform(-2, 2, 2))
    assert data.rewards is None
    turn = np.linalg.lstsq(data.actions, 10 * (data.next_observations - data.observations))[0]
    return lambda observation: turn @ problem.source.policy(observation)


def spend_too_much(problem):
    while True:
        problem.target.run(lambda observation: [0, 0])


def return_nothing(problem):
    return None


def draw_point(position, shape, colours, slide=0.0):
    """A disc for the point and a bar along the bottom, on a plain ground."""
    rows, columns = np.indices(shape) + 0.5
    x, y = 3.6 * (columns - shape[1] / 2) / shape[0] - slide, 3.6 * (shape[0] / 2 - rows) / shape[0]
    is_disc, is_bar = np.hypot(x - position[0], y - position[1]) < 0.3, (abs(y + 1.45) < 0.12) & (abs(x) < 0.9)
    return np.array(colours, np.uint8)[np.where(is_disc, 1, 2 * is_bar)]


class PaintedPoint(Point):
    def render(self):
        return draw_point(self.position, (60, 60), [(255, 255, 255), (200, 30, 30), (0, 0, 0)])


class FilmedPoint(gymnasium.ObservationWrapper):
    """The point as a camera of its own shows it: elsewhere, in other colours, and channels first."""

    def __init__(self, with_x=False, covered=False):
        super().__init__(Point())
        self.with_x, self.covered, image = with_x, covered, Box(0, 255, (3, 24, 32), np.uint8)
        self.observation_space = Dict({"camera": image, "ruler": Box(-999, 999, (1,))}) if with_x else image

    def observation(self, position):
        frame = draw_point(position, (24, 32), [(20, 60, 90), (250, 220, 40), (90, 200, 160)], slide=0.25)
        frame = self.np_random.integers(0, 6, frame.shape, np.uint8) if self.covered else frame
        frame = np.moveaxis(frame, -1, 0)
        return {"camera": frame, "ruler": 100 * position[:1]} if self.with_x else frame


class Corridor(gymnasium.Env):
    """Walk to cell 0 of nine and stay there. Each of the `buttons` moves by its own number of cells."""

    def __init__(self, buttons=(-1, 0, 1)):
        self.observation_space, self.action_space = Discrete(9, start=-4), Discrete(len(buttons))
        self.buttons = buttons

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = int(self.np_random.choice([-4, -3, 3, 4])), 0
        return self.cell, {}

    def step(self, action):
        self.cell, self.steps = min(max(self.cell + self.buttons[action], -4), 4), self.steps + 1
        info = {"is_success": self.cell == 0 and self.steps <= 4}
        return self.cell, -abs(self.cell) / 4, False, self.steps == 10, info


class Restless(Point):
    """It ignores its seed."""

    def reset(self, *, seed=None, options=None):
        return super().reset()


class GoalPoint(Point):
    """A sparse task, whose compute_reward takes only one pair of goals."""

    def __init__(self):
        super().__init__()
        self.observation_space = Dict(dict.fromkeys(("achieved_goal", "desired_goal"), self.observation_space))

    def compute_reward(self, achieved, desired, info):
        return float(math.dist(achieved, desired) < 0.15) - 1

    def reset(self, *, seed=None, options=None):
        position, _ = super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, 2)
        return {"achieved_goal": position, "desired_goal": self.goal}, {}

    def step(self, action):
        position, _, _, truncated, _ = super().step(action)
        reward = self.compute_reward(position, self.goal, {})
        return (
            {"achieved_goal": position, "desired_goal": self.goal},
            reward,
            False,
            truncated,
            {"success": reward == 0},
        )


def ten_bits():
    return gymnasium.make("ferry/BitFlip-v0", bits=10)


def overpaid_goal_point():
    return gymnasium.wrappers.TransformReward(GoalPoint(), lambda reward: 2 * reward)
