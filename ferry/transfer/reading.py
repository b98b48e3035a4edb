"""Working out how the target's readings stand for the source's state, and so which kind of G it needs."""

from dataclasses import dataclass, field, replace

import numpy as np
from torch import nn

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.models.links import StateTranslator
from ferry.transfer.calibration import PHYSICS_MISFIT, Fitted, calibrate, weigh
from ferry.transfer.correspondence import DATA, POSITION, Correspondence, main_matches
from ferry.transfer.estimation import find_noise, fit_estimator
from ferry.transfer.probing import as_applied, find_delay, probe_target
from ferry.transfer.problem import Problem
from ferry.transfer.retargeting import differing_arms, retarget
from ferry.transfer.signatures import Signature, agreement, in_source_units, match_by_data, starts_differ
from ferry.transfer.state_cycle import Cycle
from ferry.transfer.state_map import linear_translator, with_extra_columns
from ferry.transfer.unmixing import unmix

PROBE_STEPS = 500
LONGER_PROBE_STEPS = 2500
PROBE_SHARE = 0.1
CLEARLY_BETTER = 0.15
UNRELATED_BELOW = 0.5
"""Of the agreement of signatures."""
EXACT_BELOW = 0.5
"""The misfit under which the target moves as the source does."""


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


def find_reading(problem: Problem) -> Reading:
    """Keep to the names unless the target's motion shows that they mislead; then match by data, or else unmix."""
    source, known, view = problem.source, problem.correspondence, problem.target
    probe = probe_target(view, min(PROBE_STEPS, int(PROBE_SHARE * view.remaining)), problem.generator)
    delay = find_delay(probe, source.reference)
    if delay is None or "state-cycle" in problem.settings.without:
        translator = linear_translator(with_extra_columns(known, probe), view.spaces).to(source.models.device)
        return Reading(translator, known, probe, responds=delay is not None)
    if arms := differing_arms(known):
        translator = retarget(known, arms, probe, source.data, source.models, problem.effort)
        finding = "The arms differ in shape, so G gives the source's pose that puts its tip where the target's is."
        return Reading(translator, known, probe, [finding])
    search = _Search(problem, probe, delay)
    fitted = search.confirm()
    if fitted is None:
        search.look_longer()
        fitted = search.match()
        if unmixed := search.unmix(fitted):
            return unmixed
    return search.finish(fitted)


class _Search:
    def __init__(self, problem: Problem, probe: Transitions, delay: int) -> None:
        self._problem, self._known, self._delay = problem, problem.correspondence, delay
        self._cycle = Cycle(problem.source.models, problem.effort)
        self._ours = Signature.of(problem.source.reference)
        self._use(probe)

    def _use(self, probe: Transitions) -> None:
        self._probe, self._applied = probe, as_applied(probe, self._delay)
        self._rows, self._theirs = Rows.of(self._applied, self._cycle.models.device), Signature.of(self._applied)

    def _agreement(self, found: Correspondence) -> float:
        return agreement(self._ours, self._theirs, found)

    def look_longer(self) -> None:
        view = self._problem.target
        steps = min(LONGER_PROBE_STEPS, int(PROBE_SHARE * view.remaining))
        self._use(concatenate([self._probe, probe_target(view, steps, self._problem.generator)]))

    def confirm(self) -> Fitted | None:
        """Return the known correspondence, unless another explains the probe clearly better."""
        known = self._known
        if not (known.readings and known.actions):
            return None
        rival = self.match()
        is_moved = starts_differ(known, self._problem.source.reference, self._probe)
        if known.missing_readings or rival.correspondence.missing_readings:
            is_worse = self._agreement(known) < self._agreement(rival.correspondence) - CLEARLY_BETTER
            return None if is_moved or is_worse else Fitted(known, None, np.inf)
        fitted = weigh(known, self._rows, self._cycle)
        is_unrelated = fitted.misfit > EXACT_BELOW and self._agreement(replace(known, actions=())) < UNRELATED_BELOW
        if is_unrelated and any(match.basis == POSITION for match in known.readings):
            return None
        return None if rival.misfit < fitted.misfit + (PHYSICS_MISFIT if is_moved else -PHYSICS_MISFIT) else fitted

    def match(self) -> Fitted:
        found = in_source_units(match_by_data(self._ours, self._theirs, self._known), self._ours, self._theirs)
        # F needs a whole state, so there is no cycle without one.
        return Fitted(found, None, np.inf) if found.missing_readings else calibrate(found, self._rows, self._cycle)

    def unmix(self, matched: Fitted) -> Reading | None:
        """Return a G for mixtures, if no one-to-one match will do and it does clearly better."""
        found = matched.correspondence
        is_unrelated = self._agreement(found) < UNRELATED_BELOW
        if matched.misfit < EXACT_BELOW or self._delay or (found.missing_readings and not is_unrelated):
            return None
        found = replace(found, readings=(), actions=self._known.actions or found.actions)
        translator, to_source = unmix(found, self._probe, self._problem.source.simulator, self._cycle)
        rows = Rows.of(self._probe, self._cycle.models.device, translator.sizes["history"])
        misfit = self._cycle.misfit(translator.translate, to_source, rows)
        # So free a G can also hide other physics, and would then misreport the state.
        if misfit > matched.misfit - PHYSICS_MISFIT or not (is_unrelated or misfit < EXACT_BELOW):
            return None
        finding = "No reading stands for one of the source's, so G was learned as a mixture of them all."
        return Reading(translator, found, self._probe, [finding], self._unknowable(), unmixed_by=to_source)

    def finish(self, fitted: Fitted) -> Reading:
        found, source, spaces = fitted.correspondence, self._problem.source, self._probe.spaces
        noise = find_noise(found, self._applied, source.reference)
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
            data = concatenate([source.data, source.reference])
            action_map, effort = np.linalg.pinv(to_source, rcond=0.05), self._problem.effort
            translator = fit_estimator(found, self._probe, noise, self._delay, action_map, data, source.models, effort)
        else:
            translator = linear_translator(with_extra_columns(found, self._probe), spaces).to(source.models.device)
        trusted = {column for column, match in main_matches(found.readings).items() if match.basis != DATA}
        return Reading(translator, found, self._probe, findings, self._unknowable(trusted))

    def _unknowable(self, trusted: set[int] | None = None) -> list[str]:
        """Doubt readings that differ between episodes but never move, such as a goal: motion cannot identify them."""
        reference = self._problem.source.reference
        is_still = (reference.observations == reference.next_observations).all(axis=0)
        columns = set(np.flatnonzero(is_still & np.isfinite(self._ours.scale[: len(is_still)]))) - (trusted or set())
        names = ", ".join(reference.spaces.observation_names[column] for column in sorted(columns))
        return [f"Motion cannot show which readings stand for {names}; name them in translate.correspondence."] * bool(
            names
        )
