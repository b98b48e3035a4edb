"""`source.logs`: reading them, and making a domain of them where there is no source environment."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import nn

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.settings import names_function
from ferry.data.logs.formats import read_log
from ferry.data.logs.inferring import closed_spaces
from ferry.data.replay import Rows
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.domain import Recipe
from ferry.domains.stand_in import StandIn
from ferry.models.compute import CPU, repeatable
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.imports.sb3 import is_archive
from ferry.models.policy_file import open_policy
from ferry.models.world import World
from ferry.pipeline.cache import remember
from ferry.pipeline.task import Task
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import learn_models, planned_updates


class SourceLogs:
    """`spaces` are the source environment's, if there is one."""

    def __init__(self, task: Task, spaces: Spaces | None, seed: int, device: torch.device) -> None:
        self._task, self._layouts, self._seed, self._device = task, task.log_layouts("source"), seed, device
        spaces = spaces or _spaces_of_policy(task) or closed_spaces([read_log(layout).data for layout in self._layouts])
        if spaces.picture:
            raise FerryError("source.logs have images, and a source policy must read states. Give logs of the state.")
        self._pieces = [read_log(layout, spaces).data for layout in self._layouts]
        self.unpaid = [
            each.path for each, data in zip(self._layouts, self._pieces, strict=True) if data.rewards is None
        ]
        """The logs that have no rewards."""

    @cached_property
    def data(self) -> Transitions:
        """All of them. It has rewards only if each has."""
        return concatenate([replace(data, rewards=None) if self.unpaid else data for data in self._pieces])

    @property
    def episode_steps(self) -> int:
        return self._task.settings.source.episode_steps or int(self.data.ages.max()) + 1

    def returns(self) -> np.ndarray:
        """Return those of the whole episodes, or of all if none is."""
        episodes = self.data.episodes()
        whole = [each for each in episodes if each.terminated[-1] or len(each) >= self.episode_steps]
        return np.array([each.rewards.sum() for each in whole or episodes if each.rewards is not None])

    def sample(self, count: int, generator: np.random.Generator) -> Transitions:
        """Return about `count` rows: episodes at random, or all there are."""
        episodes = self.data.without_stand_ins().episodes()
        drawn = concatenate([episodes[index] for index in generator.permutation(len(episodes))])
        return drawn.keeping(np.arange(len(drawn)) < count)

    def fingerprint(self) -> dict[str, Any]:
        return {"logs": self._task.log_hashes("source"), "episode_steps": self.episode_steps}

    def recipe(self) -> Recipe:
        build = partial(StandIn, self.data.spaces, self.data.observations[self.data.ages == 0], lambda: self._world)
        settings = self._task.settings.source.model_copy(update={"env": "a model of source.logs"})
        return Recipe(settings, self._task.path.parent, fallback_episode_steps=self.episode_steps, stand_in=build)

    @cached_property
    def _world(self) -> World:
        data, share = self.data.without_stand_ins(), self._task.settings.translate.effort
        rows = Rows.of(data, self._device)
        with repeatable(self._seed, "stand-in"):
            dynamics, reward = Dynamics(rows).to(self._device), RewardModel(rows).to(self._device)

        def learn() -> None:
            with progress_bar(
                "a model of the logs", planned_updates(Effort(share), has_inverse=False), "update"
            ) as bar:
                learn_models([dynamics, reward], rows, Effort(share, bar.update))

        key = self.fingerprint() | {"effort": share, "device": self._device.type}
        remember("stand-in", key, self._seed, nn.ModuleList([dynamics, reward]), learn)
        world = World.around(dynamics.cpu(), reward.cpu(), Rows.of(data, CPU))
        return replace(world, is_discrete=bool(self.data.spaces.choices))


def _spaces_of_policy(task: Task) -> Spaces | None:
    """A saved policy knows the actions' bounds better than logs do."""
    name = task.settings.source.policy
    if not name or names_function(name) or not ((path := task.policy_path()).is_dir() or is_archive(path)):
        return None
    return open_policy(path, CPU, task.normalizer()).spaces
