"""Everything that a domain's behaviour depends on, found without moving it."""

import ast
import hashlib
import inspect
import json
import sys
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import mujoco
import numpy as np

from ferry.base.files import hash_path
from ferry.domains.domain import Recipe
from ferry.domains.loading import innermost, mujoco_model, resolve_files
from ferry.domains.rendering.film import best_renderer


def fingerprint(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe's settings, and hashes of its code, the files that it names and its compiled model."""
    settings = recipe.settings
    with recipe.opened() as env, recipe.opened() as other:
        # A model that is drawn at random on each build says nothing about whether the environment has changed.
        models = {_hash_model(model) for model in map(mujoco_model, (env, other)) if model}
    files: set[Path] = set()
    resolve_files(settings.env_kwargs, recipe.folder, files)
    modules = [type(innermost(env)).__module__, settings.env.rpartition(":")[0]]
    for module in filter(None, map(sys.modules.get, modules)):
        if getattr(module, "__file__", None):
            roots = {recipe.folder, *_own_root(module)} if ":" in settings.env else set()
            files |= _with_imports(Path(inspect.getfile(module)), roots, set())
    return (
        {
            "env": settings.env,
            "env_kwargs": json.loads(json.dumps(settings.env_kwargs, default=str), parse_constant=str),
            "episode_steps": settings.episode_steps,
            "shift": recipe.shift.model_dump(mode="json", exclude_defaults=True),
            "files": sorted(f"{path.name} {hash_path(path)}" for path in files),
            "model": models.pop() if len(models) == 1 else None,
        }
        | ({"renderer": best_renderer()} if recipe.shift.camera else {})
        | ({"limits": repr(recipe.limits)} if recipe.limits else {})
    )


def _own_root(module: ModuleType) -> list[Path]:
    """Return the folder that a module's package was imported from, unless that holds the installed libraries."""
    root = Path(inspect.getfile(module)).parents[module.__name__.count(".") + hasattr(module, "__path__")]
    return [] if root.name in ("site-packages", "dist-packages") else [root]


def _with_imports(file: Path, roots: set[Path], found: set[Path]) -> set[Path]:
    """Add `file` to `found`, with the modules under `roots` that it imports, directly or not."""
    if file in found or not file.is_file():
        return found
    found.add(file)
    for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            folders, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = {file.parents[node.level - 1]} if node.level else roots
            names = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
        else:
            continue
        for folder, name in product(folders, names):
            path = folder.joinpath(*name.split("."))
            _with_imports(path.with_suffix(".py"), roots, found)
            _with_imports(path / "__init__.py", roots, found)
    return found


def _hash_model(model: mujoco.MjModel) -> str:
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return hashlib.sha256(buffer.tobytes()).hexdigest()
