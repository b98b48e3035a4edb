"""What a dataset holds, and what looks wrong in it."""

import numpy as np

from ferry.data.logs.steps import Log

JUMP_QUANTILE = 0.98
STILL_SHARE = 0.02
JUMP_SIZE = 4.0
"""How many times that quantile of a column's changes."""


def non_finite(log: Log) -> dict[str, np.ndarray]:
    """Return, for each column that has any, the transitions whose own row holds a value that is not finite."""
    data, spaces = log.data, log.data.spaces
    # A successor is listed only where no later transition holds it as its own observation.
    is_bad = ~np.isfinite(data.observations) | (~np.isfinite(data.next_observations) & data.ended[:, None])
    marks = [
        (spaces.observation_names, is_bad),
        ([f"action {name}" for name in spaces.action_names], ~np.isfinite(data.actions)),
    ]
    marks += [] if data.rewards is None else [(["reward"], ~np.isfinite(data.rewards)[:, None])]
    return {
        names[int(column)]: np.flatnonzero(bad[:, column])
        for names, bad in marks
        for column in np.flatnonzero(bad.any(axis=0))
    }


def jumps(log: Log) -> np.ndarray:
    """Return the transitions in which some reading changes far more than it otherwise does, as at a reset."""
    data, is_jump = log.data, np.zeros(len(log.data), bool)
    for before, after in zip(data.observations.T, data.next_observations.T, strict=True):
        changes = np.nan_to_num(np.abs(after - before), posinf=0)
        middle, usual = np.quantile(changes, [0.5, JUMP_QUANTILE], method="lower")
        # A reading that is mostly still, such as a contact force, jumps by its nature.
        if middle > STILL_SHARE * usual:
            is_jump |= changes > max(JUMP_SIZE * usual, before[np.isfinite(before)].std())
    return np.flatnonzero(is_jump)


def faults(log: Log) -> list[str]:
    found = [f"{name} is not finite at {log.places(rows)}." for name, rows in non_finite(log).items()]
    if (rows := jumps(log)).size:
        found.append(f"Readings jump after {log.places(rows)}. If episodes end there, mark them so.")
    return found


def describe(log: Log) -> str:
    data, spaces = log.data, log.data.spaces
    starts = np.flatnonzero(data.ages == 0)
    lines = [
        data.origin,
        f"{len(data):,} transitions in {len(starts):,} episodes, of which {data.terminated.sum():,} terminated",
        f"Episode lengths: {_spread(np.diff(starts, append=len(data)))}",
        f"Returns: {'no rewards' if data.rewards is None else _spread(np.add.reduceat(data.rewards, starts))}",
        f"Control period: {f'{spaces.control_period:g} s' if spaces.control_period else 'not stated'}",
        *([f"Frames: {' x '.join(map(str, spaces.picture.shape))}"] if spaces.picture else []),
    ]
    width, constant = max(map(len, ("Reading", *spaces.observation_names, *spaces.action_names))) + 2, []
    for kind, names, units, values in (
        ("Reading", spaces.observation_names, spaces.observation_units, data.observations),
        ("Action", spaces.action_names, spaces.action_units, data.actions),
    ):
        lines += ["", f"{kind:{width}}{'unit':8}{'lowest':>12}{'mean':>12}{'highest':>12}"] * bool(names)
        for name, column in zip(names, values.T, strict=True):
            finite = column[np.isfinite(column)] if np.isfinite(column).any() else column
            figures = "".join(f"{figure:12.4g}" for figure in (finite.min(), finite.mean(dtype=float), finite.max()))
            lines.append(f"{name:{width}}{units.get(name, ''):8}{figures}")
            constant += [name] * bool(finite.min() == finite.max())
    remarks = faults(log) or ["No non-finite values and no jumps."]
    return "\n".join([*lines, "", f"Constant columns: {', '.join(constant) or 'none'}", *remarks, *log.notes])


def _spread(values: np.ndarray) -> str:
    return f"mean {values.mean():,.6g}, from {values.min():,.6g} to {values.max():,.6g}"
