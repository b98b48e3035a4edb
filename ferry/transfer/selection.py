"""Choosing the policy to hand back, without target reward."""

from statistics import fmean

from ferry.domains.target_view import TargetView
from ferry.transfer.trials import Candidate, Trials

FINALISTS = 3
HEATS = 6


def standing(candidate: Candidate) -> float:
    """Return the mean translated return of all its episodes. One that also survives noise ranks higher."""
    return fmean(candidate.noisy_returns + candidate.clean_returns)


def predicted_return(candidate: Candidate) -> float:
    """Return the mean translated return of its episodes without noise, as it will be deployed."""
    return fmean(candidate.clean_returns)


def choose(direct: Candidate, learned: list[Candidate], trials: Trials, view: TargetView) -> Candidate:
    """Spend what is left of the budget on the best candidates. The winner is never predicted below `direct`.

    One lucky episode can make a poor round look good, so whichever candidate leads is always the next to run again.
    """
    heat = view.remaining / HEATS
    tried = [candidate for candidate in learned if candidate.noisy_returns]
    finalists = sorted(tried, key=standing, reverse=True)[:FINALISTS]
    for candidate in finalists:
        trials.test(candidate, heat)
    field = [direct, *(candidate for candidate in finalists if candidate.clean_returns)]
    while view.remaining >= trials.test_cost:
        trials.test(max(field, key=predicted_return), heat)
    return max(field, key=predicted_return)
