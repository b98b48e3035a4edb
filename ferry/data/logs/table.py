"""A table with a row for each step: which column is what, and where episodes end."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.names import matching_columns
from ferry.data.logs.aligning import actions_moved_up, align
from ferry.data.logs.arrays import KEYS, end_flags, unbounded_spaces
from ferry.data.logs.cells import Cells, read_csv, read_parquet
from ferry.data.logs.clock import Counter, labels, read_times, split_at_gaps
from ferry.data.logs.layout import PARQUET_SUFFIXES, Layout
from ferry.data.logs.pictures import with_frames
from ferry.data.logs.steps import Steps
from ferry.data.logs.units import is_unit
from ferry.data.spaces import Part

READING, SUCCESSOR, ACTION, OTHER = "reading", "next reading", "action", "other"
SCALARS = {
    **{role: KEYS[role] for role in ("rewards", "terminated", "truncated", "done", "starts")},
    "episode": ("episode", "episode_id", "episode_index", "ep", "trajectory", "traj", "trial", "run", "demo"),
    "step": ("step", "steps", "timestep", "time_step", "step_index", "frame", "frame_index"),
    "time": ("time", "t", "timestamp", "time_stamp", "stamp", "seconds", "datetime", "date_time"),
    OTHER: (
        "",
        "index",
        "id",
        "seq",
        "row",
        "unnamed_0",
        "index_level_0",
        "task_index",
        "seed",
        "date",
        "success",
        "is_success",
    ),
}
_ACTION_WORDS, _READING_WORDS = "actions?|act|commands?|cmd|controls?|ctrl", r"observations?(?:\.state)?|obs|states?"
_GAP = r"[\s._/:-]"
FASTER = 0.8
"""Of the control period. Rows that come sooner are no steps."""


class Column(NamedTuple):
    place: int
    role: str
    name: str
    unit: str


def read_tables(layout: Layout, motors: Sequence[str], period: float | None) -> Steps:
    """Read a log's table, or its two. `motors` are names that mark an action even without a prefix.

    Rows that come faster than the wanted `period` are aligned to it.
    """
    cells = _read_cells(layout.path, layout)
    columns = _columns(cells, layout, motors, "readings" if layout.commands else "both")
    if layout.commands:
        if layout.action_timing == "before":
            raise FerryError("Commands in a file of their own are placed by their times. Remove action_timing.")
        steps, counters = _read_rows(cells, columns, layout, needs_actions=False)
        try:
            others = _read_cells(layout.commands, layout)
            commands, clocks = _read_rows(others, _columns(others, layout, motors, "commands"), layout)
        except FerryError as error:
            raise FerryError(f"In its commands, {layout.commands}: {error}") from error
        if "time" not in counters.keys() & clocks.keys():
            raise FerryError('Readings and commands in two files each need a time column. Declare time = "its name".')
        times = counters["time"], clocks["time"]
        return align(_with_frames(steps, layout), commands, times, period or layout.control_period)
    steps, counters = _read_rows(cells, columns, layout)
    steps, clock = _with_frames(steps, layout), counters.get("time")
    interval = clock.interval * clock.second if clock and clock.interval and clock.second else None
    if clock and interval and period and interval < FASTER * period and steps.next_readings is None:
        commands = actions_moved_up(steps) if layout.action_timing == "before" else steps
        return align(steps, commands, (clock, clock), period)
    notes = [note for counter in counters.values() for note in split_at_gaps(counter, steps.is_last, cells)]
    spaces = steps.spaces.model_copy(update={"control_period": interval and float(f"{interval:.4g}")})
    steps = replace(steps, spaces=spaces, notes=[*steps.notes, *notes])
    return actions_moved_up(steps) if layout.action_timing == "before" else _with_final_rows(steps)


def _read_cells(name: str, layout: Layout) -> Cells:
    path = Path(name)
    return read_parquet(path) if path.suffix.lower() in PARQUET_SUFFIXES else read_csv(path, layout.decimal)


def _with_frames(steps: Steps, layout: Layout) -> Steps:
    return with_frames(steps, Path(layout.frames)) if layout.frames else steps


def _with_final_rows(steps: Steps) -> Steps:
    """An episode's last row may hold only its final observation."""
    flagged = steps.terminated | steps.truncated
    acted = ~(np.isnan(steps.actions).all(axis=1) & (steps.is_last | flagged | np.roll(flagged, 1)))
    terminated, truncated = (flags | np.roll(flags & ~acted, -1) for flags in (steps.terminated, steps.truncated))
    return replace(steps, terminated=terminated, truncated=truncated, acted=acted)


def _read_rows(
    cells: Cells, columns: list[Column], layout: Layout, needs_actions: bool = True
) -> tuple[Steps, dict[str, Counter]]:
    """Return the rows as they stand, ending only where a column says so, and the step and time columns."""
    readings, successors, actions = (_numbered(columns, role) for role in (READING, SUCCESSOR, ACTION))
    if needs_actions and not actions:
        raise FerryError(
            f"None of its columns is marked as an action: {', '.join(cells.names)}. "
            "Name them action_0, action_1 or hip_command and so on, or declare actions = [...]."
        )
    if successors and (odd := {each.name for each in readings} ^ {each.name for each in successors}):
        raise FerryError(f"Only some readings have a next_ column; {min(odd)!r} lacks its partner. Give all or none.")
    names, scalars = [each.name for each in readings], {each.role: each for each in columns if each.role in SCALARS}
    successors.sort(key=lambda each: names.index(each.name))
    order = _by_episode(labels(cells, scalars["episode"].place)) if "episode" in scalars else None
    if order is not None:
        cells.reorder(order)

    def stacked(chosen: list[Column]) -> np.ndarray:
        values = np.empty((len(cells.lines), len(chosen)), np.float32)
        for place, column in enumerate(chosen):
            values[:, place] = cells.numbers(column.place)
        return values

    numbers = {role: cells.numbers(scalars[role].place) for role in KEYS if role in scalars}
    is_last, notes, counters = np.arange(len(cells.lines)) == len(cells.lines) - 1, [], {}
    if "episode" in scalars:
        is_last[:-1] = np.diff(labels(cells, scalars["episode"].place)) != 0
    is_last |= np.roll(numbers.get("starts", np.zeros(len(is_last))) > 0, -1)
    if step := scalars.get("step"):
        counters["step"] = Counter(cells.names[step.place], cells.numbers(step.place), None)
        is_last[:-1] |= np.diff(counters["step"].values) < 0
    if time := scalars.get("time"):
        counters["time"] = read_times(cells, time.place, layout.time_unit or time.unit, bool(layout.control_period))
    spaces = unbounded_spaces([Part(keys=(), size=len(names))] * bool(names), names, [each.name for each in actions])
    units = {
        f"{kind}_units": {each.name: each.unit for each in chosen if each.unit}
        for kind, chosen in (("observation", readings), ("action", actions))
    }
    if unused := [
        cells.names[each.place] for each in columns if each.role == OTHER and each.name not in SCALARS[OTHER]
    ]:
        notes.append(f"Left out the columns {', '.join(unused)}.")
    steps = Steps(
        spaces.model_copy(update=units),
        stacked(readings),
        stacked(actions),
        numbers.get("rewards"),
        *end_flags(numbers, len(is_last)),
        is_last,
        np.ones(len(is_last), bool),
    )
    steps = steps if order is None else replace(steps, order=order)
    next_readings = stacked(successors) if successors else None
    return replace(steps, next_readings=next_readings, place=cells.place, notes=notes), counters


def _columns(cells: Cells, layout: Layout, motors: Sequence[str], holds: str) -> list[Column]:
    """The table `holds` "readings", "commands" or "both"."""
    titles = [_title(name) for name in cells.names]
    names = [name for name, _ in titles]
    declared = matching_columns(layout.actions, names, "column") if holds != "readings" else []
    given = {role: _title(name)[0] for role in ("time", "episode") if (name := getattr(layout, role))}
    if holds != "commands":
        matching_columns(list(given.values()), names, "column")
    chosen = {names.index(name): role for role, name in given.items() if name in names}
    columns: dict[tuple[str, str], Column] = {}
    for index, (title, unit) in enumerate(titles):
        role, name = _role(title)
        is_motor = holds == "commands" or (holds == "both" and title in map(str.lower, motors))
        if index in chosen or role in chosen.values():
            role = chosen.get(index, OTHER)
        elif index in declared or (role == READING and not declared and is_motor and not cells.is_text(index)):
            role = ACTION
        elif role == ACTION and (declared or holds == "readings"):
            role, name = READING, title
        if role in (READING, SUCCESSOR) and cells.is_text(index):
            role = OTHER
        key = (role, str(index) if role == OTHER else "" if role in SCALARS else name)
        if key in columns:
            raise FerryError(
                f"The columns {cells.names[columns[key].place]!r} and {cells.names[index]!r} mean the same. "
                "Remove or rename one."
            )
        columns[key] = Column(index, role, name, unit)
    return list(columns.values())


def _title(header: str) -> tuple[str, str]:
    """Return the name in lower case, and its unit: from brackets, or a last word such as _deg."""
    header = " ".join(header.split())
    if found := re.fullmatch(r"(.+?) ?[\[(]\s*(\D[^\[(]*?)\s*[\])]", header):
        return found[1].lower(), found[2].lower().strip("-")
    found = re.fullmatch(r"(.+?)[ _](deg|rad|mm|cm|ms|us|ns|rpm|dps|(?:deg|rad|mm|m)[_/]s|(?<=time.)s)", header.lower())
    unit = found[2].replace("_", "/") if found else ""
    return (found[1], unit) if found and is_unit(unit) else (header.lower(), "")


def _role(title: str) -> tuple[str, str]:
    plain = re.sub(r"[\W_]+", "_", title).strip("_")
    for role, names in SCALARS.items():
        if plain in names or plain.removeprefix("next_") in names:
            return role, plain
    if found := re.fullmatch(rf"next{_GAP}?(.+)|(.+){_GAP}next", title):
        return SUCCESSOR, _role(found[1] or found[2])[1]
    for role, words, letters in ((ACTION, _ACTION_WORDS, "a|u"), (READING, _READING_WORDS, "o|s")):
        if found := re.fullmatch(rf"(?:{words}|{letters}){_GAP}?\[?(\d+)\]?|{words}", title):
            return role, found[1] or "0"
        if found := re.fullmatch(rf"(?:{words}){_GAP}+(.+)|(.+?){_GAP}+(?:{_ACTION_WORDS})", title):
            return role, found[1] or found[2]
    return READING, title


def _numbered(columns: list[Column], role: str) -> list[Column]:
    """Return the columns of one role. Those that have only a number are put in its order, and named for it."""
    chosen = [column for column in columns if column.role == role]
    places = [place for place, column in enumerate(chosen) if column.name.isdecimal()]
    in_order = sorted((chosen[place] for place in places), key=lambda column: int(column.name))
    for number, (place, column) in enumerate(zip(places, in_order, strict=True)):
        if int(column.name) - number != int(in_order[0].name):
            raise FerryError(
                f"Its {role}s are numbered up to {in_order[-1].name}, and {int(in_order[0].name) + number} is missing "
                "or holds no numbers. Add it."
            )
        chosen[place] = column._replace(name=f"{'action' if role == ACTION else 'observation'}[{number}]")
    return chosen


def _by_episode(episodes: np.ndarray) -> np.ndarray | None:
    """Return the order that brings episodes together, if they were recorded side by side."""
    is_mixed = np.count_nonzero(np.diff(episodes)) > max(len(episodes) / 2, episodes.max())
    return np.argsort(episodes, kind="stable") if is_mixed else None
