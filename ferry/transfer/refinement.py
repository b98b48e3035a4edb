"""Improving H for value, where the target cannot copy the source's motion and needs its own."""

import copy

import torch

from ferry.data.replay import Replay, Rows, minibatches
from ferry.learners.actor_critic import ActorCritic
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.fitting import fit
from ferry.models.links import ActionTranslator, Chain
from ferry.transfer.effort import Effort
from ferry.transfer.matching import Translators
from ferry.transfer.source_models import SourceModels

MODEL_STEPS = 800
MODEL_RATE = 5e-4
WARM_UP_BURSTS = 8
ROUND_BURSTS = 28
BURST_UPDATES = 125
BATCH_SIZE = 128
REAL_ROWS_PER_BATCH = 24
IMAGINED_STEPS = 3
RETURN_STEPS = 1
IMAGINED_NOISE = 0.2
ACTOR_RATE = 3e-4
CRITIC_RATE = 1e-3
AVERAGING = 0.15
PENALTY = 1.0
SOURCE_START_SHARE = 0.5


class Refinement:
    """TD3 on translated reward, fed mostly by short rollouts of a target dynamics model. Only H and the critic move."""

    def __init__(
        self, source: Chain, critic: Critic, start: Translators, models: SourceModels, discount: float, effort: Effort
    ) -> None:
        self._models, self._discount, self._effort = models, discount, effort
        self._translator = copy.deepcopy(start.to_target)
        self._average = copy.deepcopy(start.to_target)
        self._actor = Chain([*copy.deepcopy(source).requires_grad_(False).links, self._translator])
        # Both start as the source's, reading target actions through P.
        self.dynamics, critic = copy.deepcopy(models.dynamics), copy.deepcopy(critic)
        self.dynamics.read_actions_through(start.to_source.linear)
        critic.read_actions_through(start.to_source.linear)
        self._learner = ActorCritic(self._actor, critic, LearnerSettings(saturation_penalty=PENALTY))
        self._warm = False

    def improve(self, rows: Rows, pace: float) -> ActionTranslator:
        """Learn from all target `rows` so far, which carry translated rewards, at `pace` times the full rate."""
        effort = self._effort
        fit(self.dynamics.parameters(), self.dynamics.loss, rows, effort.of(MODEL_STEPS), MODEL_RATE, effort.advance)
        self._learner.set_learning_rates(pace * ACTOR_RATE, pace * CRITIC_RATE)
        real = Replay.holding(rows)
        if not self._warm:
            # Until the critic knows the target's values, its gradient would only harm H.
            for _ in range(effort.of(WARM_UP_BURSTS)):
                self._burst(rows, real, move_actor=False)
            self._warm = True
        for _ in range(effort.of(ROUND_BURSTS)):
            self._burst(rows, real, move_actor=True)
            # The learner wanders from burst to burst; its running average acts more steadily.
            for average, current in zip(self._average.parameters(), self._translator.parameters(), strict=True):
                average.data.lerp_(current.data, AVERAGING)
        return copy.deepcopy(self._average)

    def _burst(self, rows: Rows, real: Replay, move_actor: bool) -> None:
        imagined_rows = BURST_UPDATES * (BATCH_SIZE - REAL_ROWS_PER_BATCH)
        starts = imagined_rows // IMAGINED_STEPS
        borrowed = int(SOURCE_START_SHARE * starts)
        imagined = self._imagine(
            torch.cat([rows.draw(starts - borrowed).observations, self._models.rows.draw(borrowed).observations])
        )
        samples = [
            real.sample(BURST_UPDATES * REAL_ROWS_PER_BATCH, self._discount, RETURN_STEPS),
            imagined.sample(imagined_rows, self._discount, RETURN_STEPS),
        ]
        self._learner.train(minibatches(samples, BURST_UPDATES), move_actor)
        self._effort.advance(BURST_UPDATES)

    @torch.no_grad()
    def _imagine(self, starts: torch.Tensor) -> Replay:
        """Roll the noisy policy through the model from states that the target really visited."""
        replay = Replay(IMAGINED_STEPS * len(starts), lanes=len(starts))
        states = starts
        for _ in range(IMAGINED_STEPS):
            actions, _ = self._actor(states)
            actions = (actions + IMAGINED_NOISE * torch.randn_like(actions)).clamp(-1, 1)
            next_states = self.dynamics.next_states(states, actions)
            rewards, terminated = self._models.reward(states, next_states)
            replay.add(Rows(states, actions, next_states, rewards, terminated, terminated))
            states = torch.where(terminated[:, None] > 0, starts, next_states)
        return replay
