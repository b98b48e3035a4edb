"""robomimic's HDF5: a group for each demonstration."""

import json
from dataclasses import replace

import h5py

from ferry.base.names import natural_order
from ferry.data.logs.arrays import Arrays, by_role, read_episodes
from ferry.data.logs.steps import Steps


def read_robomimic(file: h5py.File) -> Steps:
    group = file["data"]
    steps = read_episodes({name: group[name] for name in sorted(group, key=natural_order)}, _columns)
    rate = json.loads(group.attrs.get("env_args", "{}")).get("env_kwargs", {}).get("control_freq")
    return replace(steps, spaces=steps.spaces.model_copy(update={"control_period": 1 / rate if rate else None}))


def _columns(demonstration: Arrays) -> Arrays:
    columns = by_role(demonstration)
    if "done" in columns:
        # It is set on every step at which the task is solved, and the demonstration goes on.
        columns["terminated"] = columns.pop("done")[...]
        columns["terminated"][:-1] = 0
    return columns
