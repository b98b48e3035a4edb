"""The command line: arguments in, one pipeline call out."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, ClassVar, Literal

import tyro

from ferry.base.errors import FerryError
from ferry.pipeline.catalogue import descriptions
from ferry.pipeline.request import UNSTATED_DEFAULT, Request


@dataclass(frozen=True)
class TrainSource(Request):
    """Train the source policy, or take it from the cache or from source.policy."""

    stages: ClassVar[tuple[str, ...]] = ("train-source",)
    steps: Annotated[int | None, UNSTATED_DEFAULT] = None
    """Training steps, in place of the task file's."""


@dataclass(frozen=True)
class CollectData(Request):
    """Record source transitions and the first target transitions."""

    stages: ClassVar[tuple[str, ...]] = ("collect-data",)
    source_transitions: Annotated[int | None, UNSTATED_DEFAULT] = None
    """By default, 100,000."""
    target_transitions: Annotated[int | None, UNSTATED_DEFAULT] = None
    """They count against the target's budget. By default, a tenth of it."""
    policy: Annotated[Literal["noisy", "trained", "random"] | None, UNSTATED_DEFAULT] = None
    """What acts: the source policy with noise (the default), without it, or random actions."""


@dataclass(frozen=True)
class Translate(Request):
    """Train the translators, spending the rest of the target's budget in rounds."""

    stages: ClassVar[tuple[str, ...]] = ("translate",)


@dataclass(frozen=True)
class Evaluate(Request):
    """Score source, direct and translated; write the report and videos."""

    stages: ClassVar[tuple[str, ...]] = ("evaluate",)
    episodes: Annotated[int | None, UNSTATED_DEFAULT] = None
    """Episodes for each policy. By default, 50."""
    videos: Annotated[int | None, UNSTATED_DEFAULT] = None
    """3 (the default) films the worst, median and best episodes; 2 the worst and best; 1 the median; 0 none."""
    camera: Annotated[str | None, UNSTATED_DEFAULT] = None
    """The name of a camera in the MuJoCo model."""


@dataclass(frozen=True)
class RunAll(Evaluate, CollectData, TrainSource):
    """Run all four stages, skipping those whose inputs are unchanged."""

    stages: ClassVar[tuple[str, ...]] = ("train-source", "collect-data", "translate", "evaluate")


@dataclass(frozen=True)
class Tasks:
    """List the built-in tasks."""


COMMANDS = {
    "run": RunAll,
    "train-source": TrainSource,
    "collect-data": CollectData,
    "translate": Translate,
    "evaluate": Evaluate,
    "tasks": Tasks,
}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        command = tyro.extras.subcommand_cli_from_dict(
            dict(COMMANDS),
            prog="ferry",
            description="Carry a control policy from one domain to another.",
            args=arguments,
            config=(tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff),
        )
        _dispatch(command)
    except (FerryError, OSError) as error:
        if os.environ.get("FERRY_TRACEBACK"):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Finished stages are kept; run the same command to go on from them.", file=sys.stderr)
        return 130
    return 0


def _dispatch(command: TrainSource | CollectData | Translate | Evaluate | Tasks) -> None:
    if isinstance(command, Tasks):
        for name, description in descriptions().items():
            print(f"{name:26}{description}")
        return
    # Imported in this order so that help, and mistakes in a task file, do not wait for torch.
    from ferry.pipeline.task import load_task

    task = load_task(command.task)

    from ferry.pipeline.stages import execute

    execute(command, task, command.stages, asdict(command))
