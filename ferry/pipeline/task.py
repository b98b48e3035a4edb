"""The task file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from ferry.base.files import hash_path, hash_value, locate
from ferry.base.settings import Settings, any_case, as_list, read_toml
from ferry.data.logs.layout import Layout, expanded
from ferry.domains.limit_settings import LimitSettings
from ferry.domains.settings import EnvironmentSettings, Shift
from ferry.learners.settings import LearnerSettings
from ferry.pipeline.catalogue import find_task
from ferry.transfer.settings import TranslateSettings

FEWEST_STEPS = 100
Entrant = Annotated[Literal["direct", "translated", "random"], any_case]


class SourceSettings(EnvironmentSettings):
    env: str = ""
    """Empty where there are only logs."""
    learner: Annotated[str, any_case] | None = None
    steps: int | None = Field(default=None, ge=0, le=1_000_000_000)
    """By default, the first learner that fits the spaces, for its own number of steps."""
    policy: str | None = None
    normalizer: str | Literal[False] | None = None
    train_on: bool = False
    """Whether the learner goes on from `policy`."""
    logs: Annotated[list[Layout], as_list] = Field(default_factory=list)
    tensorboard: bool = False
    reference_returns: tuple[FiniteFloat, FiniteFloat] | None = None
    """A random policy's and an expert's, for the normalised score."""
    settings: LearnerSettings = LearnerSettings()

    @property
    def is_trained(self) -> bool:
        return self.train_on or not self.policy

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.steps is not None and self.steps < FEWEST_STEPS and (self.steps or not self.logs):
            raise ValueError(f"steps is {self.steps}. Give at least {FEWEST_STEPS}, or 0 to learn from logs alone.")
        if self.train_on and not self.policy:
            raise ValueError("train_on needs a policy to go on from. Add it.")
        if not self.env and (self.env_kwargs or not self.logs):
            raise ValueError("env is missing. Add it, or give logs alone, without env_kwargs.")
        if self.reference_returns and self.reference_returns[0] >= self.reference_returns[1]:
            raise ValueError("reference_returns are a random policy's and then an expert's. Give the lower first.")
        if self.env and self.logs and not self.is_trained:
            raise ValueError("logs are for a learner, and policy takes its place. Remove one, or set train_on = true.")
        return self


class TargetSettings(EnvironmentSettings):
    env: str = ""
    """Empty where there are only logs."""
    hardware: bool | None = None
    steps: int = Field(default=20_000, ge=0, le=10_000_000)
    shift: Shift = Shift()
    limits: LimitSettings | None = None
    logs: Annotated[list[Layout], as_list] = Field(default_factory=list)

    @property
    def budget(self) -> int:
        return self.steps if self.env else 0

    def chosen_limits(self) -> LimitSettings | None:
        """Hardware always has a stop action."""
        return self.limits or (LimitSettings() if self.hardware else None)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.hardware is None and self.is_factory:
            raise ValueError(
                f"ferry cannot see whether {self.env} moves a real machine. Add hardware = false if it does not, "
                "and hardware = true if it does."
            )
        if 0 < self.budget < FEWEST_STEPS:
            raise ValueError(f"steps is {self.steps}. Give at least {FEWEST_STEPS}, or 0 to learn from logs alone.")
        if not self.env and (self.env_kwargs or self.shift != Shift()):
            raise ValueError("env_kwargs and shift need an env. Add it.")
        return self


class CollectSettings(Settings):
    source_transitions: int = Field(default=100_000, ge=100, le=10_000_000)
    target_transitions: int | None = Field(default=None, ge=2)
    policy: Annotated[Literal["noisy", "trained", "random"], any_case] = "noisy"


class EvaluateSettings(Settings):
    episodes: int | None = Field(default=None, ge=2, le=100_000)
    policies: Annotated[list[Entrant], as_list] = Field(default_factory=list)
    """Those to run in the target."""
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

    def policy_path(self) -> Path:
        name, folder = str(self.settings.source.policy), self.path.parent
        # Stable-Baselines3 adds the suffix when it saves.
        lacks_suffix = (folder / f"{name}.zip").exists() and not (folder / name).exists()
        return locate(name + ".zip" * lacks_suffix, folder, "source.policy").resolve()

    def normalizer(self) -> Path | bool | None:
        name = self.settings.source.normalizer
        return locate(name, self.path.parent, "source.normalizer") if isinstance(name, str) else name

    def log_layouts(self, side: Literal["source", "target"] = "target") -> list[Layout]:
        return [each for layout in getattr(self.settings, side).logs for each in expanded(layout, self.path.parent)]

    def log_hashes(self, side: Literal["source", "target"]) -> list[str]:
        return [
            hash_value(
                [each.model_dump(exclude=set(each.files())), [hash_path(Path(name)) for name in each.files().values()]]
            )
            for each in self.log_layouts(side)
        ]


def load_task(name: str) -> Task:
    """Read a built-in task by its name, or a TOML file by its path."""
    path = find_task(name)
    return Task(path, TaskSettings.parse(read_toml(path), str(path)))
