"""Transfer from the target's logs alone. No candidate can be tried, so a model of the target judges them."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ferry.data.transitions import Transitions
from ferry.models.fitting import fit
from ferry.models.links import Chain
from ferry.models.policy import Policy
from ferry.models.world import EPISODE_STATE_NOISE, World, imagined_return
from ferry.transfer import matching, refinement
from ferry.transfer.direct import translated_policy
from ferry.transfer.effort import Effort
from ferry.transfer.outcome import Outcome, conclude
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.trials import LOGGED, PREDICTING, Candidate, Trials
from ferry.transfer.variation import LEAST_DEVIATION, surprises

ROUNDS = 10
FINAL_PACE = 0.3
MODEL_STEPS = 4000
IMAGINED_EPISODES = 64
SHAKING = 0.2
"""In deviations of a step's change."""
CLEARLY_BETTER = 0.03
"""Of the way from a random policy's return to the source policy's."""
SAME_ACTIONS = LEAST_DEVIATION
SAME_DRIVER = 1.4
"""How many times further from a policy's actions than the nearest episode another may be, and still be its own."""


def planned_updates(settings: TranslateSettings) -> int:
    effort = Effort(settings.effort)
    refining = refinement.planned_updates(effort, settings.rounds or ROUNDS)
    return matching.planned_updates(effort) + 2 * effort.of(MODEL_STEPS) + refining


def from_logs(reading: Reading, problem: Problem) -> Outcome:
    """Hand back a last result that has run as it is, or else direct transfer, unless another is clearly better."""
    judge, models, settings = Judge(problem, reading), problem.source.models, problem.settings
    translators = matching.corresponding(reading.correspondence, models)

    def mapped(name: str) -> Candidate:
        policy = translated_policy(
            problem.source.policy, reading.translator, translators.to_target, problem.first.spaces
        )
        return Candidate(name, policy)

    direct = Candidate("direct", problem.direct) if problem.direct else None
    earlier = Candidate("the last result", problem.earlier) if problem.earlier else None
    findings = []
    # Only the logs can show this. The model misses rare falls, and refining on would keep them.
    if earlier and judge.has_gone_worse(earlier):
        findings.append("The last result did worse in its own recording than the other logs did, so it was set aside.")
        earlier = None
    unvaried = [
        name for name, ok in zip(problem.first.spaces.action_names, problem.variation.is_enough, strict=True) if not ok
    ]
    if 2 * len(unvaried) > problem.first.spaces.action_size or not reading.responds:
        finding = "The logs vary too little to learn from, so nothing was. `ferry check` says what to record."
        return judge.conclude(earlier or direct or mapped("mapped"), findings + [finding] * reading.responds)
    findings += [f"The logs hardly vary {', '.join(unvaried)}; see `ferry check`."] * bool(unvaried)
    # The model cannot show what direct transfer loses to late motors or noisy readings.
    plain = direct if direct and not reading.findings else mapped("mapped")
    field, starts = [plain], {plain: translators}
    if "matching" not in settings.without:
        guess = matching.first_guess(translators, judge.rows, models)
        translators = matching.match_effects(guess, judge.rows, models, problem.effort)
        field.append(mapped("matched"))
        starts[field[-1]] = translators
    start, actor = max(field, key=judge.imagined), None
    # Its later links must read the states that G now gives.
    if earlier and (reader := earlier.policy.chain.state_translator):
        links, sizes = earlier.policy.chain.links, (reader.sizes["state_size"], reading.translator.sizes["state_size"])
        if sizes[0] == sizes[1] or len(links) > 2:
            findings.append("It went on from the last result.")
            field.append(earlier)
            actor = earlier.policy.chain.actor if len(links) == 2 else None
    if "refinement" not in settings.without:
        refining = refinement.Refinement(problem, reading.translator, starts[start], judge.rows, MODEL_STEPS)
        if earlier and actor and judge.imagined(earlier) > judge.imagined(start):
            refining.start_from(Policy(Chain([copy.deepcopy(actor)]), problem.first.spaces), judge.rows)
        for number, pace in enumerate(np.linspace(1, FINAL_PACE, settings.rounds or ROUNDS)):
            field.append(Candidate(f"refined {number + 1}", refining.improve(judge.rows, float(pace))))
    best = max(field, key=judge.steadiness)
    holder = earlier if earlier and earlier in field and any(judge.own_episodes(earlier)) else plain
    is_better = judge.imagined(best) > judge.imagined(holder) + judge.margin
    return judge.conclude(best if is_better else holder, findings)


class Judge:
    """Scores policies by whole episodes in a model that refinement has not learned in."""

    def __init__(self, problem: Problem, reading: Reading) -> None:
        self._problem, self._reading, self._trials = problem, reading, Trials(problem, reading.translator)
        self.rows, self._returns = self._trials.rows(), dict[Candidate, float]()
        self._episodes, models = _logged_episodes(problem.first), problem.source.models
        span = abs(float(models.rows.rewards.mean() - models.reference.rewards.mean()))
        self.margin = CLEARLY_BETTER * problem.target.episode_steps * span

    @cached_property
    def _world(self) -> World:
        problem, models = self._problem, self._problem.source.models
        model = models.dynamics.adapted(self.rows, models.read_actions(self.rows))
        steps = problem.effort.of(MODEL_STEPS)
        fit(model.parameters(), model.loss, self.rows, steps, refinement.MODEL_RATE, problem.effort.advance)
        return problem.world(model, self.rows)

    def imagined(self, candidate: Candidate) -> float:
        if candidate not in self._returns:
            self._returns[candidate] = self._imagine(candidate, EPISODE_STATE_NOISE)
        return self._returns[candidate]

    def steadiness(self, candidate: Candidate) -> float:
        """Add its return when it is shaken hard. A fall that is rare in the target is rarer still in a calm model."""
        return self.imagined(candidate) + self._imagine(candidate, SHAKING)

    def _imagine(self, candidate: Candidate, noise: float) -> float:
        starts, steps = self._trials.first_states(IMAGINED_EPISODES), self._problem.target.episode_steps
        return imagined_return(candidate.policy.chain.rest(), self._world, starts, steps, noise)

    def own_episodes(self, candidate: Candidate) -> list[bool]:
        """Mark the logged episodes that it ran itself, without noise."""
        return [distance < SAME_ACTIONS / 2 for distance in self._distances(candidate)]

    def has_gone_worse(self, candidate: Candidate) -> bool:
        """Whether the logged episodes that it drove, with or without noise, earned clearly less than the rest."""
        distances, trials = self._distances(candidate), Trials(self._problem, self._reading.translator)
        farthest = max(SAME_DRIVER * min(distances), SAME_ACTIONS / 2)
        own, rest = (Candidate(LOGGED, candidate.policy) for _ in range(2))
        for episode, distance in zip(self._episodes, distances, strict=True):
            trials.adopt(own if distance <= farthest else rest, episode, LOGGED)
        return bool(rest.trials) and own.standing < rest.standing - self.margin

    def _distances(self, candidate: Candidate) -> list[float]:
        """Return how far each logged episode's actions are from the candidate's, on a scale of ±1."""
        return [float(np.abs(surprises(each, candidate.policy)).mean()) for each in self._episodes]

    def conclude(self, best: Candidate, findings: list[str]) -> Outcome:
        """Predict from the episodes that `best` itself ran without noise, or else from the model."""
        problem, reading, logs = self._problem, self._reading, Candidate(LOGGED, best.policy)
        reading = replace(reading, findings=reading.findings + findings)
        for episode, own in zip(self._episodes, self.own_episodes(best), strict=True):
            self._trials.adopt(best if own else logs, episode, PREDICTING if own else LOGGED)
        outcome = conclude(problem, self._trials, best if best.trials else logs, None, reading)
        if not best.trials:
            predicted = self.imagined(best)
            evidence = replace(outcome.evidence, predicted_return=predicted, chosen_return=predicted, episodes=0)
            outcome = replace(outcome, chosen=best.name, evidence=evidence)
        return replace(outcome, rounds={each.name: each.policy for each in self._returns} | {best.name: best.policy})


def _logged_episodes(data: Transitions) -> list[Transitions]:
    """Dropped rows split an episode into pieces, and a short one says little of a whole."""
    pieces = data.episodes()
    longest = max(map(len, pieces))
    return [piece for piece in pieces if piece.terminated[-1] or 4 * len(piece) >= longest]
