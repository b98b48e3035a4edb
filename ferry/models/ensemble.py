"""Several forward models, each with its own spread. Where they differ, the data has not said what happens."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.models.dynamics import Dynamics
from ferry.models.fitting import fit

WIDTH = 128
LEAST_SPREAD = 0.01
"""In deviations of a step's change."""
ROUND_STEPS, MOST_ROUNDS = 2000, 8
RATE, SLOWING = 3e-3, 0.7
LEAST_GAIN = 0.03
"""Of the held-out error, for another round."""
HELD_OUT_EVERY, MOST_HELD_OUT = 10, 5000


class Member(Dynamics):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, WIDTH)
        self.spread = nn.Linear(WIDTH, self.state_size)

    def distribution(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the deviation of the standardised change, each (batch, state_size)."""
        features = self.network.features(torch.cat([self.standardise(states), actions], dim=1))
        return self.network.layers[-1](features), LEAST_SPREAD + functional.softplus(self.spread(features))

    def loss(self, rows: Rows) -> Tensor:
        means, spreads = self.distribution(rows.observations, rows.actions)
        misfit = ((means - self.change(rows)) / spreads).square() / 2 + spreads.log()
        # Unweighted, a likelihood gives up on the hard steps (Seitzer et al., 2022).
        return (spreads.detach() * misfit).mean()

    @torch.no_grad()
    def error(self, rows: Rows) -> float:
        return float(functional.mse_loss(self(rows.observations, rows.actions), self.change(rows)))

    def learn(self, rows: Rows, held_out: Rows, steps: int) -> None:
        """Train in rounds of `steps` until the held-out error stops falling, and keep the best."""
        best, least = copy.deepcopy(self.state_dict()), self.error(held_out)
        for number in range(MOST_ROUNDS):
            fit(self.parameters(), self.loss, rows, steps, RATE * SLOWING**number)
            before, error = least, self.error(held_out)
            if error < least:
                best, least = copy.deepcopy(self.state_dict()), error
            if error > (1 - LEAST_GAIN) * before:
                break
        self.load_state_dict(best)


class Ensemble(nn.Module):
    usual_doubt: Tensor

    def __init__(self, rows: Rows, count: int) -> None:
        super().__init__()
        self.members = [Member(rows) for _ in range(count)]
        self.parts, self.moving = nn.ModuleList(self.members), self.members[0].moving
        self.register_buffer("usual_doubt", torch.ones(()))

    def learn(self, rows: Rows, round_steps: int = ROUND_STEPS) -> None:
        order = torch.randperm(rows.size, device=rows.rewards.device)
        count = max(min(rows.size // HELD_OUT_EVERY, MOST_HELD_OUT), 1)
        held_out, learned = rows.take(order[:count]), rows.take(order[min(count, rows.size - 1) :])
        for member in self.members:
            member.learn(learned, held_out, round_steps)
        self.usual_doubt.mul_(self.doubt(held_out.observations, held_out.actions).mean())

    def next_states(self, states: Tensor, actions: Tensor, noise: float) -> Tensor:
        """Draw each row's from one member, by its own spread, which takes the place of `noise`."""
        changes = torch.empty_like(states)
        shares = torch.randperm(len(states), device=states.device).tensor_split(len(self.members))
        for member, rows in zip(self.members, shares, strict=True):
            means, spreads = member.distribution(states[rows], actions[rows])
            changes[rows] = member.standardise_change.restore(means + spreads * torch.randn_like(means))
        return states + changes

    @torch.no_grad()
    def doubt(self, states: Tensor, actions: Tensor) -> Tensor:
        """Return (batch,): the deviation of all the members' draws, as a multiple of its mean on held-out rows."""
        means, spreads = map(
            torch.stack, zip(*(each.distribution(states, actions) for each in self.members), strict=True)
        )
        return (means.var(dim=0, correction=0) + spreads.square().mean(dim=0)).mean(dim=1).sqrt() / self.usual_doubt
