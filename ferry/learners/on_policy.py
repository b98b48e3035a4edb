"""The on-policy learners' loop: draw actions, estimate their advantages, improve, and forget the rows."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ferry.base.randomness import stream
from ferry.data.history import Moment
from ferry.data.replay import Rows
from ferry.learners.distributions import Categorical, Gaussian
from ferry.learners.experience import Experience
from ferry.learners.exploration import CORRELATION_STEPS, Drift
from ferry.learners.learner import Learner, Lesson, require_finite
from ferry.learners.scouting import OPENING_STEPS, is_flat, scout
from ferry.models.descent import Descent
from ferry.models.networks import Mlp, Standardiser

SCOUTING_SPREAD, CAREFUL_SPREAD = 1.0, 0.2
"""Of the drives: where rewards lie far off, and the most for a finished policy."""
CAREFUL_MARGIN = 3.0
"""The mean lead in logits of a finished policy's choice."""
WARM_UP_STEPS = 20_000
SCOUTING_STEPS = 16_000
SCOUTS_FROM = 13.0
"""The shortest correlation time, in steps, of a lane that stays a scout."""
SCOUTS_SHARE = 0.3
"""Of the run, over which the scouts become fewer."""
FORGETTING = 1e-4
"""Of the advantages' size, at each step. Scaled by their own, those of a rollout without news would be loud noise."""


class Sample(NamedTuple):
    observations: Tensor
    draws: Tensor
    shapes: Tensor
    """Of the distributions that they came from."""
    advantages: Tensor
    """Standardised."""
    returns: Tensor
    """In the value network's units."""


def advantages_of(rows: Rows, values: Tensor, next_values: Tensor, lanes: int, discount: float, decay: float) -> Tensor:
    """Return (rows,) generalised advantages (Schulman et al., 2016) of whole steps of `lanes` environments."""
    surprises = (rows.rewards + discount * (1 - rows.terminated) * next_values - values).view(-1, lanes)
    carried = (discount * decay * (1 - rows.ended)).view(-1, lanes)
    for step in reversed(range(len(surprises) - 1)):
        surprises[step].addcmul_(carried[step], surprises[step + 1])
    return surprises.flatten()


class OnPolicy(Learner):
    takes = (
        *Learner.takes,
        *("width", "learning_rate", "rollout_steps", "gae_lambda", "entropy_bonus", "noise", "noise_scale"),
        "saturation_penalty",
    )
    defaults: ClassVar = {"noise": "auto", "saturation_penalty": 0.001}
    default_steps = 2_000_000
    saved = (
        *Learner.saved,
        "randomness",
        "_value",
        "_returns",
        "_descent",
        "_value_descent",
        "_generator",
        "_drift",
        "_has_scouts",
        "_advantage_size",
    )

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        spaces, settings, device, self.actor = lesson.spaces, self.settings, lesson.device, self._first_actor()
        if not lesson.start:
            self.actor.network.layers[-1].weight.data *= 0.01
            self.actor.network.layers[-1].bias.data *= 0
        self.policy = self._acting_through(self.actor)
        spread = min(settings.noise_scale, CAREFUL_SPREAD if lesson.start else np.inf)
        self.randomness = Categorical() if spaces.choices else Gaussian(spaces.action_size, spread).to(device)
        self._value = Mlp([spaces.observation_size, settings.width, settings.width, 1]).to(device)
        self._value.start_at_zero()
        self._returns = Standardiser(1).to(device)
        self.parameters: list[nn.Parameter] = [*self.actor.parameters(), *self.randomness.parameters()]
        self._descent = Descent(self.parameters, settings.learning_rate, epsilon=1e-5)
        self._value_descent = Descent(self._value.parameters(), settings.learning_rate)
        self._generator = stream(lesson.seed, "exploration")
        self._drift = Drift(spaces, settings.environments, self._generator)
        self._has_scouts, self._advantage_size = settings.noise == "ornstein-uhlenbeck", 0.0

    def improve(self, sample: Sample) -> None:
        """Change the policy, and the values."""
        raise NotImplementedError

    def advance(self, experience: Experience) -> None:
        if not self.done:
            self._open(experience)
        for descent in (self._descent, self._value_descent):
            descent.set_rate(self._falling_rate())
        sample = self._gather(experience, self.settings.rollout_steps * experience.lanes)
        if self.lesson.start and self.done < min(WARM_UP_STEPS, self.total // 10):
            self.passes(sample, 4, 256, self.fit_values)
        else:
            self.improve(sample)
        require_finite(self.parameters[-1].sum())
        if not self.lesson.start:
            self.actor.standardise.observe(sample.observations)

    def shape(self, observations: Tensor) -> Tensor:
        return self.randomness.shape(self.actor.drives(observations))

    def ratios(self, sample: Sample, shapes: Tensor) -> Tensor:
        """Return (batch,): how many times likelier each draw is under `shapes` than it was."""
        log_chance = self.randomness.log_chance
        return (log_chance(shapes, sample.draws) - log_chance(sample.shapes, sample.draws)).exp()

    def objective(self, sample: Sample, gain: Callable[[Tensor, Tensor], Tensor] = torch.mul) -> Tensor:
        """Return the scalar mean of `gain(ratios, advantages)`, with the bonus for entropy and the cost of strain."""
        drives = self.actor.drives(sample.observations)
        shapes, settings = self.randomness.shape(drives), self.settings
        total = gain(self.ratios(sample, shapes), sample.advantages).mean()
        if settings.entropy_bonus:
            total = total + settings.entropy_bonus * self.randomness.entropy(shapes)
        return total - settings.saturation_penalty * drives.square().mean()

    def ascend(self, objective: Tensor) -> None:
        self._descent.step(-objective)

    def fit_values(self, sample: Sample) -> None:
        values = self._value(self.actor.standardise(sample.observations))[:, 0]
        self._value_descent.step((values - sample.returns).square().mean())

    def passes(self, sample: Sample, epochs: int, batch_size: int, learn: Callable[[Sample], object]) -> None:
        """Go through `sample` in shuffled batches."""
        count = len(sample.draws)
        for _ in range(epochs):
            for index in torch.randperm(count, device=self.lesson.device).tensor_split(-(-count // batch_size)):
                learn(Sample(*(column[index] for column in sample)))

    def values(self, observations: Tensor) -> Tensor:
        return self._returns.restore(self._value(self.actor.standardise(observations)))[:, 0]

    def entropy(self, observations: Tensor) -> float:
        return float(self.randomness.entropy(self.shape(observations)))

    @torch.no_grad()
    def _open(self, experience: Experience) -> None:
        """Take the scale of the readings, and a first guess at every value, from a few steps."""
        rows, _ = self._act(experience, min(OPENING_STEPS, self.total // 5), np.inf)
        if self.settings.noise == "auto" and not self.lesson.start:
            rows = self._scout(experience, rows)
        going_on = self.settings.discount * (1 - rows.terminated.mean())
        self._returns.mean.fill_(rows.rewards.mean() / (1 - going_on))
        if not self.lesson.start:
            self.actor.standardise.observe(rows.observations)
        elif choices := self.lesson.spaces.choices:
            # Another learner's drives are no logits, and may be close together.
            best = self.actor.drives(rows.observations).topk(min(len(choices), 2)).values
            for parameter in self.actor.network.layers[-1].parameters():
                parameter.mul_(CAREFUL_MARGIN / (best[:, 0] - best[:, -1]).mean().clamp(min=1e-3))

    def _scout(self, experience: Experience, plain: Rows) -> Rows:
        """Keep a few lanes of smooth noise if that finds something. Return the rows that the learner will meet."""
        # Where all rewards are alike, the policy could only learn from the values' errors, so it waits.
        limit = self.total // 2 if is_flat(plain) else min(SCOUTING_STEPS, self.total // 10)
        self.randomness.set_spread(SCOUTING_SPREAD)
        found = scout(plain, lambda: self._act(experience, OPENING_STEPS, 0)[0], lambda: self.done < limit)
        self._has_scouts = found is not None
        self.randomness.set_spread(SCOUTING_SPREAD if found else self.settings.noise_scale)
        return found or plain

    def _act(self, experience: Experience, count: int, shortest: float) -> tuple[Rows, Tensor]:
        """Return rows and their draws. Noise is smooth in the lanes whose correlation time is at least `shortest`."""
        draws = []

        def behave(moment: Moment) -> np.ndarray:
            observations = torch.as_tensor(moment.observations, device=self.lesson.device)
            drives = self.actor.drives(observations).cpu().numpy()
            drawn, actions = self.randomness.draw(drives, self._drift.draw(moment, shortest))
            draws.append(drawn)
            return actions

        rows = experience.gather(behave, max(min(count, self.total - self.done), 1))
        self.done = experience.steps
        return rows, rows.rewards.new_tensor(np.concatenate(draws))

    @torch.no_grad()
    def _gather(self, experience: Experience, count: int) -> Sample:
        gone = self.done / (SCOUTS_SHARE * self.total) if self._has_scouts else np.inf
        shortest = SCOUTS_FROM + gone * (CORRELATION_STEPS[1] - SCOUTS_FROM)
        (rows, draws), settings = self._act(experience, count, shortest), self.settings
        values, next_values = self.values(torch.cat([rows.observations, rows.next_observations])).chunk(2)
        gains = advantages_of(rows, values, next_values, experience.lanes, settings.discount, settings.gae_lambda)
        self._rescale_values(returns := (gains + values)[:, None])
        size = float(gains.std(correction=0))
        self._advantage_size = max(size, self._advantage_size * (1 - FORGETTING) ** rows.size, 1e-8)
        advantages = (gains - gains.mean()) / self._advantage_size
        return Sample(rows.observations, draws, self.shape(rows.observations), advantages, self._returns(returns)[:, 0])

    def _rescale_values(self, returns: Tensor) -> None:
        """Take (rows, 1) into the scale of returns, and leave the values as they were (van Hasselt et al., 2016)."""
        scales, last = self._returns, self._value.layers[-1]
        mean, scale = scales.mean.clone(), scales.scale.clone()
        scales.observe(returns)
        last.weight.mul_(scale / scales.scale)
        last.bias.copy_((last.bias * scale + mean - scales.mean) / scales.scale)
