"""Means with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # Its stats take a second to import, and so are left until they are used.

from ferry.domains.rollout import Scores

CONFIDENCE = 0.95
RESAMPLINGS = 5000


def mean_interval(values: np.ndarray) -> dict[str, float]:
    """Return Student's t interval for the mean of two or more values."""
    mean = float(values.mean())
    margin = float(
        scipy.special.stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / len(values) ** 0.5
    )
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def rate_interval(successes: np.ndarray) -> dict[str, float]:
    """Return Wilson's interval, which keeps a width even when every episode succeeds."""
    interval = scipy.stats.binomtest(int(successes.sum()), len(successes)).proportion_ci(CONFIDENCE, method="wilson")
    return {"mean": float(successes.mean()), "low": float(interval.low), "high": float(interval.high)}


def middle_mean_interval(groups: Sequence[Sequence[float]]) -> dict[str, float]:
    """Return the interquartile mean of all values, and an interval from resampling within each group.

    This is the stratified bootstrap of Agarwal et al. (2021). Groups of one value give no interval.
    """
    found, generator = {"mean": float(scipy.stats.trim_mean(np.concatenate(groups), 0.25))}, np.random.default_rng(0)
    if max(map(len, groups)) > 1:
        resampled = np.hstack([generator.choice(group, (RESAMPLINGS, len(group))) for group in groups])
        ends = np.quantile(scipy.stats.trim_mean(resampled, 0.25, axis=1), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        found |= {"low": float(ends[0]), "high": float(ends[1])}
    return found


def summarise(scores: Scores) -> dict[str, Any]:
    return {
        "return": mean_interval(scores.returns),
        "success": None if scores.successes is None else rate_interval(scores.successes),
        "episodes": len(scores.returns),
    }
