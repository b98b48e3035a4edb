import numpy as np
import pytest

from ferry.report.statistics import mean_interval, rate_interval


def test_the_interval_of_a_mean_matches_the_t_table():
    assert mean_interval(np.array([1.0, 2, 3])) == pytest.approx({"mean": 2, "low": -0.4841, "high": 4.4841}, abs=1e-4)


def test_ten_successes_in_ten_still_leave_doubt():
    assert rate_interval(np.ones(10, bool)) == pytest.approx(
        {"mean": 1, "low": 10 / (10 + 1.96**2), "high": 1}, abs=1e-4
    )
