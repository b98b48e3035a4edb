"""The command line: arguments in, one pipeline call out."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import tyro
from tyro.conf import Positional

from ferry import api
from ferry.base.errors import FerryError
from ferry.pipeline.request import STAGE_NAMES, UNSTATED_DEFAULT, Request, TaskName


@dataclass(frozen=True)
class TrainSource(Request):
    """Train the source policy, or take it from the cache or from source.policy."""

    stages: ClassVar[tuple[str, ...]] = ("train-source",)
    learner: Annotated[str | None, UNSTATED_DEFAULT] = None
    """td3, sac, ddpg, dqn, ppo, trpo, a2c, ars, q-learning, fqi, lspi or mpc; from logs, td3-bc, cql, bcq, awac,
    offline-sac, mopo, bc or gail. Of the task's settings, it keeps discount."""
    steps: Annotated[int | None, UNSTATED_DEFAULT] = None
    """Training steps, in place of the task file's."""
    tensorboard: bool = False
    """Log the training for TensorBoard, as well as to source-training.csv."""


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
    """Episodes for each policy. By default, 50, or 10 on hardware."""
    policies: Annotated[tuple[Literal["direct", "translated", "random"], ...] | None, UNSTATED_DEFAULT] = None
    """Those to run in the target. By default, direct and translated; on hardware, translated unless it failed."""
    videos: Annotated[int | None, UNSTATED_DEFAULT] = None
    """3 (the default) films the worst, median and best episodes; 2 the worst and best; 1 the median; 0 none."""
    camera: Annotated[str | None, UNSTATED_DEFAULT] = None
    """The name of a camera in the MuJoCo model."""


@dataclass(frozen=True)
class RunAll(Evaluate, CollectData, TrainSource):
    """Run all four stages, skipping those whose inputs are unchanged."""

    stages: ClassVar[tuple[str, ...]] = STAGE_NAMES


@dataclass(frozen=True)
class Sweep:
    """Run tasks by methods by seeds by settings, and compare them. Run it again to go on after a stop."""

    plan: Annotated[Positional[Path], tyro.conf.arg(metavar="FILE")]
    """A TOML file with tasks, and any methods, seeds and settings."""
    out: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """The sweep's folder. By default, runs/sweeps/<name>."""
    workers: Annotated[int | None, UNSTATED_DEFAULT] = None
    """Local runs at a time. By default, one for each core."""
    ray: Annotated[str | None, UNSTATED_DEFAULT, tyro.conf.arg(metavar="ADDRESS")] = None
    """Run on this Ray cluster instead."""
    device: str = "cpu"
    """As for `ferry run`. By default each run has a core, rather than all sharing a GPU."""
    videos: Literal[0, 1, 2, 3] = 0
    """For each run."""


@dataclass(frozen=True)
class Tasks:
    """List the built-in tasks."""


@dataclass(frozen=True)
class Init:
    """Write a commented task file; for a model file, also the reward and observation to fill in."""

    source: Annotated[Positional[str], tyro.conf.arg(metavar="SOURCE")]
    """A Gymnasium id, a module:function, or an MJCF or URDF file."""
    out: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """The task file, or its folder. By default, it is named after the source."""


@dataclass(frozen=True)
class Check:
    """Try both domains, the policy and the logs, and say what differs and what is wrong."""

    task: TaskName
    """A built-in task, or the path of a TOML file."""
    seed: int = 0
    out: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """The run folder whose policies may have recorded the logs, if it is not the usual one."""


@dataclass(frozen=True)
class Export:
    """Write a policy as one ONNX file, and check it against the original."""

    policy: Annotated[Positional[str], tyro.conf.arg(metavar="POLICY")]
    """A run folder, a policy folder, a Stable-Baselines3 archive, or a task that has run in its usual folder."""
    out: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """The .onnx file. By default, it is beside the policy and named after it."""
    seed: int = 0
    """Of the task's run."""
    normalizer: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """VecNormalize's file, for an archive."""
    force: bool = False
    """Export a policy whose verdict is failed."""
    collect: bool = False
    """Write a recording policy: the latest, or direct transfer before any translation, with bounded noise."""
    noise: Annotated[float | None, UNSTATED_DEFAULT] = None
    """That noise's deviation, as a share of half the action range. By default, the task's."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    path: Annotated[Positional[Path], tyro.conf.arg(metavar="DATASET")]
    """A file or folder of transitions, or a TOML file that describes one."""
    actions: Annotated[tuple[str, ...], UNSTATED_DEFAULT] = ()
    """Patterns of a table's action columns, if their names do not tell."""
    commands: Annotated[str | None, UNSTATED_DEFAULT] = None
    """A second table that holds the actions, at their own times."""
    control_period: Annotated[float | None, UNSTATED_DEFAULT] = None
    """Seconds from one row to the next."""
    frames: Annotated[str | None, UNSTATED_DEFAULT] = None
    """A video, or a folder of images, with one frame a row."""


@dataclass(frozen=True, kw_only=True)
class Written:
    format: Annotated[str | None, UNSTATED_DEFAULT] = None
    """ferry (the default for .h5), d4rl (.hdf5), npz (.npz), minari or npy."""


@dataclass(frozen=True, kw_only=True)
class Info(Dataset):
    """Show episodes, returns, ranges, constant columns, non-finite values and jumps."""


@dataclass(frozen=True, kw_only=True)
class Convert(Written, Dataset):
    """Write a dataset in another format."""

    out: Annotated[Positional[Path], tyro.conf.arg(metavar="OUT")]
    """A new file or folder."""
    like: Annotated[Path | None, UNSTATED_DEFAULT] = None
    """A dataset whose columns, units and control period to convert to."""
    skip_non_finite: bool = False
    """Leave out transitions with an empty or non-finite value."""


@dataclass(frozen=True, kw_only=True)
class Mix(Written):
    """Blend datasets by whole episodes, in the first one's columns, units and control period."""

    paths: Annotated[Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DATASET ...")]
    out: Path
    """A new file or folder."""
    shares: Annotated[tuple[float, ...], UNSTATED_DEFAULT] = ()
    """Each dataset's share of the transitions. By default, they are equal."""
    transitions: Annotated[int | None, UNSTATED_DEFAULT] = None
    """By default, as many as the shares allow."""
    seed: int = 0


def _one_of(commands: dict[str, Any]) -> Any:
    return reduce(
        or_, (Annotated[kind, tyro.conf.subcommand(name, prefix_name=False)] for name, kind in commands.items())
    )


DATA_COMMANDS = _one_of({"info": Info, "convert": Convert, "mix": Mix})


@dataclass(frozen=True)
class Data:
    """Look at, convert or mix datasets."""

    command: Annotated[DATA_COMMANDS, tyro.conf.arg(name="")]  # type: ignore[valid-type]
    """What to do."""


COMMANDS = {
    "run": RunAll,
    "train-source": TrainSource,
    "collect-data": CollectData,
    "translate": Translate,
    "evaluate": Evaluate,
    "sweep": Sweep,
    "tasks": Tasks,
    "init": Init,
    "check": Check,
    "export": Export,
    "data": Data,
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
        return _dispatch(command.command if isinstance(command, Data) else command)
    except (FerryError, OSError) as error:
        if os.environ.get("FERRY_TRACEBACK"):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "Stopped. Its work is saved: run the same command to go on.",
            file=sys.stderr,
        )
        return 130


def _dispatch(command: Any) -> int:
    options = asdict(command)
    match command:
        case Tasks():
            for name, description in api.tasks().items():
                print(f"{name:26}{description}")
        case Check():
            print(findings := api.check(**options))
            return int(bool(findings.problems))
        case Sweep():
            return int(any(row["error"] for row in api.sweep(**options)))
        case Info():
            print(api.describe_dataset(**options))
        case TrainSource() | CollectData() | Translate() | Evaluate():
            folder = api.run_stages(command.stages, **options)
            print(command.next_step(command.stages[-1], folder))
        case _:
            calls = {Init: api.init, Export: api.export, Convert: api.convert_dataset, Mix: api.mix_datasets}
            calls[type(command)](**options)  # type: ignore[operator]
    return 0
