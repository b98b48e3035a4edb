"""Means with 95% intervals."""

from typing import Any

import numpy as np
from scipy import stats

from ferry.domains.rollout import Scores

CONFIDENCE = 0.95


def mean_interval(values: np.ndarray) -> dict[str, float]:
    """Return Student's t interval for the mean of two or more values."""
    mean = float(values.mean())
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def rate_interval(successes: np.ndarray) -> dict[str, float]:
    """Return Wilson's interval, which keeps a width even when every episode succeeds."""
    interval = stats.binomtest(int(successes.sum()), len(successes)).proportion_ci(CONFIDENCE, method="wilson")
    return {"mean": float(successes.mean()), "low": float(interval.low), "high": float(interval.high)}


def summarise(scores: Scores) -> dict[str, Any]:
    return {
        "return": mean_interval(scores.returns),
        "success": None if scores.successes is None else rate_interval(scores.successes),
        "episodes": len(scores.returns),
    }
