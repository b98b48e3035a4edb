from dataclasses import replace

import pytest

from ferry.transfer.verdict import Evidence, Scale, judge

SCALE = Scale(random_return=-1200, source_return=-200, episode_steps=200)
GOOD = Evidence(-250, 3, True, True, 200, -250, -900, reward_fit=0.99, cycle_fit=0.9, responds=True, doubts=[])


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"predicted_return": -450}, "transferred"),
        ({"predicted_return": -451}, "partial"),
        ({"predicted_return": -900}, "partial"),
        ({"predicted_return": -901}, "failed"),
        ({"predicted_return": -800, "episode_steps": 400}, "transferred"),
        ({"reward_fit": 0.1}, "partial"),
        ({"cycle_fit": 0.5}, "partial"),
        ({"cycle_fit": 0.1}, "failed"),
        ({"responds": False}, "failed"),
        ({"doubts": ["The goal is unknown."]}, "partial"),
        ({"cycle_fit": 0.5, "predicted_return": -800}, "failed"),
        ({"whole_episodes": False}, "partial"),
    ],
)
def test_the_verdict_follows_the_scale_and_is_lowered_by_doubt(changes, verdict):
    assert judge(replace(GOOD, **changes), SCALE).verdict == verdict


def test_a_source_policy_no_better_than_random_cannot_be_transferred():
    verdict = judge(GOOD, replace(SCALE, source_return=-1300))
    assert verdict.verdict == "failed"
    assert "no better than random" in verdict.reason
