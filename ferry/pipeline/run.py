"""One task, seed and folder: what every stage is given."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream
from ferry.data.logs.formats import inspect_log, read_log
from ferry.data.logs.inferring import spaces_like
from ferry.data.logs.steps import Log
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.fingerprint import fingerprint
from ferry.domains.horizon import find_episode_steps
from ferry.domains.limit_settings import LimitSettings
from ferry.domains.machine import Machine
from ferry.domains.rollout import rollout, tally, uniform
from ferry.domains.target_view import TargetView
from ferry.models.compute import CPU
from ferry.models.policy import Policy
from ferry.models.policy_file import read_policy
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.source_logs import SourceLogs
from ferry.pipeline.task import Task
from ferry.transfer.correspondence import Correspondence, Robot, correspond

COPIES = 16


@dataclass(frozen=True)
class Run:
    task: Task
    seed: int
    method: str
    folder: RunFolder
    device: torch.device = CPU
    """Where the translators train."""
    is_device_chosen: bool = False
    """Whether the user named it, so that all networks run there."""
    _machine: Machine = field(default_factory=Machine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._machine.disconnect()

    @cached_property
    def source(self) -> Recipe:
        settings, folder = self.task.settings.source, self.task.path.parent
        if not settings.env:
            return self.source_logs.recipe()
        recipe = Recipe(settings, folder, missing_reward=None if self.is_source_paid else 0.0)
        return replace(recipe, fallback_episode_steps=find_episode_steps(recipe))

    @property
    def has_source_environment(self) -> bool:
        return bool(self.task.settings.source.env)

    @cached_property
    def source_logs(self) -> SourceLogs:
        return SourceLogs(
            self.task, self.source_spaces if self.has_source_environment else None, self.seed, self.device
        )

    @cached_property
    def is_source_paid(self) -> bool:
        """Only a source that has logs to imitate may go without a reward."""
        settings = self.task.settings.source
        if not (settings.env and settings.logs):
            return bool(settings.env) or not self.source_logs.unpaid
        with Domain(Recipe(settings, self.task.path.parent, missing_reward=np.nan)) as domain:
            step = next(rollout(domain, uniform(domain.spaces, np.random.default_rng(0)), [0]))
        return not np.isnan(tally([step], 1).mean_return)

    def require_source_reward(self) -> None:
        if self.is_source_paid:
            return
        if self.has_source_environment:
            cause, remedy = "source.env pays no reward", "Give it one, or leave it out if source.logs have rewards"
        else:
            cause, remedy = f"{self.source_logs.unpaid[0]} has no rewards", "Add a column named reward, or source.env"
        raise FerryError(
            f"{cause}, and a translation is judged by the source's. {remedy}. "
            "For the source policy alone, run `ferry train-source`."
        )

    @cached_property
    def target(self) -> Recipe:
        """It cannot be built unless `has_target_environment`."""
        settings = self.task.settings.target
        return Recipe(
            settings,
            self.task.path.parent,
            settings.shift.for_seed(self.seed),
            self.source.fallback_episode_steps,
            settings.chosen_limits(),
            self._machine if settings.hardware else None,
            missing_reward=np.nan,
        )

    @property
    def has_target_environment(self) -> bool:
        return bool(self.task.settings.target.env)

    @cached_property
    def source_fingerprint(self) -> dict[str, Any]:
        return fingerprint(self.source) if self.has_source_environment else self.source_logs.fingerprint()

    @cached_property
    def target_fingerprint(self) -> dict[str, Any]:
        if self.has_target_environment:
            return fingerprint(self.target)
        return {"spaces": self.target_spaces.model_dump_json(), "episode_steps": self.target.settings.episode_steps}

    def fingerprints(self) -> dict[str, Any]:
        """Both are inputs of every later stage: a changed domain may leave an earlier stage's outputs the same."""
        return {"source": self.source_fingerprint, "target": self.target_fingerprint}

    @cached_property
    def _source_robot(self) -> Robot:
        with Domain(self.source) as source:
            if source.spaces.picture:
                raise FerryError(
                    f"The source {self.source.settings.env} observes images, and a source policy must read states. "
                    "Give the environment that observes its state as the source, and this one as the target."
                )
            return Robot(source.spaces, source.skeleton)

    @property
    def source_spaces(self) -> Spaces:
        return self._source_robot.spaces

    @property
    def target_spaces(self) -> Spaces:
        return self.correspondence.target.spaces

    @cached_property
    def correspondence(self) -> Correspondence:
        source, corrections = self._source_robot, self.task.settings.translate.correspondence
        if not self.has_target_environment:
            return correspond(source, Robot(self._spaces_from_logs(), None), corrections)
        with Domain(self.target, blind=True) as target:
            return correspond(source, Robot(target.spaces, target.skeleton), corrections)

    def _spaces_from_logs(self) -> Spaces:
        """Before the first log, the target is taken to read and act as the source does."""
        spaces, limits = self.source_spaces, self.target.limits
        for layout in self.task.log_layouts()[:1]:
            spaces = spaces_like(inspect_log(layout, spaces).data.spaces, spaces)
        if not np.isfinite([spaces.action_low, spaces.action_high]).all():
            low, high = (limits or LimitSettings()).action_ranges(spaces)
            if unbounded := np.array(spaces.action_names)[~np.isfinite(high - low)].tolist():
                raise FerryError(
                    f"The logs have the actions {', '.join(unbounded)}, which the source lacks. Give their ranges in "
                    "target.limits.actions, or rename them to the source's."
                )
            spaces = spaces.model_copy(update={"action_low": tuple(low.tolist()), "action_high": tuple(high.tolist())})
        return limits.applied_to(spaces) if limits else spaces

    @cached_property
    def logs(self) -> list[Log]:
        """The target's, in its spaces."""
        return [read_log(layout, self.target_spaces) for layout in self.task.log_layouts()]

    @cached_property
    def logged(self) -> list[Transitions]:
        """The logs without rewards."""
        return [replace(log.data, rewards=None).without_stand_ins() for log in self.logs]

    def target_view(self, stage: str, spent: int = 0) -> TargetView:
        settings, starts = self.task.settings.target, seed_stream(self.seed, f"target starts for {stage}")
        expected_steps = settings.episode_steps or self.results("train-source")["episode_steps"]
        target = self.target if self.has_target_environment else self.target_spaces
        return TargetView(target, settings.budget, spent, starts, expected_steps, self.folder.tape(stage))

    def device_for(self, gains_from_gpu: bool) -> torch.device:
        return self.device if gains_from_gpu or self.is_device_chosen else CPU

    def policy(self, name: str, learns: bool = False) -> Policy:
        """Load the run's "source" or "translated" policy. Unless it `learns`, it takes a step at a time."""
        return read_policy(self.folder.path / name, self.device_for(learns))

    def results(self, stage: str) -> dict[str, Any]:
        """Return what a finished stage found."""
        record = self.folder.record(stage)
        assert record is not None
        return record["results"]
