"""A table with a row for each step: which column is what, and where episodes end."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ferry.base.errors import FerryError
from ferry.base.names import matching_columns
from ferry.data.logs.arrays import KEYS, end_flags, unbounded_spaces
from ferry.data.logs.cells import Cells
from ferry.data.logs.layout import Layout
from ferry.data.logs.steps import Steps, listed
from ferry.data.logs.units import in_si, is_unit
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
LONGEST_GAP = 1.5
"""In control periods."""
LONGEST_PERIOD = 2.0
"""Seconds. Times without a unit that are further apart are more likely in another unit."""


class Column(NamedTuple):
    place: int
    role: str
    name: str
    unit: str


def read_table(cells: Cells, layout: Layout, motors: Sequence[str]) -> Steps:
    """`motors` are names that mark an action even without a prefix."""
    columns = _columns(cells, layout, motors)
    readings, successors, actions = (_numbered(columns, role) for role in (READING, SUCCESSOR, ACTION))
    if not actions:
        raise FerryError(
            f"None of its columns is marked as an action: {', '.join(cells.names)}. "
            "Name them action_0, action_1 or hip_command and so on, or declare actions = [...]."
        )
    if successors and (odd := {each.name for each in readings} ^ {each.name for each in successors}):
        raise FerryError(f"Only some readings have a next_ column; {min(odd)!r} lacks its partner. Give all or none.")
    names, scalars = [each.name for each in readings], {each.role: each for each in columns if each.role in SCALARS}
    successors.sort(key=lambda each: names.index(each.name))
    order = _by_episode(_labels(cells, scalars["episode"])) if "episode" in scalars else None
    if order is not None:
        cells.reorder(order)

    def stacked(chosen: list[Column]) -> np.ndarray:
        values = np.empty((len(cells.lines), len(chosen)), np.float32)
        for place, column in enumerate(chosen):
            values[:, place] = cells.numbers(column.place)
        return values

    numbers = {role: cells.numbers(scalars[role].place) for role in KEYS if role in scalars}
    is_last, period, notes = _ends(cells, scalars, layout)
    is_last |= np.roll(numbers.get("starts", np.zeros(len(is_last))) > 0, -1)
    terminated, truncated = end_flags(numbers, len(is_last))
    commands = stacked(actions)
    # An episode's last row may hold only its final observation.
    is_end = is_last | terminated | truncated | np.roll(terminated | truncated, 1)
    acted = ~(np.isnan(commands).all(axis=1) & is_end)
    terminated, truncated = (flags | np.roll(flags & ~acted, -1) for flags in (terminated, truncated))
    spaces = unbounded_spaces([Part(keys=(), size=len(names))] * bool(names), names, [each.name for each in actions])
    units = {
        f"{kind}_units": {each.name: each.unit for each in chosen if each.unit}
        for kind, chosen in (("observation", readings), ("action", actions))
    }
    if unused := [
        cells.names[each.place] for each in columns if each.role == OTHER and each.name not in SCALARS[OTHER]
    ]:
        notes.append(f"Left out the columns without numbers: {', '.join(unused)}.")
    steps = Steps(
        spaces.model_copy(update=units | {"control_period": period}),
        stacked(readings),
        commands,
        numbers.get("rewards"),
        terminated,
        truncated,
        is_last,
        acted,
    )
    steps = steps if order is None else replace(steps, order=order)
    return replace(steps, next_readings=stacked(successors) if successors else None, place=cells.place, notes=notes)


def _columns(cells: Cells, layout: Layout, motors: Sequence[str]) -> list[Column]:
    titles = [_title(name) for name in cells.names]
    declared = matching_columns(layout.actions, [name for name, _ in titles], "column")
    columns: dict[tuple[str, str], Column] = {}
    for index, (title, unit) in enumerate(titles):
        role, name = _role(title)
        if index in declared or (role == READING and not declared and title in map(str.lower, motors)):
            role = ACTION
        elif role == ACTION and declared:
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


def _labels(cells: Cells, column: Column) -> np.ndarray:
    """Number the column's distinct values in order of appearance. An empty cell repeats the one above."""
    texts = compute.utf8_lower(cells.texts(column.place))
    filled = compute.fill_null_forward(compute.if_else(compute.equal(texts, ""), None, texts))
    return filled.fill_null("").dictionary_encode().indices.to_numpy()


def _by_episode(labels: np.ndarray) -> np.ndarray | None:
    """Return the order that brings episodes together, if they were recorded side by side."""
    return (
        np.argsort(labels, kind="stable")
        if np.count_nonzero(np.diff(labels)) > max(len(labels) / 2, labels.max())
        else None
    )


def _ends(cells: Cells, scalars: dict[str, Column], layout: Layout) -> tuple[np.ndarray, float | None, list[str]]:
    """Return which rows are the last before a new episode or a gap, the control period, and notes."""
    is_last, period, notes = np.arange(len(cells.lines)) == len(cells.lines) - 1, None, []
    if "episode" in scalars:
        is_last[:-1] = np.diff(_labels(cells, scalars["episode"])) != 0
    for column in filter(None, map(scalars.get, ("step", "time"))):
        times, second = _times(cells, column)
        gaps = np.diff(times)
        is_last[:-1] |= gaps < 0
        if not (usual := gaps[~is_last[:-1] & (gaps > 0)]).size:
            continue
        if (stalls := np.flatnonzero(~is_last[:-1] & ~(gaps > 0))).size:
            raise FerryError(
                f"{cells.names[column.place]!r} is empty or stands still at {listed(cells.place, stalls + 1)}. "
                "Remove repeated rows, or that column."
            )
        interval = float(np.median(usual))
        if (skips := np.flatnonzero(~is_last[:-1] & (gaps > LONGEST_GAP * interval))).size:
            is_last[skips] = True
            notes.append(
                f"Episodes are split where {cells.names[column.place]!r} skips: after {listed(cells.place, skips)}."
            )
        if column.role == "time" and (second or (interval < LONGEST_PERIOD and interval != 1)):
            period = float(f"{interval * (second or 1):.6g}")
        elif column.role == "time" and interval != 1 and not layout.control_period:
            raise FerryError(
                f"{cells.names[column.place]!r} rises by {interval:g} a row, in an unknown unit. "
                "Name it like 'time [ms]', or declare control_period."
            )
    return is_last, period, notes


def _times(cells: Cells, column: Column) -> tuple[np.ndarray, float | None]:
    """Return the column as numbers, and how many seconds one of them is, if that is known."""
    if not cells.is_text(column.place):
        kind, size = in_si(column.unit)
        return cells.numbers(column.place), size if kind == "s" else None
    # The time of day is enough to find gaps, and no spelling of the date can be misread.
    clock = compute.extract_regex(cells.texts(column.place), r"(?P<h>\d{1,2}):(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d+)?)")
    if (row := compute.index(clock.is_valid(), False).as_py()) >= 0:
        raise FerryError(
            f"In {cells.place(row)}, {cells.names[column.place]!r} is neither a number nor a time like 14:05:31.250. "
            "Mend it."
        )
    hours, minutes, seconds = (
        compute.replace_substring(part, ",", ".").cast(pa.float64()).to_numpy() for part in clock.flatten()
    )
    return 3600 * hours + 60 * minutes + seconds, 1.0
