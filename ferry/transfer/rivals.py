"""Other methods, run on the same budget and judged in the same way as ferry's own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ferry.base.errors import FerryError, explained
from ferry.models.links import Chain
from ferry.models.policy import Policy
from ferry.transfer.direct import corresponding_actions, direct_policy, translated_policy
from ferry.transfer.merging import distil
from ferry.transfer.offline import Judge
from ferry.transfer.outcome import Outcome, conclude
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.state_map import linear_translator
from ferry.transfer.trials import Candidate, Tests, Trials
from ferry.transfer.vision.filming import shoot
from ferry.transfer.vision.finding import Views, typical_errors
from ferry.transfer.vision.seen import encoded, seen_spaces, through
from ferry.transfer.vision.sight import any_look_encoder
from ferry.transfer.vision.tracking import estimator, learn_head

PREDICTING_SHARE = 0.12
DISTILLING_NOISE = 0.1
DISTILLED_ROWS = 50_000


class Proposal(NamedTuple):
    policy: Policy
    finding: str | None = None
    doubt: str | None = None


Rival = Callable[[Problem], Proposal]


def run_rival(name: str, rival: Rival, problem: Problem) -> Outcome:
    """Let `rival` spend all the budget but a few episodes, which predict its return."""
    tests = Tests(problem.target)
    reserve = tests.within(PREDICTING_SHARE)
    with problem.target.keeping(reserve):
        policy, finding, doubt = rival(problem)

    def judge(policy: Policy, problem: Problem) -> Outcome:
        view, known, reader = problem.target, problem.correspondence, policy.chain.state_translator
        doubts = ["Nothing translates the target's readings into the source's."] * bool(
            not reader and known.missing_readings
        )
        reader = reader or linear_translator(known.reading_map(), view.spaces).to(problem.source.models.device)
        trials, candidate = Trials(problem, reader, tests), Candidate(name, policy)
        reading = Reading(
            reader, known, problem.first, [finding] if finding else [], [*doubts, doubt] if doubt else doubts
        )
        if not view.is_live:
            return Judge(problem, reading).conclude(candidate, [])
        with view.keeping(view.remaining - reserve):
            trials.predict(candidate)
        return conclude(problem, trials, candidate, None, reading)

    if encoder := policy.encoder:
        behind = Policy(policy.chain, seen_spaces(policy.spaces, encoder), policy.notes)
        return through(encoder, problem, encoded(problem.first, encoder), partial(judge, behind))
    return judge(policy, problem)


def through_correspondence(source: Policy, problem: Problem) -> Policy:
    policy = direct_policy(source, problem.correspondence)
    assert policy, "The pipeline refuses this method where there is no direct policy."
    return policy


def direct(problem: Problem) -> Proposal:
    return Proposal(through_correspondence(problem.source.policy, problem))


def unadapted(problem: Problem) -> Proposal:
    """Read the camera as ferry does before it has any target data: in every look and from every view."""
    footage, known = shoot(problem), problem.correspondence
    encoder = any_look_encoder(problem, footage)
    guesses = learn_head(
        encoder, footage, Views(), typical_errors(encoder, footage, Views(), None), None, problem.effort
    )
    # One row gives the spaces, and fills readings that stand for nothing.
    row = encoded(replace(problem.first[:1], truncated=np.ones(1, bool)), encoder)
    reader, _ = estimator(problem, known, footage, guesses, row, np.linalg.pinv(known.action_map()), 0)
    policy = translated_policy(problem.source.policy, reader, corresponding_actions(known)[0], problem.target.spaces)
    return Proposal(
        Policy(policy.chain, policy.spaces, policy.notes, encoder),
        doubt="G has met no target frame, so it may misread the state.",
    )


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
            if spaces.picture:
                raise FerryError(f"{name} returned a function. For a target with a camera, return a ferry Policy.")
            return _distilled(result, problem)

    return rival


def _distilled(act: Callable[[np.ndarray], Any], problem: Problem) -> Proposal:
    """A function cannot be saved, so a network copies it on and around the target's readings so far."""
    seen, spaces, generator = problem.target_data().observations, problem.target.spaces, problem.generator
    readings = generator.choice(seen, max(problem.effort.of(DISTILLED_ROWS), 100))
    readings += DISTILLING_NOISE * seen.std(axis=0) * generator.standard_normal(readings.shape)
    actions = np.array([spaces.from_user(act(reading.copy())) for reading in readings])
    inputs, labels = (torch.as_tensor(rows, device=problem.source.models.device) for rows in (readings, actions))
    actor, error = distil(inputs, labels, problem.effort)
    policy = Policy(Chain([actor]), spaces, {"discount": problem.source.policy.notes["discount"]})
    return Proposal(
        policy, f"The method's function was copied into a network, to within {error:.1%} of half an action's range."
    )
