"""Atomic writes, content hashes and format versions."""

import errno
import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from filelock import FileLock, Timeout

from ferry.base.errors import FerryError

PARTIAL_PREFIX = ".partial-"
LARGEST_JSON_BYTES = 100_000_000
CANNOT_WRITE: dict[int | None, str] = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "there is no room. Free some, and run the same command."
    ),
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES, errno.EPERM),
        "it is read-only. Make it writable, or name another folder with --out or FERRY_CACHE.",
    ),
}


class WriteError(FerryError):
    """The disk is full or read-only."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the cause of a failed write, which libraries wrap in errors of their own."""
    try:
        yield
    except FerryError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and getattr(cause, "errno", None) not in CANNOT_WRITE:
            cause = cause.__context__
        if not isinstance(cause, OSError):
            raise
        place = next(each for each in (path, *path.parents) if PARTIAL_PREFIX not in str(each))
        raise WriteError(f"Cannot write to {place}: {CANNOT_WRITE[cause.errno]} Earlier results are whole.") from error


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other commands out of it."""
    if folder.exists() and not folder.is_dir():
        raise FerryError(f"{folder} is a file. Give --out a folder.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
        try:
            lock = FileLock(folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise FerryError(f"Another ferry command is using {folder}. Wait, or choose another --out.") from None
    with lock:
        yield


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch_path(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused path in `folder`, and delete whatever is left at it afterwards."""
    path = folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{suffix}"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield path
    finally:
        remove(path)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or a new folder, which becomes `path` only if the block succeeds."""
    with writing(path), scratch_path(path.parent, path.suffix) as partial:
        yield partial
        partial.replace(path)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    if path.stat().st_size > LARGEST_JSON_BYTES:
        raise FerryError(f"{path} is past the limit of {LARGEST_JSON_BYTES:,} bytes. Check the path.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FerryError(f"{path} is damaged ({error}). Restore it, or delete it and run again.") from error


def locate(name: str, folder: Path, kind: str) -> Path:
    """Return the file or folder that a user named: in `folder`, or else from the working folder."""
    for path in (folder / name, Path(name).expanduser()):
        if path.exists():
            return path
    raise FerryError(f"There is no {kind} at {folder / name}. Check the path.")


def hash_value(value: Any) -> str:
    """Hash anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def hash_path(path: Path) -> str | None:
    """Hash the contents of a file or folder; None if it is not there. Hidden files do not count."""
    if path.is_dir():
        return hash_value({child.name: hash_path(child) for child in path.glob("[!.]*")})
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_header(kind: str, version: int) -> dict[str, Any]:
    """Return the fields that open every stored policy, dataset and run."""
    return {"format": f"ferry-{kind}", "format_version": version}


def require_format(path: Path, header: Any, kind: str, version: int) -> None:
    """Refuse a file of another kind, or one from a newer ferry."""
    if not isinstance(header, Mapping) or header.get("format") != f"ferry-{kind}" or "format_version" not in header:
        raise FerryError(f"{path} is not a ferry {kind}. Give the path of a {kind} that ferry wrote.")
    if header["format_version"] > version:
        raise FerryError(
            f"{path} has {kind} format version {header['format_version']}, and this ferry reads up to {version}. "
            "Upgrade ferry."
        )
