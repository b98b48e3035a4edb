"""Environments and policies that a Python program hands over as objects, under names that a task can hold."""

import copy
import hashlib
import inspect
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from ferry.base.errors import FerryError, explained
from ferry.base.files import hash_path
from ferry.domains.loading import innermost

PASSING = ("env", "data", "mujoco_renderer", "_np_random", "_np_random_seed")
"""Attributes that change as an environment runs, and say nothing of what it is."""


def name_environment(given: Any) -> str:
    """Return the "module:function" that builds it. An instance is copied as it is now, and is itself never moved."""
    if isinstance(given, type) or not hasattr(given, "step"):
        if not callable(given):
            raise FerryError(
                f"env is a {type(given).__name__}. Give an id, an environment, or a function that builds one."
            )
        file = getattr(inspect.getmodule(given), "__file__", None)
        return _name(given, getattr(given, "__name__", "function"), (given, hash_path(Path(file)) if file else None))
    original, layers, layer = _copy(given), [], given
    while layer is not None:
        layers.append((type(layer), {key: value for key, value in vars(layer).items() if key not in PASSING}))
        layer = vars(layer).get("env")
    return _name(lambda: _copy(original), type(innermost(given)).__name__, layers)


def name_policy(policy: Any) -> str:
    return _name(lambda: policy, "policy", policy)


def _name(factory: Callable[..., Any], label: str, content: Any) -> str:
    """The name holds a hash of `content`, so that caches and finished stages serve only an equal object."""
    digest = uuid.uuid4().hex
    with suppress(Exception):  # What cannot be pickled equals nothing else.
        digest = hashlib.sha256(cloudpickle.dumps(content)).hexdigest()
    name = f"{label if label.isidentifier() else 'function'}_{digest[:16]}"
    globals()[name] = factory
    return f"{__name__}:{name}"


def _copy(env: Any) -> Any:
    # Gymnasium's MuJoCo environments copy by building anew, which would lose changes to the model.
    core = innermost(env)
    twin = object.__new__(type(core))
    memo = {id(core): twin}
    with explained(f"Cannot copy the environment {type(core).__name__}", "Give a function that builds a new one."):
        vars(twin).update(copy.deepcopy(vars(core), memo))
        return copy.deepcopy(env, memo)
