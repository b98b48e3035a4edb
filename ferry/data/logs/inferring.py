"""The spaces of a domain that is known only by its logs."""

from collections.abc import Mapping, Sequence

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.names import NAMELESS
from ferry.data.logs.conforming import name_key
from ferry.data.logs.units import in_si
from ferry.data.spaces import MOST_COLUMNS, READINGS_KEY, Spaces, box_fields, choice_fields
from ferry.data.transitions import Transitions


def spaces_like(log: Spaces, source: Spaces) -> Spaces:
    """Return the source's spaces if the log has all their columns, and else the log's own in the source's terms.

    An action's bounds are infinite where neither gives them.
    """
    readings = _renamed(log.observation_names, source.observation_names)
    spaces = source.model_copy(update={"control_period": source.control_period or log.control_period})
    if readings != source.observation_names:
        units = _units(log.observation_names, readings, log.observation_units, source.observation_units)
        spaces = spaces.with_readings(readings, (READINGS_KEY,) * bool(log.picture))
        spaces = spaces.model_copy(update={"observation_units": units, "picture": log.picture})
    if source.choices:
        return spaces
    actions = _renamed(log.action_names, source.action_names)
    theirs, ours = _bounds(log), _bounds(source)
    by_position = dict(zip(actions, ours.values(), strict=True)) if len(actions) == len(ours) else {}
    known = by_position | ours | {name: pair for name, pair in theirs.items() if np.isfinite(pair).all()}
    low, high = np.array([known.get(name, (-np.inf, np.inf)) for name in actions], np.float32).T
    if actions == source.action_names:
        return spaces.model_copy(update={"action_low": tuple(low.tolist()), "action_high": tuple(high.tolist())})
    units = _units(log.action_names, actions, log.action_units, source.action_units)
    return spaces.model_copy(update=box_fields(low, high) | {"action_names": actions, "action_units": units})


def _renamed(have: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    is_nameless = any(all(map(NAMELESS.fullmatch, names)) for names in (have, wanted))
    namesakes = {name_key(name): name for name in wanted if not is_nameless}
    names = tuple(namesakes.get(name_key(name), name) for name in have)
    return wanted if (len(have) == len(wanted) if is_nameless else set(wanted) <= set(names)) else names


def _units(old: Sequence[str], new: Sequence[str], own: Mapping[str, str], source: Mapping[str, str]) -> dict[str, str]:
    units = {name: source.get(name) or in_si(own.get(before, ""))[0] for before, name in zip(old, new, strict=False)}
    return {name: unit for name, unit in units.items() if unit}


def _bounds(spaces: Spaces) -> dict[str, tuple[float, float]]:
    return dict(zip(spaces.action_names, zip(spaces.action_low, spaces.action_high, strict=True), strict=True))


def closed_spaces(logs: Sequence[Transitions]) -> Spaces:
    """Return the first log's spaces, with bounds on every action: where it states none, the range that all show."""
    spaces = logs[0].spaces
    actions = np.vstack([each.actions for each in logs if each.spaces.action_names == spaces.action_names])
    low, high = np.array([spaces.action_low, spaces.action_high])
    low, high = (
        np.where(np.isfinite(low), low, actions.min(axis=0)),
        np.where(np.isfinite(high), high, actions.max(axis=0)),
    )
    # A table has no types, and a motor that is only ever sent whole numbers would be driven both ways.
    is_counted = np.isinf(spaces.action_high).all() and (actions == np.abs(actions).round()).all()
    if spaces.action_size == 1 and (is_counted or np.dtype(spaces.action_dtype).kind != "f"):
        if high[0] - low[0] >= MOST_COLUMNS:
            raise FerryError(
                f"The logs' actions are whole numbers of over {MOST_COLUMNS:,} values. Save them as floats."
            )
        return spaces.model_copy(update=choice_fields(int(low[0]), int(high[0] - low[0]) + 1))
    bounds = {"action_low": tuple(low.tolist()), "action_high": tuple(high.tolist())}
    return spaces.model_copy(update=bounds | {"action_dtype": "float32"})
