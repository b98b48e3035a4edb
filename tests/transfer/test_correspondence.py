from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import corresponding, probe, recipe, robot

from ferry.transfer.correspondence import correspond
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.signatures import Signature, in_source_units, match_by_data
from ferry.transfer.trees import match_joints

CHEETAH = recipe("HalfCheetah-v5")
THREE_LEGS = recipe("HalfCheetah-v5", {"extra_limbs": [{"like": "bthigh"}]})
NONE = TranslateSettings().correspondence


def motors(found):
    ours, theirs = found.source.spaces.action_names, found.target.spaces.action_names
    return {theirs[match.target]: (ours[match.source], match.gain, match.basis) for match in found.actions}


def test_a_doubled_leg_is_matched_by_name_and_its_copy_by_the_tree():
    found = corresponding(CHEETAH, THREE_LEGS)
    assert motors(found)["bshin"] == ("bshin", 1, "name")
    assert motors(found)["copy1_bshin"] == ("bshin", 1, "tree")
    assert found.reading_map()[0][3, [3, 9]].tolist() == [0.5, 0.5]
    assert found.is_usable


def test_names_that_are_off_by_one_do_not_mislead():
    found = corresponding(recipe("ferry/SawyerJointReach-v0"), recipe("ferry/PandaJointReach-v0"))
    assert [motors(found)[f"joint{n + 1}"][:2] for n in range(7)] == [
        (f"joint{n}", 1 - 2 * (n in (3, 5))) for n in range(7)
    ]


@given(st.permutations(range(4)))
def test_the_tree_finds_an_ants_legs_whatever_their_order_and_names(order):
    ant = robot(recipe("Ant-v5")).skeleton
    places = [0, *(1 + 2 * leg + part for leg in order for part in (0, 1))]
    joints = [ant.joints[place] for place in places]
    renamed = [replace(j, name=f"j{n}", parent=places.index(j.parent) if n else -1) for n, j in enumerate(joints)]
    partners = match_joints(ant, replace(ant, joints=tuple(renamed)), {})
    assert [partners[index].source for index in range(9)] == places


def test_the_task_file_corrects_joints_readings_and_actions():
    found = corresponding(
        CHEETAH,
        THREE_LEGS,
        joints={"Copy1_bshin": "-fshin", "copy1_bfoot": ""},
        readings={"copy1_bthigh": {"velocity": ""}},
        actions={"copy1_bthigh": "fthigh"},
    )
    assert motors(found)["copy1_bshin"] == ("fshin", -1, "task file")
    assert motors(found)["copy1_bthigh"] == ("fthigh", 1, "task file")
    assert "copy1_bfoot" not in motors(found)
    unused = [
        name
        for name, column in zip(found.target.spaces.observation_names, found.reading_map()[0].T, strict=True)
        if not column.any()
    ]
    assert unused == ["copy1_bfoot.position", "copy1_bthigh.velocity", "copy1_bfoot.velocity"]


@pytest.fixture(scope="module")
def hopper():
    return (
        robot(recipe("Hopper-v5")),
        Signature.of(probe(recipe("Hopper-v5"), 4000)),
        probe(recipe("Hopper-v5"), 2000, 1),
    )


@given(st.permutations(range(11)), st.permutations(range(3)), st.integers(0, 1000))
def test_data_alone_finds_any_order_sign_and_unit_of_readings_and_motors(hopper, order, wiring, seed):
    (body, ours, data), generator = hopper, np.random.default_rng(seed)
    scale, signs = np.exp(generator.normal(0, 2, 11)) * generator.choice([-1, 1], 11), generator.choice([-1, 1], 3)
    shuffled = replace(
        data, observations=(scale * (data.observations + 3))[:, order], actions=(signs * data.actions)[:, wiring]
    )
    theirs = Signature.of(shuffled)
    found = in_source_units(match_by_data(ours, theirs, correspond(body, body, NONE)), ours, theirs)
    assert all(order[match.target] == match.source for match in found.readings)
    assert all(0.8 < match.gain * scale[match.source] < 1.25 for match in found.readings)
    assert [(wiring[match.target], match.gain) for match in found.actions] == list(enumerate(signs))


def test_data_alone_finds_a_doubled_leg():
    hidden = robot(THREE_LEGS)._replace(skeleton=None)
    hidden = hidden._replace(spaces=hidden.spaces.with_readings([f"observation[{index}]" for index in range(23)]))
    ours, theirs = (Signature.of(probe(built, 3000)) for built in (CHEETAH, THREE_LEGS))
    found = match_by_data(ours, theirs, correspond(robot(CHEETAH), hidden, NONE))
    expected = corresponding(CHEETAH, THREE_LEGS)
    assert {match[:2] for match in found.readings} == {match[:2] for match in expected.readings}
    assert {match[:2] for match in found.actions} == {match[:2] for match in expected.actions}
