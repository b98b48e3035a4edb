"""A table's episode, step and time columns: where its runs of rows end, and when each row was written."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ferry.base.errors import FerryError
from ferry.data.logs.cells import Cells
from ferry.data.logs.steps import listed
from ferry.data.logs.units import in_si

LONGEST_GAP = 1.5
"""In usual intervals."""
LONGEST_PERIOD = 2.0
"""Seconds. Times without a unit that are further apart are more likely in another unit."""
DAY = 86_400
MIDNIGHT_SECONDS = 60


class Counter(NamedTuple):
    """A column that rises from row to row."""

    name: str
    values: np.ndarray
    second: float | None
    """How many seconds one of its values is, if that is known."""

    @property
    def interval(self) -> float | None:
        """The usual rise, in its own unit. The mean of those near the median averages jitter away."""
        rises = np.diff(self.values)
        if not (rises := rises[rises > 0]).size:
            return None
        middle = np.quantile(rises, 0.5, method="lower")
        return float(rises[np.abs(rises - middle) <= (LONGEST_GAP - 1) * middle].mean())


def labels(cells: Cells, column: int) -> np.ndarray:
    """Number the column's distinct values in order of appearance. An empty cell repeats the one above."""
    texts = compute.utf8_lower(cells.texts(column))
    filled = compute.fill_null_forward(compute.if_else(compute.equal(texts, ""), None, texts))
    return filled.fill_null("").dictionary_encode().indices.to_numpy()


def read_times(cells: Cells, column: int, unit: str, is_period_declared: bool) -> Counter:
    name = cells.names[column]
    if cells.is_text(column):
        return Counter(name, _times_of_day(cells, column), 1.0)
    kind, size = in_si(unit)
    times = Counter(name, cells.numbers(column), size if kind == "s" else None)
    if times.second or times.interval in (None, 1):
        return times
    if (interval := times.interval or 0) < LONGEST_PERIOD and (times.values % 1).any():
        return times._replace(second=1.0)
    if not is_period_declared:
        raise FerryError(
            f"{name!r} rises by {interval:g} a row, in an unknown unit. Name it like 'time [ms]', or declare time_unit."
        )
    return times


def split_at_gaps(counter: Counter, is_last: np.ndarray, cells: Cells) -> list[str]:
    """Where each row is one step, mark in `is_last` those after which `counter` runs back or skips. Return notes."""
    gaps = np.diff(counter.values)
    is_last[:-1] |= gaps < 0
    if not (usual := gaps[~is_last[:-1] & (gaps > 0)]).size:
        return []
    if (stalls := np.flatnonzero(~is_last[:-1] & ~(gaps > 0))).size:
        raise FerryError(
            f"{counter.name!r} is empty or stands still at {listed(cells.place, stalls + 1)}. "
            "Remove repeated rows, or that column."
        )
    skips = np.flatnonzero(~is_last[:-1] & (gaps > LONGEST_GAP * np.median(usual)))
    is_last[skips] = True
    return [f"Episodes are split where {counter.name!r} skips: after {listed(cells.place, skips)}."] * bool(skips.size)


def _times_of_day(cells: Cells, column: int) -> np.ndarray:
    """The time of day is enough to find gaps, and no spelling of the date can be misread."""
    clock = compute.extract_regex(cells.texts(column), r"(?P<h>\d{1,2}):(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d+)?)")
    if (row := compute.index(clock.is_valid(), False).as_py()) >= 0:
        raise FerryError(
            f"In {cells.place(row)}, {cells.names[column]!r} is neither a number nor a time like 14:05:31.250. Mend it."
        )
    hours, minutes, seconds = (
        compute.replace_substring(part, ",", ".").cast(pa.float64()).to_numpy() for part in clock.flatten()
    )
    times = 3600 * hours + 60 * minutes + seconds
    return times + DAY * np.cumsum(np.diff(times, prepend=times[:1]) < MIDNIGHT_SECONDS - DAY)
