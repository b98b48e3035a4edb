from dataclasses import replace

import bench_robot
import numpy as np
import pytest
from bench_robot import calls
from hypothesis import given
from hypothesis import strategies as st
from support import plain_spaces, random_actions, recipe

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream
from ferry.data.noise import Noise
from ferry.domains.limit_settings import LimitSettings
from ferry.domains.target_view import TargetView


def limits(**table):
    return LimitSettings.parse(table, "The limits")


def view(budget=500, env_kwargs=None, **table):
    bench_robot.CALLS.clear()
    built = replace(recipe("bench_robot:Bench", **env_kwargs or {}), limits=limits(**table))
    return TargetView(built, budget, 0, seed_stream(0, "test"), 20)


@given(st.floats(-1.9, -0.01), st.floats(0.01, 1.9), st.floats(0.001, 3), st.integers(0, 99))
def test_no_command_passes_a_range_or_a_rate_even_by_rounding(low, high, change, seed):
    spaces = limits(actions=[low, high], action_change=change).applied_to(plain_spaces(2, (-2, -3), (2, 7)))
    sent = [np.zeros((1, 2), np.float32)]
    for step, wanted in enumerate(np.random.default_rng(seed).uniform(-3, 3, (40, 1, 2))):
        taken, command = spaces.command(wanted, sent[-1], np.array([step == 0]))
        np.testing.assert_allclose(spaces.denormalise(taken), command, atol=1e-5)
        sent.append(command)
    sent = np.vstack(sent).astype(float)
    assert low <= sent.min() <= sent.max() <= high
    assert np.abs(np.diff(sent, axis=0)).max() <= change


def test_the_data_holds_what_was_sent_and_the_stop_action_is_charged():
    with view(actions={"left": [-0.5, 1]}, action_change={"right": 0.25}, stop_action=[0.5, 0]) as target:
        data = target.episode(random_actions(2)).transitions
    *sent, stop = (action for action, _ in calls("step"))
    np.testing.assert_array_equal(data.actions, sent)
    assert (stop.tolist(), target.spent) == ([0.5, 0], len(calls("step")) + len(calls("reset")))
    assert (data.actions[:, 0].min(), np.abs(np.diff(data.actions[:, 1], prepend=0)).max() <= 0.25) == (-0.5, True)
    assert 5 < target.incidents["action_range_hits"] < target.incidents["action_change_hits"] <= 20


def test_a_reading_past_its_range_ends_the_episode_and_is_no_fall():
    with view(readings={"X": [-np.inf, 1.2]}) as target:
        data, whole = target.episode(lambda moment: np.array([[1.0, 0]]))
    assert (whole, data.terminated[-1], data.observations[-1, 0] <= 1.2 < data.next_observations[-1, 0]) == (True,) * 3
    assert (target.incidents["reading_limit_hits"], target.incidents["falls"]) == (1, 0)
    assert calls("step")[-1][0].tolist() == [0, 0]


@given(st.integers(4, 70), st.integers(1, 30))
def test_stop_actions_fit_in_the_budget(budget, limit):
    with view(budget, stop_action=0) as target:
        while target.remaining > 1:
            target.episode(random_actions(2), limit)
    assert budget - 2 <= len(calls("step")) + len(calls("reset")) == target.spent <= budget


def test_holding_stops_with_the_last_command():
    with view(stop_action="Hold", start_action=[1, 1], action_change=0.5) as target:
        target.episode(lambda moment: -np.ones((1, 2)), 2)
    np.testing.assert_allclose([action for action, _ in calls("step")], [[0.5, 0.5], [0, 0], [0, 0]], atol=1e-5)


def test_a_stop_action_that_is_refused_after_each_episode_is_told_once(capsys):
    with view(env_kwargs={"strict": True}) as target:
        assert all(target.episode(random_actions(2)).whole for _ in range(3))
    assert capsys.readouterr().out.count("The stop action failed") == 1


def test_an_interrupted_stop_action_is_sent_again():
    bench_robot.FAULT[4] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt), view() as target:
        target.episode(random_actions(2), 3)
    assert [action.tolist() for action, _ in calls("step")[3:]] == [[0, 0]] * 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"actions": {"motr0": [0, 1]}}, "Did you mean 'motor0'"),
        ({"actions": [1, 0]}, "is no range"),
        ({"actions": [3, 4]}, "lies outside what the target takes"),
        ({"actions": [0.2, 1]}, "stop_action gives 'motor0' 0, outside its range"),
        ({"stop_action": "hold"}, "Give start_action"),
        ({"stop_action": [0, 0, 0]}, "3 numbers, and there are 2 actions"),
        ({"action_change": 0}, "greater than 0"),
        ({"readings": {"height": [0, 1]}}, "Unknown reading 'height'"),
    ],
)
def test_a_mistake_in_the_limits_is_named(table, message):
    with pytest.raises(FerryError, match=message):
        limits(**table).applied_to(plain_spaces())


def test_zero_is_not_taken_to_stop_a_position():
    with pytest.raises(FerryError, match="'motor1' commands a position"):
        limits().applied_to(plain_spaces().model_copy(update={"action_units": {"motor1": "rad"}}))


def test_noise_is_bounded_smooth_and_of_the_stated_size():
    noise, values = Noise(0.2, 4), [np.zeros(50)]
    for draws in np.random.default_rng(0).random((400, 50)):
        values.append(noise.advance(values[-1], draws))
    values = np.array(values[20:])
    assert (np.abs(values).max(), values.std()) == (0.4, pytest.approx(0.2, rel=0.1))
    assert np.corrcoef(values[1:].flat, values[:-1].flat)[0, 1] == pytest.approx(np.exp(-1 / 4), abs=0.05)
