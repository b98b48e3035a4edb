"""Faults that users of other tools have met, where no test of one part covers them."""

import signal
import sys
from contextlib import closing
from copy import deepcopy

import mujoco
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.envs import BitFlippingEnv
from support import CPU, random_actions, recipe

import ferry
from ferry.domains.domain import Domain
from ferry.domains.loading import mujoco_data
from ferry.domains.rendering import film
from ferry.domains.rendering.look import Look
from ferry.learners.experience import Experience
from ferry.models.snapshots import restore, snapshot

PUSHED_BALL = """
<mujoco>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body mocap="true" pos="-0.25 0 0.1"><geom size="0.1"/></body>
    <body pos="0 0 0.1"><joint name="x" type="slide" axis="1 0 0"/><joint type="slide"/><geom size="0.1"/></body>
  </worldbody>
  <actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


@pytest.fixture
def deadline():
    """Turn a hang into a failure."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("It hangs."))
    signal.alarm(30)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


def test_a_stopped_episode_goes_on_through_contact_bit_for_bit():
    # Past the time limit, so that the kept actions span two episodes.
    built = recipe("Hopper-v5", {"action_delay": 2}, episode_steps=100, terminate_when_unhealthy=False)
    with Domain(built, 2) as first, Domain(built, 2) as second:
        whole, resumed = Experience(first, 0, CPU), Experience(second, 0, CPU)
        whole.take(random_actions(3), 2 * 190)
        assert any(mujoco_data(instance.env).ncon for instance in first.instances)
        # A snapshot shares its arrays with its owner, as a file would not.
        restore(resumed, deepcopy(snapshot(whole)))
        assert resumed.catch_up().tolist() == []
        ahead, again = (each.take(random_actions(3, seed=1), 2 * 25).transitions for each in (whole, resumed))
    np.testing.assert_equal(again.columns(), ahead.columns())


def test_a_robots_reset_forgets_where_its_mocap_body_was(tmp_path):
    def push(robot, action):
        robot.data.mocap_pos[0, 0] += 0.01
        return 0.0

    def episode(env, seed):
        env.reset(seed=seed)
        return np.array([env.step(np.zeros(1))[0] for _ in range(20)])

    (tmp_path / "ball.xml").write_text(PUSHED_BALL)
    used, fresh = (ferry.RobotEnv(tmp_path / "ball.xml", lambda robot: robot.joints(), push) for _ in range(2))
    assert episode(used, 1)[-1, 0] > 0.05
    np.testing.assert_array_equal(episode(used, 2), episode(fresh, 2))


def test_a_worker_without_a_context_gives_an_error_and_does_not_hang(deadline):
    # With this backend the worker asks for OpenGL and gets none, on any machine.
    renderer = film.Renderer(mujoco.MjModel.from_xml_string(PUSHED_BALL), Look(), "disable")
    with closing(renderer):
        # The second time, it is already dead.
        for _ in range(2):
            with pytest.raises(ferry.FerryError, match=r"renderer stopped \(.*GLContext.*MUJOCO_GL"):
                renderer.draw(np.zeros(9))


def test_a_driver_that_hangs_is_given_up_for_rays(tmp_path, monkeypatch, deadline):
    (stuck := tmp_path / "python").write_text("#!/bin/sh\nexec sleep 60\n")
    stuck.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(stuck))
    monkeypatch.setattr(film, "PROBE_SECONDS", 0.1)
    assert film.best_renderer.__wrapped__() == film.RAYS


def test_a_her_archive_opens_without_the_environment_that_sb3_asks_for(tmp_path):
    env = BitFlippingEnv(4, continuous=True)
    model = sb3.TD3("MultiInputPolicy", env, buffer_size=10, replay_buffer_class=sb3.HerReplayBuffer, seed=0)
    model.save(tmp_path / "model.zip")
    with pytest.raises(AssertionError, match="environment"):
        sb3.TD3.load(tmp_path / "model.zip")
    policy = ferry.load_policy(tmp_path / "model.zip")
    for observation, _ in (env.reset(seed=seed) for seed in range(5)):
        np.testing.assert_allclose(policy(observation), model.predict(observation, deterministic=True)[0], atol=1e-5)
