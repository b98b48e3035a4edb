"""What a method hands back, with the evidence for its verdict."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ferry.data.transitions import concatenate
from ferry.models.policy import Policy
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.selection import clean_return
from ferry.transfer.trials import CHOOSING, PREDICTING, Candidate, Trials
from ferry.transfer.verdict import Evidence


@dataclass(frozen=True)
class Outcome:
    policy: Policy
    chosen: str
    evidence: Evidence
    trials: list[dict[str, Any]]
    correspondence: Correspondence
    findings: list[str]
    rounds: dict[str, Policy]
    """Every candidate, by name."""


def conclude(problem: Problem, trials: Trials, best: Candidate, direct: Candidate | None, reading: Reading) -> Outcome:
    """Predict from the episodes that did not choose `best`; where the budget left none, from those that did."""
    purpose = PREDICTING if best.returns(PREDICTING) else CHOOSING
    episodes, models = (
        [trial for trial in best.trials if trial.purpose == purpose] or best.trials,
        problem.source.models,
    )
    # Only the better episodes can flatter the policy. A tumble leaves the models' range, but counts against it anyway.
    returns = [trial.translated_return for trial in episodes]
    middle = min(fmean(returns), max(returns))
    rows = trials.rows(concatenate([trial.data for trial in episodes if trial.translated_return >= middle]))
    # Random steps show what the motors do even where the policy holds still.
    to_source = models.read_actions(trials.rows(concatenate([reading.probe, *(trial.data for trial in episodes)])))
    evidence = Evidence(
        predicted_return=fmean(returns),
        episodes=len(episodes),
        held_out=purpose == PREDICTING,
        whole_episodes=any(trial.whole for trial in episodes),
        episode_steps=problem.target.episode_steps,
        chosen_return=clean_return(best),
        direct_return=clean_return(direct) if direct and direct.trials else None,
        reward_fit=models.reward_fit,
        cycle_fit=models.cycle_fit(rows._replace(actions=to_source(rows.actions))),
        responds=reading.responds,
        doubts=reading.doubts,
    )
    rounds = {each.name: each.policy for each in trials.candidates}
    return Outcome(best.policy, best.name, evidence, trials.summary(), reading.correspondence, reading.findings, rounds)
