"""Working out how the target's readings stand for the source's state, and so which kind of G it needs."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from torch import nn

from ferry.base.errors import FerryError
from ferry.base.randomness import stream
from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import COPIES
from ferry.learners.exploration import hampered, smoothly_noisy
from ferry.models.links import StateTranslator
from ferry.transfer.calibration import EXACT_BELOW, PHYSICS_MISFIT, Fitted, calibrate, weigh
from ferry.transfer.correspondence import DATA, POSITION, Correspondence, main_matches
from ferry.transfer.estimation import Shape, Simulated, find_noise, fit_estimator, simulated_readings, with_biases
from ferry.transfer.exploring import with_noise
from ferry.transfer.probing import as_applied
from ferry.transfer.problem import Problem
from ferry.transfer.retargeting import differing_arms, retarget
from ferry.transfer.signatures import Signature, agreement, in_source_units, match_by_data, starts_differ
from ferry.transfer.state_cycle import Cycle
from ferry.transfer.state_map import linear_translator, with_extra_columns
from ferry.transfer.unmixing import unmix

PROBE_STEPS = 500
LONGER_PROBE_STEPS = 2500
PROBE_SHARE = 0.1
VARIED_EPISODE_STEPS = 150
ROWS_PER_READING = 10
FEWEST_STARTS = 25
CLEARLY_BETTER = 0.15
UNRELATED_BELOW = 0.5
"""Of the agreement of signatures."""
OTHER_UNITS_FROM = 4
"""How many times wider or narrower a reading must range under random actions than physics would make it."""
ROUGH_FROM = 0.6
"""The misfit from which a G that was learned from data is in doubt."""
COLLAPSED_BELOW = -0.3
"""No true G makes the target easier to predict than the source itself."""


@dataclass(frozen=True)
class Reading:
    translator: StateTranslator
    correspondence: Correspondence
    probe: Transitions
    findings: list[str] = field(default_factory=list)
    """What was found and done, as sentences for the report."""
    doubts: list[str] = field(default_factory=list)
    responds: bool = True
    unmixed_by: nn.Linear | None = None
    """For mixtures, P's linear part. Their G must go on learning as a policy reaches new states."""
    guesses_reward: bool = False
    """Whether the reward rests on readings that G can only estimate."""


def find_reading(problem: Problem) -> Reading:
    """Keep to the names unless the target's motion shows that they mislead; then match by data, or else unmix."""
    source, known, view = problem.source, problem.correspondence, problem.target
    probe = problem.probe(min(PROBE_STEPS, int(PROBE_SHARE * view.remaining)))
    varied = problem.target_data() if problem.is_gentle else probe
    delay = problem.delay(varied)
    if delay is None or "state-cycle" in problem.settings.without:
        translator = linear_translator(with_extra_columns(known, probe), view.spaces).to(source.models.device)
        return Reading(translator, known, probe, responds=delay is not None)
    if arms := differing_arms(known):
        translator = retarget(known, arms, probe, source.data, source.models, problem.effort)
        finding = "The arms differ in shape, so G gives the source's pose that puts its tip where the target's is."
        return Reading(translator, known, probe, [finding])
    search = _Search(problem, varied, delay)
    # A model of logs may never have met random actions, so its misfit under them is no evidence.
    if problem.is_gentle or source.simulator.is_learned:
        return replace(search.finish(search.trust()), probe=probe)
    fitted = search.confirm()
    if fitted is None or search.is_suspect(fitted):
        search.look_longer()
        fitted = search.confirm() or search.match()
        if unmixed := search.unmix(fitted):
            return unmixed
    return search.finish(fitted)


def _driven_alike(problem: Problem, steps: int) -> Transitions:
    """Return source steps under the noise that the target had, about its policy if the target could run that."""
    source = problem.source
    policy, noise = with_noise(source.policy if problem.direct else None, source.policy.spaces, problem.settings, 1)
    acting = smoothly_noisy(policy, noise, stream(problem.seed, "driving alike"))
    return source.simulator.episodes(acting, min(steps, LONGER_PROBE_STEPS), PROBE_STEPS // 2)


class _Search:
    def __init__(self, problem: Problem, probe: Transitions, delay: int) -> None:
        self._problem, self._known, self._delay = problem, problem.correspondence, delay
        self._cycle = Cycle(problem.source.models, problem.effort)
        self._reference = _driven_alike(problem, len(probe)) if problem.is_gentle else problem.source.reference
        self._ours = Signature.of(self._reference)
        self._use(probe)

    def _use(self, probe: Transitions) -> None:
        self._probe, self._applied = probe, as_applied(probe, self._delay)
        self._match: Fitted | None = None
        self._rows, self._theirs = Rows.of(self._applied, self._cycle.models.device), Signature.of(self._applied)

    def _agreement(self, found: Correspondence) -> float:
        return agreement(self._ours, self._theirs, found)

    def look_longer(self) -> None:
        steps = min(LONGER_PROBE_STEPS, int(PROBE_SHARE * self._problem.target.remaining))
        self._use(concatenate([self._probe, self._problem.probe(steps)]))

    def trust(self) -> Fitted:
        """Return the known correspondence, if there is one. A policy's steps are no test of it."""
        known = self._known
        return Fitted(known, None, np.inf) if known.readings and known.actions else self.match()

    def confirm(self) -> Fitted | None:
        """Return the known correspondence, unless another explains the probe clearly better."""
        known = self._known
        if not (known.readings and known.actions):
            return None
        fitted = Fitted(known, None, np.inf) if known.missing_readings else weigh(known, self._rows, self._cycle)
        is_moved = starts_differ(known, self._problem.source.reference, self._probe)
        if len(self._probe) < ROWS_PER_READING * len(known.readings) or (
            fitted.misfit < PHYSICS_MISFIT and not is_moved
        ):
            return fitted
        return None if self._is_beaten(fitted, self.match(), is_moved) else fitted

    def _is_beaten(self, known: Fitted, rival: Fitted, is_moved: bool) -> bool:
        ours, theirs = (replace(each.correspondence, actions=()) for each in (known, rival))
        is_same_body = len(main_matches(ours.readings)) == len(ours.readings)
        gains = np.abs([match.gain for match in in_source_units(ours, self._ours, self._theirs).readings])
        has_other_units = np.maximum(gains, 1 / gains).max() > OTHER_UNITS_FROM
        if np.isinf([known.misfit, rival.misfit]).any():
            # With no cycle to learn P by, rewired motors count as well.
            ours, theirs = known.correspondence, rival.correspondence
            return has_other_units or self._agreement(ours) < self._agreement(theirs) - CLEARLY_BETTER
        if is_moved:
            return rival.misfit < known.misfit + PHYSICS_MISFIT
        # Bent units can hide part of another body's motion, so a rival that is not exact needs other evidence too.
        has_other_order = is_same_body and self._agreement(ours) < self._agreement(theirs) - CLEARLY_BETTER
        is_better = rival.misfit < known.misfit - PHYSICS_MISFIT
        return is_better and (rival.misfit < EXACT_BELOW or has_other_order or has_other_units)

    def is_suspect(self, fitted: Fitted) -> bool:
        """Whether readings that only their position matched move nothing like the source's."""
        found = fitted.correspondence
        is_unlike = fitted.misfit > ROUGH_FROM and self._agreement(replace(found, actions=())) < UNRELATED_BELOW
        return is_unlike and any(match.basis == POSITION for match in found.readings)

    def match(self) -> Fitted:
        if self._match is None:
            found = in_source_units(match_by_data(self._ours, self._theirs, self._known), self._ours, self._theirs)
            # F needs a whole and clean state, so there is no cycle without one.
            is_poor = found.missing_readings or find_noise(found, self._applied, self._reference).any()
            self._match = Fitted(found, None, np.inf) if is_poor else calibrate(found, self._rows, self._cycle)
        return self._match

    def unmix(self, matched: Fitted) -> Reading | None:
        """Return a G for mixtures, if no one-to-one match will do and it does clearly better."""
        found = matched.correspondence
        is_unrelated = self._agreement(replace(found, actions=())) < UNRELATED_BELOW
        if matched.least_misfit < ROUGH_FROM or self._delay or (found.missing_readings and not is_unrelated):
            return None
        found = replace(found, readings=(), actions=self._known.actions or found.actions)
        translator, to_source = unmix(found, self._probe, self._problem.source.simulator, self._cycle)
        rows = Rows.of(self._probe, self._cycle.models.device, translator.sizes["history"])
        misfit = self._cycle.misfit(translator.translate, to_source, rows)
        # So free a G can also hide other physics, and would then misreport the state.
        is_better = COLLAPSED_BELOW < misfit < min(matched.misfit, matched.least_misfit) - PHYSICS_MISFIT
        if not (is_better and (is_unrelated or misfit < ROUGH_FROM)):
            return None
        finding = "No reading stands for one of the source's, so G was learned as a mixture of them all."
        return Reading(translator, found, self._probe, [finding], self._doubts(found, misfit), unmixed_by=to_source)

    def finish(self, fitted: Fitted) -> Reading:
        found, source, spaces = fitted.correspondence, self._problem.source, self._probe.spaces
        noise = find_noise(found, self._applied, self._reference)
        names = [found.source.spaces.observation_names[column] for column in found.missing_readings]
        findings = [
            text
            for holds, text in (
                (names, f"The target lacks {', '.join(names)}, so G estimates that from the last few steps."),
                (noise.any(), "Some readings are noisy, so G smooths them over the last few steps."),
                (self._delay, f"The motors answer {self._delay} step(s) late, so G looks that far ahead."),
            )
            if holds
        ]
        if findings:
            to_source = fitted.to_source.weight.detach().cpu().numpy() if fitted.to_source else found.action_map()
            data = concatenate([self._varied_data() if names else source.data, source.reference])
            readings = simulated_readings(found, self._probe, noise, data)
            readings = with_biases(readings, data, self._problem.generator) if names else readings
            action_map = np.linalg.pinv(to_source, rcond=0.05)
            simulated = Simulated(data, readings, action_map, self._delay, found.missing_readings)
            start, effort = with_extra_columns(found, self._probe), self._problem.effort
            translator, _ = fit_estimator(start, self._probe, simulated, source.models, effort, Shape())
        else:
            translator = linear_translator(with_extra_columns(found, self._probe), spaces).to(source.models.device)
        guesses_reward = bool(found.readings) and source.models.reward_rests_on(found.missing_readings)
        doubts = self._doubts(found, fitted.misfit)
        doubts += ["The reward rests on readings that the target lacks, which G can only estimate."] * guesses_reward
        return Reading(translator, found, self._probe, findings, doubts, guesses_reward=guesses_reward)

    def _varied_data(self) -> Transitions:
        """From the source's usual gait alone, G would learn to report its usual speed, whatever the legs do."""
        source, steps = self._problem.source, len(self._problem.source.data)
        acting = hampered(source.policy, COPIES, stream(self._problem.seed, "hampering"))
        with suppress(FerryError):  # A model may be unstable with other physics than its own.
            return source.simulator.varied(acting, steps, VARIED_EPISODE_STEPS)
        return source.data

    def _doubts(self, found: Correspondence, misfit: float) -> list[str]:
        """Say where the probe cannot vouch for what was taken from it."""
        reference, mains = self._problem.source.reference, main_matches(found.readings)
        trusted = [column for column, match in mains.items() if match.basis != DATA and not match.offset]
        # Such as a goal, which differs between episodes and never moves.
        is_still = (reference.observations == reference.next_observations).all(axis=0)
        is_still &= np.isfinite(self._ours.scale[: len(is_still)])
        doubts = []
        if names := [
            reference.spaces.observation_names[column] for column in np.setdiff1d(np.flatnonzero(is_still), trusted)
        ]:
            doubts.append(f"Motion cannot show what stands for {', '.join(names)}; check the correspondence.")
        is_learned = len(trusted) < (len(mains) or 1)
        if is_learned and (starts := self._probe.ended.sum()) < FEWEST_STARTS:
            doubts.append(f"The readings' units were learned from only {starts} short episodes; raise target.steps.")
        if is_learned and ROUGH_FROM < misfit < np.inf:
            doubts.append(
                "G was learned from motion that is only roughly like the source's, so it may misread the state."
            )
        return doubts
