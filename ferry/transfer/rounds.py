"""Rounds of learning and then acting: settle G, match the effects of actions, refine for value."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from torch import Tensor

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.models.world import World, imagined_return
from ferry.transfer import matching, refinement, unmixing
from ferry.transfer.direct import translated_policy
from ferry.transfer.effort import Effort
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.settings import TranslateSettings
from ferry.transfer.state_cycle import Cycle
from ferry.transfer.trials import Candidate, Trials

BUDGET_PER_ROUND = 900
FEWEST_ROUNDS = 4
MOST_ROUNDS = 16
UNMIXING_ROUNDS = 5
MATCHING_ROUNDS = 2
USEFUL_SHARE = 0.3
FINAL_PACE = 0.3
IMAGINED_EPISODES = 24
STANDING = attrgetter("standing")


def planned_updates(settings: TranslateSettings, remaining: int) -> int:
    effort, count = Effort(settings.effort), round_count(settings, remaining)
    return MATCHING_ROUNDS * matching.planned_updates(effort) + refinement.planned_updates(
        effort, count - MATCHING_ROUNDS
    )


def round_count(settings: TranslateSettings, remaining: int) -> int:
    return settings.rounds or min(max(remaining // BUDGET_PER_ROUND, FEWEST_ROUNDS), MOST_ROUNDS)


class Rounds:
    """Each round proposes one candidate, from all the target data there is by then."""

    def __init__(self, problem: Problem, reading: Reading, trials: Trials) -> None:
        self._problem, self._models, self._trials, self.reading = problem, problem.source.models, trials, reading
        self._mapping = matching.corresponding(reading.correspondence, self._models)
        self._starts: dict[Candidate, matching.Translators] = {}
        self._refinement: refinement.Refinement | None = None

    def run(self, direct: Candidate | None, count: int) -> list[Candidate]:
        view, without = self._problem.target, self._problem.settings.without
        is_direct = direct and self.reading.correspondence == self._problem.correspondence and not self.reading.findings
        if direct and is_direct:
            self._starts[direct] = self._mapping
        readings = UNMIXING_ROUNDS if self.reading.unmixed_by else int(not is_direct)
        matchings = min(MATCHING_ROUNDS, count) * ("matching" not in without)
        refinings = (count - matchings) * ("refinement" not in without)
        left = max(min(readings + matchings + refinings, view.remaining // 2), 1)
        learned = []
        for candidate in self._propose(readings, matchings, refinings):
            self._trials.explore(candidate, view.remaining // left)
            learned.append(candidate)
            if not (left := left - 1):
                break
        tried = [candidate for candidate in learned if candidate.trials]
        return [candidate for candidate in tried if not candidate.was_cut_short] or tried

    def mapped(self, name: str, translators: matching.Translators | None = None) -> Candidate:
        """Return the source policy between the present G and H, which by default only follows the correspondence."""
        translators, problem = translators or self._mapping, self._problem
        policy = translated_policy(
            problem.source.policy, self.reading.translator, translators.to_target, problem.target.spaces
        )
        self._starts[candidate := Candidate(name, policy)] = translators
        return candidate

    def imagined_return(self, candidate: Candidate) -> float:
        """Return its mean return in the latest model of the target, or its standing if that cannot run it."""
        if not self._refinement or candidate.policy.chain.state_translator is not self.reading.translator:
            return candidate.standing
        world, starts = self._last_world
        return imagined_return(candidate.policy.chain.rest(), world, starts, self._problem.target.episode_steps)

    @cached_property
    def _last_world(self) -> tuple[World, Tensor]:
        """The models as the last round left them, and states to start from."""
        assert self._refinement
        world = self._problem.world(self._refinement.dynamics, self._trials.rows())
        return world, self._trials.first_states(IMAGINED_EPISODES)

    def _propose(self, readings: int, matchings: int, refinings: int) -> Iterator[Candidate]:
        problem, trials = self._problem, self._trials
        for number in range(readings):
            if number:
                self._extend_reading()
            yield self.mapped(f"mapped {number + 1}")
        probe = trials.rows(self.reading.probe)
        translators = matching.first_guess(self._mapping, probe, self._models)
        for number in range(matchings):
            more = matching.explained_rows(translators.to_source, trials.rows(), self._models) if number else []
            translators = matching.match_effects(translators, Rows.join([probe, *more]), self._models, problem.effort)
            yield self.mapped(f"matched {number + 1}", translators)
        if refinings:
            yield from self._refine(refinings)

    def _refine(self, count: int) -> Iterator[Candidate]:
        """Yield a candidate a round. After rounds that collapse, go back to the best, at a slower pace."""
        leader, is_gentle = max(self._starts, key=STANDING), self._problem.is_gentle
        # A simulation can afford a second collapse, and often recovers by itself.
        patience, slowing = (1, 0.8) if is_gentle else (2, 0.5)
        probe = self._models.reference if is_gentle else self._trials.rows(self.reading.probe)
        rows = self._useful_rows(leader, probe)
        self._refinement = refinement.Refinement(self._problem, self.reading.translator, self._starts[leader], rows())
        lengths = self._problem.target.episode_steps, probe.size / float(probe.ended.sum())
        random = min(float(probe.rewards.mean()) * length for length in lengths)
        best, collapses, caution = leader, 0, 1.0
        for number, pace in enumerate(np.linspace(1, FINAL_PACE, count)):
            if collapses == patience:
                self._refinement.start_from(None if best is leader else best.policy, rows())
                collapses, caution = 0, caution * slowing
            policy = self._refinement.improve(rows(), caution * float(pace), self._trials.is_stuck(best))
            candidate = Candidate(f"refined {number + 1}", policy)
            yield candidate
            if candidate.trials:
                bar = random + USEFUL_SHARE * (best.standing - random)
                has_collapsed = candidate.was_cut_short or candidate.standing < bar
                best = best if has_collapsed else max(best, candidate, key=STANDING)
                collapses = (collapses + 1) * has_collapsed

    def _useful_rows(self, leader: Candidate, probe: Rows) -> Callable[[], Rows]:
        """Return a getter of all target rows, but those of policies that did little better than random actions.

        Their thrashing, often on the robot's back, would take up most of the model and of its rollouts.
        """
        view, trials = self._problem.target, self._trials
        random = float(probe.rewards.mean())

        def pace(data: Transitions) -> float:
            return float(trials.rows(data).rewards.mean())

        bar = random + USEFUL_SHARE * (pace(concatenate([trial.data for trial in leader.trials])) - random)
        earlier, tried = len(view.episodes), [[trial.data for trial in each.trials] for each in trials.candidates]
        kept = [data for data in map(concatenate, [[self._problem.first], *tried]) if pace(data) >= bar]
        return lambda: trials.rows(concatenate([self.reading.probe, *kept, *view.episodes[earlier:]]))

    def _extend_reading(self) -> None:
        reading, cycle = self.reading, Cycle(self._models, self._problem.effort)
        assert reading.unmixed_by
        translator = unmixing.extend(reading.translator, reading.unmixed_by, self._problem.target_data(), cycle)
        self.reading = replace(reading, translator=translator)
        self._trials.read_with(translator)
        self._starts.clear()
