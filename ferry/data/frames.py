"""Camera frames, which wait on disk until they are needed."""

import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from ferry.base.errors import FerryError

COMPRESSION = 1
"""zlib's level. Higher ones gain little on frames, and take several times as long."""


class Reel(Protocol):
    def __getitem__(self, index: int, /) -> np.ndarray: ...


class Frame:
    """A handle on one frame. Arrays of handles are sliced and joined like any other column."""

    __slots__ = ("_index", "_reel")

    def __init__(self, reel: Reel, index: int) -> None:
        self._reel, self._index = reel, index

    @classmethod
    def holding(cls, pixels: np.ndarray) -> Frame:
        return cls(pixels[None], 0)

    @classmethod
    def unpacked(cls, packed: bytes, shape: tuple[int, ...], dtype: str) -> Frame:
        frame = cls.holding(np.frombuffer(zlib.decompress(packed), dtype).reshape(shape))
        frame.spool()
        return frame

    def load(self) -> np.ndarray:
        try:
            return self._reel[self._index]
        except OSError as error:
            raise FerryError(f"Cannot read a frame ({error}). Restore its dataset, or collect it again.") from error

    def packed(self) -> bytes:
        """Return its pixels as a zlib stream, which carries a checksum and is also HDF5's "gzip" chunk."""
        if isinstance(self._reel, _Spool):
            return self._reel.packed(self._index)
        return zlib.compress(self.load().tobytes(), COMPRESSION)

    def spool(self) -> None:
        """Move it out of memory, if it is there."""
        if isinstance(self._reel, np.ndarray):
            spool = _Spool.shared()
            self._reel, self._index = spool, spool.append(self)


def handles(frames: Iterable[Frame]) -> np.ndarray:
    return np.fromiter(frames, object)


def load(frames: np.ndarray) -> np.ndarray:
    """Turn (count,) handles into (count, *frame shape)."""
    return np.stack([frame.load() for frame in frames])


class FrameArray:
    """A column of handles, as users meet it: it indexes like (rows, *frame shape), and reads only what is asked for."""

    def __init__(self, frames: np.ndarray, frame_shape: tuple[int, ...], dtype: str) -> None:
        self.handles, self.shape, self.dtype = frames, (len(frames), *frame_shape), np.dtype(dtype)
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return len(self.handles)

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, *within = index if isinstance(index, tuple) else (index,)
        chosen = self.handles[rows]
        if isinstance(chosen, Frame):
            return chosen.load()[*within]
        return (load(chosen) if len(chosen) else np.empty((0, *self.shape[1:]), self.dtype))[:, *within]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class _Spool:
    """A temporary file of compressed frames, which lasts as long as any handle on one."""

    _latest: weakref.ref[_Spool] | None = None

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by the finaliser)
        self._entries: list[tuple[int, int, tuple[int, ...], np.dtype]] = []
        weakref.finalize(self, self._file.close)

    @classmethod
    def shared(cls) -> _Spool:
        spool = (cls._latest() if cls._latest else None) or cls()
        cls._latest = weakref.ref(spool)
        return spool

    def append(self, frame: Frame) -> int:
        pixels, start = frame.load(), self._file.seek(0, os.SEEK_END)
        self._entries.append((start, self._file.write(frame.packed()), pixels.shape, pixels.dtype))
        return len(self._entries) - 1

    def packed(self, index: int) -> bytes:
        start, length, *_ = self._entries[index]
        self._file.seek(start)
        return self._file.read(length)

    def __getitem__(self, index: int) -> np.ndarray:
        *_, shape, dtype = self._entries[index]
        return np.frombuffer(zlib.decompress(self.packed(index)), dtype).reshape(shape)
