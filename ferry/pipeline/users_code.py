"""A user's own "module:function", named in a task file or on the command line."""

import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ferry.base.errors import explained
from ferry.base.files import hash_path
from ferry.domains.loading import import_beside


def find_function(name: str, folder: Path, role: str) -> Callable[..., Any]:
    with explained(f"Cannot find {role} {name!r}", 'Write it as "module:function", and check both names.'):
        import_beside(name.partition(":")[0], folder)
        return pkgutil.resolve_name(name)


def hash_code(name: str, folder: Path) -> str | None:
    """Hash the function's file, so that an edited one runs again."""
    return hash_path(Path(inspect.getfile(import_beside(name.partition(":")[0], folder))))
