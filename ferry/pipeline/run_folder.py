"""The run folder: whose it is, what each stage left in it, and replacing that without losing it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.files import (
    PARTIAL_PREFIX,
    format_header,
    hash_path,
    hash_value,
    read_json,
    remove,
    require_format,
    sole_use,
    write_json,
)
from ferry.domains.tape import Tape
from ferry.pipeline.catalogue import built_in_tasks
from ferry.pipeline.request import STAGE_NAMES
from ferry.pipeline.task import Task

FORMAT_VERSION = 1
REPORT, UNFINISHED = "report.json", "unfinished"
OUTPUTS = {
    "train-source": ("source",),
    "collect-data": ("data/source.h5", "data/target.h5"),
    "translate": ("translated", "rounds", "data/rounds.h5"),
    "evaluate": ("report.html", "videos"),
}


class RunFolder:
    """A stage counts as finished only once its record, `stages/<stage>.json`, is there and matches its outputs."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def claimed(self, task: Task, seed: int, overwrite: bool) -> Iterator[None]:
        """Hold the folder for one task and seed, keeping other commands out."""
        with sole_use(self.path):
            self._take_over(task, seed, overwrite)
            for leftover in [
                *self.path.glob(f"{PARTIAL_PREFIX}*"),
                *self.path.glob(f"{UNFINISHED}/*/{PARTIAL_PREFIX}*"),
            ]:
                remove(leftover)
            yield

    def unfinished(self, stage: str) -> Path:
        """Return the folder in which a running stage saves its work."""
        return self.path / UNFINISHED / stage

    def forget_unfinished(self, stage: str) -> None:
        remove(self.unfinished(stage))
        with suppress(OSError):
            (self.path / UNFINISHED).rmdir()

    def tape(self, stage: str) -> Tape:
        return Tape(self.unfinished(stage) / "target.tape")

    def record(self, stage: str) -> dict[str, Any] | None:
        path = self.path / _record_name(stage)
        return read_json(path) if path.exists() else None

    def task_file(self) -> Path:
        """Return where its task was. One that was given as a dictionary never had a file."""
        name = read_json(self.path / "run.json")["task_file"]
        return built_in_tasks().get(name, self.path / name)

    def is_intact(self, record: dict[str, Any]) -> bool:
        return all(hash_path(self.path / name) == digest for name, digest in record["outputs"].items())

    def commit(self, stage: str, scratch: Path, record: dict[str, Any]) -> Path | None:
        """Move a stage's outputs in from `scratch`. Return where the results that they replace went, if any did."""
        outputs = {name: hash_path(scratch / name) for name in OUTPUTS[stage]}
        previous, index = self.record(stage), STAGE_NAMES.index(stage)
        unchanged = previous is not None and previous["outputs"] == outputs
        kept_at = self._set_aside(STAGE_NAMES[index : index + 1] if unchanged else STAGE_NAMES[index:])
        for name in outputs:
            if (scratch / name).exists():
                _move(scratch / name, self.path / name)
        write_json(self.path / _record_name(stage), record | {"outputs": outputs})
        return kept_at

    def _take_over(self, task: Task, seed: int, overwrite: bool) -> None:
        is_built_in = task.path in built_in_tasks().values()
        identity = format_header("run", FORMAT_VERSION) | {
            "task": task.name,
            "task_file": task.name if is_built_in else os.path.relpath(task.path, self.path.resolve()),
            "task_hash": hash_value(task.settings.model_dump(mode="json")),
            "seed": seed,
        }
        header_path = self.path / "run.json"
        found = self._results_of(STAGE_NAMES)
        header = read_json(header_path) if header_path.exists() else None
        if header is None:
            obstacle = f"{found[0]}, which is from no ferry run" if found else None
        else:
            require_format(header_path, header, "run", FORMAT_VERSION)
            # An edited task file is still the same run, and so is a moved one.
            was_moved = header["task_hash"] == identity["task_hash"] and not self.task_file().exists()
            same_task = header["task_file"] == identity["task_file"] or was_moved
            is_ours = (same_task and header["seed"] == seed) or not found
            obstacle = None if is_ours else f"another run (task {header['task_file']}, seed {header['seed']})"
        if obstacle and not overwrite:
            raise FerryError(
                f"{self.path} holds {obstacle}. Check the task and --seed, choose another --out, "
                "or start afresh here by passing --overwrite to run or train-source."
            )
        if obstacle:
            say(f"Moved the results that were here to {self._set_aside(STAGE_NAMES)}")
        if header != identity:
            write_json(header_path, identity)

    def _results_of(self, stages: tuple[str, ...]) -> list[str]:
        """List what is there, last stage first, so that no record outlives what it was made from as they are moved."""
        names = [name for stage in reversed(stages) for name in (_record_name(stage), *OUTPUTS[stage])]
        # Evaluate only adds to the report, which is rebuilt from the records.
        report = [REPORT] if "translate" in stages or (self.path / _record_name("evaluate")).exists() else []
        return [name for name in report + names if (self.path / name).exists()]

    def _set_aside(self, stages: tuple[str, ...]) -> Path | None:
        """Move the results of `stages` into a new folder in replaced/, and return it."""
        names = self._results_of(stages)
        if not names:
            return None
        earlier = [int(path.name) for path in (self.path / "replaced").glob("*") if path.name.isdecimal()]
        shelf = self.path / "replaced" / str(max(earlier, default=0) + 1)
        for name in names:
            _move(self.path / name, shelf / name)
        return shelf


def _record_name(stage: str) -> str:
    return f"stages/{stage}.json"


def _move(origin: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    origin.replace(destination)
