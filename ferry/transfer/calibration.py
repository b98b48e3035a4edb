"""Learning each reading's gain, offset and sign, and the weights among copies, by the dynamics cycle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ferry.data.replay import Rows
from ferry.transfer.correspondence import DATA, Correspondence, Match
from ferry.transfer.source_models import SourceModels
from ferry.transfer.state_cycle import Cycle, translated_rows

WEIGHING_STEPS = 150
CALIBRATING_STEPS = 300
RATE = 2e-2
LEAST_FLIP_GAIN = 0.02
NEAR_GAIN = 1.35
NEAR_OFFSET = 0.3
"""Other physics commonly bends learned gains by up to this factor, and offsets by this many deviations."""
LARGEST_BEND = 3
START_ERRORS = 3
EXACT_BELOW = 0.2
"""The misfit under which the target moves as the source does."""
PHYSICS_MISFIT = 0.3
"""The most misfit that bent gains and offsets take away when only the physics differs."""


class Fitted(NamedTuple):
    correspondence: Correspondence
    to_source: nn.Linear | None
    misfit: float
    least_misfit: float = np.inf
    """With gains free to bend."""


class Calibration(nn.Module):
    """A correspondence whose gains, offsets and weights among copies can be learned."""

    def __init__(self, start: Correspondence, readings: Tensor, models: SourceModels) -> None:
        super().__init__()
        self._start, matches = start, start.readings
        self._targets = torch.tensor([match.target for match in matches], device=readings.device)
        self._gain, self._offset, weight = readings.new_tensor([(m.gain, m.offset, m.weight) for m in matches]).T
        self._centre = readings.mean(dim=0)[self._targets]
        self._sources = readings.new_tensor(np.eye(models.dynamics.state_size)[[match.source for match in matches]])
        self._unit = self._sources @ models.dynamics.standardise.scale
        self.stretch, self.slide = (nn.Parameter(torch.zeros_like(weight)) for _ in range(2))
        self.say = nn.Parameter(weight.log())

    def _affine(self) -> tuple[Tensor, Tensor, Tensor]:
        gain, weight = self._gain * self.stretch.exp(), self.say.exp()
        offset = self._offset + (self._gain - gain) * self._centre + self.slide * self._unit
        return gain, offset, weight / (self._sources @ (weight @ self._sources))

    def forward(self, readings: Tensor) -> Tensor:
        gain, offset, weight = self._affine()
        return (weight * (gain * readings[..., self._targets] + offset)) @ self._sources

    def result(self) -> Correspondence:
        figures = torch.stack(self._affine(), dim=1).tolist()
        matches = (
            match._replace(gain=gain, offset=offset, weight=weight)
            for match, (gain, offset, weight) in zip(self._start.readings, figures, strict=True)
        )
        return replace(self._start, readings=tuple(matches))


def weigh(start: Correspondence, probe: Rows, cycle: Cycle) -> Fitted:
    """Learn the weights among copies, and leave units as they are."""
    calibration = Calibration(start, probe.observations, cycle.models)
    return _fit(calibration, [calibration.say], probe, cycle, WEIGHING_STEPS)


def calibrate(start: Correspondence, probe: Rows, cycle: Cycle) -> Fitted:
    """Learn units and weights, and mend signs that correlations could not settle."""

    def learn(correspondence: Correspondence) -> Fitted:
        calibration = Calibration(correspondence, probe.observations, cycle.models)
        return _fit(calibration, list(calibration.parameters()), probe, cycle, CALIBRATING_STEPS)

    def rescored(readings: list[Match]) -> Fitted:
        changed = replace(start, readings=tuple(readings))
        assert best.to_source
        misfit = cycle.misfit(Calibration(changed, probe.observations, cycle.models), best.to_source, probe)
        return Fitted(changed, best.to_source, misfit)

    best, centres = learn(start), probe.observations.mean(dim=0).tolist()
    for index, match in enumerate(best.correspondence.readings):
        readings = list(best.correspondence.readings)
        readings[index] = match._replace(gain=-match.gain, offset=match.offset + 2 * match.gain * centres[match.target])
        if (flipped := rescored(readings)).misfit < best.misfit - LEAST_FLIP_GAIN:
            best = flipped
    best, scales = learn(best.correspondence), cycle.models.dynamics.standardise.scale.tolist()
    ours, theirs = (rows.observations[rows.ended.roll(1) > 0].cpu().numpy() for rows in (cycle.models.reference, probe))
    least = best.misfit
    best = rescored([_held_to_starts(match, ours, theirs, least) for match in best.correspondence.readings])

    def rounded(match: Match) -> Match:
        sign = float(np.sign(match.gain))
        moved = abs((match.gain - sign) * centres[match.target] + match.offset) / scales[match.source]
        is_near = match.basis != DATA and 1 / NEAR_GAIN < abs(match.gain) < NEAR_GAIN and moved < NEAR_OFFSET
        return match._replace(gain=sign, offset=0.0) if is_near else match

    # A bent gain would bend the translated reward, so readings that were known to agree keep their units if they can.
    plain = rescored(list(map(rounded, best.correspondence.readings)))
    return (plain if plain.misfit < best.misfit + PHYSICS_MISFIT else best)._replace(least_misfit=least)


def _held_to_starts(match: Match, our_starts: np.ndarray, their_starts: np.ndarray, misfit: float) -> Match:
    """Other physics can bend a gain far, and has no say in how episodes start. So trust the starts."""
    ours, theirs = our_starts[:, match.source], their_starts[:, match.target]
    if len(theirs) < 8 or not (ours.std() and theirs.std()):
        return match
    gain, margin = float(ours.std() / theirs.std()), START_ERRORS / (2 * len(theirs)) ** 0.5
    if not margin < abs(np.log(abs(match.gain) / gain)) < np.log(LARGEST_BEND):
        return match
    sign = float(np.sign(match.gain))
    if match.basis != DATA and abs(np.log(gain)) < margin:
        return match._replace(gain=sign, offset=0.0)
    # Where the motion fits exactly, it is the starts that differ.
    if misfit < EXACT_BELOW / 2:
        return match
    return match._replace(gain=sign * gain, offset=float(ours.mean() - sign * gain * theirs.mean()))


def _fit(calibration: Calibration, trained: list[nn.Parameter], probe: Rows, cycle: Cycle, steps: int) -> Fitted:
    with torch.no_grad():
        to_source = cycle.models.read_actions(translated_rows(calibration, probe))
    cycle.fit(calibration, [*trained, *to_source.parameters()], to_source, probe, steps, RATE)
    return Fitted(calibration.result(), to_source, cycle.misfit(calibration, to_source, probe))
