"""Named arrays, as every format but a table holds them: in one run of rows, or episode by episode."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ferry.base.errors import FerryError
from ferry.data.frames import Frame, handles
from ferry.data.logs.steps import Steps
from ferry.data.spaces import MOST_COLUMNS, Part, Picture, Spaces, is_image

MOST_ROWS = 50_000_000
MOST_NUMBERS = 2_000_000_000
DEEPEST = 16
RECORDED = "a recording"
KEYS = {
    "observations": ("observations", "observation", "obs", "now_state", "states", "state"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_state", "next_states"),
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "terminated": ("terminals", "terminal", "terminations", "terminated"),
    "truncated": ("timeouts", "timeout", "truncations", "truncated"),
    "done": ("dones", "done"),
    "starts": ("episode_starts", "episode_start"),
}
"""What other tools call each column. The first is D4RL's name."""
Arrays = Mapping[str, Any]


def by_role(arrays: Arrays) -> dict[str, Any]:
    present = {key.lower(): key for key in arrays}
    keys = {role: next((present[name] for name in names if name in present), None) for role, names in KEYS.items()}
    for role in ("observations", "actions"):
        if not keys[role]:
            raise FerryError(
                f"It has no {role}, only {', '.join(present) or 'nothing'}. Name them one of: {', '.join(KEYS[role])}."
            )
    return {role: arrays[key] for role, key in keys.items() if key}


def read_arrays(arrays: Arrays) -> Steps:
    """Read one run of rows, or arrays of (episodes, steps, ...)."""
    columns = by_role(arrays)
    actions, (_, first) = columns["actions"], next(_leaves(columns["observations"]))
    if len(getattr(actions, "shape", ())) == 3 and actions.shape[1] > 1 and len(first.shape) > 2:
        episodes = {f"episode {n}": {key: _map(each, n) for key, each in columns.items()} for n in range(len(actions))}
        return read_episodes(episodes)
    return _read_run(columns)


def read_episodes(episodes: Mapping[str, Arrays], adapt: Callable[[Arrays], Arrays] = dict) -> Steps:
    """Join episodes, whose columns `adapt` gives by role. Each ends at its last row, and only there."""
    pieces: list[Steps] = []
    for name, episode in episodes.items():
        try:
            piece = _read_run(adapt(episode), pieces[0].spaces if pieces else None)
        except FerryError as error:
            raise FerryError(f"In {name}: {error}") from None
        if pieces and (piece.rewards is None, piece.next_readings is None) != (
            pieces[0].rewards is None,
            pieces[0].next_readings is None,
        ):
            raise FerryError(f"{name} has other columns than the first episode. Remove it, or record it again.")
        piece.is_last[-1:] = True
        pieces.append(piece)
    if not pieces:
        raise FerryError("It has no episodes. Check the path, or record it again.")
    names, starts = list(episodes), np.cumsum([0, *(len(piece.actions) for piece in pieces)])

    def place(row: int) -> str:
        episode = np.searchsorted(starts, row, side="right") - 1
        return f"{names[episode]} row {row - starts[episode]}"

    columns = [name for name, value in vars(pieces[0]).items() if isinstance(value, np.ndarray)]
    joined: dict[str, Any] = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in columns}
    return replace(pieces[0], place=place, **joined)


def end_flags(columns: Arrays, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return terminated and truncated. A plain `done` is a time-out if it comes at equal intervals."""
    terminated, truncated, done = (
        np.asarray(columns.get(role, np.zeros(rows))) > 0 for role in ("terminated", "truncated", "done")
    )
    lengths = np.diff(np.flatnonzero(done), prepend=-1)
    if "terminated" in columns or ("truncated" not in columns and len(lengths) > 1 and not np.ptp(lengths)):
        return terminated, truncated | (done & ~terminated)
    return done & ~truncated, truncated


def unbounded_spaces(
    parts: Sequence[Part], readings: Sequence[str], actions: Sequence[str], picture: Picture | None = None
) -> Spaces:
    return Spaces(
        observation_parts=tuple(parts),
        observation_names=tuple(readings),
        observation_low=(-np.inf,) * len(readings),
        observation_high=(np.inf,) * len(readings),
        action_names=tuple(actions),
        action_low=(-np.inf,) * len(actions),
        action_high=(np.inf,) * len(actions),
        action_shape=(len(actions),),
        action_dtype="float32",
        control_period=None,
        picture=picture,
    )


def recorded_picture(keys: tuple[str, ...], shape: Sequence[int]) -> Picture:
    return Picture(keys=keys, shape=tuple(shape), dtype="uint8", low=0, high=255, renderer=RECORDED)


def _read_run(columns: Arrays, spaces: Spaces | None = None) -> Steps:
    """There may be one more observation than there are actions. `spaces` are those of earlier episodes."""
    raw_actions = columns["actions"]
    if isinstance(raw_actions, Mapping):
        raise FerryError("Its actions are a dictionary. Join them into one array.")
    actions = _numbers("actions", raw_actions)
    count = len(actions)
    parts, readings, picture, frames = _observed("observations", columns["observations"])
    if not spaces:
        names = [name for part in parts for name in part.names]
        spaces = unbounded_spaces(parts, names, [f"action[{index}]" for index in range(actions.shape[1])], picture)
        if len(raw_actions.shape) == 1 and raw_actions.dtype.kind in "iu":
            spaces = spaces.model_copy(update={"action_shape": (), "action_dtype": "int64"})
    if (tuple(parts), actions.shape[1], picture) != (spaces.observation_parts, spaces.action_size, spaces.picture):
        raise FerryError("Its observations or actions differ in size from the first episode's. Remove it.")
    next_readings, next_frames, rows = None, None, len(readings)
    if "next_observations" in columns:
        next_parts, next_readings, _, next_frames = _observed("next observations", columns["next_observations"])
        if next_parts != parts:
            raise FerryError("Its next observations differ in size from its observations. Record it again.")
    scalars = {
        role: _numbers(role, columns[role], float)
        for role in columns
        if role not in ("observations", "next_observations", "actions")
    }
    has_final = rows == count + 1 and next_readings is None
    lengths = {"observations": rows - has_final, **{role: each.size for role, each in scalars.items()}}
    for role, length in (
        lengths | ({} if next_readings is None else {"next observations": len(next_readings)})
    ).items():
        if length != count:
            raise FerryError(
                f"It has {count:,} actions and {length:,} {role}, so they part at row {min(count, length)}. "
                "Cut all arrays to one length, or record it again."
            )
    if has_final:
        actions = np.vstack([actions, np.zeros((1, actions.shape[1]), actions.dtype)])
    scalars = {role: np.append(each, [0] * has_final) for role, each in scalars.items()}
    is_last = np.roll(scalars.get("starts", np.zeros(rows)) > 0, -1)
    flags, acted = end_flags(scalars, rows), np.arange(rows) < count
    return Steps(
        spaces, readings, actions, scalars.get("rewards"), *flags, is_last, acted, next_readings, frames, next_frames
    )


def _observed(role: str, tree: Any) -> tuple[list[Part], np.ndarray, Picture | None, np.ndarray | None]:
    """Return the vectors' parts and (rows, size) readings, and the first image with handles on its frames."""
    leaves = dict(_leaves(tree))
    lengths = {".".join(keys): array.shape[:1] for keys, array in leaves.items()}
    if len(set(lengths.values())) > 1:
        raise FerryError(f"Its {role} have unequal rows: {lengths}. Cut them to one length.")
    images = {keys: array for keys, array in leaves.items() if is_image(array.shape[1:])}
    vectors = {keys: _numbers(role, array) for keys, array in leaves.items() if keys not in images}
    parts = [Part(keys=keys, size=array.shape[1]) for keys, array in vectors.items()]
    columns = list(vectors.values()) or [np.zeros((len(next(iter(images.values()))), 0), np.float32)]
    readings = columns[0] if len(columns) == 1 else np.hstack(columns)
    # Depth maps and masks are left out.
    for keys, array in images.items():
        if array.dtype == np.uint8:
            return (
                parts,
                readings,
                recorded_picture(keys, array.shape[1:]),
                handles(Frame(array, row) for row in range(len(array))),
            )
    if not vectors:
        raise FerryError(f"Its {role} are images that are not 8-bit. Save them as uint8.")
    return parts, readings, None, None


def _leaves(tree: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(tree, Mapping):
        yield keys, tree
    elif len(keys) > DEEPEST or not len(tree):
        raise FerryError(f"Its observations are empty, or nested over {DEEPEST} deep. Store them as arrays.")
    else:
        for key in sorted(tree):
            yield from _leaves(tree[key], (*keys, key))


def _map(tree: Any, index: int) -> Any:
    return {key: _map(item, index) for key, item in tree.items()} if isinstance(tree, Mapping) else tree[index]


def _numbers(role: str, array: Any, dtype: Any = np.float32) -> np.ndarray:
    """Return (rows, size). HDF5 converts as it reads, so no wider copy is ever held."""
    if not array.shape or array.dtype.kind not in "biuf":
        raise FerryError(
            f"Its {role} are not rows of numbers, but {array.dtype} of shape {array.shape}. Store numbers."
        )
    rows, size = array.shape[0], math.prod(array.shape[1:])
    if rows > MOST_ROWS or size > MOST_COLUMNS or rows * size > MOST_NUMBERS:
        raise FerryError(
            f"Its {role} have shape {array.shape}, past the limits of {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns "
            f"and {MOST_NUMBERS:,} numbers. Split the file."
        )
    return np.asarray(array.astype(dtype)[...] if array.dtype.kind == "f" else array[...], dtype).reshape(rows, size)
