"""One actor in place of several parts, so that it can be trained, or saved."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.learners.bc import imitate
from ferry.models.links import ActionTranslator, Actor, Chain
from ferry.models.networks import Standardiser
from ferry.transfer.effort import Effort

MERGING_STEPS = 1000
DISTILLING_STEPS = 6000
DISTILLED_WIDTH = 256
SAME_ACTION = 1e-3


def trainable(chain: Chain, states: Tensor, effort: Effort) -> Actor:
    """Return a source policy's actor. Any other kind of link is copied into one, on `states`."""
    if type(actor := chain.links[0]) is Actor:
        return actor
    with torch.no_grad():
        actions, _ = chain(states)
    return distil(states, actions, effort)[0]


def merge(actor: Actor, to_target: ActionTranslator, states: Tensor, effort: Effort) -> Actor:
    """Return an actor that acts as `actor` followed by H does, and that also takes the extra columns of `states`."""
    with torch.no_grad():
        wanted, _ = Chain([actor, to_target])(states)
        merged, linear = copy.deepcopy(actor), to_target.linear
        merged.sizes |= {"observation_size": states.shape[1], "action_size": linear.out_features}
        merged.standardise = actor.standardise.widened(states)
        first, *_, last = merged.network.layers
        first.weight = nn.Parameter(functional.pad(first.weight, (0, states.shape[1] - first.weight.shape[1])))
        # Before the tanh, this is exact where H only rewires, reverses and copies.
        last.weight, last.bias = nn.Parameter(linear.weight @ last.weight), nn.Parameter(linear(last.bias))
    if _gap(merged, states, wanted) > SAME_ACTION:
        imitate(merged, states, wanted, effort.of(MERGING_STEPS), effort.advance)
    return merged


def distil(observations: Tensor, actions: Tensor, effort: Effort) -> tuple[Actor, float]:
    """Return an actor that copies `actions` in [-1, 1], and its root mean square error on rows that it did not see."""
    actor = Actor(observations.shape[1], actions.shape[1], DISTILLED_WIDTH).to(observations.device)
    actor.standardise = Standardiser.of(observations)
    tested = torch.arange(len(actions), device=actions.device) % 10 == 0
    imitate(actor, observations[~tested], actions[~tested], effort.of(DISTILLING_STEPS), effort.advance)
    return actor, _gap(actor, observations[tested], actions[tested])


@torch.no_grad()
def _gap(actor: Actor, states: Tensor, actions: Tensor) -> float:
    return float(functional.mse_loss(actor(states, states)[0], actions).sqrt())
