import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import plain_spaces


@given(st.floats(-100, 100, width=32), st.floats(0, 100, width=32), st.floats(-3, 3))
def test_actions_stay_in_bounds_and_survive_the_round_trip(low, span, action):
    high = float(np.float32(low + span))
    spaces = plain_spaces(low=(low,), high=(high,))
    sent = spaces.denormalise(np.array([action]))
    assert low <= sent[0] <= high
    np.testing.assert_allclose(spaces.denormalise(spaces.normalise(sent)), sent, atol=1e-4)
