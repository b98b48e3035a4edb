"""One task, seed and folder: what every stage is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream
from ferry.data.spaces import Spaces
from ferry.domains.domain import Domain, Recipe
from ferry.domains.fingerprint import fingerprint
from ferry.domains.horizon import find_episode_steps
from ferry.domains.target_view import TargetView
from ferry.models.policy import Policy
from ferry.models.policy_file import read_policy
from ferry.pipeline.run_folder import RunFolder
from ferry.pipeline.task import Task

COPIES = 16


@dataclass(frozen=True)
class Run:
    task: Task
    seed: int
    folder: RunFolder
    device: torch.device

    @cached_property
    def source(self) -> Recipe:
        settings, folder = self.task.settings.source, self.task.path.parent
        return Recipe(settings, folder, fallback_episode_steps=find_episode_steps(Recipe(settings, folder)))

    @cached_property
    def target(self) -> Recipe:
        settings = self.task.settings.target
        return Recipe(settings, self.task.path.parent, settings.shift, self.source.fallback_episode_steps)

    @cached_property
    def source_fingerprint(self) -> dict[str, Any]:
        return fingerprint(self.source)

    @cached_property
    def target_fingerprint(self) -> dict[str, Any]:
        return fingerprint(self.target)

    def fingerprints(self) -> dict[str, Any]:
        """Both are inputs of every later stage: a changed domain may leave an earlier stage's outputs the same."""
        return {"source": self.source_fingerprint, "target": self.target_fingerprint}

    def require_matching_domains(self) -> None:
        """Build both domains, so that a mistake in the target shows before the source is trained."""
        with Domain(self.source) as source, Domain(self.target, blind=True) as target:
            require_same_layout(source.spaces, "the source", target.spaces, "the target")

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


def require_same_layout(first: Spaces, first_name: str, second: Spaces, second_name: str) -> None:
    def layout(spaces: Spaces) -> str:
        return f"{spaces.observation_size} readings and {spaces.action_size} actions"

    if layout(first) != layout(second):
        raise FerryError(
            f"There are {layout(first)} in {first_name}, and {layout(second)} in {second_name}. "
            "ferry needs the same readings in both, and as many actions. Check both env settings."
        )
    keys = [[".".join(part.keys) for part in spaces.observation_parts] for spaces in (first, second)]
    if first.observation_parts != second.observation_parts and all(names != [""] for names in keys):
        raise FerryError(
            f"The observation has the keys {keys[0]} in {first_name}, and {keys[1]} in {second_name}. "
            "Give both the same keys and sizes."
        )
    names = first.observation_names, second.observation_names
    if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
        raise FerryError(
            f"The readings are {names[0]} in {first_name}, and {names[1]} in {second_name}. Put them in the same order."
        )
