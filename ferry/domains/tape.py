"""Each target step, written down as it is taken, so that a stopped stage does not pay for it again."""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ferry.base.errors import FerryError
from ferry.base.files import format_header, require_format, writing
from ferry.data.frames import Frame, handles
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions
from ferry.domains.rollout import Step

FORMAT_VERSION = 1
HEADER, BEGIN, FRAME, STEP, END, SET_ASIDE = (bytes([letter]) for letter in b"HBFSEA")
LEAD = struct.Struct("<cII")
"""A record's kind, its length and its checksum. The lead's own checksum follows, and then the record."""
CHECKSUM = struct.Struct("<I")
SAME_ACTION = 1e-3
"""Another CPU rounds a policy's actions differently."""


class StrayedError(FerryError):
    """A stage that runs again has asked for other actions than its tape holds."""


@dataclass
class Take:
    """One episode of one copy."""

    offset: int
    steps: list[Step] = field(default_factory=list)
    is_finished: bool = False
    is_set_aside: bool = False
    """Whether it is only data, since the run that asked for it cannot be repeated."""


class Tape:
    """A file that is only appended to. A record that a kill cut short is dropped."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self.takes = path, 0, list[Take]()
        frames: list[Frame] = []
        for kind, content in self._records() if path.exists() else ():
            if kind == HEADER:
                require_format(path, header := json.loads(content), "tape", FORMAT_VERSION)
                spaces = Spaces.model_validate_json(header["spaces"])
            elif kind == BEGIN:
                self.takes.append(Take(self._size))
            elif kind == FRAME and spaces.picture:
                frames = [*frames[-1:], Frame.unpacked(content, spaces.picture.shape, spaces.picture.dtype)]
            elif kind == STEP:
                self.takes[-1].steps.append(_as_step(np.frombuffer(content), frames, spaces))
            elif kind == END:
                self.takes[-1].is_finished = True
            elif kind == SET_ASIDE:
                for take in self.takes:
                    take.is_set_aside = True

    def recording(self, spaces: Spaces, steps: Iterable[Step]) -> Iterator[Step]:
        """Add an episode's `steps` as they pass. Its reset is noted before it happens."""
        header = json.dumps(format_header("tape", FORMAT_VERSION) | {"spaces": spaces.model_dump_json()}).encode()
        self._append(*[(HEADER, header)] * (not self._size), (BEGIN, b""))
        for number, step in enumerate(steps):
            data, frames = step.transitions, []
            if data.frames is not None and data.next_frames is not None:
                frames = [(FRAME, each.packed()) for each in (*data.frames[: not number], *data.next_frames)]
            flags = [data.terminated, data.truncated]
            parts = step.wanted, data.actions, data.observations, data.next_observations, flags
            self._append(*frames, (STEP, np.concatenate(parts, None, dtype=float).tobytes()))
            yield step

    def end(self) -> None:
        self._append((END, b""))

    def set_aside(self) -> None:
        self._append((SET_ASIDE, b""))

    def drop_last(self) -> None:
        self._size = self.takes.pop().offset

    def _append(self, *records: tuple[bytes, bytes]) -> None:
        leads = [LEAD.pack(kind, len(content), zlib.crc32(content)) for kind, content in records]
        pieces = (lead + CHECKSUM.pack(zlib.crc32(lead)) + each[1] for lead, each in zip(leads, records, strict=True))
        with writing(self._path), self._path.open("ab") as file:
            if file.tell() != self._size:
                file.truncate(self._size)
            written = file.write(b"".join(pieces))
        self._size += written

    def _records(self) -> Iterator[tuple[bytes, bytes]]:
        with self._path.open("rb") as file:
            while len(lead := file.read(LEAD.size + CHECKSUM.size)) == LEAD.size + CHECKSUM.size:
                self._require(lead[: LEAD.size], *CHECKSUM.unpack(lead[LEAD.size :]))
                kind, length, checksum = LEAD.unpack(lead[: LEAD.size])
                if file.tell() + length > self._path.stat().st_size:
                    return
                self._require(content := file.read(length), checksum)
                yield kind, content
                self._size = file.tell()

    def _require(self, content: bytes, checksum: int) -> None:
        if zlib.crc32(content) != checksum:
            raise FerryError(
                f"{self._path}, which holds the target steps so far, was altered. Restore it, or delete it to take "
                "those steps again."
            )


class Playback:
    """Stands in for the target's domain, and answers as it did in `steps`."""

    copies, blind = 1, True

    def __init__(self, steps: list[Step]) -> None:
        self.spaces, self._waiting = steps[0].transitions.spaces, (step.transitions for step in steps)
        self._first, self._frames = steps[0].transitions.observations[0], steps[0].transitions.frames

    def reset(self, index: int, seed: int) -> np.ndarray:
        return self._first

    def step(self, copies: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        data = next(self._waiting)
        self._frames = data.next_frames
        return data.next_observations, np.zeros(1), data.terminated, data.truncated, np.full(1, np.nan)

    def frames(self, copies: np.ndarray) -> np.ndarray | None:
        return self._frames


def as_taken(taken: list[Step], played: Iterable[Step]) -> Iterator[Step]:
    for before, now in zip(taken, played, strict=False):
        if np.abs(now.wanted - before.wanted).max() > SAME_ACTION:
            raise StrayedError
        yield before


def _as_step(numbers: np.ndarray, frames: list[Frame], spaces: Spaces) -> Step:
    sizes = [spaces.action_size] * 2 + [spaces.observation_size] * 2
    wanted, actions, before, after, flags = np.split(numbers[None], np.cumsum(sizes), axis=1)
    data = Transitions(
        spaces,
        before.astype(np.float32),
        actions.astype(spaces.action_dtype),
        after.astype(np.float32),
        None,
        flags[:, 0] > 0,
        flags[:, 1] > 0,
        frames=handles(frames[:1]) if frames else None,
        next_frames=handles(frames[1:]) if frames else None,
    )
    return Step(data, np.zeros(1, int), np.full(1, np.nan), wanted)
