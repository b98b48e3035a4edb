"""Dynamics Cycle-Consistency (Zhang, Xiao, Efros, Pinto and Wang, arXiv 2012.09811), written from the paper.

It learns from random actions alone. As it may not see target reward, it hands back its last translators.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import uniform
from ferry.models.checkpoints import resumable
from ferry.models.descent import Descent
from ferry.models.dynamics import Dynamics
from ferry.models.fitting import fit
from ferry.models.networks import Mlp, Standardiser
from ferry.models.policy import Policy
from ferry.transfer import matching
from ferry.transfer.dcc_images import ImageReader
from ferry.transfer.direct import translated_policy
from ferry.transfer.effort import Effort
from ferry.transfer.problem import Problem
from ferry.transfer.rivals import Proposal
from ferry.transfer.state_cycle import translated_rows
from ferry.transfer.state_map import learnable_translator
from ferry.transfer.trees import NAME

SOURCE_STEPS = 50_000
DYNAMICS_STEPS = 5000
DYNAMICS_RATE = 3e-3
ALTERNATIONS = 3
PHASE_UPDATES = 7000
BATCH_SIZE = 32
RATE = 1e-4
JUDGE_WIDTH = 128


@dataclass(frozen=True)
class Weights:
    dynamics_cycle: float
    adversarial: float
    action_cycle: float


ACROSS_PHYSICS, ACROSS_BODIES, FROM_IMAGES = Weights(20, 1, 1), Weights(100, 10, 30), Weights(200, 10, 30)


class VectorReader(nn.Module):
    """G, with the target's rows. It starts from the correspondence."""

    encoder = None

    def __init__(self, problem: Problem, data: Transitions, scale: Standardiser) -> None:
        super().__init__()
        self._rows, start = Rows.of(data, scale.mean.device), problem.correspondence.reading_map()
        self.translator = learnable_translator(start, data.spaces, self._rows.observations, scale)

    def draw(self, count: int) -> Rows:
        return translated_rows(self.translator.translate, self._rows.draw(count))

    def frozen(self) -> Callable[[int], Rows]:
        """Return `draw` for a phase in which G does not change."""
        return torch.no_grad()(self.draw)


class Judge:
    """A discriminator, which learns to tell real samples from translated ones."""

    saved = ("_network", "_descent")

    def __init__(self, size: int, device: torch.device) -> None:
        self._network = Mlp([size, JUDGE_WIDTH, JUDGE_WIDTH, 1]).to(device)
        self._descent = Descent(self._network.parameters(), RATE)

    def loss(self, real: Tensor, translated: Tensor) -> Tensor:
        """Take one step of its own training, and return the translator's scalar loss."""
        on_real, on_translated = self._network(torch.stack([real, translated.detach()]))
        self._descent.step((functional.softplus(-on_real) + functional.softplus(on_translated)).mean())
        return functional.softplus(-self._network(translated)).mean()


def dcc(problem: Problem) -> Proposal:
    view, known, effort, device = problem.target, problem.correspondence, problem.effort, problem.source.models.device
    while view.remaining > 1:
        view.episode(uniform(view.spaces, problem.generator))
    source = _random_source_rows(problem)
    dynamics = Dynamics(source).to(device)
    fit(dynamics.parameters(), dynamics.loss, source, effort.of(DYNAMICS_STEPS), DYNAMICS_RATE, effort.advance)

    reader = (ImageReader if known.needs_sight else VectorReader)(problem, problem.target_data(), dynamics.standardise)
    to_target, to_source = matching.corresponding(known, problem.source.models)
    same_readings = [match.basis for match in known.readings] == [NAME] * view.spaces.observation_size
    same_readings &= not known.missing_readings
    weights = FROM_IMAGES if known.needs_sight else ACROSS_PHYSICS if same_readings else ACROSS_BODIES
    states, our_actions, their_actions = (
        Judge(size, device) for size in (dynamics.state_size, dynamics.action_size, view.spaces.action_size)
    )

    def dynamics_cycle(theirs: Rows, actions: Tensor) -> Tensor:
        errors = dynamics.next_states(theirs.observations, actions) - theirs.next_observations
        return weights.dynamics_cycle * (errors / dynamics.standardise.scale).abs().mean()

    def state_loss(ours: Rows, theirs: Rows) -> Tensor:
        fooling = states.loss(dynamics.standardise(ours.observations), dynamics.standardise(theirs.observations))
        return weights.adversarial * fooling + dynamics_cycle(
            theirs, to_source.unbounded(theirs.observations, theirs.actions)
        )

    def action_loss(ours: Rows, theirs: Rows) -> Tensor:
        sent, read = (
            to_target.unbounded(ours.observations, ours.actions),
            to_source.unbounded(theirs.observations, theirs.actions),
        )
        fooling = their_actions.loss(theirs.actions, sent) + our_actions.loss(ours.actions, read)
        action_cycle = functional.l1_loss(to_source.unbounded(ours.observations, sent), ours.actions)
        return weights.adversarial * fooling + weights.action_cycle * action_cycle + dynamics_cycle(theirs, read)

    phases = [(action_loss, nn.ModuleList([to_target, to_source]))]
    # Where only the physics differs, the states need no translating, and learning G could only do it harm.
    phases += [] if same_readings else [(state_loss, nn.ModuleList([reader]))]
    descents = [Descent(trained.parameters(), RATE) for _, trained in phases]
    for _ in range(ALTERNATIONS):
        for (loss, trained), descent in reversed(list(zip(phases, descents, strict=True))):
            draw = reader.draw if loss is state_loss else reader.frozen()
            parts = {
                "trained": trained,
                "descent": descent,
                "states": states,
                "ours": our_actions,
                "theirs": their_actions,
            }
            for _ in resumable(effort.of(PHASE_UPDATES), effort.advance, **parts):
                theirs = draw(BATCH_SIZE)
                descent.step(loss(source.draw(BATCH_SIZE), theirs))
    policy = translated_policy(problem.source.policy, reader.translator, to_target, view.spaces)
    return Proposal(Policy(policy.chain, policy.spaces, policy.notes, reader.encoder))


def planned_updates(effort: Effort) -> int:
    return effort.of(DYNAMICS_STEPS) + 2 * ALTERNATIONS * effort.of(PHASE_UPDATES)


def _random_source_rows(problem: Problem) -> Rows:
    simulator, episodes, left = problem.source.simulator, [], problem.effort.of(SOURCE_STEPS)
    while left > 0:
        episodes.append(simulator.episode(uniform(simulator.spaces, problem.generator), left))
        left -= len(episodes[-1])
    return Rows.of(concatenate(episodes), problem.source.models.device)
