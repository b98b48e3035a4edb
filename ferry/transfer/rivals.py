"""Other methods, run on the same budget and judged in the same way as ferry's own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ferry.base.errors import FerryError, explained
from ferry.models.links import Chain
from ferry.models.policy import Policy
from ferry.transfer.direct import direct_policy
from ferry.transfer.merging import distil
from ferry.transfer.outcome import Outcome, conclude
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.state_map import linear_translator
from ferry.transfer.trials import Candidate, Trials

PREDICTING_SHARE = 0.12
DISTILLING_NOISE = 0.1
DISTILLED_ROWS = 50_000


class Proposal(NamedTuple):
    policy: Policy
    finding: str | None = None


Rival = Callable[[Problem], Proposal]


def run_rival(name: str, rival: Rival, problem: Problem) -> Outcome:
    """Let `rival` spend all the budget but a few episodes, which predict its return."""
    view, known = problem.target, problem.correspondence
    plain = linear_translator(known.reading_map(), view.spaces).to(problem.source.models.device)
    trials = Trials(problem, plain)
    reserve = trials.whole_tests(PREDICTING_SHARE)
    with view.keeping(reserve):
        policy, finding = rival(problem)
    reader, candidate = policy.chain.state_translator or plain, Candidate(name, policy)
    trials.read_with(reader)
    with view.keeping(view.remaining - reserve):
        trials.predict(candidate)
    is_blind = reader is plain and known.missing_readings
    doubts = ["Nothing translates the target's readings into the source's."] if is_blind else []
    reading = Reading(reader, known, problem.first, [finding] if finding else [], doubts)
    return conclude(problem, trials, candidate, None, reading)


def through_correspondence(source: Policy, problem: Problem) -> Policy:
    policy = direct_policy(source, problem.correspondence)
    assert policy, "The pipeline refuses this method where there is no direct policy."
    return policy


def direct(problem: Problem) -> Proposal:
    return Proposal(through_correspondence(problem.source.policy, problem))


def users_method(name: str, function: Callable[[Problem], Any]) -> Rival:
    """Wrap a function that returns a ferry policy, or any function from a flat observation to an action."""

    def rival(problem: Problem) -> Proposal:
        with explained(f"The method {name} failed", "Mend it, or set FERRY_TRACEBACK=1 to see where."):
            result, spaces = function(problem), problem.target.spaces
            if not callable(result):
                raise FerryError(
                    f"{name} returned {type(result).__name__}. Return a function from observation to action."
                )
            if isinstance(result, Policy) and result.spaces == spaces:
                return Proposal(result)
            return _distilled(name, result, problem)

    return rival


def _distilled(name: str, act: Callable[[np.ndarray], Any], problem: Problem) -> Proposal:
    """A function cannot be saved, so a network copies it on and around the target's readings so far."""
    seen, spaces, generator = problem.target_data().observations, problem.target.spaces, problem.generator
    readings = generator.choice(seen, max(problem.effort.of(DISTILLED_ROWS), 100))
    readings += DISTILLING_NOISE * seen.std(axis=0) * generator.standard_normal(readings.shape)
    actions = np.array([np.ravel(act(reading.copy())) for reading in readings], float)
    if actions.shape[1] != spaces.action_size or not np.isfinite(actions).all():
        raise FerryError(
            f"The policy from {name} gives actions like {actions[0]}. Give {spaces.action_size} finite numbers."
        )
    device = problem.source.models.device
    inputs, labels = (
        torch.as_tensor(rows, device=device) for rows in (readings, spaces.normalise(actions).clip(-1, 1))
    )
    actor, error = distil(inputs, labels, problem.effort)
    policy = Policy(Chain([actor]), spaces, {"discount": problem.source.policy.notes["discount"]})
    return Proposal(
        policy, f"The method's function was copied into a network, to within {error:.1%} of half an action's range."
    )
