"""Laying a user's names, units and control period over what a file says."""

import re
from dataclasses import replace

from ferry.base.errors import FerryError
from ferry.base.names import matching_columns
from ferry.data.logs.layout import Layout
from ferry.data.logs.steps import Log
from ferry.data.spaces import READINGS_KEY

UNORDERED_QUATERNION = re.compile(r"(.*?)[._ ]?(?:quat(?:ernion)?|orientation)[._ ]?\[?([0-3])\]?", re.IGNORECASE)


def declared(log: Log, layout: Layout) -> Log:
    spaces = log.data.spaces
    old = [*spaces.observation_names, *spaces.action_names]
    new = _in_order("reading", layout.reading_names, spaces.observation_names) + _in_order(
        "action", layout.action_names, spaces.action_names
    )
    units = [
        *map(spaces.observation_units.get, spaces.observation_names),
        *map(spaces.action_units.get, spaces.action_names),
    ]
    size = spaces.observation_size
    kept = matching_columns(layout.readings, new[:size]) if layout.readings else list(range(size))
    for name, replacement in layout.rename.items():
        for column in matching_columns([name], new, "column"):
            new[column] = replacement
    for column, name in enumerate(new if layout.quaternion_order else ()):
        if layout.quaternion_order and (found := UNORDERED_QUATERNION.fullmatch(name)):
            new[column] = f"{found[1]}.q{layout.quaternion_order[int(found[2])]}".lstrip(".")
    for pattern, unit in layout.units.items():
        # A pattern may use the file's name for a column, or the new one.
        for column in matching_columns([pattern], old + new, "column"):
            units[column % len(old)] = unit
    log = log.with_spaces(
        observation_names=tuple(new[:size]),
        action_names=tuple(new[size:]),
        observation_units={name: unit for name, unit in zip(new[:size], units[:size], strict=True) if unit},
        action_units={name: unit for name, unit in zip(new[size:], units[size:], strict=True) if unit},
        control_period=layout.control_period or spaces.control_period,
    )
    return log if len(kept) == size else _with_readings(log, kept)


def _in_order(kind: str, given: list[str], present: tuple[str, ...]) -> list[str]:
    if given and len(given) != len(present):
        raise FerryError(f"{kind}_names has {len(given)} names, and it has {len(present)} {kind}s. Give one for each.")
    return list(given or present)


def _with_readings(log: Log, columns: list[int]) -> Log:
    data, spaces = log.data, log.data.spaces
    fewer = spaces.with_readings(
        [spaces.observation_names[column] for column in columns], (READINGS_KEY,) * bool(spaces.picture)
    )
    readings = {name: getattr(data, name)[:, columns] for name in ("observations", "next_observations")}
    return replace(log, data=replace(data, spaces=fewer, **readings)).with_spaces(
        observation_units=spaces.observation_units
    )
