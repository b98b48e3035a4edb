"""Improving an actor by evolution in the model, for tasks whose discount looks too far ahead for a critic to follow."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.models.checkpoints import resumable
from ferry.models.links import Actor
from ferry.models.world import World, episode_returns
from ferry.transfer.effort import Effort

GENERATIONS = 12
PAIRS = 24
"""Of opposite changes. Each pair runs from one episode's start, and from one state from anywhere."""
STEPS = 400
DIRECTIONS = 12
SPREAD = 0.15
"""Of the change, before the tanh, that one direction makes in an action."""
KEPT_SHARE = 0.4
STATE_NOISE = 0.05


@dataclass
class Search:
    actor: Actor
    world: Callable[[Rows], World]
    effort: Effort

    def improve(self, rows: Rows, pace: float) -> Actor:
        self.actor = _search(self.actor, self.world(rows), rows, pace, self.effort)
        return self.actor


@torch.no_grad()
def _search(start: Actor, world: World, rows: Rows, pace: float, effort: Effort) -> Actor:
    """Return a copy whose last layer has moved, along the main directions of its inputs on target `rows`."""
    actor = copy.deepcopy(start)
    last, features = actor.network.layers[-1], actor.features(rows.draw(2000).observations)
    centre = features.mean(dim=0)
    variances, axes = torch.linalg.eigh((features - centre).T.cov().reshape(len(centre), -1))
    directions = (axes / variances.clamp(min=1e-6).sqrt())[:, -DIRECTIONS:]
    firsts = rows.take(rows.ended.roll(1) > 0)
    for _ in resumable(effort.of(GENERATIONS), lambda count: effort.advance(count * STEPS // 2), last=last):
        noise = SPREAD * torch.randn(PAIRS, len(last.bias), directions.shape[1] + 1, device=centre.device)
        noise = torch.cat([noise, -noise])
        weights = noise[..., :-1] @ directions.T
        biases = 2 * noise[..., -1] - weights @ centre
        starts = torch.stack([firsts.draw(PAIRS).observations, rows.draw(PAIRS).observations], dim=1).repeat(2, 1, 1)
        act = partial(_act, actor, last.weight + weights, last.bias + biases)
        returns = episode_returns(act, world, starts.flatten(0, 1), STEPS, STATE_NOISE).view(len(noise), -1).mean(dim=1)
        shares = functional.relu(returns.argsort().argsort() - (1 - KEPT_SHARE) * len(returns))
        shares *= pace / shares.sum()
        last.weight.add_(torch.tensordot(shares, weights, 1))
        last.bias.add_(shares @ biases)
    return actor


def _act(actor: Actor, weights: Tensor, biases: Tensor, states: Tensor) -> Tensor:
    """Act with a population of last layers, each on its own equal share of `states`."""
    features = actor.features(states).unflatten(0, (len(weights), -1))
    return torch.baddbmm(biases[:, None], features, weights.mT).tanh().flatten(0, 1)
