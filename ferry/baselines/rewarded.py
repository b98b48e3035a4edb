"""TD3, or DQN for discrete actions, on the target's own reward: from the source policy, or from nothing."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from ferry.data.replay import Rows
from ferry.domains.domain import Domain, Recipe
from ferry.learners.dqn import Dqn
from ferry.learners.experience import Experience
from ferry.learners.learner import Lesson
from ferry.learners.off_policy import UPDATES_PER_BURST
from ferry.learners.settings import LearnerSettings
from ferry.learners.td3 import Td3
from ferry.models.checkpoints import place, resume, saving
from ferry.models.critic import Critic
from ferry.models.links import Chain, StateTranslator
from ferry.models.policy import Policy
from ferry.transfer import matching
from ferry.transfer.merging import merge, trainable
from ferry.transfer.problem import Problem
from ferry.transfer.rivals import Proposal
from ferry.transfer.state_cycle import translated_rows
from ferry.transfer.state_map import linear_translator, with_extra_columns

FINE_TUNING_RATE = 3e-4


class _Metered(Domain):
    """The target with its reward. It counts steps and resets, and gives readings through G if there is one."""

    saved = ("spent",)

    def __init__(self, recipe: Recipe, reader: StateTranslator | None) -> None:
        super().__init__(replace(recipe, missing_reward=None))
        self._calls, self._reader = 0, reader
        if reader:
            self.spaces = self.spaces.with_readings([f"state[{index}]" for index in range(reader.sizes["state_size"])])

    @property
    def spent(self) -> int:
        return self._calls + self.instances[0].stops

    @spent.setter
    def spent(self, count: int) -> None:
        self._calls = count - self.instances[0].stops

    @torch.no_grad()
    def _read(self, readings: np.ndarray) -> np.ndarray:
        self._calls += 1
        if not self._reader:
            return readings
        return self._reader.translate(self._reader.linear.weight.new_tensor(readings)).cpu().numpy()

    def reset(self, index: int, seed: int) -> np.ndarray:
        return self._read(super().reset(index, seed))

    def step(self, copies: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        readings, *rest = super().step(copies, actions)
        return self._read(readings), *rest


def scratch(target: Recipe, settings: LearnerSettings, problem: Problem) -> Proposal:
    return _learn(target, settings, problem)


def finetune(target: Recipe, settings: LearnerSettings, problem: Problem) -> Proposal:
    """Start from the direct policy and the source's critic, widened to all the target's readings and motors."""
    source, known, models = problem.source, problem.correspondence, problem.source.models
    reader = linear_translator(with_extra_columns(known, problem.first), problem.target.spaces).to(models.device)
    with torch.no_grad():
        states = translated_rows(reader.translate, Rows.of(problem.first, models.device)).observations
    actor = trainable(source.policy.chain, models.rows.observations, problem.effort)
    to_target, to_source = matching.corresponding(known, models)
    critic = problem.critic.adapted(states, to_source.linear)
    start = Policy(Chain([merge(actor, to_target, states, problem.effort)]), problem.target.spaces)
    return _learn(target, settings.with_options(learning_rate=FINE_TUNING_RATE), problem, reader, start, critic)


def _learn(
    target: Recipe,
    settings: LearnerSettings,
    problem: Problem,
    reader: StateTranslator | None = None,
    start: Policy | None = None,
    critic: Critic | None = None,
) -> Proposal:
    view = problem.target
    # These rivals never read collect-data's rows, which have no reward, but pay for them like any other method.
    steps = view.remaining
    with _Metered(target, reader) as domain:
        device, settings = problem.source.models.device, settings.with_options(steps_per_update=1, environments=1)
        lesson = Lesson(domain.spaces, steps, settings, problem.seed, device, start, critic)
        learner, experience = (Dqn if view.spaces.choices else Td3)(lesson), Experience(domain, problem.seed, device)
        policy, state = learner.policy, SimpleNamespace(saved=("learner", "experience", "domain"))
        state.learner, state.experience, state.domain = learner, experience, domain
        if resume(state, path := place("rewarded.pt"), device):
            spent = domain.spent
            learner.cut(experience.catch_up())
            domain.spent = spent

        def has_room() -> bool:
            """A burst takes a step for each update, and at worst ends an episode with each as well."""
            burst = (1 + view.overhead) * UPDATES_PER_BURST
            return not learner.done or (learner.done < steps and domain.spent + burst <= steps)

        for _ in saving(state, path, has_room):
            learner.advance(experience)
            problem.effort.advance(UPDATES_PER_BURST)
    view.charge(domain.spent)
    chain = Chain([*filter(None, [reader]), *policy.chain.links])
    return Proposal(Policy(chain, view.spaces, policy.notes), "This method learned from the target's reward.")
