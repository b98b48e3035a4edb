"""From the `env` of a task file to one Gymnasium environment."""

import difflib
import importlib
import inspect
import os
import pkgutil
import sys
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium
import mujoco

from ferry.base.errors import FerryError, explained
from ferry.domains.settings import EnvironmentSettings

_ARM_TASKS = {
    "arms:Push": 70,
    "arms:Reach": 30,
    "arms:JointReach": 30,
    "goal_arms:GoalPush": 70,
    "goal_arms:GoalReach": 30,
}
for _arm, (_task, _steps) in product(("Sawyer", "Panda"), _ARM_TASKS.items()):
    _name = f"ferry/{_arm}{_task.partition(':')[2]}-v0"
    gymnasium.register(_name, f"ferry.domains.{_task}", max_episode_steps=_steps, kwargs={"arm": _arm.lower()})
for _task, _limit in {
    "CartPole": 500,
    "BitFlip": None,
    "GridWorld": 100,
    "CarOnHill": 200,
    "PoleBalance": 3000,
}.items():
    gymnasium.register(f"ferry/{_task}-v0", f"ferry.domains.classic:{_task}", max_episode_steps=_limit)
gymnasium.register("ferry/Quadruped-v0", "ferry.domains.quadruped:quadruped", max_episode_steps=500)

if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
    # Gymnasium draws its small tasks through SDL, which would look for a screen and print an error.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
# Without a handler MuJoCo drops MUJOCO_LOG.TXT in the working folder. Domain reads the instability counters itself.
mujoco.set_mju_user_warning(lambda message: None)


def make_environment(settings: EnvironmentSettings, folder: Path, **extra: Any) -> Any:
    """Build the environment as its author wrote it. Modules and files are looked for in `folder` first."""
    arguments = resolve_files(settings.env_kwargs, folder, set()) | extra
    if ":" in settings.env:
        import_beside(settings.env.partition(":")[0], folder)
    else:
        _require_registered(settings.env)
    with explained(f"Cannot build the environment {settings.env!r}", "Check env and env_kwargs in the task file."):
        if not settings.is_factory:
            with warnings.catch_warnings(action="ignore"):
                given = arguments.pop("max_episode_steps", None)
                limit = settings.episode_steps or given
                return gymnasium.make(settings.env, limit, disable_env_checker=True, **arguments)
        env = pkgutil.resolve_name(settings.env)(**arguments)
    if not all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
        raise FerryError(
            f"{settings.env} returned {type(env).__name__}, not an environment. "
            "Return an object with reset, step, observation_space and action_space."
        )
    return env


def takes_render_mode(settings: EnvironmentSettings) -> bool:
    if not settings.is_factory:
        return True
    parameters = inspect.signature(pkgutil.resolve_name(settings.env)).parameters
    return "render_mode" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def resolve_files(value: Any, folder: Path, found: set[Path]) -> Any:
    """Make each string in `value` that names a file in `folder` an absolute path, and add that path to `found`."""
    if isinstance(value, dict):
        return {key: resolve_files(item, folder, found) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_files(item, folder, found) for item in value]
    if isinstance(value, str) and os.path.isfile(folder / value):  # noqa: PTH113 (Path.is_file raises on long text)
        found.add(path := (folder / value).resolve())
        return str(path)
    return value


def import_beside(name: str, folder: Path) -> Any:
    """Import a module, from `folder` if it is there, else from the working folder or the installed packages."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    # The folder stays on the path, since a factory may import its neighbours only when it is called.
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    with explained(f"Cannot import {name!r}", f"Put the module in {folder}, or install it."):
        return importlib.import_module(name)


def _require_registered(name: str) -> None:
    ids = sorted(gymnasium.registry)
    if name not in ids and not any(known.startswith(f"{name}-v") for known in ids):
        closest = difflib.get_close_matches(name, ids, n=6, cutoff=0)
        raise FerryError(
            f"Unknown environment {name!r}. The closest Gymnasium ids are: {', '.join(closest)}. "
            'For your own, write "module:function".'
        )


def close(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()


def innermost(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def mujoco_model(env: Any) -> mujoco.MjModel | None:
    model = getattr(innermost(env), "model", None)
    return model if isinstance(model, mujoco.MjModel) else None


def mujoco_data(env: Any) -> mujoco.MjData | None:
    data = getattr(innermost(env), "data", None)
    return data if isinstance(data, mujoco.MjData) and mujoco_model(env) else None


def declared_episode_steps(env: Any) -> int | None:
    """Return the shortest time limit that the environment or one of its wrappers declares."""
    limits = [getattr(getattr(env, "spec", None), "max_episode_steps", None)]
    while env is not None:
        limits.append(getattr(env, "_max_episode_steps", None))
        env = getattr(env, "__dict__", {}).get("env")
    return min((int(limit) for limit in limits if limit), default=None)
