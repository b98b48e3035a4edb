"""Saying how well the transfer went, without target reward."""

from dataclasses import dataclass

from ferry.transfer.probing import LONGEST_DELAY

TRANSFERRED_FROM = 0.75
PARTIAL_FROM = 0.3
LEAST_REWARD_FIT = 0.5
LEAST_CYCLE_FIT = 0.6
"""Above a half, since that much of the change in pure noise is predictable: it returns to its mean."""
UNRELATED_CYCLE_FIT = 0.3
VERDICTS = ("failed", "partial", "transferred")


@dataclass(frozen=True)
class Scale:
    """Returns in the source, over episodes of `episode_steps`: a random policy's is 0 and the source policy's is 1."""

    random_return: float
    source_return: float
    episode_steps: int

    def score(self, mean_return: float, episode_steps: int) -> float | None:
        """Return None if the source policy is no better than random."""
        span = self.source_return - self.random_return
        return (mean_return * self.episode_steps / episode_steps - self.random_return) / span if span > 0 else None


@dataclass(frozen=True)
class Evidence:
    predicted_return: float
    episodes: int
    """0 if the policy has never run in the target, and the prediction comes from a model."""
    held_out: bool
    """Whether the episodes behind the prediction took no part in choosing the policy."""
    whole_episodes: bool
    episode_steps: int
    chosen_return: float
    direct_return: float | None
    """Mean translated returns over all episodes without noise. The first is never below the second."""
    reward_fit: float
    """The share of the variance of held-out source rewards that the reward model explains."""
    cycle_fit: float
    """How much of the better of those episodes F explains through G and P, against held-out source steps."""
    responds: bool
    """Whether random actions moved any reading."""
    doubts: list[str]


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reason: str
    predicted_return: float
    predicted_score: float | None
    """On the scale; None if the source policy is no better than random."""
    evidence: Evidence


def judge(evidence: Evidence, scale: Scale) -> Verdict:
    predicted = evidence.predicted_return
    if (score := scale.score(predicted, evidence.episode_steps)) is None:
        reason = "The source policy is no better than random in the source. Train it for more steps."
        return Verdict("failed", reason, predicted, None, evidence)
    if not evidence.responds:
        reason = (
            f"Varied actions moved none of the target's readings within {LONGEST_DELAY} steps. "
            "Check that its motors are on and that its sensors are connected."
        )
        return Verdict("failed", reason, scale.random_return, 0.0, evidence)
    level = (score >= PARTIAL_FROM) + (score >= TRANSFERRED_FROM)
    basis = f"{evidence.episodes} episode(s)" if evidence.episodes else "a model of the target's logs"
    reasons = [
        f"The predicted return is {predicted:,.1f}, from {basis}: {score:.2f} on a scale from "
        "a random policy (0) to the source policy in the source (1)."
    ]
    doubts = list(evidence.doubts)
    if evidence.reward_fit < LEAST_REWARD_FIT:
        doubts.append(f"The reward model explains only {evidence.reward_fit:.0%} of held-out source rewards.")
    if evidence.cycle_fit < LEAST_CYCLE_FIT:
        doubts.append(
            f"The translators explain only {evidence.cycle_fit:.0%} of the target's held-out motion; "
            "check that its readings mean the same as the source's."
        )
    if evidence.cycle_fit < UNRELATED_CYCLE_FIT:
        level = 0
        reasons += [*doubts, "The prediction therefore means nothing."]
    elif doubts:
        level = max(level - 1, 0)
        reasons += [*doubts, "The prediction is therefore in doubt, and counts for one level less."]
    if not evidence.episodes:
        level = min(level, 1)
        reasons.append("This policy has never run in the target, so it is partial at most.")
    elif not evidence.whole_episodes:
        level = min(level, 1)
        reasons.append("It ran only parts of episodes, which can show partial at most.")
    if evidence.episodes and not evidence.held_out:
        reasons.append("These episodes also chose the policy, so the prediction may be too high.")
    return Verdict(VERDICTS[level], " ".join(reasons), predicted, score, evidence)
