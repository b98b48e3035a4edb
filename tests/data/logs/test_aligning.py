import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import plain_spaces

import ferry
from ferry.base.errors import FerryError
from ferry.data.logs.formats import read_log
from ferry.data.logs.layout import Layout, expanded
from ferry.pipeline.datasets import layout_of

PERIOD = 0.05
SPACES = plain_spaces(1, (-1e4,), (1e4,))


def write(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), "%.9f", ",", header=header, comments="")
    return str(path)


def two_files(folder, seen, sent, **declared):
    """Each reading and command holds the true time at which it was taken or sent."""
    readings = write(folder / "readings.csv", "time,reading0", seen + 1.7e9, seen)
    commands = write(folder / "commands.csv", "Timestamp [ms],motor0", 1000 * (sent + 1.7e9), sent)
    return read_log(layout_of(readings, commands=commands, **declared), SPACES).data


@given(st.sampled_from([0.001, 0.002, 0.01, 0.05]), st.integers(0, 999))
@example(0.002, 309)
def test_no_reading_is_from_the_future_and_no_step_spans_a_gap(tmp_path_factory, interval, seed):
    generator = np.random.default_rng(seed)

    def worn(times, jitter):
        times = times + generator.uniform(-jitter, jitter, len(times))
        return times[(generator.random(len(times)) > 0.01) & ((times < 4) | (times > 5))]

    seen = worn(np.arange(-0.3 * interval, 10, interval), 0.1 * interval)
    sent = worn(np.arange(0, 10, PERIOD), 0.002)
    data = two_files(tmp_path_factory.mktemp("logs"), seen, sent)
    before, at, after = data.observations[:, 0], data.actions[:, 0], data.next_observations[:, 0]
    assert (before <= at + 1e-5).all()
    # Times within 5 µs are a tie, and `at` is rounded to 1 µs, so a reading on that edge may go either way.
    latest = [seen[np.searchsorted(seen, at.astype(float) + tie) - 1] for tie in (3e-6, 7e-6)]
    assert np.isclose(before, latest, rtol=0, atol=2e-5).any(axis=0).all()
    assert 0.5 * PERIOD < (after - before).min() <= (after - before).max() < 1.5 * PERIOD
    assert (after[~data.ended] == before[1:][~data.ended[:-1]]).all()
    assert len(data) > 0.85 * len(sent)


def test_one_fast_table_finds_where_commands_change_despite_dropped_rows(tmp_path):
    times = np.delete(np.arange(7, 1500) * 0.002, [100, 143, 500])
    steps = np.floor(times / PERIOD + 1e-6)
    data = read_log(layout_of(write(tmp_path / "fast.csv", "t,reading0,motor0", times, times, steps)), SPACES).data
    assert (data.ended.sum(), data.actions[1:, 0].tolist()) == (1, list(range(1, 60)))
    np.testing.assert_allclose(data.observations[1:, 0], data.actions[1:, 0] * PERIOD, atol=0.0021)


def test_a_command_that_varies_within_a_step_is_averaged(tmp_path):
    times = np.arange(0, 3, 0.004)
    data = read_log(layout_of(write(tmp_path / "fast.csv", "t,reading0,motor0", times, times, times)), SPACES).data
    np.testing.assert_allclose(data.actions[:, 0], (np.arange(len(data)) + 0.5) * PERIOD, atol=0.003)


@pytest.mark.parametrize("marker", ["truncated", "step", "terminated"])
def test_no_step_of_a_fast_table_crosses_an_episodes_end(tmp_path, marker):
    times = np.arange(1000) * 0.002
    marks = np.arange(1000) % 511 if marker == "step" else np.arange(1000) == 510
    path = write(
        tmp_path / "fast.csv",
        f"t,reading0,motor0,{marker}",
        times,
        times + 99 * (times > 1.021),
        times // PERIOD,
        marks,
    )
    data = read_log(layout_of(path), SPACES).data
    assert (data.next_observations - data.observations).max() < 1.5 * PERIOD
    assert (data.ended.sum(), data.terminated.sum()) == (2, marker == "terminated")


def test_a_slow_sensor_and_a_row_for_each_motor(tmp_path):
    seen, sent = np.arange(0, 2, 0.002), np.repeat(np.arange(0, 1.9, PERIOD), 2) + np.tile([0, 1e-4], 38)
    slow, turn = np.where(np.arange(1000) % 10 == 3, seen, np.nan), np.arange(76) % 2
    readings = write(tmp_path / "r.csv", "t,fast,slow", seen, seen, slow)
    commands = write(tmp_path / "c.csv", "t,one,two", sent, *(np.where(turn == each, sent, np.nan) for each in (0, 1)))
    data = ferry.load_dataset(readings, commands=commands)
    lead = data.observations[:, 0] - data.observations[:, 1]
    assert (len(data), 0 <= lead.min() <= lead.max() < 0.02) == (37, True)
    np.testing.assert_allclose(np.diff(data.actions), 1e-4, atol=1e-6)


def test_slower_commands_are_held(tmp_path):
    data = two_files(tmp_path, np.arange(0, 2, 0.01), np.arange(0, 1.9, 2 * PERIOD))
    np.testing.assert_allclose(data.actions[:, 0], np.repeat(np.arange(19) * 0.1, 2), atol=1e-5)


def test_clocks_that_start_again_pair_up(tmp_path):
    seen, sent = np.tile(np.arange(0, 1.005, 0.01), 2), np.tile(np.arange(0, 0.99, PERIOD), 2)
    data = two_files(tmp_path, seen, sent)
    assert [len(episode) for episode in data.episodes()] == [20, 20]


@pytest.mark.parametrize(
    ("seen", "sent", "declared", "message"),
    [
        (np.arange(0, 2, 0.2), np.arange(0, 2, PERIOD), {}, "Record faster"),
        (np.arange(0, 2, 0.01), np.arange(90, 92, PERIOD), {}, "Stamp both with one clock"),
        (np.arange(0, 2, 0.01), np.arange(0, 2, PERIOD), {"action_timing": "Before"}, "Remove action_timing"),
        (np.arange(0, 2, 0.01), np.arange(0, 2, PERIOD), {"time": "stmp"}, "Unknown column 'stmp'"),
    ],
)
def test_logs_that_cannot_be_aligned_say_why(tmp_path, seen, sent, declared, message):
    with pytest.raises(FerryError, match=message):
        two_files(tmp_path, seen, sent, **declared)


def test_an_action_before_its_row_moves_up_and_columns_can_be_named(tmp_path):
    rows = np.arange(8.0)
    path = write(tmp_path / "log.csv", "tick,take,x,u0", 50 * rows, rows // 4, rows, 10 * rows)
    data = ferry.load_dataset(path, time="Tick", time_unit="ms", episode="take", action_timing="before")
    assert (data.observations[:, 0].tolist(), data.spaces.control_period) == ([0, 1, 2, 4, 5, 6], PERIOD)
    assert (data.actions == 10 * data.next_observations).all()


@given(st.floats(-2.5, 2.5), st.floats(0.05, 0.4), st.booleans())
def test_wrapped_angles_become_continuous(tmp_path_factory, centre, swing, is_declared):
    angles = centre * is_declared + swing * np.sin(np.arange(60) / 3)
    path = write(tmp_path_factory.mktemp("logs") / "log.csv", "reading0 [deg],motor0", np.degrees(angles) % 360, angles)
    spaces = SPACES.model_copy(update={"observation_units": {"reading0": "rad"}})
    data = read_log(layout_of(path, wrapped=["reading*"] * is_declared), spaces).data
    np.testing.assert_allclose(data.next_observations[:, 0], angles[1:], atol=1e-5)


def test_a_wheel_keeps_turning_unless_the_target_wraps_it_too(tmp_path):
    angles = np.arange(40) * 0.5
    path = write(tmp_path / "log.csv", "reading0,motor0", (angles + np.pi) % (2 * np.pi) - np.pi, angles)
    spaces = SPACES.model_copy(update={"observation_units": {"reading0": "rad"}})
    np.testing.assert_allclose(np.diff(read_log(layout_of(path), spaces).data.observations[:, 0]), 0.5, atol=1e-5)
    wrapping = spaces.model_copy(update={"observation_low": (-np.pi,), "observation_high": (np.pi,)})
    assert read_log(layout_of(path), wrapping).data.observations.max() < np.pi


def test_patterns_pair_files_in_natural_order(tmp_path):
    for name in ("r2", "r10", "c2", "c10"):
        (tmp_path / f"{name}.csv").touch()
    pairs = expanded(Layout(path="r*.csv", commands="c*.csv"), tmp_path)
    assert [each.path[-6:] + each.commands[-6:] for each in pairs] == ["r2.csvc2.csv", "10.csv10.csv"]
    with pytest.raises(FerryError, match="do not pair up"):
        expanded(Layout(path="r*.csv", commands="c2.csv"), tmp_path)
