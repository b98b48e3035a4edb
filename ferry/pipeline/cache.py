"""What runs share: trained source policies, and the models of a source."""

import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout
from torch import nn

from ferry.base.console import say
from ferry.base.errors import FerryError
from ferry.base.files import atomic_path, hash_value, read_json, remove, write_json
from ferry.models.compute import repeatable
from ferry.models.policy_file import WEIGHTS, read_weights, write_weights


def cache_folder() -> Path:
    return Path(os.environ.get("FERRY_CACHE") or platformdirs.user_cache_dir("ferry")).expanduser()


def entry_path(kind: str, key: dict[str, Any]) -> Path:
    return cache_folder() / kind / hash_value(key | {"versions": list(map(version, ("policy-ferry", "mujoco")))})[:24]


def cached[Content](
    kind: str, key: dict[str, Any], make: Callable[[Path], None], read: Callable[[Path], Content]
) -> tuple[Content, bool]:
    """Return what `read` finds in `key`'s entry, and whether it was there. `make` writes a missing or damaged one."""
    entry = entry_path(kind, key)
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say("Another run is training the same thing; waiting for it.")
        lock.acquire()
    try:
        try:
            return read(entry), True
        except FerryError, OSError:
            remove(entry)
        with atomic_path(entry) as partial:
            make(partial)
        return read(entry), False
    finally:
        lock.release()


def remember(name: str, key: dict[str, Any], seed: int, module: nn.Module, learn: Callable[[], object]) -> None:
    """Fill `module` from the cache, where `learn` first puts it if it is missing."""

    def make(entry: Path) -> None:
        with repeatable(seed, f"{name} training"):
            learn()
        entry.mkdir()
        write_json(entry / "sha256.json", write_weights(entry / WEIGHTS, module))

    def read(entry: Path) -> None:
        read_weights(entry / WEIGHTS, read_json(entry / "sha256.json"), module)

    cached("models", key | {"seed": seed}, make, read)
