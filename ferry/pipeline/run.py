"""One task, seed and folder: what every stage is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream
from ferry.data.logs.formats import read_log
from ferry.data.logs.steps import Log
from ferry.domains.domain import Domain, Recipe
from ferry.domains.fingerprint import fingerprint
from ferry.domains.horizon import find_episode_steps
from ferry.domains.target_view import TargetView
from ferry.models.policy import Policy
from ferry.models.policy_file import read_policy
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.task import Task
from ferry.transfer.correspondence import Correspondence, Robot, correspond

COPIES = 16


@dataclass(frozen=True)
class Run:
    task: Task
    seed: int
    method: str
    folder: RunFolder
    device: torch.device

    @cached_property
    def source(self) -> Recipe:
        settings, folder = self.task.settings.source, self.task.path.parent
        return Recipe(settings, folder, fallback_episode_steps=find_episode_steps(Recipe(settings, folder)))

    @cached_property
    def target(self) -> Recipe:
        settings = self.task.settings.target
        return Recipe(
            settings, self.task.path.parent, settings.shift.for_seed(self.seed), self.source.fallback_episode_steps
        )

    @cached_property
    def source_fingerprint(self) -> dict[str, Any]:
        return fingerprint(self.source)

    @cached_property
    def target_fingerprint(self) -> dict[str, Any]:
        return fingerprint(self.target)

    def fingerprints(self) -> dict[str, Any]:
        """Both are inputs of every later stage: a changed domain may leave an earlier stage's outputs the same."""
        return {"source": self.source_fingerprint, "target": self.target_fingerprint}

    @cached_property
    def correspondence(self) -> Correspondence:
        with Domain(self.source) as source, Domain(self.target, blind=True) as target:
            if source.spaces.picture:
                raise FerryError(
                    f"The source {self.source.settings.env} observes images, and a source policy must read states. "
                    "Give the environment that observes its state as the source, and this one as the target."
                )
            robots = Robot(source.spaces, source.skeleton), Robot(target.spaces, target.skeleton)
        return correspond(*robots, self.task.settings.translate.correspondence)

    @cached_property
    def logs(self) -> list[Log]:
        """The target's, in its spaces."""
        return [read_log(layout, self.correspondence.target.spaces) for layout in self.task.log_layouts()]

    def target_view(self, purpose: str, spent: int = 0) -> TargetView:
        expected_steps = self.results("train-source")["episode_steps"]
        starts = seed_stream(self.seed, f"target starts for {purpose}")
        return TargetView(self.target, self.task.settings.target.steps, spent, starts, expected_steps)

    def policy(self, name: str) -> Policy:
        """Load the run's "source" or "translated" policy."""
        return read_policy(self.folder.path / name, self.device)

    def results(self, stage: str) -> dict[str, Any]:
        """Return what a finished stage found."""
        record = self.folder.record(stage)
        assert record is not None
        return record["results"]
