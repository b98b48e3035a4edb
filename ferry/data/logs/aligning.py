"""From readings and commands at their own times and rates to steps of the control period.

A step's reading is the last that was written at or before its start, so nothing comes from its future.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ferry.base.errors import FerryError
from ferry.data.logs.clock import LONGEST_GAP, Counter
from ferry.data.logs.steps import Steps

PERIOD_TOLERANCE = 0.1
LONGEST_SILENCE = 0.5
"""Of a control period. A faster stream may lose that many rows without leaving a gap."""
STALER = 0.3
"""How much older than usual a reading may be, in control periods."""
FREQUENT_SHARE = 0.9
TIE = 1e-4
"""Of a control period: times this close are the same but for rounding."""


class Stream(NamedTuple):
    """Some of a table's rows, in the order of time."""

    steps: Steps
    rows: np.ndarray
    values: np.ndarray
    """Their readings or commands."""
    times: np.ndarray
    """Seconds. Where the clock starts again, it is taken to have gone on after a long pause."""
    runs: np.ndarray
    """Rises by one at each gap and at each episode's end."""
    interval: float
    restarts: int


def align(readings: Steps, commands: Steps, times: tuple[Counter, Counter], period: float | None) -> Steps:
    """Return a row for each step. The two may be one table, and the period is by default that of the commands."""
    seconds = [_seconds(each) for each in times]
    period = period or _interval(seconds[1][_complete_rows(commands.actions, seconds[1])], "commands")
    pause = 2 * np.ptp(np.concatenate(seconds)) + 10 * period
    read = _stream(readings, readings.readings, seconds[0], period, pause, "readings")
    sent = _stream(commands, commands.actions, seconds[1], period, pause, "commands")
    if read.restarts != sent.restarts:
        raise FerryError(
            f"The readings' clock starts again {read.restarts} time(s), and the commands' {sent.restarts}. "
            "Stamp both with one clock."
        )
    if read.interval > (1 + PERIOD_TOLERANCE) * period:
        raise FerryError(
            f"It has readings every {read.interval:.3g} s, and needs one for each step of {period:g} s. Record faster."
        )
    pieces = [_steps_of_run(sent, run, period) for run in np.split(np.arange(len(sent.rows)), _starts(sent.runs))]
    ticks, actions = map(np.concatenate, zip(*pieces, strict=True))
    latest = np.searchsorted(read.times, ticks + TIE * period, side="right") - 1
    ages, acted = ticks - read.times[latest], ~np.isnan(actions).all(axis=1)
    is_fresh = (latest >= 0) & (ages <= period + STALER * period)
    if is_fresh.any():
        is_fresh &= ages <= np.median(ages[is_fresh]) + STALER * period
    goes_on = acted & is_fresh & np.roll(is_fresh, -1) & (np.diff(read.runs[latest], append=-1) == 0)
    goes_on &= np.diff(latest, append=-1) > 0
    if not goes_on.any():
        spans = [f"from {each.times[0]:.3f} to {each.times[-1]:.3f} s" for each in (read, sent)]
        raise FerryError(
            f"No command has a reading before and after it: the readings run {spans[0]}, and the commands {spans[1]}. "
            "Stamp both with one clock, in one unit."
        )
    rewards, terminated = (_summed(name, [read, sent], ticks, period) for name in ("rewards", "terminated"))
    is_terminal = np.zeros(len(ticks), bool) if terminated is None else terminated > 0
    # A fall in the last part of a step ends the whole one before it.
    is_terminal = (is_terminal | np.roll(is_terminal & ~acted, -1)) & acted & is_fresh
    goes_on &= ~is_terminal
    rows, lost = read.rows[latest], int(np.sum(acted & ~goes_on & ~is_terminal))
    note = f"Aligned readings every {read.interval:.3g} s and commands every {sent.interval:.3g} s to {period:g} s."
    named = {
        key: getattr(commands.spaces, key) for key in type(commands.spaces).model_fields if key.startswith("action")
    }
    return Steps(
        readings.spaces.model_copy(update=named | {"control_period": period}),
        read.values[latest],
        actions,
        rewards,
        is_terminal,
        np.zeros(len(ticks), bool),
        is_last=~goes_on,
        acted=goes_on | is_terminal,
        frames=None if readings.frames is None else readings.frames[rows],
        place=lambda row: readings.place(int(rows[row])),
        notes=[*dict.fromkeys([*readings.notes, *commands.notes]), note + f" Left out {lost:,} at gaps." * bool(lost)],
    )


def actions_moved_up(steps: Steps) -> Steps:
    """For rows that hold the action that led to their readings: give each the next row's, with its reward and end."""
    if steps.next_readings is not None:
        raise FerryError("It stores next readings, so its actions come after their rows. Remove action_timing.")
    is_last = steps.is_last | steps.terminated | steps.truncated
    is_last[-1] = True
    moved = {
        name: np.roll(column, -1, axis=0)
        for name in ("actions", "rewards", "terminated", "truncated")
        if (column := getattr(steps, name)) is not None
    }
    moved["actions"][is_last] = np.nan
    ends = {name: moved[name] & ~is_last for name in ("terminated", "truncated")}
    return replace(steps, **moved | ends, is_last=is_last, acted=~np.isnan(moved["actions"]).all(axis=1))


def _seconds(times: Counter) -> np.ndarray:
    if not times.second:
        raise FerryError(f"The unit of {times.name!r} is unknown. Name it like 'time [ms]', or declare time_unit.")
    if not np.isfinite(times.values).all():
        raise FerryError(f"{times.name!r} is empty in some rows. Remove them.")
    return times.values * times.second


def _interval(seconds: np.ndarray, kind: str) -> float:
    if not (interval := Counter(kind, seconds, 1).interval):
        raise FerryError(f"It has {kind} at fewer than two times. Record for longer.")
    return float(f"{interval:.4g}")


def _complete_rows(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Mark the rows that have the most frequent column. Of a burst with a row for each column, that is the last."""
    is_given = ~np.isnan(values)
    if not is_given.any():
        return np.ones(len(values), bool)
    counts = is_given.sum(axis=0)
    frequent = np.flatnonzero(counts >= FREQUENT_SHARE * counts.max())
    return is_given[:, max(frequent, key=lambda column: times[is_given[:, column].argmax()])]


def _stream(steps: Steps, values: np.ndarray, seconds: np.ndarray, period: float, pause: float, kind: str) -> Stream:
    # Jitter may swap two rows, and a clock that falls by more than a step has started again.
    restarts = np.cumsum(np.diff(seconds, prepend=seconds[0]) < -period)
    rows = np.argsort(seconds + pause * restarts, kind="stable")
    times, values = (seconds + pause * restarts)[rows], values[rows]
    episodes = np.cumsum(np.roll(steps.is_last | steps.terminated | steps.truncated, 1))[rows]
    is_kept = _complete_rows(values, times)
    for column in np.flatnonzero(np.isnan(values).any(axis=0)):
        is_given = ~np.isnan(values[:, column])
        if interval := Counter(kind, times[is_given], 1).interval:
            # An empty cell has the column's last value, for as long as the next is not overdue.
            last = np.maximum.accumulate(np.where(is_given, np.arange(len(rows)), -1))
            is_kept &= (
                (last >= 0) & (episodes[last] == episodes) & (times - times[last] <= _longest_gap(interval, period))
            )
            values[:, column] = values[last, column]
    interval = _interval(times[is_kept], kind)
    is_gap = np.diff(times[is_kept]) > _longest_gap(interval, period)
    runs = np.cumsum(np.append(False, is_gap | (np.diff(episodes[is_kept]) != 0)))
    return Stream(steps, rows[is_kept], values[is_kept], times[is_kept], runs, interval, int(restarts[-1]))


def _longest_gap(interval: float, period: float) -> float:
    return max(LONGEST_GAP * interval, interval + LONGEST_SILENCE * period)


def _starts(runs: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(runs)) + 1


def _steps_of_run(sent: Stream, run: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the times at which steps start and the last one ends, and the mean command in each, with NaN for that end.

    A command holds until the next. Where they change at the control period, steps start at the changes.
    """
    times, values = sent.times[run], sent.values[run].astype(float)
    end = times[-1] + sent.interval
    changes = times[np.append(True, (values[1:] != values[:-1]).any(axis=1))]
    rate, is_slow = sent.interval / period, sent.interval > (1 - PERIOD_TOLERANCE) * period
    if is_slow:
        anchors = times if abs(rate - round(rate)) <= PERIOD_TOLERANCE else times[:1]
    else:
        is_held = len(changes) > 1 and np.median(np.diff(changes)) > (1 - PERIOD_TOLERANCE) * period
        anchors = changes if is_held else times[:1]
    # What is left at the end counts only in whole steps.
    anchors = np.append(anchors, anchors[-1] + period * np.floor((end - anchors[-1]) / period + PERIOD_TOLERANCE))
    counts = np.cumsum(np.append(0, np.round(np.diff(anchors) / period)))
    # A command that lasted under half a step gets none of its own.
    counts, firsts = np.unique(counts, return_index=True)
    ticks = np.interp(np.arange(counts[-1] + 1), counts, anchors[firsts])
    inside = np.searchsorted(times, ticks + TIE * period, side="right") - 1
    areas = np.cumsum(
        np.vstack([np.zeros_like(values[:1]), np.nan_to_num(values[:-1]) * np.diff(times)[:, None]]), axis=0
    )
    areas = areas[inside] + np.nan_to_num(values[inside]) * (ticks - times[inside])[:, None]
    means = np.diff(areas, axis=0) / np.diff(ticks)[:, None]
    first = values[inside[:-1]]
    means = np.where(np.isclose(means, first, 1e-3, 1e-6) | np.isnan(first), first, means)
    return ticks, np.vstack([means, np.full_like(values[:1], np.nan)]).astype(np.float32)


def _summed(name: str, streams: list[Stream], ticks: np.ndarray, period: float) -> np.ndarray | None:
    """Add up a column over the rows of each step, from the first stream that has it."""
    for stream in streams:
        if (column := getattr(stream.steps, name)) is not None and np.nan_to_num(column).any():
            steps = np.searchsorted(ticks, stream.times + TIE * period, side="right") - 1
            values = np.nan_to_num(column[stream.rows].astype(float)) * (steps >= 0)
            return np.bincount(steps.clip(min=0), values, len(ticks))
    return None
