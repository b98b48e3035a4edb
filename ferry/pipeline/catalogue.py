"""The built-in tasks. Listing them imports nothing heavy."""

import tomllib
from pathlib import Path

from ferry.base.errors import FerryError, describe_unknown

FOLDER = Path(__file__).parent / "tasks"


def built_in_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def descriptions() -> dict[str, str]:
    return {name: tomllib.loads(path.read_text("utf-8"))["description"] for name, path in built_in_tasks().items()}


def find_task(name: str) -> Path:
    """Return the file that a TASK argument means."""
    tasks = built_in_tasks()
    if name.lower() in tasks:
        return tasks[name.lower()]
    path = Path(name).expanduser()
    if path.is_file():
        return path.resolve()
    if path.suffix.lower() == ".toml":
        raise FerryError(f"There is no task file at {path}. Check the path, or choose from: {', '.join(tasks)}.")
    raise FerryError(f"{describe_unknown('task', name, tasks)} Or give the path of a TOML file.")
