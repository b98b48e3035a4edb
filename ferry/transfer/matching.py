"""The action translator H and its inverse P, learned so that an action has the same effect in both domains."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.data.spaces import Spaces
from ferry.models.dynamics import Dynamics
from ferry.models.fitting import explained_share, fit
from ferry.models.links import ActionTranslator
from ferry.transfer.direct import unchanged_actions
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import SourceModels

LINEAR_STEPS = 400
RESIDUAL_STEPS = 300
CYCLE_STEPS = 400
RESIDUAL_PENALTY = 0.1
RIDGE = 1e-3
STRETCH_ROWS = 50
LEAST_STRETCH_FIT = 0.7


class Translators(NamedTuple):
    to_target: ActionTranslator
    """H: a source action in, the target action out."""
    to_source: ActionTranslator
    """P: a target action in, the source action with the same effect out."""


def direct_translators(source: Spaces, target: Spaces, models: SourceModels) -> Translators:
    """Return translators that pass an action on unchanged, in the environments' own units."""
    translators = Translators(unchanged_actions(source, target), unchanged_actions(target, source))
    for translator in translators:
        translator.to(models.rows.rewards.device).standardise = models.dynamics.standardise
    return translators


def dynamics_cycle_loss(dynamics: Dynamics, rows: Rows, source_actions: Tensor) -> Tensor:
    """Return the scalar gap between what `source_actions` would do in the source and what `rows` did in the target."""
    return dynamics.loss(rows._replace(actions=source_actions))


def action_cycle_loss(translators: Translators, observations: Tensor, source_actions: Tensor) -> Tensor:
    """Return the scalar squared gap between a source action and its trip through H and back through P."""
    target_actions, strain = translators.to_target(observations, source_actions)
    returned = translators.to_source.unbounded(observations, target_actions)
    return functional.mse_loss(returned, source_actions) + RESIDUAL_PENALTY * strain.square().mean()


@torch.no_grad()
def first_guess(unchanged: Translators, probe: Rows, models: SourceModels) -> Translators:
    """Set P's linear part from the inverse model's reading of random actions, however the motors are wired.

    The dynamics cycle refines a fair start, and cannot rescue a blind one.
    """
    translators = copy.deepcopy(unchanged)
    source_actions = models.inverse(probe.observations, probe.next_observations).clamp(-1, 1)
    translators.to_source.set_linear(*_regress(probe.actions, source_actions))
    return translators


def explained_rows(to_source: ActionTranslator, rows: Rows, models: SourceModels) -> list[Rows]:
    """Return the stretches of target `rows` that the source's dynamics explain through P.

    The rest are mostly states that the source never showed, such as lying on its back, where F would mislead P.
    """
    stretches = (rows.take(slice(start, start + STRETCH_ROWS)) for start in range(0, rows.size, STRETCH_ROWS))
    return [stretch for stretch in stretches if cycle_fit(to_source, stretch, models) >= LEAST_STRETCH_FIT]


def match_effects(start: Translators, rows: Rows, models: SourceModels, effort: Effort) -> Translators:
    """Learn P from target `rows` by the dynamics cycle, and H from P by the action cycle."""
    translators = to_target, to_source = copy.deepcopy(start)

    def linear_loss(batch: Rows) -> Tensor:
        return dynamics_cycle_loss(models.dynamics, batch, to_source.linear(batch.actions))

    def full_loss(batch: Rows) -> Tensor:
        correction = to_source.correction(batch.observations, batch.actions)
        cycle = dynamics_cycle_loss(models.dynamics, batch, to_source.linear(batch.actions) + correction)
        return cycle + RESIDUAL_PENALTY * correction.square().mean()

    def inverse_loss(batch: Rows) -> Tensor:
        correction = to_target.correction(batch.observations, batch.actions)
        cycle = action_cycle_loss(translators, batch.observations, batch.actions)
        return cycle + RESIDUAL_PENALTY * correction.square().mean()

    fit(to_source.linear.parameters(), linear_loss, rows, effort.of(LINEAR_STEPS), 1e-2, effort.advance)
    fit(to_source.residual.parameters(), full_loss, rows, effort.of(RESIDUAL_STEPS), 1e-3, effort.advance)
    with torch.no_grad():
        to_target.set_linear(*_regress(to_source.linear(rows.actions), rows.actions))
    fit(to_target.residual.parameters(), inverse_loss, models.rows, effort.of(CYCLE_STEPS), 1e-3, effort.advance)
    return translators


def planned_updates(effort: Effort) -> int:
    return sum(map(effort.of, (LINEAR_STEPS, RESIDUAL_STEPS, CYCLE_STEPS)))


@torch.no_grad()
def cycle_fit(to_source: ActionTranslator, rows: Rows, models: SourceModels) -> float:
    """Return how well the source's dynamics explain target `rows` through P; 1 is as well as the source's own."""
    predicted = models.dynamics(rows.observations, to_source.unbounded(rows.observations, rows.actions))
    return min(explained_share(predicted, models.dynamics.change(rows)) / max(models.dynamics_fit, 0.1), 1.0)


def _regress(inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight (outputs, inputs) and bias of a ridge regression; a dead motor does not make it singular."""
    centred = inputs - inputs.mean(dim=0)
    covariance = centred.T @ centred / len(inputs) + RIDGE * torch.eye(inputs.shape[1], device=inputs.device)
    weight = torch.linalg.solve(covariance, centred.T @ outputs / len(inputs)).T
    return weight, outputs.mean(dim=0) - weight @ inputs.mean(dim=0)
