import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import recipe

ARMS = ("Sawyer", "Panda")
PUSH, REACH = "ferry/SawyerPush-v0", "ferry/SawyerReach-v0"


@pytest.mark.parametrize(("name", "flange"), [("Sawyer", [1.015, 0.1603, 0.317]), ("Panda", [0.088, 0, 0.926])])
def test_the_stretched_arm_reaches_its_published_flange_position(name, flange):
    arm = recipe(f"ferry/{name}Reach-v0").build()[0].unwrapped
    arm.data.qpos[:] = 0
    mujoco.mj_kinematics(arm.model, arm.data)
    assert arm.model.njnt == 7
    np.testing.assert_allclose(arm.data.site("flange").xpos, flange, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", [f"ferry/{arm}{task}-v0" for arm in ARMS for task in ("Push", "Reach", "JointReach")])
def test_gymnasium_accepts_it(name):
    env = recipe(name).build()[0].unwrapped
    check_env(env, skip_render_check=True)
    assert env.dt == pytest.approx(0.15)


def test_starts_are_spread_and_never_solved():
    env = recipe(PUSH).build()[0]
    starts = np.array([env.reset(seed=seed)[0] for seed in range(500)])
    puck, to_goal = starts[:, 4:6], starts[:, 10:12]
    assert np.ptp(puck, axis=0).min() > 0.098
    assert np.ptp(puck + to_goal, axis=0).min() > 0.1
    assert np.linalg.norm(to_goal, axis=1).min() > 0.06


def push_straight(shift=None):
    env = recipe(PUSH, shift).build()[0]
    observation, _ = env.reset(seed=0)
    puck_path = []
    for _ in range(6):
        observation, *_ = env.step(np.array([1, 20 * observation[9]]))
        puck_path.append(observation[4])
    return puck_path


def test_contact_moves_the_puck_and_a_heavy_one_less():
    light, heavy = push_straight(), push_straight({"mass_scale": {"puck": 5}})
    assert light[-1] > light[0] + 0.1
    assert heavy[-1] < light[-1] - 0.01


def test_success_does_not_end_an_episode():
    env = recipe(PUSH).build()[0]
    env.reset(seed=0)
    env.unwrapped.data.mocap_pos[0, :2] = env.unwrapped.data.joint("puck").qpos[:2] + np.array([0.059, 0])
    steps = [env.step(np.zeros(2)) for _ in range(70)]
    assert all(info["is_success"] for *_, info in steps)
    assert [terminated or truncated for _, _, terminated, truncated, _ in steps] == [False] * 69 + [True]


@pytest.mark.parametrize("arm", ARMS)
def test_every_reach_goal_can_be_reached(arm):
    env = recipe(f"ferry/{arm}Reach-v0").build()[0]
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for _ in range(12):
            observation, *_, info = env.step(20 * observation[6:])
        assert info["is_success"]


@pytest.mark.parametrize("arm", ARMS)
def test_joints_turn_at_the_commanded_speed_and_the_hand_is_not_read(arm):
    env = recipe(f"ferry/{arm}JointReach-v0").build()[0]
    env.reset(seed=0)
    action = np.array([1, -0.5, 0.3, 0, -1, 0.2, 0.7])
    observation = [env.step(action)[0] for _ in range(2)][-1]
    np.testing.assert_allclose(observation[7:14], 0.6 * action, atol=0.04)
    assert not any("hand" in name for name in env.unwrapped.observation_names)
