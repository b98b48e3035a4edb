import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, plain_spaces

from ferry.data.replay import Replay, Rows
from ferry.data.transitions import Transitions


def numbered_rows(flags):
    """Row i observes i, and pays i + 1. `flags` holds (terminated, truncated) for each row."""
    index = np.arange(len(flags), dtype=np.float32)
    observations = np.stack([index, index], axis=1)
    terminated, truncated = np.array(flags).T
    data = Transitions(
        plain_spaces(), observations, 0 * observations, observations + 0.5, index + 1, terminated, truncated
    )
    return Rows.of(data, CPU)


@pytest.mark.parametrize(
    ("terminated", "truncated", "bootstrap"),
    [(False, False, 0.5), (False, True, 0.5), (True, False, 0), (True, True, 0)],
)
def test_only_termination_stops_bootstrapping(terminated, truncated, bootstrap):
    assert Replay.holding(numbered_rows([(terminated, truncated)])).sample(1, 0.5, 3).bootstrap == bootstrap


@given(st.data(), st.integers(1, 3), st.integers(1, 12), st.integers(1, 12), st.integers(1, 4))
def test_returns_follow_one_lane_and_one_episode_in_a_ring_that_wraps(data, lanes, steps, kept, return_steps):
    count = lanes * steps
    flags = data.draw(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=count, max_size=count))
    rows, replay = numbered_rows(flags), Replay(kept * lanes, lanes)
    for step in range(steps):
        replay.add(rows.take(slice(step * lanes, (step + 1) * lanes)))
    torch.manual_seed(0)
    for observation, _, total, later, bootstrap in zip(*replay.sample(40, 0.5, return_steps), strict=True):
        path = [int(observation[0])]
        assert path[0] >= count - kept * lanes
        while len(path) < return_steps and not any(flags[path[-1]]) and path[-1] + lanes < count:
            path.append(path[-1] + lanes)
        assert total == pytest.approx(sum(0.5**age * (row + 1) for age, row in enumerate(path)))
        assert later[0] == path[-1] + 0.5
        assert bootstrap == (0 if flags[path[-1]][0] else 0.5 ** len(path))
