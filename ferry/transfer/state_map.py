"""State translators that start as a given linear map."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.models.fitting import fit_pairs
from ferry.models.links import StateTranslator
from ferry.models.networks import Standardiser
from ferry.transfer.correspondence import Correspondence, main_matches
from ferry.transfer.effort import Effort

RESIDUAL_WIDTH = 128
RATE = 5e-3
STRESS = 6.0
MOST_EXTRA_COLUMNS = 64
LEAST_PERSISTENCE = 0.3

Affine = tuple[np.ndarray, np.ndarray]
"""A weight (states, readings) and a bias (states,), in the environments' own units."""


def linear_translator(affine: Affine, target: Spaces) -> StateTranslator:
    translator = StateTranslator(target.observation_size, target.action_size, 0, len(affine[0]), width=0)
    _set_linear(translator, affine)
    return translator


def learnable_translator(
    affine: Affine,
    target: Spaces,
    windows: Tensor,
    scale: Standardiser,
    kind: type[StateTranslator] = StateTranslator,
    width: int = RESIDUAL_WIDTH,
) -> StateTranslator:
    """Return one with a residual, scaled for inputs like `windows` and for source states like `scale`'s."""
    size, weight, bias = target.observation_size, *(windows.new_tensor(part) for part in affine)
    history = (windows.shape[1] - size) // (size + target.action_size)
    translator = kind(size, target.action_size, history, len(weight), width).to(windows.device)
    translator.standardise = Standardiser.of(windows)
    translator.standardise_state = scale.widened(windows[:, :size] @ weight.T + bias)
    _set_linear(translator, affine)
    return translator


def fit_to_states(
    translator: StateTranslator,
    windows: Tensor,
    states: Tensor,
    steps: int,
    effort: Effort,
    stressed: Sequence[int] = (),
) -> None:
    """Train the residual to give the source `states` that are known to lie behind simulated `windows`.

    Errors in the `stressed` columns count for more.
    """
    assert translator.residual
    scale = translator.standardise_state.scale[: states.shape[1]].clone()
    scale[list(stressed)] /= STRESS

    def loss(windows: Tensor, states: Tensor) -> Tensor:
        errors = (translator.translate(windows)[:, : len(scale)] - states) / scale
        return functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.05)

    fit_pairs(translator.residual.parameters(), loss, windows, states, effort.of(steps), RATE, effort.advance)


def with_extra_columns(found: Correspondence, data: Transitions) -> Affine:
    """Return the map to source readings, followed by what it loses: each copy's lead, and each unmatched reading."""
    (weight, bias), mains, unit = found.reading_map(), main_matches(found.readings), np.eye(data.observations.shape[1])
    extras = [
        match.gain * unit[match.target] - main.gain * unit[main.target]
        for match in found.readings
        if (main := mains[match.source]) != match
    ]
    # A reading that says nothing of the next one, such as noise or a constant, is no part of a state.
    before, after = (rows - rows.mean(axis=0) for rows in (data.observations, data.next_observations))
    persists = (before * after).mean(axis=0) > LEAST_PERSISTENCE * before.var(axis=0) + 1e-12
    extras += [unit[column] for column in sorted(set(np.flatnonzero(persists)) - {m.target for m in found.readings})]
    extras = extras[:MOST_EXTRA_COLUMNS]
    return np.vstack([weight, *extras]), np.pad(bias, (0, len(extras)))


@torch.no_grad()
def _set_linear(translator: StateTranslator, affine: Affine) -> None:
    linear, inputs, outputs = translator.linear, translator.standardise, translator.standardise_state
    weight, bias = (linear.weight.new_tensor(part) for part in affine)
    mean, scale = inputs.mean[: linear.in_features], inputs.scale[: linear.in_features]
    linear.weight.copy_(weight * scale / outputs.scale[:, None])
    linear.bias.copy_((weight @ mean + bias - outputs.mean) / outputs.scale)
