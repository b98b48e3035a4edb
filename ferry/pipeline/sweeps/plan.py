"""The sweep file, and the runs that it stands for."""

import copy
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from ferry.base.errors import FerryError
from ferry.base.files import hash_value
from ferry.base.settings import Settings, as_list, read_toml
from ferry.pipeline.catalogue import built_in_tasks, find_task
from ferry.pipeline.task import Task, TaskSettings

MOST_RUNS = 10_000
LONGEST_NAME = 60


class SweepSettings(Settings):
    tasks: Annotated[list[str], as_list] = Field(min_length=1)
    methods: Annotated[list[str], as_list] = Field(default_factory=list)
    """By default, each task's own."""
    seeds: Annotated[list[NonNegativeInt], as_list] = Field(default=[0, 1, 2], min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    """Keys of the task file, each with the values to try."""


@dataclass(frozen=True)
class Job:
    """One run, in plain values that hold on any machine with the sweep's folder."""

    task: str
    """A built-in name, or a path from that folder."""
    method: str
    seed: int
    changes: dict[str, Any]
    """By dotted key."""

    def load(self, folder: Path) -> Task:
        path = _find(self.task, folder)
        tables = read_toml(path)
        for key, value in self.changes.items():
            _put(tables, key.split("."), copy.deepcopy(value))
        return Task(path, TaskSettings.parse(tables, f"{path} with {self.variant}" if self.changes else str(path)))

    @property
    def variant(self) -> str:
        return ", ".join(f"{key} = {json.dumps(value, default=str)}" for key, value in self.changes.items())

    @property
    def place(self) -> Path:
        """Of its run folder. It does not change when the sweep gains other runs."""
        names = self.task.removesuffix(".toml"), self.method, self.variant
        return Path(*(_as_file_name(name) for name in names if name), f"seed-{self.seed}")

    def source_name(self, folder: Path) -> str:
        """Runs with the same one share a source policy."""
        task = self.load(folder)
        home = "" if self.task in built_in_tasks() else str(Path(self.task).parent)
        return hash_value([task.settings.source.model_dump(mode="json", exclude_unset=True), home, self.seed])[:16]


def plan(sweep: SweepSettings, folder: Path) -> list[Job]:
    """Every variant of every task is read here, so that a mistake shows before any run starts."""
    choices = dict(_choices(sweep.settings))
    count = len(sweep.tasks) * max(len(sweep.methods), 1) * len(sweep.seeds) * math.prod(map(len, choices.values()))
    if not 0 < count <= MOST_RUNS:
        raise FerryError(f"The sweep has {count:,} runs. Give each setting a value, and at most {MOST_RUNS:,} in all.")
    jobs = {}
    for name, values in product(sweep.tasks, product(*choices.values())):
        name, changes = (
            name.lower() if name.lower() in built_in_tasks() else name,
            dict(zip(choices, values, strict=True)),
        )
        settings = Job(name, "", 0, changes).load(folder).settings
        if settings.target.hardware:
            raise FerryError(f"The target of {name} is hardware, which a sweep may not move. Use `ferry run` for it.")
        methods = [settings.translate.with_options(method=each).method for each in sweep.methods]
        for method, seed in product(methods or [settings.translate.method], sweep.seeds):
            job = Job(name, method, seed, changes)
            jobs[job.place] = job
    return list(jobs.values())


def _choices(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _choices(value, f"{above}{key}.")
        else:
            yield above + key, list(value) if isinstance(value, list | tuple) else [value]


def _put(table: dict[str, Any], keys: list[str], value: Any) -> None:
    """A task file's keys may be in any letter case, and names of parts may not."""
    key = keys[0] if keys[0] in table else next((each for each in table if each.lower() == keys[0].lower()), keys[0])
    if not keys[1:]:
        table[key] = value
        return
    if not isinstance(table.get(key), dict):
        table[key] = {}
    _put(table[key], keys[1:], value)


def _find(name: str, folder: Path) -> Path:
    return find_task(str(folder / name) if name not in built_in_tasks() and (folder / name).is_file() else name)


def _as_file_name(text: str) -> str:
    """Where that loses something, a hash keeps two names apart."""
    plain = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:LONGEST_NAME]
    return plain if plain == text else f"{plain}-{hash_value(text)[:6]}"
