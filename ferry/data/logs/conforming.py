"""Putting a log into other spaces: their columns' order, their units and their control period."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.names import NAMELESS
from ferry.data.logs.naming import UNORDERED_QUATERNION
from ferry.data.logs.steps import Log
from ferry.data.logs.units import conversion
from ferry.data.spaces import Spaces

SYNONYMS = {"pos": "position", "angle": "position", "qpos": "position", "vel": "velocity", "qvel": "velocity"}
PERIOD_TOLERANCE = 0.03
BOUND_TOLERANCE = 0.05
"""Of the action's range."""


def conform(log: Log, wanted: Spaces) -> Log:
    data, have = log.data, log.data.spaces
    needed, found = (
        f"{each.dtype} frames of shape {each.shape}" if each else "none" for each in (wanted.picture, have.picture)
    )
    if wanted.picture and found != needed:
        raise FerryError(f"It needs {needed}, and has {found}. Declare frames = a video or folder of that size.")
    columns, factors, notes = _match(
        "reading", have.observation_names, have.observation_units, wanted.observation_names, wanted.observation_units
    )
    if wanted.choices:
        actions = _choices(log, wanted)
    else:
        motors, scales, more = _match(
            "action", have.action_names, have.action_units, wanted.action_names, wanted.action_units
        )
        actions, notes = _within_bounds(log, data.actions[:, motors] * scales, wanted), notes + more
    readings = {name: getattr(data, name)[:, columns] * factors for name in ("observations", "next_observations")}
    data = replace(data, spaces=wanted, actions=actions.astype(wanted.action_dtype), **readings)
    data = data if wanted.picture else replace(data, frames=None, next_frames=None)
    log = replace(log, data=data, notes=(*log.notes, *notes))
    return (
        _at_period(log, have.control_period, wanted.control_period)
        if have.control_period and wanted.control_period
        else log
    )


def _match(
    kind: str, have: Sequence[str], units: Mapping[str, str], wanted: Sequence[str], wanted_units: Mapping[str, str]
) -> tuple[list[int], np.ndarray, list[str]]:
    """Return the log's column and the factor for each wanted one, and notes."""
    keys, notes = [name_key(name) for name in have], []
    missing = [name for name in wanted if name_key(name) not in keys]
    is_nameless = any(all(map(NAMELESS.fullmatch, names)) for names in (have, wanted))
    if is_nameless and len(have) == len(wanted):
        columns = list(range(len(have)))
        notes += [f"Its {kind}s are matched by position, for want of names."] * bool(missing)
    elif is_nameless and wanted:
        raise FerryError(
            f"It has {len(have)} {kind}s where {len(wanted)} are needed, and no names to match. "
            f"Declare {kind}_names, or choose with {kind}s = [...]."
        )
    elif missing:
        spare = [name for name in have if name_key(name) not in map(name_key, wanted)]
        remedy = (
            'quaternion_order = "wxyz" or "xyzw"'
            if any(map(UNORDERED_QUATERNION.fullmatch, spare))
            else 'rename = { "its name" = "the needed name" }'
        )
        raise FerryError(
            f"It lacks the {kind}s {', '.join(missing)}, and has these to spare: {', '.join(spare) or 'none'}. "
            f"Declare {remedy}."
        )
    elif twice := [name for name in wanted if keys.count(name_key(name)) > 1]:
        raise FerryError(f"Several of its columns could be the {kind} {twice[0]!r}. Rename all but one.")
    else:
        columns = [keys.index(name_key(name)) for name in wanted]
    factors = np.array(
        [
            conversion(have[column], units.get(have[column]), wanted_units.get(name))
            for column, name in zip(columns, wanted, strict=True)
        ],
        np.float32,
    )
    if converted := [name for name, factor in zip(wanted, factors, strict=True) if factor != 1]:
        notes.append(f"Converted the units of {', '.join(converted)}.")
    return columns, factors, notes


def name_key(name: str) -> frozenset[tuple[str, ...]]:
    """hip.position, Hip_Pos and "angle hip" are one name."""
    words = [SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", name.lower())]
    return frozenset(
        tuple(word for word in words if (word in SYNONYMS.values()) == is_kind) for is_kind in (False, True)
    )


def _within_bounds(log: Log, actions: np.ndarray, wanted: Spaces) -> np.ndarray:
    """Actions a little past a bound are cut to it, as the environment would cut them."""
    low, high = np.array([wanted.action_low, wanted.action_high])
    is_past = (actions < low - BOUND_TOLERANCE * (high - low)) | (actions > high + BOUND_TOLERANCE * (high - low))
    if is_past.any():
        row, motor = np.argwhere(is_past)[0]
        raise FerryError(
            f"At {log.places(np.array([row]))}, the action {wanted.action_names[motor]!r} is {actions[row, motor]:g}, "
            "outside "
            f"{low[motor]:g} to {high[motor]:g}. Declare its units, or record the command that the motor really got."
        )
    return actions.clip(low, high)


def _choices(log: Log, wanted: Spaces) -> np.ndarray:
    chosen = log.data.actions[:, :1] == np.array(wanted.choices)
    if log.data.actions.shape[1] != 1 or not chosen.any(axis=1).all():
        raise FerryError(f"Its action must be one column, with the values {wanted.choices}. Check the columns.")
    return chosen


def _at_period(log: Log, have: float, wanted: float) -> Log:
    """Join each run of steps that makes one longer step: their mean action, and the sum of their rewards."""
    data, ratio = log.data, round(wanted / have)
    if abs(ratio * have / wanted - 1) > PERIOD_TOLERANCE or (ratio > 1 and data.spaces.choices):
        raise FerryError(
            f"It has a step every {have:g} s, from which steps of {wanted:g} s cannot be made. "
            "Record at that period, or at a whole fraction of it."
        )
    if ratio == 1:
        return log
    ages = data.ages
    lasts = np.flatnonzero(ages % ratio == ratio - 1)
    if not lasts.size:
        raise FerryError(f"None of its episodes lasts one step of {wanted:g} s. Record longer ones.")
    runs = lasts[:, None] + np.arange(1 - ratio, 1)
    first, last = data[runs[:, 0]], data[lasts]
    joined = replace(
        last,
        observations=first.observations,
        frames=first.frames,
        actions=data.actions[runs].mean(axis=1),
        rewards=None if data.rewards is None else data.rewards[runs].sum(axis=1),
        truncated=last.truncated | ((np.roll(ages[lasts], -1) == ratio - 1) & ~last.terminated),
    )
    return replace(log, data=joined, rows=log.rows[runs[:, 0]]).noting(
        f"Joined every {ratio} steps of {have:g} s into one of {wanted:g} s."
    )
