"""The action translator H and its inverse P, learned so that an action has the same effect in both domains."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.models.dynamics import Dynamics
from ferry.models.fitting import fit, regress
from ferry.models.links import ActionTranslator
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.direct import corresponding_actions
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import SourceModels

LINEAR_STEPS = 400
RESIDUAL_STEPS = 300
CYCLE_STEPS = 400
RESIDUAL_PENALTY = 0.1
STRETCH_ROWS = 50
LEAST_STRETCH_FIT = 0.7


class Translators(NamedTuple):
    to_target: ActionTranslator
    """H: a source action in, the target action out."""
    to_source: ActionTranslator
    """P: a target action in, the source action with the same effect out."""


def corresponding(found: Correspondence, models: SourceModels) -> Translators:
    """Return translators that pass each action on to its counterparts, in the environments' own units."""
    translators = Translators(*corresponding_actions(found))
    for translator in translators:
        translator.to(models.device).standardise = models.dynamics.standardise
    return translators


def dynamics_cycle_loss(dynamics: Dynamics, rows: Rows, source_actions: Tensor) -> Tensor:
    """Return the scalar gap between what `source_actions` would do in the source and what `rows` did in the target."""
    return dynamics.loss(rows.narrowed(dynamics.state_size)._replace(actions=source_actions))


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
    translators.to_source.linear = models.read_actions(probe)
    return translators


@torch.no_grad()
def explained_rows(to_source: ActionTranslator, rows: Rows, models: SourceModels) -> list[Rows]:
    """Return the stretches of target `rows` that the source's dynamics explain through P.

    The rest are mostly states that the source never showed, such as lying on its back, where F would mislead P.
    """
    stretches = (rows.take(slice(start, start + STRETCH_ROWS)) for start in range(0, rows.size, STRETCH_ROWS))
    return [
        stretch
        for stretch in stretches
        if models.cycle_fit(stretch._replace(actions=to_source.unbounded(stretch.observations, stretch.actions)))
        >= LEAST_STRETCH_FIT
    ]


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
        to_target.linear = regress(to_source.linear(rows.actions), rows.actions)
    fit(to_target.residual.parameters(), inverse_loss, models.rows, effort.of(CYCLE_STEPS), 1e-3, effort.advance)
    return translators


def planned_updates(effort: Effort) -> int:
    return sum(map(effort.of, (LINEAR_STEPS, RESIDUAL_STEPS, CYCLE_STEPS)))
