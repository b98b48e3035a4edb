"""Angles that a sensor gives within one turn, such as 0 to 360, so that they jump where the joint does not."""

from dataclasses import replace

import numpy as np

from ferry.base.names import matching_columns
from ferry.data.logs.steps import Log
from ferry.data.logs.units import in_si

TURN = 2 * np.pi
SLACK = 1e-3
JUMP_SHARE = 0.75


def unwrapped(log: Log, patterns: list[str]) -> Log:
    """Make the readings that match continuous. Without a unit, they are in radians."""
    data, spaces = log.data, log.data.spaces
    if not (columns := matching_columns(patterns, spaces.observation_names)):
        return log
    before, after = data.observations.copy(), data.next_observations.copy()
    starts = np.arange(len(data)) - data.ages
    for column in columns:
        size = in_si(spaces.observation_units.get(spaces.observation_names[column], "rad"))[1]
        angles, later = (size * rows[:, column].astype(float) for rows in (before, after))
        centre = np.angle(np.nanmean(np.exp(1j * angles)))
        crossings = np.nan_to_num(np.round((later - angles) / TURN))
        earlier = np.cumsum(crossings) - crossings
        # Each episode starts within half a turn of where the joint usually is.
        turns = earlier - earlier[starts] + np.nan_to_num(np.round((angles[starts] - centre) / TURN))
        before[:, column], after[:, column] = (
            (angles - TURN * turns) / size,
            (later - TURN * (turns + crossings)) / size,
        )
    names = ", ".join(spaces.observation_names[column] for column in columns)
    return replace(log, data=replace(data, observations=before, next_observations=after)).noting(f"Unwrapped {names}.")


def wrapped_angles(log: Log) -> list[str]:
    """Name the angles that stay within one turn and jump by nearly all of it, where their spaces allow more."""
    data, spaces, names = log.data, log.data.spaces, []
    for column, name in enumerate(spaces.observation_names):
        kind, size = in_si(spaces.observation_units.get(name, ""))
        if kind == "rad" and size * (spaces.observation_high[column] - spaces.observation_low[column]) > TURN + SLACK:
            angles, later = (
                size * np.nan_to_num(rows[:, column]) for rows in (data.observations, data.next_observations)
            )
            is_wrapped = np.ptp([angles, later]) <= TURN + SLACK and np.abs(later - angles).max() > JUMP_SHARE * TURN
            names += [name] * bool(is_wrapped)
    return names
