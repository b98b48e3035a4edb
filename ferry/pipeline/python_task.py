"""A task that a Python program gives as a dictionary, with objects where a file has names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferry.domains.objects import name_environment, name_policy
from ferry.pipeline.task import Task, TaskSettings


def task_from(tables: Mapping[str, Any]) -> Task:
    """Paths hold from the working folder. An environment alone stands for a table with only `env`."""
    plain = _plain(tables)
    name = plain.pop("name", "task")
    for side in {"source", "target"} & set(plain):
        table = plain[side] = plain[side] if isinstance(plain[side], dict) else {"env": plain[side]}
        env = table.get("env", "")
        if not isinstance(env, str):
            table["env"] = name_environment(env)
            # One from gymnasium.make is as much a simulation as its id.
            if side == "target" and getattr(env, "spec", None):
                table.setdefault("hardware", False)
        if not isinstance(table.get("policy"), str | None):
            table["policy"] = name_policy(table["policy"])
    return Task(Path.cwd() / f"{name}.toml", TaskSettings.parse(plain, "The task"))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
