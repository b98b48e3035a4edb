import numpy as np
import pytest
from support import plain_spaces, random_data, recipe

from ferry import FerryError
from ferry.data.logs.formats import read_log
from ferry.data.logs.layout import Layout
from ferry.data.logs.units import conversion


@pytest.fixture
def conformed(tmp_path):
    def read(columns, spaces, **layout):
        np.savetxt(tmp_path / "log.csv", np.column_stack(list(columns.values())), "%.9g", ",", header=",".join(columns))
        return read_log(Layout(path=str(tmp_path / "log.csv"), **layout), spaces).data

    return read


def test_an_ants_log_in_another_order_other_units_and_scalar_last_becomes_the_environments(conformed):
    data = random_data(recipe("Ant-v5", include_cfrc_ext_in_observation=False), limit=20)
    spaces, columns = data.spaces, {}
    for name, values in zip(spaces.observation_names, data.observations.T, strict=True):
        unit = spaces.observation_units.get(name, "")
        title = name.replace(".position", "_pos").upper()
        if ".q" in name:
            columns[f"root_quat_{'xyzw'.index(name[-1])}"] = values
        else:
            columns[f"{title} [{unit.replace('m', 'mm').replace('rad', 'deg')}]"] = (
                np.degrees(values) if "rad" in unit else 1000 * values
            )
    columns = dict(sorted((columns | dict(zip(spaces.action_names, data.actions.T, strict=True))).items()))
    with pytest.raises(FerryError, match="quaternion_order"):
        conformed(columns, spaces)
    log = conformed(columns, spaces, quaternion_order="xyzw")
    np.testing.assert_allclose(log.next_observations, data.next_observations[:-1], rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(log.actions, data.actions[:-1])


STEPS = np.arange(8.0)
PLAIN = {"reading0": STEPS, "reading1": -STEPS, "motor0": STEPS / 10, "motor1": 0 * STEPS, "reward": 1 + 0 * STEPS}


def test_a_faster_log_is_joined_into_the_control_period(conformed):
    data = conformed(PLAIN | {"time": 0.025 * STEPS}, plain_spaces())
    assert (data.observations[:, 0].tolist(), data.next_observations[:, 0].tolist()) == ([0, 2, 4], [2, 4, 6])
    np.testing.assert_allclose(data.actions[:, 0], [0.05, 0.25, 0.45])
    assert (data.rewards.tolist(), data.truncated.tolist()) == ([2, 2, 2], [0, 0, 1])


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"control_period": 0.1}, "steps of 0.05 s cannot be made"),
        ({"control_period": 0.02}, "steps of 0.05 s cannot be made"),
        ({"rename": {"reading1": "knee"}}, "lacks the readings reading1, and has these to spare: knee"),
        ({"units": {"reading*": "deg"}}, "the unit that it should have is unknown"),
        ({"action_names": ["motor1"]}, "has 1 names, and it has 2"),
    ],
)
def test_what_cannot_be_matched_is_refused(conformed, layout, message):
    with pytest.raises(FerryError, match=message):
        conformed(PLAIN, plain_spaces(), **layout)


def test_an_action_far_past_its_bounds_is_refused(conformed):
    with pytest.raises(FerryError, match="At row 4, the action 'motor1' is 2"):
        conformed(PLAIN | {"motor1": STEPS}, plain_spaces())


def test_units_convert_only_within_their_kind():
    assert conversion("", "rpm", "deg/s") == pytest.approx(6)
    assert conversion("", "mm/s²", "m/s^2") == pytest.approx(0.001)
    with pytest.raises(FerryError, match="cannot be converted"):
        conversion("", "deg", "rad/s")
