"""Everything that a domain's behaviour depends on, found without moving it."""

import ast
import hashlib
import inspect
import sys
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ferry.base.files import hash_path
from ferry.domains.domain import Recipe, close
from ferry.domains.loading import innermost, mujoco_model, resolve_file


def fingerprint(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe's settings, and hashes of its code, the files that it names and its compiled model."""
    settings, env = recipe.settings, recipe.make()
    close(env)
    files = {
        Path(path) for value in settings.env_kwargs.values() if (path := resolve_file(value, recipe.folder)) != value
    }
    modules = [type(innermost(env)).__module__, settings.env.rpartition(":")[0]]
    for module in filter(None, map(sys.modules.get, modules)):
        if getattr(module, "__file__", None):
            files |= _with_neighbours(Path(inspect.getfile(module)), recipe.folder, set())
    model = mujoco_model(env)
    return {
        "env": settings.env,
        "env_kwargs": settings.model_dump(mode="json")["env_kwargs"],
        "episode_steps": settings.episode_steps,
        "shift": recipe.shift.model_dump(mode="json", exclude_defaults=True),
        "files": sorted(f"{path.name} {hash_path(path)}" for path in files),
        "model": _hash_model(model) if model else None,
    }


def _with_neighbours(file: Path, folder: Path, found: set[Path]) -> set[Path]:
    """Add `file` to `found`, with the modules in the task's folder that it imports, directly or not."""
    if file in found or not file.is_file():
        return found
    found.add(file)
    for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            root, names = folder, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            root = file.parents[node.level - 1] if node.level else folder
            names = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
        else:
            continue
        for name in names:
            path = root.joinpath(*name.split("."))
            _with_neighbours(path.with_suffix(".py"), folder, found)
            _with_neighbours(path / "__init__.py", folder, found)
    return found


def _hash_model(model: mujoco.MjModel) -> str:
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return hashlib.sha256(buffer.tobytes()).hexdigest()
