"""Runs on a Ray cluster. Folders travel as archives, so the nodes need no shared disk."""

import io
import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from ferry.base.errors import explained
from ferry.base.files import remove, scratch_path
from ferry.pipeline.sweeps.worker import ATTEMPTS, Order, carry_out

LEFT_BEHIND = ["runs/", ".git/", ".venv*/", "venv/", "__pycache__/"]
GPU_SHARE = 0.25
"""Of a GPU, for each run. Networks this small leave most of one idle."""


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray

    def carry_out(self, order: Order, out: Path, cache: Path) -> str | None:
        """As a local worker does. The `cache` comes back only from an order for a source."""
        has_gpus = self._ray.cluster_resources().get("GPU", 0) > 0
        gpus = GPU_SHARE * (has_gpus and order.device != "cpu")
        task = self._ray.remote(num_cpus=1, num_gpus=gpus, max_retries=ATTEMPTS)(_on_a_node)
        try:
            failure, run, learned = self._ray.get(task.remote(order, _packed(out), _packed(cache)))
        except self._ray.exceptions.RayError as error:
            return f"The cluster could not run it: {str(error).strip().splitlines()[-1]}"
        _take_in(run, out)
        if learned:
            _take_in(learned, cache)
        return failure


@contextmanager
def connected(address: str, folder: Path, out: Path) -> Iterator[Cluster]:
    """Send `folder` to the nodes, but for `out` and the like. They must have ferry installed."""
    with explained("--ray needs Ray", "Install it with: pip install 'policy-ferry[cluster]'"):
        import ray
    excluded = LEFT_BEHIND + ([f"/{out.relative_to(folder).as_posix()}/"] if out.is_relative_to(folder) else [])
    with (
        explained(f"Cannot use the Ray cluster at {address}", "Check the address, and that `ray status` answers."),
        # Logs and policies are just what git is told to ignore.
        patch.dict(os.environ, RAY_RUNTIME_ENV_IGNORE_GITIGNORE="1"),
    ):
        ray.init(address, runtime_env={"working_dir": str(folder), "excludes": excluded}, logging_level="error")
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


def _on_a_node(order: Order, run: bytes, cache: bytes) -> tuple[str | None, bytes, bytes | None]:
    # Beside the task's files, so that the run finds them by the same relative path on every node.
    with TemporaryDirectory(dir=Path.cwd()) as scratch:
        out, shelf = Path(scratch, "run"), Path(scratch, "cache")
        _take_in(run, out)
        _take_in(cache, shelf)
        failure = carry_out(order, Path.cwd(), out, shelf)
        return failure, _packed(out), _packed(shelf) if order.stages == ("train-source",) else None


def _packed(folder: Path) -> bytes:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for path in folder.glob("*"):
            tar.add(path, path.name)
    return archive.getvalue()


def _take_in(archive: bytes, folder: Path) -> None:
    """Put it in `folder`'s place. It was made from that folder, and so holds all that was there."""
    with scratch_path(folder.parent) as new:
        new.mkdir()
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(new, filter="data")
        old = new.with_suffix(".old")
        if folder.exists():
            folder.replace(old)
        new.replace(folder)
        remove(old)
