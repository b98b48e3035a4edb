"""The task file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ferry.base.settings import Settings, any_case, as_list, read_toml
from ferry.data.logs.layout import Layout, resolved
from ferry.domains.settings import EnvironmentSettings, Shift
from ferry.learners.settings import LearnerSettings
from ferry.pipeline.catalogue import find_task
from ferry.transfer.settings import TranslateSettings


class SourceSettings(EnvironmentSettings):
    learner: Annotated[str, any_case] = "td3"
    steps: int = Field(default=400_000, ge=100, le=1_000_000_000)
    policy: str | None = None
    normalizer: str | Literal[False] | None = None
    settings: LearnerSettings = LearnerSettings()


class TargetSettings(EnvironmentSettings):
    hardware: bool | None = None
    steps: int = Field(default=20_000, ge=100, le=10_000_000)
    shift: Shift = Shift()
    logs: Annotated[list[Layout], as_list] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_a_simulation(self) -> Self:
        if self.hardware:
            raise ValueError("hardware = true is not supported: ferry has no safety limits for a real machine yet.")
        if self.hardware is None and self.is_factory:
            raise ValueError(
                f"ferry cannot see whether {self.env} moves a real machine. If it does not, add hardware = false."
            )
        return self


class CollectSettings(Settings):
    source_transitions: int = Field(default=100_000, ge=100, le=10_000_000)
    target_transitions: int | None = Field(default=None, ge=2)
    policy: Annotated[Literal["noisy", "trained", "random"], any_case] = "noisy"


class EvaluateSettings(Settings):
    episodes: int = Field(default=50, ge=2, le=100_000)
    videos: int = Field(default=3, ge=0, le=3)
    camera: str | None = None


class TaskSettings(Settings):
    description: str = ""
    source: SourceSettings
    target: TargetSettings
    collect: CollectSettings = CollectSettings()
    translate: TranslateSettings = TranslateSettings()
    evaluate: EvaluateSettings = EvaluateSettings()


@dataclass(frozen=True)
class Task:
    path: Path
    settings: TaskSettings

    @property
    def name(self) -> str:
        return self.path.stem

    def log_layouts(self) -> list[Layout]:
        return [resolved(layout, self.path.parent) for layout in self.settings.target.logs]


def load_task(name: str) -> Task:
    """Read a built-in task by its name, or a TOML file by its path."""
    path = find_task(name)
    return Task(path, TaskSettings.parse(read_toml(path), str(path)))
