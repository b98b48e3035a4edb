import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import random_actions, recipe

from ferry.data.history import History, windows_of
from ferry.domains.domain import Domain
from ferry.domains.rollout import record, rollout


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 7))
def test_windows_from_a_dataset_are_the_ones_that_a_policy_saw(steps, copies, length):
    history, act, seen = History(steps), random_actions(2), {}

    def behave(moment):
        seen.update(zip(map(bytes, moment.observations), history.advance(moment), strict=True))
        return 1.05 * act(moment)

    with Domain(recipe("toys:Point", length=length), copies) as domain:
        data = record(rollout(domain, behave, range(5)))
    windows, next_windows = windows_of(data, steps)
    np.testing.assert_allclose(windows, [seen[bytes(observation)] for observation in data.observations], atol=1e-6)
    np.testing.assert_array_equal(next_windows[:-1][~data.ended[:-1]], windows[1:][~data.ended[:-1]])
    assert not windows[data.ages == 0][:, 2:4].any()
    assert data.ages.tolist() == list(range(length)) * 5
