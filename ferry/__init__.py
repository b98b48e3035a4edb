"""Carry a control policy from one domain to another."""

from typing import Any

from ferry.api import (
    check,
    collect_data,
    convert_dataset,
    describe_dataset,
    evaluate,
    export,
    init,
    load_dataset,
    load_policy,
    mix_datasets,
    run,
    save_dataset,
    sweep,
    tasks,
    train_source,
    translate,
)
from ferry.base.errors import FerryError

__all__ = [
    "FerryError",
    "RobotEnv",
    "check",
    "collect_data",
    "convert_dataset",
    "describe_dataset",
    "evaluate",
    "export",
    "init",
    "load_dataset",
    "load_policy",
    "mix_datasets",
    "run",
    "save_dataset",
    "sweep",
    "tasks",
    "train_source",
    "translate",
]


def __getattr__(name: str) -> Any:
    """Load MuJoCo only for those who ask for `RobotEnv`."""
    if name != "RobotEnv":
        raise AttributeError(f"module 'ferry' has no attribute {name!r}")
    from ferry.domains.robot import RobotEnv

    return RobotEnv
