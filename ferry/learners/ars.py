"""Augmented random search (Mania, Guy and Recht, 2018): a linear policy, judged by whole episodes.

It needs no critic, and so suits tasks whose reward pays off only over hundreds of steps.
"""

from collections.abc import Iterator

import numpy as np
import torch

from ferry.base.randomness import seed_stream
from ferry.data.history import Moment
from ferry.domains.domain import Domain
from ferry.domains.rollout import rollout, tally
from ferry.learners.settings import LearnerSettings
from ferry.learners.training import Checkpoint
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy

SPREAD = 0.3
STEP = 0.3
FINAL_SHARE = 0.3


def ars(domain: Domain, steps: int, settings: LearnerSettings, seed: int, device: torch.device) -> Iterator[Checkpoint]:
    """Each generation tries a change and its opposite, from the same start, for each pair of environments."""
    spaces, pairs, starts = domain.spaces, max(domain.copies // 2, 1), seed_stream(seed, "training")
    actor = _linear_actor(spaces.observation_size, spaces.action_size).to(device)
    policy, last = Policy(Chain([actor]), spaces, {"discount": settings.discount}), actor.network.layers[-1]
    weights, taken = last.weight.detach(), 0
    while taken < steps:
        pace = max(1 - taken / steps, FINAL_SHARE)
        changes = torch.randn(pairs, spaces.action_size, spaces.observation_size, device=device)
        changes = torch.cat([changes, -changes], dim=2)
        returns, seen = _try(domain, actor, weights + pace * SPREAD * torch.cat([changes, -changes]), starts)
        ahead, behind = returns.view(2, pairs)
        best = torch.maximum(ahead, behind).topk(max(pairs // 2, 1)).indices
        gains = (ahead - behind)[best] / (torch.cat([ahead[best], behind[best]]).std() + 1e-8)
        weights += pace * STEP * torch.tensordot(gains, changes[best], 1) / len(best)
        actor.standardise.observe(seen)
        taken += len(seen)
        yield Checkpoint(taken, policy, None)


@torch.no_grad()
def _linear_actor(readings: int, actions: int) -> Actor:
    """Return an actor whose hidden units are each reading's positive part, and then each one's negative part."""
    actor = Actor(readings, actions, 2 * readings)
    for parameter in actor.parameters():
        parameter.zero_()
    first, second, _ = actor.network.layers
    first.weight.copy_(torch.cat([torch.eye(readings), -torch.eye(readings)]))
    second.weight.copy_(torch.eye(2 * readings))
    return actor


@torch.no_grad()
def _try(domain: Domain, actor: Actor, population: torch.Tensor, starts: Iterator[int]) -> tuple[torch.Tensor, ...]:
    """Return an episode's return for each last layer in `population`, and all the observations on the way."""
    seeds, returns, seen = [next(starts) for _ in range(len(population) // 2)] * 2, [], []
    for first in range(0, len(seeds), domain.copies):

        def behave(moment: Moment, first: int = first) -> np.ndarray:
            seen.append(population.new_tensor(moment.observations))
            return (
                (population[first + moment.copies] @ actor.features(seen[-1])[..., None])[..., 0].tanh().cpu().numpy()
            )

        batch = seeds[first : first + domain.copies]
        returns += tally(rollout(domain, behave, batch), len(batch)).returns.tolist()
    return population.new_tensor(returns), torch.cat(seen)
