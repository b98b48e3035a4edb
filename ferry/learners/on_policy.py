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
from ferry.learners.exploration import Drift
from ferry.learners.learner import Learner, Lesson
from ferry.learners.scouting import OPENING_STEPS, is_flat, scout
from ferry.models.descent import Descent, require_finite
from ferry.models.networks import Mlp, Standardiser

SCOUTING_SPREAD, CAREFUL_SPREAD = 1.0, 0.2
"""Of the drives: where rewards lie far off, and the most for a finished policy."""
CAREFUL_MARGIN = 3.0
"""The mean lead in logits of a finished policy's choice."""
WARM_UP_STEPS = 20_000
SCOUTING_STEPS = 16_000
FINDS = 8
"""How many to scout for, once there is one."""
FOLLOWED_SHARE = 0.3
"""Of the largest advantage among the scouts' steps, from which a step is copied."""
FOLLOWING_STEPS, FOLLOWING_BATCH = 100, 256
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
        *("width", "learning_rate", "rollout_steps", "gae_lambda", "entropy_bonus", "noise_scale"),
        "saturation_penalty",
    )
    defaults: ClassVar = {"saturation_penalty": 0.001}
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
        self._advantage_size = 0.0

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
        require_finite(self.parameters[-1].sum(), "the policy")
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
        rows, _ = self._act(experience, min(OPENING_STEPS, self.total // 5))
        going_on = self.settings.discount * (1 - rows.terminated.mean())
        self._returns.mean.fill_(rows.rewards.mean() / (1 - going_on))
        if self.lesson.start:
            self._sharpen(rows.observations)
        else:
            self.actor.standardise.observe(rows.observations)
            self._scout(experience, rows)

    def _sharpen(self, observations: Tensor) -> None:
        """Make a discrete policy mostly take its best action. Drives that came from elsewhere may be close together."""
        if choices := self.lesson.spaces.choices:
            best = self.actor.drives(observations).topk(min(len(choices), 2)).values
            for parameter in self.actor.network.layers[-1].parameters():
                parameter.mul_(CAREFUL_MARGIN / (best[:, 0] - best[:, -1]).mean().clamp(min=1e-3))

    def _scout(self, experience: Experience, plain: Rows) -> None:
        """If smooth noise finds rewards that `plain` noise does not, start as a copy of the steps that led there.

        Left to itself, the policy would learn from the values' errors, which teach it to keep still.
        """
        pieces, finds = list[tuple[Rows, Tensor]](), 0
        limit = self.total // 2 if is_flat(plain) else min(SCOUTING_STEPS, self.total // 10)

        def may_go_on() -> bool:
            return self.done < (self.total // 10 if finds else limit)

        def wander() -> Rows:
            pieces.append(self._act(experience, OPENING_STEPS, is_smooth=True))
            return pieces[-1][0]

        self.randomness.set_spread(SCOUTING_SPREAD)
        while finds < FINDS and scout(plain, wander, may_go_on):
            finds += 1
        if not (finds and self._follow(Rows.join([rows for rows, _ in pieces]), torch.cat([d for _, d in pieces]))):
            self.randomness.set_spread(self.settings.noise_scale)

    def _follow(self, rows: Rows, draws: Tensor) -> bool:
        """Copy the best of the `draws`, unless what they found is a loss, such as a fall."""
        usual = self._returns.mean.expand(rows.size)
        gains = advantages_of(rows, usual, usual, self.settings.environments, self.settings.discount, 1)
        if gains.max() < -gains.min():
            return False
        self.actor.standardise.observe(rows.observations)
        best = (gains >= FOLLOWED_SHARE * gains.max()).nonzero()[:, 0]
        with torch.enable_grad():
            for index in best[torch.randint(len(best), (FOLLOWING_STEPS, FOLLOWING_BATCH))]:
                self.ascend(self.randomness.log_chance(self.shape(rows.observations[index]), draws[index]).mean())
        self._sharpen(rows.observations)
        return True

    def _act(self, experience: Experience, count: int, is_smooth: bool = False) -> tuple[Rows, Tensor]:
        """Return rows and their draws."""
        draws = []

        def behave(moment: Moment) -> np.ndarray:
            observations = torch.as_tensor(moment.observations, device=self.lesson.device)
            drives = self.actor.drives(observations).cpu().numpy()
            drawn, actions = self.randomness.draw(drives, self._drift.draw(moment, is_smooth))
            draws.append(drawn)
            return actions

        rows = experience.gather(behave, max(min(count, self.total - self.done), 1))
        self.done = experience.steps
        return rows, rows.rewards.new_tensor(np.concatenate(draws))

    @torch.no_grad()
    def _gather(self, experience: Experience, count: int) -> Sample:
        (rows, draws), settings = self._act(experience, count), self.settings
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
