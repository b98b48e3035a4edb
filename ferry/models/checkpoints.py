"""Long work that is saved as it goes, so that a stopped stage goes on from where it was.

A stage that runs again starts at its top. Its quick parts repeat exactly, and its slow ones find what they had done.
"""

import hashlib
import signal
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ferry.base.console import say
from ferry.base.files import atomic_path, format_header, require_format
from ferry.models.snapshots import restore, snapshot

FORMAT_VERSION = 1
SHORTEST_GAP, LONGEST_GAP, GAP_SHARE = 0.25, 30.0, 1 / 12
"""Between two saves: in seconds, and as a share of the loop's time so far."""
WORTH_KEEPING = 0.05
"""Seconds."""

_folder = ContextVar[Path | None]("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Save the block's work in `folder`, which must hold nothing from other inputs."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def place(name: str) -> Path | None:
    """Return where to keep a piece of work. Outside `kept_in`, nothing is kept."""
    return folder / name if (folder := _folder.get()) else None


def resumable(steps: int, advance: Callable[[int], object] = lambda steps: None, **parts: Any) -> Iterator[int]:
    """Count the steps of a loop that changes only `parts` and torch's generator. Those done before are skipped.

    `advance` is told of each step, skipped or not.
    """
    loop = SimpleNamespace(saved=("done", *parts), done=0, **parts)
    path = place(_name_of_loop(loop, steps)) if _folder.get() else None
    resume(loop, path)
    advance(loop.done)
    for _ in saving(loop, path, lambda: loop.done < steps):
        yield loop.done
        loop.done += 1
        advance(1)


def saving(holder: Any, path: Path | None, goes_on: Callable[[], bool]) -> Iterator[None]:
    """Yield while it `goes_on`. Between two turns, `holder` is saved now and then, at Ctrl-C and at the end."""
    start = last = time.monotonic()
    with _interrupts_deferred(bool(path)) as interrupts:
        while goes_on():
            yield
            now = time.monotonic()
            gap = min(max(GAP_SHARE * (now - start), SHORTEST_GAP), LONGEST_GAP)
            if path and (interrupts or now - last >= gap or (not goes_on() and now - start >= WORTH_KEEPING)):
                _save(holder, path)
                last = time.monotonic()
            if interrupts:
                raise KeyboardInterrupt


def resume(holder: Any, path: Path | None, device: torch.device | None = None) -> bool:
    """Put what was saved at `path` into `holder`, which is as it was built then. Return whether there was any.

    Without a `device`, each tensor goes where it was.
    """
    if not (path and _is_whole(path)):
        return False
    stored = torch.load(path, map_location=device, weights_only=True)
    require_format(path, stored, "checkpoint", FORMAT_VERSION)
    restore(holder, stored["state"])
    torch.set_rng_state(stored["random"][0].cpu())
    if torch.cuda.is_initialized() and stored["random"][1:]:
        torch.cuda.set_rng_state(stored["random"][1].cpu())
    return True


def once(name: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Return the arrays that `compute` gave before the stop, or gives now."""
    if (path := place(f"{name}.npz")) and _is_whole(path):
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    arrays = compute()
    if path:
        with atomic_path(path) as partial:
            np.savez(partial, allow_pickle=False, **arrays)
    return arrays


def _random_states() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


def _name_of_loop(loop: Any, steps: int) -> str:
    """A loop is known by its start, so one that a cache or another CPU has changed never gets another's result."""
    digest, waiting = hashlib.sha256(), [steps, *_random_states(), snapshot(loop)]
    while waiting:
        match waiting.pop():
            case dict() as table:
                waiting += table.values()
            case list() | tuple() as items:
                waiting += items
            case torch.Tensor() as tensor:
                digest.update(tensor.cpu().numpy().tobytes())
            case plain:
                digest.update(repr(plain).encode())
    return f"{digest.hexdigest()[:24]}.pt"


def _save(holder: Any, path: Path) -> None:
    content = format_header("checkpoint", FORMAT_VERSION) | {"state": snapshot(holder), "random": _random_states()}
    with atomic_path(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def _is_whole(path: Path) -> bool:
    """Both kinds are zip archives, whose checksums torch does not look at."""
    if not path.exists():
        return False
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        if not archive.testzip():
            return True
    say(f"The checkpoint {path} is damaged, so that work is done again.")
    return False


@contextmanager
def _interrupts_deferred(is_wanted: bool) -> Iterator[list[int]]:
    """Yield a list that the first Ctrl-C is added to. A second one stops at once."""
    interrupts, before = list[int](), signal.getsignal(signal.SIGINT)

    def note(number: int, frame: object) -> None:
        if interrupts:
            raise KeyboardInterrupt
        interrupts.append(number)

    if not (is_wanted and callable(before) and threading.current_thread() is threading.main_thread()):
        yield interrupts
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, before)
