"""The Python API, which the command line calls too.

Imports are inside the functions, so that help, and mistakes in a task file, do not wait for torch.
"""

# Without this, inspect.signature would look for the names that only the type checker imports.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferry.base.errors import require_choice
from ferry.base.files import read_json
from ferry.pipeline.catalogue import descriptions

if TYPE_CHECKING:
    from ferry.data.transitions import Transitions
    from ferry.models.policy import Policy
    from ferry.pipeline.check import Findings
    from ferry.pipeline.task import Task

Place = str | Path
TaskLike = Place | Mapping[str, Any]
"""A built-in task's name, a TOML file's path, or its tables as a dictionary."""
STAGE_OPTIONS = {
    "train-source": ("learner", "steps", "tensorboard"),
    "collect-data": ("source_transitions", "target_transitions", "policy"),
    "translate": (),
    "evaluate": ("episodes", "policies", "videos", "camera"),
}


def run(task: TaskLike, **options: Any) -> dict[str, Any]:
    """Run all four stages, with the options of `ferry run`. Return the content of report.json, and its "folder"."""
    return _report(run_stages(tuple(STAGE_OPTIONS), task, **options))


def train_source(task: TaskLike, **options: Any) -> Path:
    """Train or import the source policy. Return the run folder."""
    return run_stages(("train-source",), task, **options)


def collect_data(task: TaskLike, **options: Any) -> Path:
    """Record source transitions and the first target transitions. Return the run folder."""
    return run_stages(("collect-data",), task, **options)


def translate(task: TaskLike, **options: Any) -> dict[str, Any]:
    """Train the translators. Return as `run` does, with no results yet."""
    return _report(run_stages(("translate",), task, **options))


def evaluate(task: TaskLike, **options: Any) -> dict[str, Any]:
    """Score and film the policies. Return as `run` does."""
    return _report(run_stages(("evaluate",), task, **options))


def run_stages(names: tuple[str, ...], task: TaskLike, out: Place | None = None, **options: Any) -> Path:
    from ferry.pipeline.request import Request

    common = {field.name for field in fields(Request)}
    for key in options:
        require_choice("option", key, [*common - {"task"}, *(each for name in names for each in STAGE_OPTIONS[name])])
    shared = {key: value for key, value in options.items() if key in common}
    request, loaded = Request("TASK" if isinstance(task, Mapping) else str(task), _path(out), **shared), _load(task)

    from ferry.pipeline.stages import execute

    return execute(request, loaded, names, options)


def sweep(
    plan: Place | Mapping[str, Any],
    out: Place | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str = "cpu",
    videos: int = 0,
) -> list[dict[str, Any]]:
    """Run a sweep file, or its keys as a dictionary. Return the rows of runs.csv; a failed run's has an "error"."""
    from ferry.pipeline.sweeps.sweep import sweep

    return sweep(
        plan if isinstance(plan, Mapping) else Path(plan).expanduser(), _path(out), workers, ray, device, videos
    )


def tasks() -> dict[str, str]:
    """Return each built-in task's description."""
    return descriptions()


def init(source: Place, out: Place | None = None) -> Path:
    """Write a task file for a Gymnasium id, a "module:function", or an MJCF or URDF file. Return its path."""
    from ferry.pipeline import init

    return init.init(str(source), _path(out))


def check(task: TaskLike, seed: int = 0, out: Place | None = None) -> Findings:
    """Try a task without training. Print the result, or read its `differences`, `warnings` and `problems`."""
    loaded = _load(task)

    from ferry.pipeline import check

    return check.check(loaded, seed, _path(out))


def load_policy(path: Place, device: str = "cpu", normalizer: Place | bool | None = None) -> Policy:
    """Open a saved policy, or a Stable-Baselines3 archive with its `normalizer`. It needs no simulator."""
    from ferry.models.compute import choose_device
    from ferry.models.policy_file import open_policy

    return open_policy(
        Path(path), choose_device(device), normalizer if isinstance(normalizer, bool) else _path(normalizer)
    )


def export(
    policy: Place | Policy,
    out: Place | None = None,
    seed: int = 0,
    normalizer: Place | None = None,
    force: bool = False,
    collect: bool = False,
    noise: float | None = None,
) -> Path:
    """Write one ONNX file, checked against the policy; with `collect`, one that adds noise. Return its path."""
    from ferry.pipeline import export

    given = str(policy) if isinstance(policy, Path) else policy
    return export.export(given, _path(out), seed, _path(normalizer), force, collect, noise)


def load_dataset(path: Place, **layout: Any) -> Transitions:
    """Open transitions in any format that ferry reads. Frames are read only when they are indexed."""
    from ferry.data.logs.formats import read_log
    from ferry.pipeline.datasets import layout_of

    return read_log(layout_of(path, **layout)).data.for_users()


def describe_dataset(path: Place, **layout: Any) -> str:
    """Return the text of `ferry data info`."""
    from ferry.pipeline import datasets

    return datasets.info(datasets.layout_of(path, **layout))


def save_dataset(data: Transitions, out: Place, format: str | None = None) -> None:
    """Write what `load_dataset` returned, or some of its rows, to a new file or folder."""
    from ferry.pipeline import datasets

    datasets.write(Path(out), data.as_stored(), format)


def convert_dataset(
    path: Place, out: Place, format: str | None = None, like: Place | None = None, **layout: Any
) -> None:
    """Write a dataset in another format, and in the columns, units and control period of `like`."""
    from ferry.pipeline import datasets

    datasets.convert(datasets.layout_of(path, **layout), Path(out), format, _path(like))


def mix_datasets(
    paths: Sequence[Place],
    out: Place,
    shares: Sequence[float] = (),
    format: str | None = None,
    transitions: int | None = None,
    seed: int = 0,
) -> None:
    """Blend datasets by whole episodes, in `shares` of the transitions."""
    from ferry.pipeline import datasets

    datasets.blend(list(map(Path, paths)), shares, Path(out), format, transitions, seed)


def _load(task: TaskLike) -> Task:
    if isinstance(task, Mapping):
        from ferry.pipeline.python_task import task_from

        return task_from(task)
    from ferry.pipeline.task import load_task

    return load_task(str(task))


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


def _report(folder: Path) -> dict[str, Any]:
    return read_json(folder / "report.json") | {"folder": folder}
